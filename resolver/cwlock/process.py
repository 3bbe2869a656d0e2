"""Running a command that must leave nothing running."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from typing import IO


def run_alone(
    command: list[str], cwd: str | None, env: Mapping[str, str], log: IO[bytes], seconds: float
) -> int:
    """Returns its status, or raises TimeoutExpired. Whatever it has started ends with it."""
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        return process.wait(seconds)
    finally:
        if hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
