"""`cwlock commands`, `sync` and `export`, as a user runs them."""

import sys

import pytest

from support.answers import publish
from support.locks import (
    BACKEND,
    EXT,
    FILES,
    HEADERS,
    PYTHON,
    builds,
    fake_torch,
    installed,
    nvcc_release,
    run,
    snapshot,
    stack,
    target,
    wheel_row,
    write_lock,
)
from support.wheels import sdist, wheel

RECIPE = """
[recipe.ext]
requires = ["torch"]
syntax = "torch"
env = { TORCH_CUDA_ARCH_LIST = "{arch}" }
"""
needs_nvcc = pytest.mark.skipif(not nvcc_release(), reason="nvcc is not on PATH")


@pytest.fixture
def app(server):
    dist = wheel("app", "1.0")
    return [wheel_row(dist, server.add(dist))]


@pytest.fixture
def resolve(cwlock, server):
    """Locks the tiny extension as a source build, for the toolkit on PATH."""
    release = nvcc_release()
    tools = (wheel("setuptools", "80.0"), wheel("ninja", "1.13"))
    for dist in (EXT, HEADERS, fake_torch(cuda=release), *tools):
        server.add(dist)
    cwlock.env["BUILD_LOG"] = str(cwlock.folder / "builds.log")
    cwlock.env.pop("CUDA_HOME", None)

    def go(sm, *more):
        options = ("--cuda", release, "--sm", sm, "--python", PYTHON)
        result = cwlock("resolve", "ext", *more, *options)
        assert result.status == 0, result

    return go


@needs_nvcc
def test_changing_the_sm_rebuilds_the_extension(cwlock, resolve):
    for sm in (80, 90):
        resolve(sm)
        result = cwlock("sync", "--json")
        assert result.status == 0, result
        assert result.json["builds"] == [
            {"name": "ext", "version": "1.0", "verdict": "native", "images": [f"sm_{sm}"]}
        ]
    before = snapshot(cwlock.folder / ".venv")
    assert "ext 1.0 native sm_90" in cwlock("sync").text
    assert snapshot(cwlock.folder / ".venv") == before
    assert [seen["TORCH_CUDA_ARCH_LIST"] for seen in builds(cwlock)] == ["8.0", "9.0"]


@needs_nvcc
@pytest.mark.parametrize(("forced", "holds"), [("none", "no GPU code"), ("10.0", "only sm_100")])
def test_a_build_without_the_kernels_fails_until_it_is_rebuilt(cwlock, resolve, forced, holds):
    cwlock.write("cwlock.toml", RECIPE)
    resolve(90, "--build", "ext")
    result = cwlock("sync", env={"FORCED_ARCH": forced})
    assert result.status == 1
    assert f"the build of ext has no machine code for sm_90: it holds {holds}" in result.text
    again = cwlock("sync", "--json")
    assert (again.status, again.json["findings"][0]["code"]) == (1, "no-kernel-image")
    mended = cwlock("sync", "--rebuild", "--verbose")
    assert mended.status == 0, mended
    assert "compiling the kernel" in mended.err


@needs_nvcc
def test_a_build_without_a_recipe_fails_only_for_another_gpus_kernels(cwlock, resolve):
    resolve(90)
    wrong = cwlock("sync", "--json", env={"FORCED_ARCH": "10.0"})
    assert (wrong.status, wrong.json["findings"][0]["code"]) == (1, "no-kernel-image")
    empty = cwlock("sync", "--json", "--rebuild", env={"FORCED_ARCH": "none"})
    assert (empty.status, empty.json["builds"][0]["verdict"]) == (0, "none")
    assert "made no GPU code" in empty.json["findings"][0]["message"]


@pytest.mark.parametrize("forced", ["none", None])
def test_a_build_without_a_recipe_needs_nvcc_only_if_it_calls_it(cwlock, server, forced):
    publish(server, EXT, HEADERS, fake_torch(), wheel("setuptools", "80.0"), wheel("ninja", "1.13"))
    assert cwlock("resolve", "ext", "--cuda=12.8", "--sm=90", "--python", PYTHON).status == 0
    env = {"CUDA_HOME": cwlock.folder, "BUILD_LOG": cwlock.folder / "log", "FORCED_ARCH": forced}
    done = run(cwlock, sys.executable, "-m", "cwlock", "sync", env=env)
    assert done.returncode == (0 if forced else 1)
    assert "warning: no GPU code can be compiled: CUDA_HOME is" in done.stderr
    assert ("If it looked for CUDA, this is why it failed" in done.stderr) == (not forced)


def test_a_cuda_project_without_torch_is_built_in_isolation(cwlock, server):
    backend = BACKEND.replace("import torch\n", "import tool as torch\n")
    system = FILES["pyproject.toml"].replace('"torch"', '"tool"')
    source = sdist("ext", "1.0", files=FILES | {"backend.py": backend, "pyproject.toml": system})
    publish(server, source, wheel("tool", "1.0", files={"tool.py": "__version__ = '1'"}))
    assert cwlock("resolve", "ext", "--cuda=12.8", "--sm=90", "--python", PYTHON).status == 0
    env = {"BUILD_LOG": cwlock.folder / "builds.log", "FORCED_ARCH": "none"}
    result = cwlock("sync", env=env)
    assert result.status == 0, result
    assert installed(cwlock.folder / ".venv") == {"ext": "1.0"}
    assert builds(cwlock)[0]["CUDAARCHS"] == "90-real"


