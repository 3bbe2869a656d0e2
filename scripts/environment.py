"""The checkout's own virtual environment, made with nothing but Python and pip."""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")


def _step(what, *command):
    # Standard output belongs to the command that follows, which may print JSON or a script.
    if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        sys.exit(f"error: could not {what}")


def prepare(extra=""):
    """Install the project in .venv, unless that was done for this pyproject.toml and place."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("error: cwlock needs Python 3.11 or newer")
    digest = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Installing cwlock in {VENV} (once)", file=sys.stderr, flush=True)
    if not (PYTHON.exists() and any(BIN.glob("pip*"))):
        _step("make a virtual environment", sys.executable, "-m", "venv", VENV)
    project = f"{ROOT}[{extra}]" if extra else ROOT
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    _step("install cwlock", *pip, "--editable", project)
    # Each extra includes those before it.
    extras = ["base", "test", "dev"]
    for name in extras[: extras.index(extra or "base") + 1]:
        (VENV / f"installed-{name}").write_text(digest)


def become(*arguments):
    """Hand over to the environment's Python, in the current folder."""
    command = [str(PYTHON), *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child gets Ctrl-C too
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    prepare(*sys.argv[1:])
