"""Running a build's commands into its log, and telling the user how far it has come."""

import contextlib
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from cwlock.process import started

# How ninja and CMake's makefiles count their work.
_COUNTER = re.compile(r"(?m)^\s*\[(?:(\d+)/(\d+)| *(\d+%))\]")
_POLL_SECONDS = 0.5
# A line is printed when the count has changed, and else only to show that the build is alive.
_CHANGED_SECONDS, _UNCHANGED_SECONDS = 10, 60


class BuildLog:
    """The log of one build. `say` gets a line of progress at times, or if `verbose` every line."""

    def __init__(self, name: str, path: str, say: Callable[[str], None], verbose: bool) -> None:
        self.path = path
        self._name, self._say, self._verbose = name, say, verbose
        self._began = self._last_said = time.monotonic()
        self._count = self._said_count = ""
        self._read_to = 0
        with open(path, "wb"):
            pass

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"

    def run(self, command: Sequence[str], env: Mapping[str, str], cwd: str | None = None) -> None:
        """Raises CalledProcessError if the command fails."""
        with (
            open(self.path, "ab") as log,
            started(list(command), cwd=cwd, env=env, stdout=log, stderr=log) as process,
        ):
            while process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                self._report()
        if process.returncode == -9:
            self.add("Killed")
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    def add(self, line: str) -> None:
        with open(self.path, "a", encoding="utf-8", errors="replace") as log:
            print(line, file=log)

    def _report(self) -> None:
        with open(self.path, "rb") as log:
            log.seek(self._read_to)
            content = log.read()
        whole_lines = content[: content.rfind(b"\n") + 1]
        self._read_to += len(whole_lines)
        text = whole_lines.decode(errors="replace")
        if self._verbose:
            for line in text.splitlines():
                self._say(f"{self._name}: {line}")
            return
        for done, total, percentage in _COUNTER.findall(text):
            self._count = percentage or f"{done} of {total} steps"
        is_news = self._count != self._said_count
        if time.monotonic() - self._last_said > (
            _CHANGED_SECONDS if is_news else _UNCHANGED_SECONDS
        ):
            self._say(f"  {self._name}: {self._count or 'running'} after {self.elapsed}")
            self._last_said, self._said_count = time.monotonic(), self._count
