"""The exports, given to the real pip and uv."""

import importlib.util
import sys
import tomllib

import pytest

from cwlock.errors import InputError
from cwlock.inputs.text import parse_toml
from cwlock.install import export, export_docker, export_uv
from support.locks import PYTHON, builds, installed, run, stack, target, wheel_row, write_lock
from support.wheels import torch, wheel

PROJECT = f"""\
# Our project.
[project]
name = "ours"
version = "1"
requires-python = ">={PYTHON}"
dependencies = ["app", "ext"]  # what we import

[tool.uv]
constraint-dependencies = [
    "other<9",  # breaks the build
]
override-dependencies = ["unrelated<2"]

[tool.ruff]
line-length = 80  # narrow screens
"""
PINS = {"app": "1.0", "dep": "1.0", "ext": "1.0", "headers": "1.0", "torch": "2.9.0+cu128"}

needs_pip = pytest.mark.skipif(not importlib.util.find_spec("ensurepip"), reason="there is no pip")


@pytest.fixture
def lock(cwlock, server):
    """Older than the index, with an override, a torch from its own index, and a build."""
    app, dep = wheel("app", "1.0", ["dep>=2", "torch"]), wheel("dep", "1.0")
    framework = torch("2.9.0+cu128", requires=["headers"], tag="py3-none-any")
    for newer in (wheel("app", "2.0"), wheel("dep", "2.0"), wheel("torch", "3.0")):
        server.add(newer)
    url, index = server.add_pytorch(framework, "cu128"), f"{server.url}/whl/cu128"
    rows = [
        wheel_row(app, server.add(app)),
        wheel_row(dep, server.add(dep)),
        *stack(server, target())[:2],
        wheel_row(framework, url, "pytorch", index=index),
    ]
    inputs = {"requirements": ["app", "ext"]}
    return write_lock(cwlock, rows, target(), inputs=inputs, overrides=["dep==1.0"])


