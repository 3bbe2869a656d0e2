"""First audits of real freezes: `python benchmarks/audits.py FILE:GPU:PYTHON...`.

Each runs with an empty cache and PyPI alone. Lines that hold an address are left out, so that no
other host is asked.
"""

import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from measure import CWLOCK, megabytes, timed

ADDRESS = re.compile(r"https?://|git\+")


def audit(path, gpu, python):
    """Prints the row for one file, and returns its seconds."""
    lines = [line for line in path.read_text().splitlines() if not ADDRESS.search(line)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "freeze.txt").write_text("\n".join(lines))
        command = [*CWLOCK, "audit", "freeze.txt", "--json", "--verbose"]
        env = os.environ | {"CWLOCK_INDEXES": "pypi", "CWLOCK_CACHE_DIR": folder}
        done, seconds = timed([*command, "--gpu", gpu, "--python", python], folder, env)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    answer = json.loads(done.stdout)
    errors = sum(finding["severity"] == "error" for finding in answer["findings"])
    cells = [path.stem, f"{gpu}, {python}", len(answer["packages"]), errors]
    cells += [f"{megabytes(done.stderr):.0f}", f"{seconds:.1f}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return seconds


if __name__ == "__main__":
    print("| Freeze | GPU, Python | Packages | Errors | MB | Seconds |\n" + "|---" * 6 + "|")
    cases = (argument.rsplit(":", 2) for argument in sys.argv[1:])
    times = [audit(Path(path), gpu, python) for path, gpu, python in cases]
    print(f"A median of {statistics.median(times):.1f} s, and at worst {max(times):.1f} s")
