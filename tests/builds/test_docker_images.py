"""The Dockerfile names only images that NVIDIA has published."""

import re

import pytest

from cwlock import data
from cwlock.dotted import Dotted
from cwlock.install import export_docker
from cwlock.target.hardware import SHIPPED
from support.locks import stack, target, write_lock


def exported(cwlock, server, cuda, glibc="2.35", driver=580, **tool):
    """The images in the Dockerfile of a lock with a source build, and the export's notes."""
    host, device = target(80, cuda)
    goal = target()._replace(
        host=host._replace(system=Dotted.parse(glibc)), device=device._replace(driver=driver)
    )
    export = export_docker.dockerfile(write_lock(cwlock, stack(server, goal), goal, **tool))
    return re.findall(r"nvidia/cuda:(\S+)", export.text), " ".join(export.notes)


@pytest.mark.parametrize(
    ("cuda", "glibc", "driver", "build", "run", "advice"),
    [
        ("12.4", "2.39", 580, "12.4.1-devel-ubuntu22.04", "12.4.1-runtime-ubuntu22.04", "2.35"),
        ("12.4", "2.35", 580, "12.4.1-devel-ubuntu22.04", "12.4.1-runtime-ubuntu22.04", None),
        ("12.8", "2.39", 580, "12.8.1-devel-ubuntu24.04", "12.8.1-runtime-ubuntu24.04", None),
        ("12.8", "2.39", 550, "12.8.1-devel-ubuntu22.04", "12.4.1-runtime-ubuntu22.04", "2.35"),
        ("12.8", "2.39", 555, "12.8.1-devel-ubuntu24.04", "12.5.1-runtime-ubuntu24.04", None),
        ("11.7", "2.28", 580, "11.7.1-devel-ubuntu22.04", "11.7.1-runtime-ubuntu22.04", None),
        ("11.3", "2.35", 580, "11.3.1-devel-ubuntu20.04", "11.3.1-runtime-ubuntu20.04", "2.31"),
    ],
)
def test_both_stages_share_an_ubuntu_that_their_cuda_exists_on(
    cwlock, server, cuda, glibc, driver, build, run, advice
):
    images, notes = exported(cwlock, server, cuda, glibc, driver)
    assert images == [build, run]
    assert re.findall(r"resolve again with --glibc ([\d.]+)", notes) == ([advice] if advice else [])


def test_a_program_is_copied_from_an_image_that_exists(cwlock, server):
    hint = "set TRITON_PTXAS_PATH to the ptxas of CUDA 12.4"
    finding = {"code": "jit-toolchain", "severity": "warning", "message": "", "hint": hint}
    tool = {"environment": {"TRITON_PTXAS_PATH": "ptxas"}, "findings": [finding]}
    images, notes = exported(cwlock, server, "12.8", "2.39", **tool)
    assert (images[0], images[2]) == ("12.8.1-devel-ubuntu24.04", "12.4.1-devel-ubuntu22.04")
    assert not notes


def test_a_tag_that_is_a_guess_is_called_one(cwlock, server):
    images, notes = exported(cwlock, server, "11.8", driver=440)
    assert images[1].startswith("10.2.0-runtime")
    assert "knows no nvidia/cuda image of CUDA 10.2.0" in notes


def test_every_cuda_release_from_11_has_a_row():
    table = data.table("images").data
    releases = [str(kit.cuda) for kit in SHIPPED.toolkits.all if kit.cuda.major >= 11]
    listed = (row["version"].rpartition(".")[0] for row in table["image"])
    assert list(dict.fromkeys(listed)) == releases
    assert {ubuntu for row in table["image"] for ubuntu in row["ubuntu"]} == set(table["glibc"])
