"""`from cwlock import ...`, as a program uses it."""

import doctest
import gc
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import cwlock as api
from support.answers import publish
from support.wheels import extension, torch, wheel

ROOT = Path(__file__).parents[2]
TARGET = {"sm": 120, "cuda": "12.8", "python": "3.12", "platform": "linux-x86_64"}


@pytest.fixture
def session(cwlock, server):
    publish(server, torch("2.7.0", "12.6", "sm_80 sm_90"), torch("2.10.0"))
    publish(server, extension("ext", "1", "sm_80 sm_120"), wheel("other", "1"))
    return api.Session(cwlock.folder, environ=cwlock.env)


def test_the_manuals_examples(cwlock, session, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(cwlock.env))
    monkeypatch.chdir(cwlock.folder)
    blocks = re.findall(r"```pycon\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "api.md", "api.md", 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted > 10) == (0, True)


def test_it_is_silent_and_ignores_the_current_folder(cwlock, session, tmp_path, monkeypatch, capfd):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "cwlock.toml").write_text("broken =")
    monkeypatch.chdir(elsewhere)
    cwlock.write("in/base.txt", "ext\n")
    assert api.resolve(files="in/base.txt", session=session, **TARGET).locks[0].state == "written"
    assert api.check(session=session).ok
    assert api.audit("pylock.toml", session=session).ok
    assert api.inspect("ext==1", session=session, sm=120).verdict == "native"
    assert (capfd.readouterr(), os.listdir(elsewhere)) == (("", ""), ["cwlock.toml"])
    assert cwlock("check").status == 0


def test_a_second_call_sees_what_has_changed(cwlock, server, session):
    first = api.resolve("other", session=session, **TARGET)
    server.add(wheel("other", "2"))
    cwlock.write("cwlock.toml", 'constraints = ["other>1"]')
    second = api.resolve("other", session=session, **TARGET)
    assert [each.packages[0].version for each in (first, second)] == ["1", "2"]


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_connections_are_closed(session, server):
    def ours():
        """Those whose far end is the server."""
        port = f":{int(server.url.rpartition(':')[2]):04X}"
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return [row for row in rows if row[2].endswith(port) and row[3] == "01"]

    with warnings.catch_warnings(record=True, action="always") as caught:
        api.resolve("ext", session=session, **TARGET)
        assert server.log and not ours()
        gc.collect()
    assert not [w for w in caught if "raddr" in str(w.message)]


def test_results_are_frozen(session):
    result = api.resolve("ext", session=session, **TARGET)
    assert isinstance(hash(result), int)
    with pytest.raises(AttributeError):
        result.packages[0].version = "9"


def test_errors_are_typed(cwlock, server, session):
    with pytest.raises(api.InputError, match="gpus"):
        api.resolve("ext", session=session, gpus="h100")
    with pytest.raises(api.OfflineError):
        offline = api.Session(cwlock.folder, environ=cwlock.env, offline=True)
        api.resolve("ext", session=offline, **TARGET)
    server.fault("^/simple/", 403)
    with pytest.raises(api.FetchError):
        api.resolve("ext", session=session, **TARGET)


def test_every_public_name_exists_and_has_a_docstring():
    assert all(getattr(api, name).__doc__ for name in api.__all__)


def test_importing_it_loads_nothing_else():
    script = "import sys, cwlock; print([m for m in sys.modules if m.startswith('cwlock.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
