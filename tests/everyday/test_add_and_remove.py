"""`cwlock add` and `cwlock remove`."""

import tomllib

import pytest

from support.answers import publish, resolve
from support.locks import PYTHON, git, installed
from support.team import TARGETS, succeed, with_gpu
from support.wheels import wheel

PYPROJECT = """\
[project]
name = "p"
version = "1"
dependencies = [
    # The first.
    "a",  # Keep this.
    "b[x]>=1",
]
"""


@pytest.fixture(autouse=True)
def index(server):
    publish(server, *(wheel(name, "1") for name in "abcd"), wheel("broken", "1", ["a>=9"]))


def release_more(server):
    publish(server, *(wheel(name, "2") for name in "abcd"))


def files(cwlock):
    return {path: path.read_bytes() for path in cwlock.folder.iterdir() if path.is_file()}


def test_they_edit_the_project_and_move_no_other_pin(cwlock, server):
    path = cwlock.write("pyproject.toml", PYPROJECT)
    resolve(cwlock)
    release_more(server)
    assert cwlock("add", "c", "B>=2", "a").status == 0
    assert path.read_text() == PYPROJECT.replace('"b[x]>=1",\n', '"B[x]>=2",\n    "c",\n')
    assert cwlock.pins() == {"a": "1", "b": "2", "c": "2"}
    assert cwlock("add", "--group=Dev", "d<2").status == cwlock("add", "--extra=x", "c").status == 0
    assert cwlock("remove", "b", "c").status == cwlock("check").status == 0
    assert cwlock.pins() == {"a": "1", "c": "2", "d": "1"}
    assert "name it with --extra or --group" in cwlock("remove", "d").text
    assert cwlock("remove", "--group=dev", "d").status == 0
    assert ("d" not in cwlock.pins(), "# Keep this." in path.read_text()) == (True, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_keeps_its_form(cwlock, encoding):
    text = "# Ours.\na  # why\nb \\\n  >=1\nc ; os_name == 'nt'"
    path = cwlock.write("requirements.txt", text.replace("\n", "\r\n").encode(encoding))
    resolve(cwlock)
    assert cwlock("add", "a==1", "c").status == cwlock("remove", "b").status == 0
    expected = "# Ours.\na==1  # why\nc ; os_name == 'nt'\nc\n"
    assert path.read_bytes() == expected.replace("\n", "\r\n").encode(encoding)
    assert set(cwlock.pins()) == {"a", "c"}


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["add", "broken"], 1),
        (["add", "c", "misspelt"], 1),
        (["add", "c>>1"], 2),
        (["add", "c @ https://me:Zq7k@a.example/c-1-py3-none-any.whl"], 2),
        (["add", "d"], 3),
        (["remove", "a", "z"], 2),
    ],
)
def test_on_failure_nothing_changes(cwlock, server, command, status):
    cwlock.write("pyproject.toml", PYPROJECT)
    resolve(cwlock)
    resolve(cwlock, "--target=second")
    server.fault("/simple/d/", 401)
    before = files(cwlock)
    assert (cwlock(*command).status, files(cwlock)) == (status, before)


def test_a_lock_that_succeeded_is_put_back_if_another_fails(cwlock, server):
    server.add(wheel("new", "1", requires_python=">=3.12"))
    cwlock.write("pyproject.toml", PYPROJECT)
    resolve(cwlock, "--target=a")
    resolve(cwlock, "--target=b", "--python=3.10")
    before = files(cwlock)
    assert (cwlock("add", "new").status, files(cwlock)) == (1, before)


@pytest.mark.parametrize("options", [["--gpu=h100"], []])
def test_in_an_empty_folder_add_starts_a_project(cwlock, options):
    with_gpu(cwlock, "9.0, 570.86")
    assert (cwlock("add", "misspelt", *options).status, files(cwlock)) == (1, {})
    assert cwlock("add", "a", *options, "--python", PYTHON).status == cwlock("add", "b").status == 0
    project = tomllib.loads((cwlock.folder / "pyproject.toml").read_text())["project"]
    assert (project["name"], project["dependencies"]) == ("project", ["a", "b"])
    assert (cwlock.lock()["tool"]["cwlock"]["target"]["sm"], cwlock("sync").status) == ([90], 0)
    assert installed(cwlock.folder / ".venv") == {"a": "1", "b": "1"}


def test_what_cannot_be_edited_is_named(cwlock):
    resolve(cwlock, "a")
    assert "which this command cannot edit" in cwlock("add", "b").text
    cwlock.write("pyproject.toml", '[tool.poetry.dependencies]\na = "*"')
    resolve(cwlock, "-r", "pyproject.toml")
    assert "are not listed under [project]" in cwlock("add", "b").text


def test_resolve_with_a_name_warns_that_the_file_is_dropped(cwlock):
    cwlock.write("pyproject.toml", PYPROJECT)
    resolve(cwlock)
    said = cwlock("resolve", "c", "--gpu=none", "--quiet").text
    assert "pyproject.toml is no longer an input" in said and "`cwlock add`" in said
    assert ("`cwlock resolve -r pyproject.toml`" in said, set(cwlock.pins())) == (True, {"c"})
    assert "no longer" not in cwlock("resolve", "d", "--gpu=none").text


def test_every_target_the_export_and_uv_lock_stay_in_step(team):
    succeed(team, "cwlock export --format uv --merge && uv lock && git commit -qam export")
    succeed(team, "cwlock add 'numpy>=2' scipy && cwlock remove tqdm && uv lock --locked")
    for target in TARGETS:
        pins = team.pins(f"pylock.{target}.toml")
        assert (pins["numpy"], pins["scipy"], pins["pytest"], "tqdm" in pins) == (
            "2",
            "2",
            "1",
            False,
        )
    assert "drifted" not in team("check").text

    git(team.folder, "checkout", "uv.lock")
    result = team("check")
    assert (result.status, "uv.lock has drifted from pylock.cpu.toml" in result.text) == (0, True)
    before = files(team)
    assert team("add", "rich", env={"UV_PYTHON": "/nowhere"}).status == 2
    assert files(team) == before
