"""Timing commands side by side."""

import os
import re
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from uv import find_uv_bin

CWLOCK = [sys.executable, "-m", "cwlock"]


def uv_compile(file, python=sys.executable):
    """uv's own binary, with its Python given by path.

    Left to find or download a Python, uv spends longer on that than on resolving.
    """
    options = ["--system-certs", "--no-python-downloads", "--python", python]
    return [find_uv_bin(), "pip", "compile", file, *options]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def once(command, cwd, env, expected=0):
    """Runs a command. A variable whose value in `env` is None is unset."""
    env = {name: value for name, value in (os.environ | env).items() if value is not None}
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def timed(command, cwd, env):
    """Runs a command whose output and exit status matter, and returns them with its seconds."""
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    return done, time.perf_counter() - began


def side_by_side(runs, *commands):
    """The median cost of each. They take turns, so that a busy moment falls on all of them."""
    costs = zip(*([command() for command in commands] for _ in range(runs)), strict=True)
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in costs]


def row(what, ours, baseline, goal):
    ratio = ours.seconds / baseline.seconds
    print(
        f"| {what} | {ours.seconds:.2f} s, {ours.megabytes:.0f} MB "
        f"| {baseline.seconds:.2f} s, {baseline.megabytes:.0f} MB | {ratio:.2f} | {goal} |",
        flush=True,
    )


def megabytes(verbose):
    """The wheel data that a run with --verbose reports on stderr."""
    return float(["0", *re.findall(r"([\d.,]+) MB of wheel data", verbose)][-1].replace(",", ""))
