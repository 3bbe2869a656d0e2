"""Reading the cause of a failed build from its log."""

import re

from cwlock import data
from cwlock.errors import CwlockError

_MAX_LINES = 4
_MAX_WIDTH = 240
_COMPILER_ERROR = re.compile(
    r"(?:: |^)(?:fatal |catastrophic )?error(?: #?[\w-]+)?\s*: |^nvcc fatal|^CMake Error|^Killed$"
    r"|: cannot find -l|undefined reference to"
)
# These only pass on the failure of another program.
_ECHO = re.compile(r"error: [Cc]ommand |returned \d+ exit status|Error compiling objects")


class BuildError(CwlockError):
    """A source could not be built."""

    status = 1


def from_log(name: str, jobs_variable: str, log_path: str) -> BuildError:
    """The error for a failed build: a few lines of its log, a remedy if one is known, the path."""
    with open(log_path, encoding="utf-8", errors="replace") as file:
        log = re.sub(r"\x1b\[[0-9;]*[mK]", "", file.read())
    lines = "".join(f"\n{line[:_MAX_WIDTH]}" for line in _cause(log))
    hints = [_remedy(log, name, jobs_variable), f"the whole log is in {log_path}"]
    return BuildError(f"the build of {name} failed:{lines}", "; ".join(filter(None, hints)))


def _cause(log: str) -> list[str]:
    """The compiler's first errors, or else the last lines, where Python puts its own."""
    lines = [line for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if _COMPILER_ERROR.search(line) and not _ECHO.search(line)]
    if errors:
        return [_without_folders(line) for line in dict.fromkeys(errors)][:_MAX_LINES]
    # The lines of a traceback are indented, except for the error itself.
    last = [line for line in lines if not line.startswith((" ", "Traceback"))] or lines
    return last[-2:]


def _without_folders(line: str) -> str:
    """A message that begins with a long path, with only the file's name there."""
    return re.sub(r"^/\S*/", "", line.strip())


def _remedy(log: str, name: str, jobs_variable: str) -> str:
    for row in data.table("builds").tables("failure"):
        if match := re.search(row.required("pattern"), log):
            groups = (match[0], *match.groups())
            return row.required("remedy").format(*groups, name=name, jobs=jobs_variable)
    return ""
