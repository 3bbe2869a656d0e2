"""Extras, groups and the project itself, from one lock."""

import pytest
from packaging.pylock import Pylock

from support.answers import publish, resolve
from support.locks import PYTHON, installed
from support.team import BACKEND, edit, succeed
from support.wheels import wheel

PROJECT = """
[project]
name = "demo"
version = "1"
dependencies = ["a"]
optional-dependencies = { fast = ["a[speed]"], all = ["demo[fast]"] }

[dependency-groups]
lint = ["linter"]
dev = ["tester", { include-group = "lint" }]

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[tool.cwlock]
extras = ["all"]
groups = ["dev", "lint"]
"""
EVERYTHING = {"a", "shared", "booster", "tester", "plugin", "linter"}


@pytest.fixture
def project(cwlock, server):
    publish(server, wheel("a", "1", ["shared", "booster; extra == 'speed'"]))
    publish(server, wheel("tester", "1", ["shared", "plugin"]))
    publish(server, *(wheel(name, "1") for name in ("shared", "booster", "plugin", "linter")))
    cwlock.write("pyproject.toml", PROJECT)
    cwlock.write("backend.py", BACKEND)
    assert resolve(cwlock, "--python", PYTHON).status == 0


def synced(cwlock, *options):
    result = cwlock("sync", *options)
    assert result.status == 0, result
    return set(installed(cwlock.folder / ".venv"))


def test_each_selection_installs_its_own_closure(cwlock, project):
    for options, absent in (
        ("", ""),
        ("--no-dev", "tester plugin"),
        ("--no-default-groups --no-extra all", "tester plugin linter booster"),
        ("--no-default-groups --group Dev", ""),
    ):
        assert synced(cwlock, *options.split()) == {"demo", *EVERYTHING} - {*absent.split()}


def test_the_settings_can_make_production_the_default(cwlock, project):
    edit(cwlock, "pyproject.toml", "[tool.cwlock]", "[tool.cwlock]\ndefault-groups = []")
    assert "its extras or groups changed" in cwlock("check").text
    assert cwlock("resolve").status == 0
    assert synced(cwlock) == {"demo", "a", "shared", "booster"}
    assert "not installed" not in cwlock("verify").text
    assert synced(cwlock, "--group", "dev") == {"demo", *EVERYTHING}


def test_a_misspelt_default_is_an_error(cwlock, project):
    edit(cwlock, "pyproject.toml", "[tool.cwlock]", "[tool.cwlock]\ndefault-groups = ['devv']")
    assert "there is no group 'devv'" in cwlock("resolve").text


def test_other_installers_read_the_parts(cwlock, project):
    lock = Pylock.from_dict(cwlock.lock())

    def chosen(**parts):
        return {package.name for package, _ in lock.select(**parts)}

    assert chosen() == EVERYTHING
    assert chosen(dependency_groups=[]) == {"a", "shared"}
    assert chosen(dependency_groups=["lint"], extras=["all"]) == {
        "a",
        "shared",
        "linter",
        "booster",
    }
    succeed(cwlock, "uv venv -q env && uv pip sync -q --python env pylock.toml")
    assert set(installed(cwlock.folder / "env")) == EVERYTHING


def test_the_script_and_the_exports_take_a_selection(cwlock, project):
    succeed(cwlock, "cwlock commands --no-default-groups --no-install-project | sh")
    assert set(installed(cwlock.folder / ".venv")) == {"a", "shared", "booster"}
    text = cwlock("export", "--no-dev").out
    assert ("linter==1" in text, "tester" in text) == (True, False)


def test_a_requirement_that_moves_out_of_a_group_makes_the_lock_stale(cwlock, project):
    edit(cwlock, "pyproject.toml", '["a"]', '["a", "tester"]')
    assert cwlock("check").status == 1
    assert "~ tester 1 (now for every install)" in cwlock("resolve").out


@pytest.mark.parametrize("option", ["--group", "--no-group"])
def test_a_group_that_is_not_locked_is_named(cwlock, project, option):
    result = cwlock("sync", option, "docs")
    assert (result.status, "has no group docs (it has: extra all," in result.text) == (2, True)


def test_the_extras_of_a_setup_py_are_parts_too(cwlock, project):
    (cwlock.folder / "pyproject.toml").unlink()
    setup = "setup(name='x', install_requires=['shared'], extras_require={'t': ['tester']})"
    cwlock.write("setup.py", f"from setuptools import setup\n{setup}")
    resolve(cwlock, "--all-extras")
    assert {row["name"] for row in cwlock.lock()["packages"] if "marker" in row} == {
        "tester",
        "plugin",
    }


def test_the_project_is_editable_and_is_never_removed(cwlock, project):
    assert "demo" not in synced(cwlock, "--no-install-project")
    cwlock.write("demo.py", "def main(): print('first')")
    synced(cwlock)
    assert "Building" not in cwlock("sync").err
    cwlock.write("demo.py", "def main(): print('and then')")
    assert "demo" in synced(cwlock, "--no-install-project", "--exact")
    assert succeed(cwlock, ".venv/bin/train") == "and then\n"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[build-system]", "[tool.other]", ""),
        ("[tool.cwlock]", "[tool.uv]\npackage = false\n[tool.cwlock]", ""),
        ("requires = []", 'requires = ["torch"]', "it builds against torch"),
    ],
)
def test_some_projects_are_not_installed(cwlock, project, old, new, said):
    edit(cwlock, "pyproject.toml", old, new)
    assert said in cwlock("sync").text
    assert set(installed(cwlock.folder / ".venv")) == EVERYTHING


def test_a_project_that_fails_to_build_names_the_way_out(cwlock, project):
    cwlock.write("backend.py", "raise SystemExit('broken')")
    result = cwlock("sync")
    assert (result.status, "--no-install-project" in result.text) == (1, True)
