"""Targets with no GPU: a CPU runner and a laptop."""

import pytest

from support.answers import EVERY_INDEX, Answer, ask, pin_runtime, publish
from support.locks import PYTHON, installed
from support.wheels import extension, torch, wheel

NEW = "sm_80 sm_90 sm_120"
MAC = ("--platform", "macos-arm64", "--python", "3.12")
AS_A_MAC = """
import platform, runpy, sys
from cwlock.target import detect
detect.sys = type("sys", (), {"platform": "darwin"})
platform.machine, platform.mac_ver = lambda: "arm64", lambda: ("13.6", ("", "", ""), "arm64")
runpy.run_module("cwlock", run_name="__main__")
"""
TEAM = """
[project]
name = "team"
version = "1"
dependencies = ["torch", "numpy"]
optional-dependencies = { gpu = ["kernels"] }

[tool.cwlock]
python = "3.12"

[tool.cwlock.targets]
gpu = { gpu = "h100", cuda = "12.8", platform = "linux-x86_64", extras = ["gpu"] }
ci = { gpu = "none", platform = "linux-x86_64" }
laptop = { platform = "macos-arm64", macos = 14 }
"""


@pytest.fixture
def indexes(server):
    runtime = f"{pin_runtime('12.8')}; sys_platform == 'linux'"
    server.add(wheel("nvidia-cuda-runtime-cu12", "12.8.1"))
    for version, macos in (("2.10.0", 11), ("2.11.0", 14)):
        server.add(torch(version, "12.8", NEW, [runtime]))
        server.add(torch(version, None, requires=[runtime], tag=f"py3-none-macosx_{macos}_0_arm64"))
        server.add_pytorch(torch(f"{version}+cpu", None), "cpu")
    server.add(extension("kernels", "1", NEW, requires=["torch==2.10.0"]))


def on_a_mac(cwlock, *args, **options):
    return Answer(cwlock("resolve", *args, "--json", **options))


def test_no_gpu_takes_the_cpu_build_and_uv_installs_it(cwlock, indexes):
    answer = ask(cwlock, "resolve", "torch", "--gpu", "none", "--python", PYTHON, env=EVERY_INDEX)
    assert (answer.versions, answer.findings) == ({"torch": "2.11.0+cpu"}, [])
    assert cwlock("check", env=EVERY_INDEX).status == 0
    assert cwlock("sync", env=EVERY_INDEX).status == 0
    assert installed(cwlock.folder / ".venv") == {"torch": "2.11.0+cpu"}


def test_with_pypi_alone_it_says_what_the_cpu_index_would_save(cwlock, server, indexes):
    server.add(extension("torchaudio", "2.11.0", NEW, abi="stable"))
    answer = ask(cwlock, "resolve", "torch", "torchaudio", "--gpu", "none")
    assert (answer.versions["torch"], answer.codes()) == ("2.11.0", set())
    assert answer.packages["torch"]["verdict"] == "unused"
    assert "would save 1 GPU package" in answer.finding("unused-gpu-code")["message"]


def test_a_gpu_extension_is_not_called_fine_beside_the_cpu_build(cwlock, indexes):
    answer = ask(cwlock, "resolve", "kernels", "--gpu", "none", env=EVERY_INDEX)
    assert answer.codes() == {("needs-gpu", "kernels")}


@pytest.mark.parametrize(("macos", "version"), [("13", "2.10.0"), ("14", "2.11.0")])
def test_the_macos_release_decides(cwlock, indexes, macos, version):
    answer = on_a_mac(cwlock, "torch", *MAC, "--macos", macos)
    assert (answer.versions, answer.codes()) == ({"torch": version}, set())


@pytest.mark.parametrize("asked", ["kernels", "kernels>=1", "app[cuda]"])
def test_a_cuda_only_requirement_fails_with_a_marker_that_works(cwlock, server, indexes, asked):
    server.add(wheel("app", "1", ['kernels; extra == "cuda"']))
    hint = on_a_mac(cwlock, "torch", asked, *MAC).finding("no-solution")["hint"]
    line = hint.split("`")[1]
    assert line == f"{asked}; sys_platform != 'darwin'"
    assert on_a_mac(cwlock, "torch", line, *MAC).versions == {"torch": "2.11.0"}


def test_a_bare_resolve_on_a_mac_locks_for_that_mac(cwlock, indexes):
    answer = on_a_mac(cwlock, "torch", program=("-c", AS_A_MAC))
    assert (answer.json["target"]["platform"], answer.versions) == (
        "macos-arm64",
        {"torch": "2.10.0"},
    )
    planned = on_a_mac(cwlock, "torch", "--reset", "--sm", "90", program=("-c", AS_A_MAC))
    assert planned.json["target"]["platform"] == "linux-x86_64"


def test_named_targets_share_their_versions(cwlock, server, indexes):
    publish(server, wheel("numpy", "2"))
    cwlock.write("pyproject.toml", TEAM)
    assert cwlock("resolve", env=EVERY_INDEX).status == 0
    assert cwlock.pins("pylock.gpu.toml")["kernels"] == "1"
    assert cwlock.pins("pylock.ci.toml") == {"numpy": "2", "torch": "2.10.0+cpu"}
    assert cwlock.pins("pylock.laptop.toml") == {"numpy": "2", "torch": "2.10.0"}
    assert cwlock("check", env=EVERY_INDEX).status == 0


@pytest.mark.parametrize("flags", ["--gpu none --cuda 12.8", "--platform macos-arm64 --sm 90"])
def test_a_target_cannot_both_have_and_lack_a_gpu(cwlock, flags):
    result = cwlock("resolve", "torch", *flags.split())
    assert (result.status, "a target of its own" in result.text) == (2, True)
