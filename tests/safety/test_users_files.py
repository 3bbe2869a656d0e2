"""No command destroys a file that cwlock did not write."""

import os
import resource
import signal
import stat
import sys
import threading
import tomllib

import pytest
from packaging.requirements import Requirement

from support.answers import publish, resolve
from support.locks import PYTHON, run
from support.wheels import wheel


@pytest.fixture
def locked(cwlock, server):
    server.add(wheel("a", "1"))
    cwlock.write("requirements.txt", "a\n")
    assert resolve(cwlock, "--python", PYTHON).status == 0


@pytest.mark.parametrize(
    ("name", "kind"), [("Dockerfile", "dockerfile"), ("requirements.txt", "requirements")]
)
def test_export_replaces_only_its_own_files(cwlock, locked, name, kind):
    path, export = cwlock.write(name, "a\n"), ("export", "--format", kind, "-o", name)
    refusal = cwlock(*export)
    assert (refusal.status, "--force" in refusal.text, path.read_text()) == (2, True, "a\n")
    assert cwlock(*export, "--force").status == 0
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cwlock(*export).status == 0
    path.write_text(edited := path.read_text() + "# mine\n")
    assert (cwlock(*export).status, path.read_text()) == (2, edited)


def test_an_export_of_the_first_release_is_still_replaced(cwlock, locked):
    path = cwlock.write("out.txt", "# Exported by cwlock for sm_90, CUDA 12.8.\nb==1\n")
    assert (cwlock("export", "-o", path).status, "a==1" in path.read_text()) == (0, True)


def test_export_writes_through_to_a_pipe(cwlock, locked):
    os.mkfifo(pipe := cwlock.folder / "pipe")
    texts = []
    reader = threading.Thread(target=lambda: texts.append(pipe.read_text()), daemon=True)
    reader.start()
    assert cwlock("export", "-o", pipe).status == 0
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    reader.join(30)
    assert "a==1" in texts[0]
    assert "a==1" in cwlock("export", "-o", "/dev/stdout").out


def test_a_full_disk_leaves_every_lock_as_it_was(cwlock, server):
    needs = [f"w{n}; sys_platform == 'win32'" for n in range(12)]
    publish(server, wheel("a", "1", needs), *(wheel(f"w{n}", "1") for n in range(12)))
    settings = 'requirements = ["a"]\nsm = 90\ncuda = "12.8"\ntargets.a.platform = "linux-x86_64"\n'
    cwlock.write("cwlock.toml", settings + 'targets.b.platform = "windows-x86_64"\n')
    assert cwlock("resolve").status == 0
    before = {path: path.read_bytes() for path in cwlock.folder.iterdir()}
    limit = len(before[cwlock.folder / "pylock.a.toml"]) + 500
    server.add(wheel("a", "2", needs), "2026-01-01")

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = cwlock("resolve", "-U", preexec_fn=small_disk)
    assert (result.status, "cannot write pylock.b.toml" in result.text) == (2, True)
    assert {path: path.read_bytes() for path in cwlock.folder.iterdir()} == before


def test_clearing_the_cache_spares_files_that_are_only_named_like_its_own(cwlock, locked):
    names = [f"files/v1-2/{'a' * 40}", "pages/v2-4/notes", f"git/{'b' * 24}/work", "facts/v3-1"]
    names.append(f"builds/model-{'c' * 16}-1.0/weights")
    theirs = {cwlock.write(cwlock.cache / name, "mine, all mine") for name in names}
    assert cwlock("cache", "clear").status == 0
    assert {path for path in cwlock.cache.rglob("*") if path.is_file()} == theirs


def test_a_merge_writes_a_project_that_uv_locks(cwlock, server):
    publish(server, wheel("a", "1"), wheel("b", "1"))
    server.add(wheel("bound", "1"), at="team")
    url = server.add(wheel("direct", "1"), at="loose")
    cwlock.write("local/pyproject.toml", '[project]\nname = "local"\nversion = "1"\n')
    cwlock.write("other/pyproject.toml", '[project]\nname = "other"\nversion = "1"\n')
    path = wheel("file", "1").save(cwlock.folder)
    lines = ["-e ./local", "./other", "a>=1; python_version > '3'", url, f"./{path.name}"]
    lines.append(f"bound --index-url {server.url}/team")
    cwlock.write("requirements.txt", "\n".join(lines))
    assert resolve(cwlock, "--python", PYTHON).status == 0
    assert cwlock("export", "--format", "uv", "--merge").status == 0
    project = tomllib.loads((cwlock.folder / "pyproject.toml").read_text())["project"]
    names = {Requirement(line).name for line in project["dependencies"]}
    assert names == {"local", "other", "a", "direct", "file", "bound"}
    done = run(cwlock, "uv", "lock", "--python", sys.executable)
    assert done.returncode == 0, done.stderr


def test_a_merge_names_a_folder_that_only_setup_py_names(cwlock):
    cwlock.write("lib/setup.py", "from setuptools import setup\nsetup(name='my_lib', version='1')")
    assert resolve(cwlock, "./lib").status == 0
    merged = cwlock("export", "--format", "uv", "--merge", "--json").json["text"]
    assert tomllib.loads(merged)["project"]["dependencies"] == ["my-lib"]


def test_a_merge_does_not_hide_the_projects_setup_py(cwlock):
    cwlock.write("setup.py", "from setuptools import setup\nsetup(name='ours', version='1')")
    assert resolve(cwlock, ".").status == 0
    assert cwlock("export", "--format", "uv", "--merge").status == 2
    assert not (cwlock.folder / "pyproject.toml").exists()


def test_a_merge_keeps_the_environments_that_it_replaces_in_a_comment(cwlock, locked):
    own = """environments = ["sys_platform == 'darwin'"]"""
    path = cwlock.write("pyproject.toml", f'[project]\nname = "x"\n\n[tool.uv]\n{own}\n')
    assert f"replaced your {own}" in cwlock("export", "--format", "uv", "--merge").text
    first = path.read_text()
    assert f"# Before cwlock's export: {own}\n[tool.uv]" in first
    assert "replaced" not in cwlock("export", "--format", "uv", "--merge").text
    assert path.read_text() == first
