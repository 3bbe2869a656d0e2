"""The toolkit that comes with a lock, and the choice of compilers."""

import pytest

from cwlock import data
from cwlock.builds import toolkit_store
from cwlock.dotted import Dotted
from cwlock.lock.document import toolkit_in
from cwlock.target.hardware import SHIPPED
from support.answers import resolve
from support.locks import PYTHON, builds, installed, stack, target, write_lock
from support.sources import (
    bare_path,
    gpu_project,
    gpu_source,
    installed_toolkit,
    locked_toolkit,
    nvcc_calls,
)


def lock_with_toolkit(cwlock, server, release="12.8", newest_gcc=99, verdict="native", **plan):
    """A machine with a C++ compiler, and no nvcc."""
    rows, source = stack(server, target(120, release)), gpu_source()
    rows[0]["archive"] = {"url": server.add(source), "hashes": {"sha256": source.sha256}}
    rows[0]["tool"]["cwlock"]["verdict"] = verdict
    rows[0]["tool"]["cwlock"]["build"] |= plan
    toolkits = [locked_toolkit(server, release, newest_gcc)]
    write_lock(cwlock, rows, target(120, release), toolkits=toolkits)
    cwlock.env = {k: v for k, v in cwlock.env.items() if k not in ("CUDA_HOME", "CC", "CXX")}
    cwlock.env |= {"PATH": bare_path(cwlock), "BUILD_LOG": cwlock.folder / "builds.log"}
    add_gcc(cwlock, "c++", 13)


def add_gcc(cwlock, name, major):
    program = cwlock.write(f"../bare/{name}", f"#!/bin/sh\necho '#define __GNUC__ {major}'")
    program.chmod(0o755)
    return str(program.resolve())


@pytest.mark.parametrize("release", ["12.8", "13.0"])
def test_it_is_fetched_once_into_the_cache(cwlock, server, release):
    lock_with_toolkit(cwlock, server, release)
    cwlock("sync")
    assert set(installed(cwlock.folder / ".venv")) == {"ext", "headers", "torch"}
    assert nvcc_calls(cwlock) == [f"{release} -c kernel.cu -gencode=arch=compute_120,code=sm_120"]
    fetched = len(server.requests("nvcc"))
    cwlock("cache", "clear", "downloads")
    cwlock("sync", "--rebuild")
    assert (len(nvcc_calls(cwlock)), len(server.requests("nvcc"))) == (2, fetched)
    assert cwlock("cache", "clear", "toolkits", "--json").json["bytes"]


@pytest.mark.parametrize(
    ("own", "used"),
    [
        ({"release": "12.9"}, "12.9"),
        ({"release": "13.0"}, "12.8"),
        ({"release": "12.9", "newest_gcc": 12}, "12.8"),
    ],
)
def test_the_users_own_toolkit_goes_first_if_it_fits(cwlock, server, tmp_path, own, used):
    lock_with_toolkit(cwlock, server)
    result = cwlock("sync", env={"CUDA_HOME": installed_toolkit(tmp_path / "cuda", **own)})
    assert (result.status, nvcc_calls(cwlock)[0][:4]) == (0, used), result
    assert bool(server.requests("conda-forge")) == (used == "12.8")


@pytest.mark.parametrize(
    ("fault", "cause"), [(404, "HTTP 404"), ("wrong-bytes", "and not the recorded")]
)
def test_if_it_cannot_be_fetched_the_user_is_asked_for_theirs(cwlock, server, fault, cause):
    lock_with_toolkit(cwlock, server)
    server.fault("conda-forge", fault)
    result = cwlock("sync")
    assert (result.status, cause in result.text, "CUDA_HOME" in result.text) == (2, True, True)
    assert not server.requests("torch")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"newest_gcc": 12}, "nvcc 12.8 accepts GCC up to 12, and c++ is GCC 13"),
        ({"gcc": 14}, "ext needs GCC 14 or newer, and c++ is GCC 13"),
        ({"gcc": 14, "newest_gcc": 13}, "needs GCC 14 or newer, and nvcc 12.8 accepts up to 13"),
        ({"full-toolkit": True}, "need nvcc, which is not on PATH"),
    ],
)
def test_the_compiler_is_checked_before_any_download(cwlock, server, limits, cause):
    lock_with_toolkit(cwlock, server, **limits)
    result = cwlock("sync")
    assert (result.status, cause in result.text, server.log) == (2, True, []), result


def test_another_installed_gcc_is_taken_unless_the_user_has_chosen(cwlock, server):
    lock_with_toolkit(cwlock, server, newest_gcc=12)
    paths = {(n, v): add_gcc(cwlock, f"{n}-{v}", v) for n in ("gcc", "g++") for v in (11, 12, 14)}
    assert cwlock("sync", env={"CXX": paths["g++", 14]}).status == 2
    assert cwlock("sync").status == 0
    [seen] = builds(cwlock)
    assert (seen["CC"], seen["NVCC_CCBIN"]) == (paths["gcc", 12], paths["g++", 12])


def test_a_package_that_compiles_when_it_runs_is_given_the_toolkit(cwlock, server):
    lock_with_toolkit(cwlock, server, verdict="none")
    shown = cwlock("run", "python", "-c", "import os; print(os.environ['CUDA_HOME'])")
    assert [shown.out.strip()] == list(map(str, cwlock.cache.glob("toolkits/*/cuda"))), shown


@pytest.mark.parametrize(
    ("options", "locked"),
    [(["ext"], ["12.8"]), (["torch"], []), (["ext", "--platform=linux-aarch64"], [])],
)
def test_resolve_locks_it_from_shipped_data(cwlock, server, options, locked):
    gpu_project(cwlock, server, gpu_source())
    assert resolve(cwlock, *options, "--python", PYTHON).status == 0
    rows = cwlock.lock()["tool"]["cwlock"].get("toolkits", [])
    assert [row["release"] for row in rows] == locked
    assert not server.requests("conda")
    assert cwlock("check").status == 0


def test_every_flavour_from_12_has_one():
    shipped = list(map(toolkit_in, data.table("toolkits").tables("linux-x86_64")))
    for release in (each for each in SHIPPED.toolkits.flavours if each.major >= 12):
        toolkit = toolkit_store.serving(release, shipped)
        assert (toolkit.release, toolkit.newest_gcc >= 12) == (release, True)
        assert any("nvcc" in file.name for file in toolkit.files)
    assert toolkit_store.serving(Dotted(12, 7), shipped).release == Dotted(12, 8)
    assert toolkit_store.serving(Dotted(11, 8), shipped) is None
