"""`cwlock bundle`, and installing from one with no network."""

import json
import os
import shutil
import subprocess
import sys

from support.answers import publish, resolve
from support.folders import write_project
from support.locks import (
    PYTHON,
    builds,
    commit,
    installed,
    run,
    stack,
    target,
    write_lock,
)
from support.runner import wait_until
from support.sources import (
    bare_path,
    forget_caches,
    gpu_project,
    gpu_source,
    locked_toolkit,
    project_files,
    pure_source,
)
from support.wheels import wheel

HERE = ("--python", PYTHON)


def can_unshare():
    probe = ["unshare", "-rn", "true"]
    return shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode


def offline_sync(cwlock, server, *options, **env):
    """On another machine, with no network where the system allows a test to take that away."""
    forget_caches(cwlock)
    before = len(server.log)
    cut_off = [shutil.which("unshare"), "-rn"] if can_unshare() else []
    command = [*cut_off, sys.executable, "-m", "cwlock", "sync", "--offline", *options]
    done = run(cwlock, *command, env={"CUDA_HOME": None, "PATH": bare_path(cwlock), **env})
    assert len(server.log) == before
    return done


def test_a_bundle_installs_with_no_index_compiler_or_cache(cwlock, server):
    """The project's back end names one tool, and asks for a second only when it runs."""
    gpu_project(cwlock, server, gpu_source())
    publish(server, pure_source(tools=["tool"]), wheel("tool", "1"))
    publish(server, wheel("maker", "1", ["helper"]), wheel("helper", "1"), wheel("late", "1"))
    path = write_project(cwlock.folder, "demo", ["ext", "pure"]) / "pyproject.toml"
    path.write_text(path.read_text().replace("requires = []", 'requires = ["maker"]'))
    with open(cwlock.folder / "backend.py", "a") as backend:
        backend.write(
            "import helper\ndef get_requires_for_build_editable(*_, **__): return ['late']"
        )
    resolve(cwlock, *HERE)
    result = cwlock("bundle", "-o", "a b,c")
    assert (result.status, "has 7 files" in result.text) == (0, True), result

    done = offline_sync(cwlock, server, "--from", "a b,c")
    assert done.returncode == 0, done.stderr
    assert set(installed(cwlock.folder / ".venv")) == {"demo", "ext", "headers", "pure", "torch"}
    assert len(builds(cwlock)) == 2


def test_a_bundle_on_a_web_server_serves_offline(cwlock, server, other_server):
    server.add(wheel("a", "1"))
    resolve(cwlock, "a", *HERE)
    assert cwlock("bundle", "-o", "bundle").status == 0
    for path in filter(os.path.isfile, (cwlock.folder / "bundle").rglob("*")):
        other_server.put(f"/{path.relative_to(cwlock.folder)}", path.read_bytes())
    forget_caches(cwlock)
    before = len(server.log)
    assert cwlock("sync", "--from", f"{other_server.url}/bundle/", "--offline").status == 0
    assert (installed(cwlock.folder / ".venv"), len(server.log)) == ({"a": "1"}, before)


def test_an_interrupted_bundle_resumes_within_a_file(cwlock, server):
    large = wheel("large", "1", files={"large/data.bin": os.urandom(6 << 20)})
    publish(server, large, wheel("a", "1"))
    resolve(cwlock, "a", "large", *HERE)
    server.fault(r"large.*\.whl$", "stall-body", times=1, skip=1)
    process = cwlock.start("bundle", "-o", "bundle")
    try:
        assert server.stalled.wait(60)
        assert wait_until(lambda: any(p.stat().st_size > 1 << 20 for p in partial_files(cwlock)))
    finally:
        process.kill()
        cwlock.finish(process)
    assert not (cwlock.folder / "bundle/bundle.json").exists()
    before = server.bytes_sent("large")
    assert cwlock("bundle", "-o", "bundle").status == 0
    assert 0 < server.bytes_sent("large") - before < 5.5 * 2**20
    requests = len(server.log)
    assert (cwlock("bundle", "-o", "bundle").status, len(server.log)) == (0, requests)
    assert offline_sync(cwlock, server, "--from", "bundle").returncode == 0


def partial_files(cwlock):
    return list(cwlock.folder.glob("bundle/files/*/large*.part"))


