"""Running one script in an environment's own Python, and reading how it ended."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from cwlock.binary.symbols import readable
from cwlock.errors import InputError
from cwlock.knowledge.probes import Symptom
from cwlock.process import run_alone

Status = Literal["passed", "failed", "skipped"]

IMPORT = "import"
SKIPPED_STATUS = 77

_PYTHONS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_KEPT_BYTES = 64 << 10


class Trial(NamedTuple):
    """One import or probe of a package. `output` is the end of what a failed one printed."""

    package: str
    step: str
    status: Status
    seconds: float = 0
    cause: str = ""
    remedy: str = ""
    output: str = ""

    @property
    def is_import(self) -> bool:
        return self.step.partition(" ")[0] == IMPORT


def python_of(venv: str) -> str:
    paths = (os.path.abspath(os.path.join(venv, name)) for name in _PYTHONS)
    if not (python := next(filter(os.path.isfile, paths), None)):
        raise InputError(
            f"there is no Python in {venv}", "run `cwlock sync`, or name an environment with --venv"
        )
    return python


class Runner(NamedTuple):
    """Runs each script in a process and a folder of its own, for at most `seconds`."""

    python: str
    environ: Mapping[str, str]
    seconds: float
    symptoms: Sequence[Symptom]
    has_gpu: bool

    def with_overlay(self, folders: Sequence[str]) -> "Runner":
        """A runner whose Python takes packages from these folders before the environment's."""
        paths = filter(None, [*folders, self.environ.get("PYTHONPATH")])
        return self._replace(environ={**self.environ, "PYTHONPATH": os.pathsep.join(paths)})

    def run(self, package: str, step: str, code: str) -> Trial:
        began = time.monotonic()
        status, output = self._execute(code)
        trial = Trial(package, step, "passed", round(time.monotonic() - began, 1))
        if status == 0:
            return trial
        if status == SKIPPED_STATUS:
            return trial._replace(status="skipped", cause=_last_line(output))
        trial = trial._replace(status="failed", output=output)
        if status is None:
            cause = f"it did not end in {self.seconds:g} s"
            return trial._replace(
                cause=cause,
                remedy="raise --timeout: the first run is slow if the driver has to compile PTX",
            )
        for symptom in self.symptoms:
            if match := symptom.pattern.search(output):
                if symptom.needs_gpu and not self.has_gpu:
                    return trial._replace(status="skipped", cause="it needs the driver", output="")
                found = readable(next(filter(None, match.groups()), ""))
                return trial._replace(
                    cause=symptom.cause.replace("{0}", found), remedy=symptom.remedy
                )
        ended = f"it was killed by signal {-status}" if status < 0 else _last_line(output)
        cause = ended or f"it ended with status {status}"
        return trial._replace(cause=cause, remedy="--verbose shows its output")

    def _execute(self, code: str) -> tuple[int | None, str]:
        """Runs the code, and returns its exit status (None after a timeout) and its last output.

        The code is saved as a file, because Triton reads the source of a kernel.
        """
        path = os.pathsep.join([os.path.dirname(self.python), self.environ.get("PATH", os.defpath)])
        environ = {**self.environ, "PATH": path, "PYTHONIOENCODING": "utf-8"}
        # FORCE_COLOR would otherwise put colour codes into the traceback.
        environ["PYTHON_COLORS"] = "0"
        with (
            tempfile.TemporaryDirectory(prefix="cwlock-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as log,
        ):
            script = os.path.join(folder, "cwlock-probe.py")
            with open(script, "w", encoding="utf-8") as file:
                file.write(code)
            status = None
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = run_alone([self.python, script], folder, environ, log, self.seconds)
            log.seek(max(log.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            return status, log.read().decode(errors="replace")


def _last_line(output: str) -> str:
    """The last line that names an exception, or else the last line of the output."""
    lines = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", output) or output.strip().splitlines()
    return "".join(lines[-1:])[:300]
