"""Odd locks, names and interpreters. The runner fails any test whose command prints a traceback."""

import copy
import io
import os
import shutil
import tarfile
import tomllib
from pathlib import Path

import pytest
import tomlkit

from cwlock.cli.main import main
from support.answers import resolve
from support.wheels import sdist, wheel

FORMAT_1 = Path(__file__).parents[1] / "repo/format-1"
COMMANDS = ["check", "commands", "export", "export --format uv", "export --format dockerfile"]
# What Python 3.11.2 has.
OLD_TARFILE = """
import runpy, tarfile
extract = tarfile.TarFile.extractall
def extractall(self, path=".", members=None, *, numeric_owner=False):
    return extract(self, path, members, numeric_owner=numeric_owner)
tarfile.TarFile.extractall = extractall
runpy.run_module("cwlock", run_name="__main__")
"""


def places(value, path=()):
    items = enumerate(value) if isinstance(value, list) else getattr(value, "items", list)()
    for key, inner in items:
        yield (*path, key)
        yield from places(inner, (*path, key))


@pytest.mark.parametrize("wrong", ["x", 7, ["x"], {"x": 1}])
def test_any_field_of_a_lock_may_be_mistyped(tmp_path, monkeypatch, capfd, wrong):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "project"))
    whole = tomllib.loads(Path("pylock.toml").read_text())
    whole["tool"]["cwlock"]["inputs"]["command"] = {"files": ["requirements.in"]}
    whole["packages"] = whole["packages"][-2:]
    for *way, key in places(whole):
        document = holder = copy.deepcopy(whole)
        for step in way:
            holder = holder[step]
        holder[key] = wrong
        Path("pylock.toml").write_text(tomlkit.dumps(document))
        statuses = [main(command.split()) for command in COMMANDS]
        assert statuses[0] in (1, 2) and set(statuses) <= {0, 1, 2}, (way, key)
        capfd.readouterr()


def test_a_mistyped_field_is_named(cwlock):
    text = (FORMAT_1 / "pylock.toml").read_text()
    cwlock.write("pylock.toml", text.replace('indexes = ["pypi"]', 'command = "x"'))
    for command in (["resolve"], ["sync"], ["why", "torch"]):
        result = cwlock(*command)
        assert (result.status, "inputs.command: expected a table" in result.text) == (2, True)


def test_a_folder_named_in_latin_1(cwlock, server):
    folder = cwlock.folder / os.fsdecode(b"caf\xe9")
    path = wheel("a", "1").save(folder)
    for command in (["resolve", f"./{path.name}", "--sm=90"], ["commands"], ["inspect", path]):
        assert cwlock(*command, cwd=folder).status == 0
    for command in (["resolve", path, "--sm=90"], ["commands", folder]):
        result = cwlock(*command)
        assert (result.status, "UTF-8" in result.text) == (2, True), result


def test_a_chinese_name_on_a_western_console(cwlock, server):
    server.add(wheel("a", "1"))
    cwlock.write("\u9879\u76ee/r.txt", "a")
    env = {"PYTHONIOENCODING": "cp1252"}
    result = cwlock("resolve", "-r", "\u9879\u76ee/r.txt", "--sm=90", "--cuda=12.8", env=env)
    assert (result.status, "\\u9879\\u76ee/r.txt" in result.text) == (0, True)


def computed(name, version):
    backend = f"""
import os
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(folder + "/a.dist-info")
    with open(folder + "/a.dist-info/METADATA", "w") as file:
        file.write("Name: {name}\\nVersion: {version}\\nRequires-Dist: b\\n")
    return "a.dist-info"
"""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    files = {"pyproject.toml": system, "backend.py": backend, "setup.py": "setup(**options)"}
    return sdist(name, version, files=files, metadata_version="2.1")


def test_run_setup_without_tarfiles_filters(cwlock, server):
    server.add(computed("a", "1"))
    server.add(wheel("b", "1"))
    answer = resolve(cwlock, "a", "--run-setup", "a", program=("-c", OLD_TARFILE))
    assert answer.versions == {"a": "1", "b": "1"}


@pytest.mark.parametrize(("name", "link"), [("../../outside", ""), ("a-1/link", "../../outside")])
def test_an_sdist_is_not_unpacked_beyond_its_folder(cwlock, server, name, link):
    dist, buffer = computed("a", "1"), io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(dist.content)) as old,
        tarfile.open(fileobj=buffer, mode="w:gz") as new,
    ):
        for member in old:
            new.addfile(member, old.extractfile(member))
        member = tarfile.TarInfo(name)
        member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
        new.addfile(member)
    server.add(dist.replace(content=buffer.getvalue()))
    result = cwlock("resolve", "a", "--run-setup", "a", "--sm=90", "--cuda=12.8")
    assert (result.status, "leads out of the archive" in result.text) == (3, True)
