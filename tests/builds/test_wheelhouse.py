"""Building once: `cwlock build`, `sync --from`, and the builds that the cache keeps."""

import json
import os
import shutil

import pytest

from support.answers import publish, resolve
from support.folders import write_project
from support.locks import PYTHON, builds, commit, fake_torch, installed, run
from support.sources import (
    forget_caches,
    gpu_project,
    gpu_source,
    project_files,
    pure_source,
    record_of,
)
from support.wheels import extension, wheel

HERE = ("--python", PYTHON)
NO_COMPILER = {"CUDA_HOME": "/nowhere", "CXX": "/nowhere"}


@pytest.fixture
def house(cwlock, server):
    """A wheelhouse that another machine has filled."""
    gpu_project(cwlock, server, gpu_source())
    resolve(cwlock, "ext", *HERE)
    result = cwlock("build", "-o", "house", "--json")
    assert result.status == 0, result
    [built] = result.json["builds"]
    assert (built["verdict"], os.path.isfile(cwlock.folder / built["wheel"])) == ("native", True)
    forget_caches(cwlock)
    return cwlock.folder / "house"


def built_names(cwlock):
    return [seen["wheel"].partition("-")[0] for seen in builds(cwlock)]


def serve(server, folder):
    for path in filter(os.path.isfile, folder.rglob("*")):
        server.put(f"/house/{path.relative_to(folder)}", path.read_bytes())
    return f"{server.url}/house"


def test_a_wheel_with_the_same_inputs_is_installed_without_a_compiler(cwlock, server, house):
    assert not (cwlock.folder / ".venv").exists()
    _, record = record_of(house, "ext")
    assert (record["inputs"]["arch"], record["toolkit"]) == ("12.0", "12.8.1")
    assert (record["kernels"], bool(record["scan"])) == (["sm_90", "sm_120"], True)
    before = len(server.requests("ext-1.0"))
    result = cwlock("sync", "--from", "house", "--json", env=NO_COMPILER)
    assert (result.status, result.json["builds"][0]["verdict"]) == (0, "native"), result
    assert (built_names(cwlock), len(server.requests("ext-1.0"))) == (["ext"], before)


def test_a_url_with_a_login_serves_too(cwlock, other_server, house):
    other_server.auth = ("me", "Zq7k")
    url = serve(other_server, house).replace("://", "://me:${TOKEN}@")
    refused = cwlock("sync", "--from", url, env={"TOKEN": "wrong", **NO_COMPILER})
    assert (refused.status, "HTTP 401" in refused.text) == (1, True), refused
    result = cwlock("sync", "--from", url, env={"TOKEN": "Zq7k", **NO_COMPILER})
    assert (result.status, "Zq7k" in result.text, built_names(cwlock)) == (0, False, ["ext"])


def test_a_place_that_nobody_named_is_not_used(cwlock, house):
    house.rename(cwlock.folder / "wheelhouse")
    assert cwlock("sync").status == 0
    assert built_names(cwlock) == ["ext", "ext"]


@pytest.mark.parametrize("change", ["gpu", "torch"])
def test_other_inputs_are_built_anew(cwlock, server, house, change):
    if change == "torch":
        server.add(fake_torch("2.10.0"))
    resolve(cwlock, "ext", "-U", "-P", "torch", *HERE, sm="90" if change == "gpu" else "120")
    result = cwlock("sync", "--from", "house")
    assert (result.status, "house has no build of ext for this lock" in result.text) == (0, True)
    assert built_names(cwlock) == ["ext", "ext"]


@pytest.mark.parametrize(
    ("kernels", "cause"), [("", "and not the recorded"), ("sm_80", "no machine code for sm_120")]
)
def test_a_damaged_wheel_or_one_without_the_kernels_is_refused(cwlock, house, kernels, cause):
    path, record = record_of(house, "ext")
    other = extension("ext", "1.0", kernels or "sm_120", abi="")
    (path.parent / record["wheel"]["name"]).write_bytes(other.content)
    if kernels:
        record["wheel"]["sha256"] = other.sha256
        path.write_text(json.dumps(record))
    result = cwlock("sync", "--from", "house")
    assert (result.status, cause in result.text) == (1, True), result
    assert not (cwlock.folder / ".venv").exists()
    assert cwlock("build", "-o", "house").status == 0
    assert cwlock("sync", "--from", "house", env=NO_COMPILER).status == 0


def test_a_wheel_for_a_newer_glibc_is_passed_over(cwlock, house):
    path, record = record_of(house, "ext")
    other = wheel("ext", "1.0", files={"ext/_C.so": b"\x7fELF\0GLIBC_2.99\0"})
    record["wheel"] = {"name": other.save(path.parent).name, "sha256": other.sha256}
    path.write_text(json.dumps(record))
    result = cwlock("sync", "--from", "house")
    assert (result.status, "needs glibc 2.99" in result.text) == (0, True), result
    assert built_names(cwlock) == ["ext", "ext"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "whe', "is damaged"),
        ('{"format": 2}', "newer cwlock"),
        ('{"wheel": {"name": "../..", "sha256": "0"}}', "invalid name or hash"),
    ],
)
def test_a_bad_record_is_named(cwlock, house, text, cause):
    record_of(house, "ext")[0].write_text(text)
    result = cwlock("sync", "--from", "house")
    assert (result.status, cause in result.text) == (2, True), result


def test_a_build_without_its_kernels_is_not_written(cwlock, server):
    gpu_project(cwlock, server, gpu_source(kernels="sm_80"))
    resolve(cwlock, "ext", *HERE)
    result = cwlock("build", "-o", "house")
    assert (result.status, "it holds only sm_80" in result.text) == (1, True), result
    assert not list((cwlock.folder / "house").iterdir())


