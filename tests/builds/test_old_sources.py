"""An old source is locked with a torch and with tools that can build it."""

import pytest

from cwlock.compat import torch as framework
from support.answers import publish, resolve
from support.locks import PYTHON, builds, installed, run
from support.sources import gpu_project, gpu_source, pure_source
from support.wheels import sdist, torch, wheel

HERE = ("--python", PYTHON)
EXTENSION = "from torch.utils.cpp_extension import CUDAExtension\n"
BUILDER = {"torch/utils/__init__.py": "", "torch/utils/cpp_extension.py": "CUDAExtension = 1"}
DATES = {"2.4.1": "2024-09-04", "2.13.0": "2026-06-01", "2.14.0": "2026-09-01"}


def setuptools(version):
    modules = ["setuptools", "pkg_resources"] if int(version) < 82 else ["setuptools"]
    return wheel("setuptools", version, files={f"{name}/__init__.py": "" for name in modules})


def with_torches(server, script="", released="2026-08-01", old_sms="sm_80 sm_90 sm_120"):
    for version, date in DATES.items():
        sms = old_sms if version == "2.4.1" else "sm_80 sm_90 sm_120"
        jit = {"torch/jit.py": "script = 1" if version != "2.14.0" else ""}
        server.add(torch(version, sms=sms, files=BUILDER | jit), date)
    publish(server, setuptools("84"), wheel("ninja", "1"))
    server.add(sdist("ext", "1", files={"setup.py": EXTENSION + script, "k.cu": ""}), released)


def tools_of(cwlock, name):
    [row] = [row for row in cwlock.lock()["packages"] if row["name"] == name]
    return {tool["name"]: tool["version"] for tool in row["tool"]["cwlock"].get("tools", [])}


def test_a_tool_that_conflicts_is_locked_apart(cwlock, server):
    importing = {"setup.py": "import pkg_resources, psutil, own", "own.py": ""}
    source = gpu_source(**importing, **{"before.py": "import pkg_resources, psutil"})
    gpu_project(cwlock, server, source)
    publish(server, *map(setuptools, ("80", "81", "82", "84")), wheel("psutil", "7"))
    answer = resolve(cwlock, "ext", "setuptools>=84", *HERE)
    assert (answer.versions["setuptools"], "psutil" in answer.versions) == ("84", False), answer
    assert tools_of(cwlock, "ext") == {"psutil": "7", "setuptools": "81"}
    assert "which this script does not give it" in cwlock("commands").text
    assert "setuptools==81" in cwlock("export", "--format=uv").out
    for venv, command in (
        ("a", "cwlock sync --venv a"),
        ("b", "cwlock commands --plain --venv b | sh -e"),
    ):
        done = run(cwlock, "sh", "-c", command)
        assert done.returncode == 0, done.stderr
        assert installed(cwlock.folder / venv)["setuptools"] == "84"
    assert len(builds(cwlock)) == 2


@pytest.mark.parametrize(
    ("wanted", "shared", "apart"),
    [([], "80", {}), (["setuptools>=84"], "84", {"setuptools": "80"})],
)
def test_a_declared_bound_is_shared_unless_it_conflicts(cwlock, server, wanted, shared, apart):
    publish(server, torch("2.9.0"), setuptools("80"), setuptools("84"), wheel("ninja", "1"))
    server.add(sdist("ext", "1", build_requires=["torch", "setuptools<81"]))
    answer = resolve(cwlock, "ext", "--build=ext", *wanted)
    assert (answer.versions["setuptools"], tools_of(cwlock, "ext")) == (shared, apart)


