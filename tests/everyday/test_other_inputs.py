"""Scripts and conda files as inputs, and what `resolve` says of its own choices."""

import pytest

from cwlock.lock import document, write
from support.answers import ask, pin_runtime, publish, resolve
from support.locks import PYTHON
from support.wheels import torch, wheel

SCRIPT = """\
#!/usr/bin/env python
# /// script
# requires-python = ">=3.9"
# dependencies = [
#   "a<2",
# ]
#
# [tool.uv]
# constraint-dependencies = ["b==1"]
# ///
import a
[project] = [a.__name__]
print(project)
"""
CONDA = "dependencies:\n  - {}\n  - {}\n  - pip:\n    - {}\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_scripts_metadata_is_locked_audited_and_run(cwlock, server, line_end):
    publish(server, *(wheel("a", v, ["b"]) for v in "12"), wheel("b", "1"), wheel("b", "2"))
    cwlock.write("train.py", SCRIPT.replace("\n", line_end))
    assert resolve(cwlock, "-r", "train.py", "--python", PYTHON).versions == {"a": "1", "b": "1"}
    assert cwlock("run", "train.py").out == "a\n"
    assert ask(cwlock, "audit", "train.py", "--sm=90").versions["a"] == "1"
    cwlock.write("train.py", SCRIPT + "print()")
    assert cwlock("check").status == 0
    assert resolve(cwlock, "-r", "-", stdin=SCRIPT).status == cwlock("check").status == 0
    assert "print(project)" not in (cwlock.folder / "pylock.toml").read_text()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.py", "import torch", "has no `# /// script` block"),
        ("a.py", "# /// script\n# dependencies = []\nimport a", "is not closed"),
        ("a.py", "\n# /// script\n# dependencies = [a]\n# ///", "line 3"),
        ("a.ipynb", '{"cells": [], "nbformat": 4}', "this is a notebook"),
        ("Dockerfile", "FROM ubuntu", "this is a Dockerfile"),
    ],
)
def test_a_file_of_another_kind_is_named(cwlock, name, text, cause):
    cwlock.write(name, text)
    for command in (["resolve", "-r"], ["audit"]):
        result = cwlock(*command, name, "--sm=90")
        assert (result.status, cause in result.text) == (2, True), result


@pytest.fixture
def torches(server):
    for version, cuda in (("2.5.0", "12.4"), ("2.10.0", "12.8"), ("2.16.0", "13.0")):
        runtime = wheel(*pin_runtime(cuda).split("=="))
        publish(server, torch(version, cuda, "sm_80 sm_90", [pin_runtime(cuda)]), runtime)
    publish(server, wheel("app", "1", ["torch"]))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (("pytorch::pytorch=2.5.0", "pytorch-cuda=12.4", "app"), ("2.5.0", "12.4")),
        (("pytorch=2.5.0=py3.11_cuda12.4_cudnn9.1.0_0", "zlib=1", "app"), ("2.5.0", "12.4")),
        (("pytorch>=2.6,<2.11", "zlib", "app"), ("2.10.0", "12.8")),
        (("pytorch=2.5", "cudatoolkit=12.4", "torch==2.10.0"), ("2.10.0", "12.8")),
    ],
)
def test_condas_packages_bound_the_pip_section(cwlock, torches, lines, expected):
    cwlock.write("environment.yml", CONDA.format(*lines))
    answer = ask(cwlock, "resolve", "--gpu=h100")
    assert (answer.versions["torch"], answer.json["target"]["cuda"]) == expected, answer
    assert cwlock("check").status == 0


def test_an_older_lock_of_a_conda_file_still_passes(cwlock, torches):
    """Such a lock has the digest of the file without conda's bounds."""
    cwlock.write("environment.yml", CONDA.format("pytorch", "zlib", "app"))
    resolve(cwlock, sm="90")
    cwlock.write("environment.yml", CONDA.format("pytorch=2.5.0", "zlib", "app"))
    assert cwlock("check").status == 1
    lock = document.read(str(cwlock.folder / "pylock.toml"))
    cwlock.write("pylock.toml", write.render(lock._replace(written_by="0.4.0"))[1])
    assert cwlock("check").status == 0


def test_sync_says_that_it_does_not_use_the_active_conda_environment(cwlock, server):
    server.add(wheel("a", "1"))
    resolve(cwlock, "a", "--python", PYTHON)
    conda = {"CONDA_PREFIX": cwlock.folder.parent / "conda"}
    assert "the active conda environment is not used" in cwlock("sync", env=conda).text
    assert "conda" not in cwlock("sync", "--venv=.venv", env=conda).text


def test_upgrading_torch_opens_a_cuda_release_that_cwlock_chose(cwlock, torches):
    assert ask(cwlock, "resolve", "app", "--gpu=h100", "--driver=535").versions["torch"] == "2.10.0"
    assert ask(cwlock, "resolve", "--driver=595").versions["torch"] == "2.10.0"
    answer = ask(cwlock, "resolve", "-P", "torch")
    assert (answer.versions["torch"], answer.json["target"]["cuda"]) == ("2.16.0", "13.0")
    ask(cwlock, "resolve", "--cuda=12.8")
    assert ask(cwlock, "resolve", "-P", "torch").versions["torch"] == "2.10.0"


def test_an_assumed_driver_is_shown_with_its_flag(cwlock, torches):
    for _ in range(2):
        said = cwlock("resolve", "app", "--gpu=h100").text
        assert "for driver 580 or newer" in said and "name it with --driver" in said
    assert "assumed-driver" not in cwlock("resolve", "--driver=580").text