@pytest.mark.parametrize(("gcc", "status"), [(12, 2), (13, 0)])
def test_a_recipes_oldest_gcc_is_checked_before_any_download(cwlock, server, gcc, status):
    publish(server, EXT, HEADERS, fake_torch())
    cwlock.write("cwlock.toml", RECIPE + "gcc = 13\nwithout-gpu = true")
    assert cwlock("resolve", "ext", "--build=ext", "--gpu=none", "--python", PYTHON).status == 0
    compiler = cwlock.write("c++", f"#!/bin/sh\necho '#define __GNUC__ {gcc}'")
    compiler.chmod(0o755)
    env = {"CXX": compiler, "BUILD_LOG": cwlock.folder / "log", "FORCED_ARCH": "none"}
    result = cwlock("sync", env=env)
    assert result.status == status, result
    assert ("ext needs GCC 13 or newer" in result.text) == bool(status)
    assert (cwlock.folder / ".venv").exists() != bool(status)


def test_a_pure_sdist_and_a_folder_install_with_the_wheels(cwlock, server):
    backend = """
import os, shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    [name] = [name for name in os.listdir() if name.endswith(".whl")]
    shutil.copy(name, folder)
    return name
"""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    pure, local = wheel("pure", "1.0"), wheel("local", "2.0")
    files = {"pyproject.toml": system, "backend.py": backend, pure.filename: pure.content}
    server.add(sdist("pure", "1.0", files=files))
    cwlock.write("local/pyproject.toml", system + '[project]\nname = "local"\nversion = "2.0"')
    cwlock.write("local/backend.py", backend)
    local.save(cwlock.folder / "local")

    resolved = cwlock("resolve", "pure", "./local", "--cuda=12.8", "--sm=120", "--python", PYTHON)
    assert resolved.status == 0, resolved
    result = cwlock("sync")
    assert result.status == 0, result
    assert installed(cwlock.folder / ".venv") == {"pure": "1.0", "local": "2.0"}


@needs_nvcc
def test_a_merged_export_does_not_disturb_sync(cwlock, server):
    write_lock(cwlock, stack(server, target(90, nvcc_release())), target(90, nvcc_release()))
    assert cwlock("export", "--format", "uv", "--merge").status == 0
    env = {"BUILD_LOG": cwlock.folder / "builds.log", "CUDA_HOME": None}
    for _ in range(2):
        result = cwlock("sync", env=env)
        assert result.status == 0, result
    assert "Building" not in result.err


def test_the_printed_commands_run_as_they_stand(cwlock, app):
    write_lock(cwlock, app, target(), "pylock.rtx.toml")
    done = run(cwlock, "sh", stdin=cwlock("commands", "--venv", "env").out)
    assert done.returncode == 0, done.stderr
    assert installed(cwlock.folder / "env") == {"app": "1.0"}


def test_a_windows_target_gets_powershell(cwlock, app):
    write_lock(cwlock, app, target(platform="windows-x86_64"))
    assert cwlock("commands", "--json").json["shell"] == "powershell"
    refusal = cwlock("sync")
    assert (refusal.status, "is for windows-x86_64" in refusal.text) == (2, True)


def test_which_lock_is_meant(cwlock, app):
    assert "there is no lock at pylock.toml" in cwlock("commands").text
    for name in ("a", "b"):
        write_lock(cwlock, app, target(), f"pylock.{name}.toml")
    assert "several locks here: pylock.a.toml, pylock.b.toml" in cwlock("commands").text
    assert "there is no pylock.c.toml" in cwlock("commands", "--target", "c").text
    assert cwlock("commands", "--target", "b", "--json").json["lock"] == "pylock.b.toml"


def test_sync_reports_a_missing_toolkit_and_a_failed_download(cwlock, server, app):
    write_lock(cwlock, stack(server, target()), target())
    result = cwlock("sync", "--quiet", env={"CUDA_HOME": cwlock.folder})
    assert (result.status, "has no bin/nvcc" in result.text) == (2, True)

    write_lock(cwlock, app, target())
    server.fault(r"\.whl", 404)
    result = cwlock("sync", "--json")
    assert (result.status, result.json["findings"][0]["code"]) == (1, "install-failed")


def test_sync_finds_the_uv_package_when_none_is_on_path(cwlock, app):
    pytest.importorskip("uv")
    write_lock(cwlock, app, target())
    assert run(cwlock, "uv", "venv", "--python", PYTHON).returncode == 0
    result = cwlock("sync", "--quiet", env={"PATH": "/usr/bin:/bin"})
    assert (result.status, result.text) == (0, "")
    assert installed(cwlock.folder / ".venv") == {"app": "1.0"}


def test_export_merges_and_never_overwrites_a_pyproject(cwlock, app):
    write_lock(cwlock, app, target())
    path = cwlock.write("pyproject.toml", '[project]\r\nname = "a"  # ours\r\n')
    assert cwlock("export", "--format", "uv", "-o", "pyproject.toml").status == 2
    assert cwlock("export", "--format", "uv", "--merge").status == 0
    content = path.read_bytes()
    assert content.startswith(b'[project]\r\nname = "a"  # ours\r\n')
    assert b'"app==1.0",\r\n' in content
    assert "app==1.0 \\\n    --hash=sha256:" in cwlock("export", "--format", "requirements").out