def uv_lock(cwlock):
    done = run(cwlock, "uv", "lock", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    rows = tomllib.loads((cwlock.folder / "uv.lock").read_text())["package"]
    return {row["name"]: row["version"] for row in rows if "virtual" not in row["source"]}


@needs_pip
def test_pip_installs_the_requirements_and_the_commands_below_them(cwlock, server, lock):
    text, notes = export.requirements(lock, str(cwlock.folder))
    assert notes == ["ext needs a pip command of its own, which is in a comment at the end"]
    cwlock.write("requirements.txt", text)
    venv = cwlock.folder / "env"
    assert run(cwlock, sys.executable, "-m", "venv", venv).returncode == 0
    env = {"PATH": f"{venv}/bin:{cwlock.env['PATH']}", "PIP_INDEX_URL": f"{server.url}/simple"}
    env |= {"FORCED_ARCH": "none", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

    commands = "pip install --require-hashes --no-deps -r requirements.txt\n"
    done = run(cwlock, "sh", "-ec", commands + text.splitlines()[-1][2:], env=env)
    assert done.returncode == 0, done.stderr
    assert installed(venv).items() >= PINS.items()
    assert builds(cwlock)[0]["TORCH_CUDA_ARCH_LIST"] == "12.0"


@needs_pip
def test_pip_installs_local_wheels_by_relative_path(cwlock):
    rows = []
    for name, folder in (("a", "wheels"), ("b", "odd #name")):
        dist = wheel(name, "1")
        dist.save(cwlock.folder / folder)
        rows.append(wheel_row(dist, "", "path"))
        rows[-1]["wheels"][0]["path"] = f"../{folder}/{dist.filename}"
    lock = write_lock(cwlock, rows, target(), "locks/pylock.toml")
    cwlock.write("requirements.txt", export.requirements(lock, str(cwlock.folder)).text)
    assert run(cwlock, sys.executable, "-m", "venv", "env").returncode == 0
    done = run(cwlock, "env/bin/pip", "install", "--no-index", "-r", "requirements.txt")
    assert done.returncode == 0, done.stderr
    assert installed(cwlock.folder / "env").keys() >= {"a", "b"}


def test_a_url_cannot_add_a_line_or_an_option(cwlock):
    url = "https://example.org/a.whl --pre ${HOME}\n--index-url x"
    text, _ = export.requirements(
        write_lock(cwlock, [wheel_row(wheel("a", "1"), url, "url")], target()), "."
    )
    assert text.splitlines()[2:-1] == [
        "a @ https://example.org/a.whl%20--pre%20%24%7BHOME%7D%0A--index-url%20x \\"
    ]


@pytest.mark.parametrize("source", ["pypi", "url"])
def test_uv_locks_and_builds_the_same_from_the_fragment(cwlock, lock, source):
    entries = [entry._replace(source=source) if entry.build else entry for entry in lock.entries]
    lock = lock._replace(entries=entries)
    head = PROJECT.partition("[tool.uv]")[0]
    cwlock.write("pyproject.toml", head + export_uv.fragment([lock], str(cwlock.folder)).text)
    assert uv_lock(cwlock) == PINS
    assert builds(cwlock) == []
    done = run(cwlock, "uv", "sync", "--locked", env={"FORCED_ARCH": "none"})
    assert done.returncode == 0, done.stderr
    [seen] = builds(cwlock)
    assert (seen["torch"], seen["TORCH_CUDA_ARCH_LIST"]) == ("2.9.0+cu128", "12.0")


@pytest.mark.parametrize(
    "present",
    [
        PROJECT,
        "",
        PROJECT.partition("[tool.uv]")[0] + '[tool.uv.sources]\nz = { path = "z" }  # ours\n',
        PROJECT.replace("[tool.uv]", '[tool.uv]\nsources = { z = { path = "z" } }\nindex = []'),
    ],
    ids=["commented", "absent", "only-a-subtable", "inline"],
)
def test_a_merge_keeps_comments_and_can_be_repeated(cwlock, lock, present):
    path = str(cwlock.folder / "pyproject.toml")
    text = export_uv.merged([lock], path, present).text
    for line in present.splitlines():
        assert "#" not in line or line in text
    cwlock.write("pyproject.toml", text)
    assert uv_lock(cwlock) == PINS
    assert export_uv.merged([lock], path, text).text == text


def test_what_a_merge_added_can_be_told_from_the_owners_settings(cwlock, lock):
    text = export_uv.merged([lock], "pyproject.toml", PROJECT).text
    assert parse_toml(text, "").data == tomllib.loads(PROJECT)

    smaller = lock._replace(entries=lock.entries[:1])
    later = export_uv.merged([smaller], "pyproject.toml", text).text
    settings = tomllib.loads(later)["tool"]["uv"]
    assert settings["constraint-dependencies"] == ["other<9", "app==1.0"]
    assert "torch" not in later


def test_a_broken_pyproject_is_named(lock):
    with pytest.raises(InputError, match=r"cannot merge into pyproject\.toml"):
        export_uv.merged([lock], "pyproject.toml", "[project")


def test_the_dockerfile_builds_with_the_toolkit_of_torchs_release(cwlock, server):
    goal = target(121, "13.1", "linux-aarch64")
    hint = "set TRITON_PTXAS_PATH to the ptxas of CUDA 12.9"
    finding = {"code": "jit-toolchain", "severity": "warning", "message": "", "hint": hint}
    tool = {"environment": {"TRITON_PTXAS_PATH": "ptxas"}, "findings": [finding]}
    lock = write_lock(cwlock, stack(server, goal), goal, "locks/pylock.spark.toml", **tool)
    text = export_docker.dockerfile(lock).text
    assert "ARG BUILD_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu22.04\n" in text
    assert 'COPY ["pylock.spark.toml", "pylock.spark.toml"]\n' in text
    assert "--from=nvidia/cuda:12.9.0-devel-ubuntu22.04 /usr/local/cuda/bin/ptxas" in text
    assert "ENV TRITON_PTXAS_PATH=/opt/cuda-12.9/ptxas\n" in text
    _, _, script = text.partition("\nCWLOCK\n")[0].partition("<<'CWLOCK'\n")
    assert "uv pip sync pylock.spark.toml\n" in script and "TORCH_CUDA_ARCH_LIST=12.1" in script
    assert run(cwlock, "sh", "-n", stdin=script).returncode == 0


def test_the_run_stage_starts_on_the_targets_driver(cwlock, server):
    goal = target(120, "13.2")
    rows = stack(server, goal)
    assert goal.device.driver == 580
    wheels, built = (
        export_docker.dockerfile(write_lock(cwlock, r, goal)).text for r in (rows[1:], rows)
    )
    assert "nvidia/cuda" not in wheels and "RUN_IMAGE=ubuntu:22.04\n" in wheels
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in wheels
    assert "BUILD_IMAGE=nvidia/cuda:13.2.0-devel" in built
    assert "RUN_IMAGE=nvidia/cuda:13.0.0-runtime" in built


@pytest.mark.parametrize("path", ["../a-1-py3-none-any.whl", "$HOME/a.whl", "a\nRUN x"])
def test_a_dockerfile_refuses_a_path_that_it_cannot_copy(cwlock, path):
    row = wheel_row(wheel("a", "1"), "", "path")
    row["wheels"][0]["path"] = path
    with pytest.raises(InputError, match="cannot copy"):
        export_docker.dockerfile(write_lock(cwlock, [row], target()))
