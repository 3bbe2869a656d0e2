"""A signal that ends cwlock also ends all that cwlock has started."""

import contextlib
import signal

import psutil
import pytest

from support.answers import resolve
from support.folders import BACKEND, BUILD_SYSTEM, write_project
from support.locks import PYTHON
from support.runner import wait_until
from support.wheels import extension, wheel

HERE = ("--python", PYTHON)
# As ninja does, it gives its child a process group of its own.
BUSY = """\
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
with open(os.environ["BUSY"], "w") as file:
    print(child.pid, file=file)
time.sleep(600)
"""


def probe(cwlock, server):
    server.add(
        extension("ext", "1", "sm_120", abi="", requires=(), files={"ext/__init__.py": BUSY})
    )
    resolve(cwlock, "ext", *HERE)
    assert cwlock("sync").status == 0
    return ["verify"]


def back_end(cwlock, server):
    cwlock.write("local/pyproject.toml", BUILD_SYSTEM)
    cwlock.write("local/backend.py", BUSY)
    return ["resolve", "./local", "--sm=90", *HERE]


def build(cwlock, server):
    server.add(wheel("a", "1"))
    write_project(cwlock.folder, "demo", ["a"])
    resolve(cwlock, *HERE)
    cwlock.write("backend.py", BACKEND + BUSY)
    return ["sync"]


def git_fetch(cwlock, server):
    """git takes the program that speaks HTTP from GIT_EXEC_PATH."""
    helper = cwlock.write("../helpers/git-remote-http", f"#!/usr/bin/env python\n{BUSY}")
    helper.chmod(0o755)
    cwlock.env["GIT_EXEC_PATH"] = str(helper.parent)
    return ["resolve", f"app @ git+{server.url}/app.git", "--sm=90", *HERE]


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def busy(cwlock, arguments, hangup=signal.SIG_DFL):
    """Yields cwlock's process, and all that it has started, once the innermost one runs."""
    mark = cwlock.folder.parent / "busy"

    def set_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, hangup)

    process, family = cwlock.start(*arguments, env={"BUSY": mark}, preexec_fn=set_signals), []
    try:
        assert wait_until(mark.exists), cwlock.finish(process)
        family = psutil.Process(process.pid).children(recursive=True)
        yield process, family
    finally:
        for member in filter(is_alive, family):
            member.kill()
        process.kill()
        cwlock.finish(process)


@pytest.mark.parametrize("work", [probe, back_end, build, git_fetch])
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP), (signal.SIGINT, 130)],
)
def test_nothing_is_left_running(cwlock, server, work, number, status):
    with busy(cwlock, work(cwlock, server)) as (process, family):
        process.send_signal(number)
        assert process.wait(60) == status
        assert len(family) >= 2
        assert [member.cmdline() for member in family if is_alive(member)] == []


def test_a_command_that_ignores_the_signal_is_killed(cwlock, server):
    arguments = build(cwlock, server)
    deaf = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    cwlock.write("backend.py", deaf + BUSY)
    with busy(cwlock, arguments) as (process, family):
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        assert wait_until(lambda: not any(map(is_alive, family)))


def test_under_nohup_a_hangup_stays_ignored(cwlock, server):
    with busy(cwlock, build(cwlock, server), hangup=signal.SIG_IGN) as (process, _):
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