def test_a_damaged_file_is_named_and_a_new_bundle_mends_it(cwlock, server):
    server.add(wheel("a", "1"))
    resolve(cwlock, "a", *HERE)
    cwlock("bundle", "-o", "bundle")
    [path] = cwlock.folder.glob("bundle/files/*/*.whl")
    path.write_bytes(path.read_bytes()[:-9])
    done = offline_sync(cwlock, server, "--from", "bundle")
    assert (done.returncode, "was changed or damaged" in done.stderr) == (1, True), done.stderr
    path.with_name(f"{path.name}.part").write_bytes(b"left by another file")
    assert cwlock("bundle", "-o", "bundle").status == 0
    assert offline_sync(cwlock, server, "--from", "bundle").returncode == 0


def test_a_bundle_of_an_older_lock_says_what_to_do(cwlock, server):
    publish(server, wheel("a", "1"), wheel("b", "1"), pure_source())
    resolve(cwlock, "a", *HERE)
    cwlock("bundle", "-o", "bundle")
    for added in ("b", "pure"):
        resolve(cwlock, "a", added, *HERE)
        done = offline_sync(cwlock, server, "--from", "bundle")
        assert (done.returncode, "run `cwlock bundle`" in done.stderr) == (1, True), done.stderr


def test_two_locks_share_a_bundle(cwlock, server):
    publish(server, wheel("a", "1"), wheel("a", "2"))
    for version in "12":
        resolve(cwlock, f"a=={version}", "-o", f"pylock.v{version}.toml", *HERE)
        assert cwlock("bundle", "--target", f"v{version}", "-o", "bundle").status == 0
    assert offline_sync(cwlock, server, "--from=bundle", "--target=v1").returncode == 0
    assert installed(cwlock.folder / ".venv") == {"a": "1"}


def test_a_source_that_cannot_be_built_here_travels_with_its_toolkit(cwlock, server):
    write_lock(cwlock, stack(server, target()), target(), toolkits=[locked_toolkit(server)])
    result = cwlock("bundle", "-o", "bundle", "--json", env={"CXX": "/nowhere"})
    [finding] = [f for f in result.json["findings"] if f["code"] == "source-build"]
    assert "ext is not built, since ext needs a C++ compiler" in finding["message"]
    compiler = cwlock.write("c++", "#!/bin/sh\necho '#define __GNUC__ 12'")
    compiler.chmod(0o755)
    offline_sync(cwlock, server, "--from", "bundle", CXX=compiler, FORCED_ARCH="none")
    assert "ext" in installed(cwlock.folder / ".venv")
    assert len(builds(cwlock)) == 1


def test_for_another_python_a_commit_and_an_sdist_travel_with_their_tools(cwlock, server, tmp_path):
    """The bundle is made where uv finds no Python. The sdist's row is as an older lock has it."""
    files = project_files(wheel("app", "1"), ["tool"], **{"before.py": "import tool"})
    files["pyproject.toml"] += '[project]\nname = "app"\nversion = "1"\n'
    wheel("app", "1").save(tmp_path / "repo")
    sha = commit(tmp_path / "repo", {n: t for n, t in files.items() if isinstance(t, str)})
    publish(server, pure_source(tools=["other"]), wheel("tool", "1"))
    resolve(cwlock, "pure", f"app @ git+{(tmp_path / 'repo').as_uri()}@{sha}", *HERE)
    assert ["tools" in row["tool"]["cwlock"] for row in cwlock.lock()["packages"]] == [True, False]
    server.add(wheel("other", "1"))
    result = cwlock("bundle", "-o", "bundle", env={"UV_MANAGED_PYTHON": "1"})
    assert (result.status, "which uv cannot find" in result.text) == (0, True), result
    assert len(json.loads((cwlock.folder / "bundle/bundle.json").read_text())["files"]) == 4
    shutil.rmtree(tmp_path / "repo")
    done = offline_sync(cwlock, server, "--from", "bundle")
    assert (done.returncode, set(installed(cwlock.folder / ".venv"))) == (0, {"app", "pure"}), done


def test_the_ptxas_that_triton_needs_is_bundled(cwlock, server):
    tool = {
        "environment": {"TRITON_PTXAS_PATH": "ptxas"},
        "toolkits": [locked_toolkit(server, "12.9")],
    }
    tool["environment-cuda"] = {"TRITON_PTXAS_PATH": "12.9"}
    write_lock(cwlock, stack(server, target())[1:], target(), **tool)
    assert cwlock("bundle", "-o", "bundle").status == 0
    done = offline_sync(cwlock, server, "--from", "bundle")
    [ptxas] = cwlock.cache.glob("toolkits/12.9-*/cuda/bin/ptxas")
    assert f"set TRITON_PTXAS_PATH to the ptxas of CUDA 12.9: {ptxas}" in done.stderr
    assert cwlock("run", "sh", "-c", "echo $TRITON_PTXAS_PATH").out == f"{ptxas}\n"
