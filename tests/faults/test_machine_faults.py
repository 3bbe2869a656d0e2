"""Interrupts, full disks and caches in a bad state."""

import os
import random
import shutil
import signal
import sys

import pytest

from support.project import NEWEST, PAGE, TARGET, WHEEL

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")


def files_no_larger_than(size):
    """A disk that fills up: a write past this size fails, even for root."""
    import resource

    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def interrupted(outdated, server, number):
    # A test run that was started in the background would pass on an ignored SIGINT.
    process = outdated.start_upgrade(
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert server.stalled.wait(60)
    process.send_signal(number)
    return outdated.cwlock.finish(process)


@pytest.mark.parametrize(("path", "skip"), [(PAGE, 0), (WHEEL, 1)], ids=["page", "scan"])
def test_ctrl_c(outdated, server, path, skip):
    server.fault(path, "stall-body", skip=skip)
    result = interrupted(outdated, server, signal.SIGINT)
    assert result.status in (130, -signal.SIGINT), result
    outdated.is_untouched()


def test_the_run_after_a_kill_succeeds(outdated, server):
    server.fault(WHEEL, "stall-body", times=1, skip=1)
    assert interrupted(outdated, server, signal.SIGKILL).status == -signal.SIGKILL
    outdated.is_untouched()
    outdated.upgrades()


def test_a_kill_while_the_lock_is_written_leaves_the_old_one(outdated):
    die_at_fsync = (
        "import os, runpy; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "runpy.run_module('cwlock', run_name='__main__')"
    )
    assert outdated.upgrade(program=("-c", die_at_fsync)).status == -signal.SIGKILL
    assert outdated.path.read_bytes() == outdated.old_lock
    outdated.upgrades()


def test_a_full_disk_leaves_the_old_lock(outdated):
    outdated.fails("cannot write pylock.toml", status=2, **files_no_larger_than(100))
    assert not list(outdated.cwlock.cache.rglob("*.tmp"))
    outdated.upgrades()


def test_a_full_disk_during_a_download(outdated, server):
    server.ranges = False
    outdated.fails("TMPDIR", status=2, **files_no_larger_than(50_000))


def test_a_cache_that_cannot_be_made_is_done_without(outdated, tmp_path):
    (tmp_path / "file").touch()
    result = outdated.upgrades(env={"CWLOCK_CACHE_DIR": tmp_path / "file" / "cache"})
    assert "cache" in result.err


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="root writes anywhere")
def test_a_read_only_cache_is_still_read(outdated, server):
    outdated.upgrades()
    for path in (outdated.cwlock.cache, *outdated.cwlock.cache.rglob("*")):
        path.chmod(0o555)
    server.log.clear()
    outdated.upgrades()
    assert server.requests(WHEEL) == []


@pytest.mark.parametrize("damage", ["empty", "half", "noise", "one bit", "folder"])
def test_a_corrupt_cache_gives_the_same_lock(outdated, damage):
    outdated.upgrades()
    expected = outdated.path.read_bytes()
    outdated.path.write_bytes(outdated.old_lock)
    entries = [path for path in outdated.cwlock.cache.rglob("*") if path.is_file()]
    assert entries
    for path in entries:
        content = path.read_bytes()
        path.unlink()
        if damage == "folder":
            path.mkdir()
            continue
        spoilt = {
            "empty": b"",
            "half": content[: len(content) // 2],
            "noise": random.Random(0).randbytes(len(content)),
            "one bit": content[:-3] + bytes([content[-3] ^ 1]) + content[-2:],
        }
        path.write_bytes(spoilt[damage])
    outdated.upgrades()
    assert outdated.path.read_bytes() == expected


def test_runs_that_share_a_cache_and_a_lock_agree(outdated, cwlock, tmp_path):
    elsewhere = shutil.copytree(cwlock.folder, tmp_path / "elsewhere")
    shutil.rmtree(cwlock.cache)
    runs = [outdated.start_upgrade(cwd=cwd) for cwd in (cwlock.folder, cwlock.folder, elsewhere)]
    assert [cwlock.finish(run).status for run in runs] == [0, 0, 0]
    assert cwlock.pins() == NEWEST
    assert (elsewhere / "pylock.toml").read_bytes() == outdated.path.read_bytes()
    outdated.upgrades("--offline")


def test_a_reader_that_leaves_early_causes_no_noise(cwlock):
    process = cwlock.start("gpus")
    process.stdout.close()
    with process:
        assert process.stderr.read() == b""


def test_a_lock_cannot_go_into_a_file(outdated):
    outdated.fails("cannot write", "-o", "requirements.in/pylock.toml", status=2)


def test_a_lock_of_a_newer_format_is_refused_by_name(outdated, cwlock):
    outdated.old_lock = outdated.old_lock.replace(b"format = 1", b"format = 2")
    outdated.path.write_bytes(outdated.old_lock)
    for command in (["resolve", *TARGET], ["check"], ["commands"], ["why", "ext"]):
        result = cwlock(*command)
        assert result.status == 2, result
        assert "pylock.toml has lock format 2" in result.text
    outdated.is_untouched()
