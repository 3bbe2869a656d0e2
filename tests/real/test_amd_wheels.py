"""The scanner and the verdicts on real ROCm wheels from PyPI."""

import json
from collections import Counter

import pytest


@pytest.mark.heavy
def test_the_reader_agrees_with_llvms_tools(real_pypi, shared):
    for row in json.loads((shared / "amd-wheels.json").read_text())["wheels"]:
        name, version = row["filename"].split("-")[:2]
        platform = "windows-x86_64" if "win_amd64" in row["filename"] else "linux-x86_64"
        options = f"--platform={platform} --python=3.12 --glibc=2.39 --json".split()
        found = real_pypi("inspect", f"{name}=={version}", *options).json
        assert found["sha256"] == row["sha256"]
        seen = {
            (library["path"], *group["targets"]): group["count"]
            for library in found["libraries"]
            for group in library["groups"]
            if group["targets"][0].startswith("gfx")
        }
        assert seen == {
            (library["path"], *each["targets"]): each["bundles"]
            for library in row["libraries"]
            for each in library["target_sets"]
        }
        loose = Counter()
        for each in row.get("loose_code_objects", ()):
            loose[each["target"]] += each["files"]
        assert found["code_objects"] == loose


@pytest.mark.pypi
@pytest.mark.parametrize(
    ("version", "target", "verdict"),
    [
        ("0.50.2", "--gfx gfx942 --rocm 7.1", "native"),
        ("0.48.2", "--gfx gfx942 --rocm 7.1", "missing"),
        ("0.50.2", "--gfx gfx1031 --rocm 7.1", "missing"),
        ("0.50.2", "--gfx gfx1031", "native"),
        ("0.50.2", "--gpu arc-b580", "jit"),
    ],
)
def test_bitsandbytes(real_pypi, version, target, verdict):
    options = [*target.split(), "--platform=linux-x86_64", "--json"]
    assert real_pypi("inspect", f"bitsandbytes=={version}", *options).json["verdict"] == verdict