def test_what_cannot_be_built_is_named(cwlock, house):
    assert "locked as a wheel" in cwlock("build", "torch", "-o", "house").text
    assert "has no package exd" in cwlock("build", "exd", "-o", "house").text
    assert "there is no folder hose" in cwlock("sync", "--from", "hose").text
    resolve(cwlock, "ext", "-U", "--platform=linux-aarch64", *HERE)
    result = cwlock("build", "-o", "house")
    assert (result.status, "is for linux-aarch64, and this machine" in result.text) == (2, True)


def test_a_build_gets_the_built_packages_that_it_needs(cwlock, server):
    needing = gpu_source("top", requires=["torch", "ext"], **{"before.py": "import ext"})
    gpu_project(cwlock, server, gpu_source(), needing)
    resolve(cwlock, "top", *HERE)
    result = cwlock("build", "top", "-o", "house", "--json")
    assert [built["name"] for built in result.json["builds"]] == ["top"], result
    assert built_names(cwlock) == ["ext", "top"]


def test_a_commit_and_a_plain_sdist_are_kept_too(cwlock, server, tmp_path):
    files = project_files(wheel("app", "1"))
    files["pyproject.toml"] += '[project]\nname = "app"\nversion = "1"\n'
    wheel("app", "1").save(tmp_path / "repo")
    sha = commit(tmp_path / "repo", {n: t for n, t in files.items() if isinstance(t, str)})
    server.add(pure_source())
    cwlock.env["BUILD_LOG"] = str(cwlock.folder / "builds.log")
    resolve(cwlock, "pure", f"app @ git+{(tmp_path / 'repo').as_uri()}@{sha}", *HERE)
    assert cwlock("build", "-o", "house").status == 0
    forget_caches(cwlock)
    shutil.rmtree(tmp_path / "repo")
    assert cwlock("sync", "--from", "house").status == 0
    assert sorted(built_names(cwlock)) == ["app", "pure"]
    assert f"@{sha}" in run(cwlock, "uv", "pip", "freeze").stdout


@pytest.fixture(params=["sync", "sh"])
def install(request, cwlock):
    def go():
        script = "cwlock sync" if request.param == "sync" else "cwlock commands | sh"
        done = run(cwlock, "sh", "-c", script)
        assert done.returncode == 0, done.stderr

    return go


def write_local(cwlock, version):
    shutil.rmtree(cwlock.folder / "local", ignore_errors=True)
    result = extension("local", version, "sm_120", abi="")
    files = project_files(result, ["torch"], **{"kernel.cu": ""})
    files["pyproject.toml"] += f'[project]\nname = "local"\nversion = "{version}"\n'
    for name, content in files.items():
        if content is not None:
            cwlock.write(f"local/{name}", content)


def test_only_what_has_changed_is_compiled(cwlock, server, install):
    gpu_project(cwlock, server, gpu_source())
    publish(server, wheel("setuptools", "80"), wheel("ninja", "1"))
    write_local(cwlock, "1")
    resolve(cwlock, "./local", *HERE)
    install()
    forget_caches(cwlock)
    resolve(cwlock, "./local", "ext", *HERE)
    install()
    assert built_names(cwlock) == ["local", "ext"]

    write_local(cwlock, "2")
    resolve(cwlock, "./local", "ext", "-U", *HERE)
    install()
    assert built_names(cwlock) == ["local", "ext", "local"]
    assert installed(cwlock.folder / ".venv")["local"] == "2"


def test_a_folders_wheel_is_kept_only_while_its_sources_stay(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    publish(server, wheel("setuptools", "80"), wheel("ninja", "1"))
    write_local(cwlock, "1")
    resolve(cwlock, "./local", *HERE)
    assert cwlock("build", "-o", "house").status == 0
    cwlock.write("local/results.csv", "1,2")
    assert "Using the build of local in house" in cwlock("sync", "--from", "house").text
    cwlock.write("local/kernel.cu", "// edited")
    assert "Building local" in cwlock("sync", "--from", "house").text


def test_an_editable_extension_is_built_in_its_folder(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    publish(server, wheel("setuptools", "80"), wheel("ninja", "1"))
    folder = write_project(cwlock.folder / "local", "local", ["torch"])
    cwlock.write("local/setup.py", "import torch")
    cwlock.write("requirements.txt", "-e ./local\n")
    resolve(cwlock, *HERE)
    assert "local is not built, since it is editable" in cwlock("bundle", "-o", "bundle").text
    result = cwlock("sync", "--from", "bundle", "--offline")
    assert (result.status, "Building local" in result.text) == (0, True), result
    assert f"-e {folder.as_uri()}" in run(cwlock, "uv", "pip", "freeze").stdout
    assert "Building" not in cwlock("sync").text
    assert cwlock("run", "local").out == f"{folder}\n"


def test_a_second_environment_downloads_and_compiles_nothing(cwlock, server):
    """The server sends no cache headers."""
    gpu_project(cwlock, server, gpu_source())
    publish(server, pure_source(tools=["tool"]), wheel("tool", "1"))
    resolve(cwlock, "ext", "pure", *HERE)
    assert cwlock("sync").status == 0
    before = len(server.log)
    assert cwlock("sync", "--venv", "second", env=NO_COMPILER).status == 0
    assert (len(server.log), sorted(built_names(cwlock))) == (before, ["ext", "pure"])
    assert installed(cwlock.folder / "second") == installed(cwlock.folder / ".venv")

    shutil.rmtree(cwlock.folder.parent / "home/.cache/uv")
    assert cwlock("sync", "--venv", "third").status == 0
    kinds = cwlock("cache", "clear", "--json").json["kinds"]
    assert kinds["builds"]["files"] and kinds["downloads"]["files"]
    assert not list((cwlock.cache / "builds").iterdir())
