"""Write this folder's pins again: `python locks/refresh.py`, with cwlock installed."""

import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from cwlock import data
from cwlock.lock import document

TARGETS = {
    "rtx-50": "--gpu rtx-5090 --cuda 12.8 --platform linux-x86_64",
    "h100": "--gpu h100 --cuda 13.0 --platform linux-x86_64",
    "dgx-spark": "--gpu dgx-spark --cuda 13.0",
}


def comment(text):
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="#   ")


def lines(lock, command):
    """Versions, hashes and findings. Download addresses are left out: they are the user's own."""
    yield comment(f"cwlock {command}")
    yield comment(f"{lock.target}; indexes: {', '.join(lock.record.indexes)}")
    yield "#"
    for finding in lock.findings:
        yield comment(f"{finding.severity}[{finding.code}] {finding.message}")
    for entry in lock.entries:
        remark = f"  # {entry.verdict}" if entry.verdict != "none" else ""
        remark += f", built from source for {entry.build.arch}" if entry.build else ""
        yield f"{entry.name}=={entry.version} --hash=sha256:{entry.artifact.sha256}{remark}"


if __name__ == "__main__":
    for stack in data.table("stacks"):
        for gpu, flags in TARGETS.items():
            command = f"resolve --stack {stack} {flags} --python 3.12 --glibc 2.35"
            with tempfile.TemporaryDirectory() as folder:
                arguments = [sys.executable, "-m", "cwlock", *command.split(), "--quiet"]
                subprocess.run(arguments, cwd=folder, check=True)
                lock = document.read(f"{folder}/pylock.toml")
            path = Path(__file__).with_name(f"{stack}-{gpu}.txt")
            path.write_text("".join(f"{line}\n" for line in lines(lock, command)))
            print(path.name)