def test_a_plain_sdist_has_its_tools_locked_and_they_stay(cwlock, server):
    scripts = {"setup.py": "import pkg_resources", "before.py": "import pkg_resources, tool"}
    publish(server, pure_source(tools=["setuptools", "tool"], **scripts), wheel("tool", "1"))
    publish(server, *map(setuptools, ("81", "84")), wheel("a", "1"))
    resolve(cwlock, "pure", *HERE)
    server.add(wheel("tool", "2"))
    resolve(cwlock, "pure", "a", *HERE)
    assert tools_of(cwlock, "pure") == {"setuptools": "81", "tool": "1"}
    for command in ("cwlock sync --venv a", "cwlock commands --plain --venv b | sh -e"):
        done = run(cwlock, "sh", "-c", command)
        assert done.returncode == 0, done.stderr
    assert installed(cwlock.folder / "a") == {"a": "1", "pure": "1.0"}
    assert not server.requests(r"tool-2.*whl$")
    resolve(cwlock, "-P", "tool")
    assert tools_of(cwlock, "pure")["tool"] == "2"


def test_the_users_uv_settings_reach_a_build(cwlock, server):
    publish(server, pure_source(**{"before.py": "import extra"}), wheel("extra", "1"))
    resolve(cwlock, "pure", *HERE)
    failed = cwlock("sync", env={"BUILD_LOG": cwlock.folder / "other.log"})
    assert (failed.status, "`extra-build-dependencies`" in failed.text) == (1, True), failed
    settings = 'extra-build-dependencies.Pure = ["extra"]\nextra-build-variables.pure.A = "1"\n'
    cwlock.write("uv.toml", settings + 'config-settings-package.pure.key = "value"')
    assert cwlock("sync", env={"BUILD_LOG": cwlock.folder / "builds.log"}).status == 0
    [seen] = builds(cwlock)
    assert (seen["A"], seen["config_settings"]) == ("1", {"key": "value"})


@pytest.mark.parametrize("script", ["flags = ['-std=c++17']", "from torch.jit import script"])
def test_its_setup_script_bounds_torch(cwlock, server, script):
    with_torches(server, script)
    answer = resolve(cwlock, "ext", "torch")
    assert answer.versions["torch"] == "2.13.0"
    assert "ext" in answer.finding("held-back", "torch")["message"]


def test_a_torch_that_the_user_insists_on_gets_a_warning(cwlock, server):
    with_torches(server, "flags = ['-std=c++17']")
    answer = resolve(cwlock, "ext", "torch==2.14.0")
    assert (answer.status, "will probably fail: it compiles as C++17" in str(answer.json)) == (
        0,
        True,
    )


@pytest.mark.parametrize(
    ("script", "standard"),
    [
        ("a = '-std=c++14' if old else '-std=c++17'", 17),
        ("a = ['/std:c++17', '-std=gnu++20']", 20),
        ("a = '-std=c++17'  # not -std=c++20", 17),
        ("a = ['-std=c++17', f'-std={newer}']", 0),
        ("a = ['-std=c++17', '-DTORCH_STABLE_ONLY']", 0),
        ("", 0),
    ],
)
def test_the_standard_of_a_script(script, standard):
    assert framework.cxx_standard(EXTENSION + script) == standard


def test_torch_is_at_most_a_year_newer_than_the_source(cwlock, server):
    with_torches(server, released="2023-10-06")
    answer = resolve(cwlock, "ext", "torch")
    assert answer.versions["torch"] == "2.4.1"
    assert (
        "ext 1 is built from source, and is from 2023-10" in answer.finding("held-back")["message"]
    )
    assert resolve(cwlock, "-P", "torch").versions["torch"] == "2.14.0"
    assert resolve(cwlock, "-U").versions["torch"] == "2.14.0"


@pytest.mark.parametrize("obstacle", ["gpu", "bound", "another package"])
def test_but_not_at_any_cost(cwlock, server, obstacle):
    with_torches(server, released="2023-10-06", **{"old_sms": "sm_80"} if obstacle == "gpu" else {})
    server.add(wheel("app", "1", ["torch"]), "2024-09-05")
    server.add(wheel("app", "2", ["torch>=2.13"]), "2026-09-05")
    wanted = {"gpu": "torch", "bound": "torch>=2.5", "another package": "app"}[obstacle]
    answer = resolve(cwlock, "ext", wanted)
    assert (answer.versions["torch"], answer.versions.get("app", "2")) == ("2.14.0", "2")
