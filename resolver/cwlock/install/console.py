"""Running the commands of an install, and keeping what they print while the user watches."""

import codecs
import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO

from cwlock.errors import InputError
from cwlock.printable import printable
from cwlock.process import started

# A daemon that a build has started, such as sccache, may hold the output open for good.
_LAST_OUTPUT_SECONDS = 2


class CommandFailed(Exception):
    """A command ended with this `status`, and has printed its own reason."""

    def __init__(self, status: int) -> None:
        self.status = status


class Console:
    """Everything that an install says is kept in `output`, and goes to `log` as it comes."""

    def __init__(self, log: IO[str] | None) -> None:
        self._log = log
        self._parts: list[str] = []

    @property
    def output(self) -> str:
        return "".join(self._parts)

    def say(self, line: str) -> None:
        self.write(f"{printable(line)}\n")

    def write(self, text: str) -> None:
        self._parts.append(text)
        if self._log:
            # The install goes on when nobody reads its output any more.
            with contextlib.suppress(OSError, ValueError):
                self._log.write(text)
                self._log.flush()

    def run(self, command: Sequence[str], env: Mapping[str, str], *, answers: bool = False) -> str:
        """Raises CommandFailed. If the command `answers`, its stdout is returned, and not shown."""
        source, sink = _channel(self._log)
        reader = threading.Thread(target=self._relay, args=(source,), daemon=True)
        reader.start()
        try:
            with open(sink, "wb") as stream:
                stdout = subprocess.PIPE if answers else stream
                with started(list(command), env=env, stdout=stdout, stderr=stream) as process:
                    answer, _ = process.communicate()
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        reader.join(_LAST_OUTPUT_SECONDS)
        if process.returncode:
            raise CommandFailed(process.returncode)
        return os.fsdecode(answer or b"")

    def _relay(self, source: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        # On Linux, a terminal ends with an error where a pipe gives an empty read.
        with open(source, "rb", buffering=0) as stream, contextlib.suppress(OSError):
            while chunk := stream.read(1 << 16):
                self.write(decoder.decode(chunk))


def _channel(log: IO[str] | None) -> tuple[int, int]:
    """The read end and the write end of a pipe, or of a terminal if `log` is one.

    uv draws its progress bars only on a terminal.
    """
    if sys.platform != "win32" and log and log.isatty():
        import termios
        import tty

        source, sink = os.openpty()
        tty.setraw(sink)
        termios.tcsetwinsize(sink, termios.tcgetwinsize(log.fileno()))
        return source, sink
    return os.pipe()
