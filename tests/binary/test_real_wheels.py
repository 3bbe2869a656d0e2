"""The scanner and the verdicts, against a listing of real PyPI wheels.

The heavy test reads the wheels themselves, from the folder that CWLOCK_TEST_WHEELS names.
"""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from cwlock.binary.facts import Facts, Group, Image, Library
from cwlock.dotted import Dotted
from cwlock.target.spec import TargetSpec
from support.scanning import judged


@pytest.fixture
def rows(shared):
    return json.loads((shared / "wheels.json").read_text())


def options(row, case):
    name = row["filename"]
    platform = "linux-aarch64" if "aarch64" in name else "linux-x86_64"
    return {
        "cuda": case["cuda"],
        "sm": str(case["sm"]),
        "platform": "windows-x86_64" if "win_amd64" in name else platform,
        "python": "3.12",
        "glibc": "2.35",
    } | ({"driver": str(case["driver"])} if "driver" in case else {})


def listed_facts(row):
    libraries = []
    for path, listed in sorted(row["libraries"].items()):
        isa = max(map(Dotted.parse, listed["ptx_isa"]), default=None)
        groups = tuple(
            Group(
                tuple(map(Image.parse, text.split())), isa if "compute" in text else None, False, n
            )
            for text, n in listed["groups"].items()
        )
        libraries.append(Library(path, groups, tuple(listed["needs"])))
    return Facts(tuple(libraries))


def disagreement(row, case, verdict, codes):
    if verdict == case["verdict"] and set(case["findings"]) <= set(codes):
        return []
    return [f"{row['filename']}: expected {case}, got {verdict} with {codes}"]


def test_verdicts_from_the_listed_groups(rows):
    wrong = []
    for row in rows:
        name = row["filename"].partition("-")[0].replace("_", "-")
        for case in row.get("verdicts", ()):
            (target,) = TargetSpec.parse(options(row, case)).targets()
            result = judged(name, listed_facts(row), target)
            wrong += disagreement(row, case, result.verdict, [f.code for f in result.findings])
    assert wrong == []


def counted(pairs):
    counts = Counter()
    for targets, count in pairs:
        counts[frozenset(targets)] += count
    return counts


@pytest.mark.heavy
def test_groups_and_verdicts_from_the_wheels(rows, cwlock):
    folder = Path(os.environ.get("CWLOCK_TEST_WHEELS", os.devnull)).resolve()
    present = [row for row in rows if (folder / row["filename"]).exists()]
    if not present:
        pytest.skip("CWLOCK_TEST_WHEELS names no folder that holds the listed wheels")
    wrong = []
    for row in present:
        path = folder / row["filename"]
        for case in row.get("verdicts", ()):
            flags = [f"--{key}={value}" for key, value in options(row, case).items()]
            report = cwlock("inspect", path, "--json", *flags).json
            codes = [finding["code"] for finding in report["findings"]]
            wrong += disagreement(row, case, report["verdict"], codes)
        report = cwlock("inspect", path, "--json").json
        assert report["sha256"] == row["sha256"]
        assert {
            library["path"]: counted((g["targets"], g["count"]) for g in library["groups"])
            for library in report["libraries"]
            if library["groups"]
        } == {
            path: counted((text.split(), count) for text, count in library["groups"].items())
            for path, library in row["libraries"].items()
            if library["groups"]
        }, row["filename"]
    assert wrong == []


@pytest.mark.pypi
def test_a_small_wheel_is_read_from_pypi(real_pypi):
    target = ["--cuda=12.6", "--sm=86", "--python=3.12", "--platform=linux-x86_64"]
    report = real_pypi("inspect", "torchvision==0.22.0", "--json", *target).json
    assert report["verdict"] == "native"
    assert "torchvision/_C.so" in [lib["path"] for lib in report["libraries"] if lib["groups"]]
