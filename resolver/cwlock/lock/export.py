"""A lock as a hashed requirements file, and what the other exports share."""

import os
import posixpath
import urllib.parse
from typing import NamedTuple

from cwlock.lock.document import Entry, Lock
from cwlock.lock.script import one_line, quote_powershell, quote_sh
from cwlock.lock.steps import Build, steps_for


class Export(NamedTuple):
    """`notes` say what the format could not carry."""

    text: str
    notes: list[str]


def requirements(lock: Lock) -> Export:
    """pip takes either a hash for every line or none, and cannot order a build after torch.

    So builds, git commits and folders follow as commands, in comments.
    """
    steps = steps_for(lock)
    lines = [
        f"# Exported by cwlock for {steps.target}.",
        "# Install it with: pip install --no-deps -r FILE",
    ]
    plain = [entry for entry in lock.entries if not entry.build]
    lines += [f"{_pin(lock, e)} \\\n    --hash=sha256:{e.sha256}" for e in plain if e.sha256]

    later: list[tuple[Entry, Build | None]] = [(e, None) for e in plain if not e.sha256]
    later += [(build.entry, build) for build in steps.builds]
    if later:
        lines += ["", "# Then install these, in order:"]
        lines += [f"# {_command(lock, *pair, steps.target.platform.is_windows)}" for pair in later]
    lines += [f"# {one_line(reminder)}" for reminder in steps.reminders]
    notes = [
        f"{entry.name} needs a pip command of its own, which is in a comment at the end"
        for entry, _ in later
    ]
    return Export("\n".join(lines) + "\n", notes)


def local_path(lock: Lock, entry: Entry, start: str = os.curdir) -> str:
    """The file or folder that the entry installs from, as seen from `start`; else empty."""
    table = entry.row.get("directory", entry.file)
    path = table.get("path")
    if path and "directory" in entry.row and "subdirectory" in table:
        path = posixpath.join(path, table["subdirectory"])
    if not path or os.path.isabs(path):
        return str(path or "")
    relative = os.path.relpath(os.path.join(os.path.dirname(lock.path), path), start)
    return relative.replace(os.sep, "/")


def is_on_default_index(entry: Entry) -> bool:
    return entry.source == "pypi" and "index" not in entry.row


def _pin(lock: Lock, entry: Entry) -> str:
    """Any other index's file is named by URL: pip cannot bind a package to an index."""
    if is_on_default_index(entry):
        return f"{entry.name}=={entry.version}"
    path = local_path(lock, entry)
    if path and _escaped(path) != path:
        return f"file:{urllib.parse.quote(path)}"
    return _location(lock, entry)


def _location(lock: Lock, entry: Entry, *fragments: str) -> str:
    if path := local_path(lock, entry):
        return posixpath.join(".", path)
    vcs = entry.row.get("vcs")
    url = f"git+{vcs['url']}@{vcs['commit-id']}" if vcs else entry.file["url"]
    if subdirectory := (vcs or entry.file).get("subdirectory"):
        fragments += (f"subdirectory={_escaped(subdirectory)}",)
    return f"{entry.name} @ {_escaped(url)}" + "#" * bool(fragments) + "&".join(fragments)


def _escaped(url: str) -> str:
    """With nothing left that a requirements file reads as a comment, option or variable."""
    return urllib.parse.quote(url, safe="%/:=&?~+!,@*()[]")


def _command(lock: Lock, entry: Entry, build: Build | None, windows: bool) -> str:
    quote = quote_powershell if windows else quote_sh
    words = ["pip install --no-deps"]
    if build:
        form = "$env:{}={};" if windows else "{}={}"
        words[:0] = [form.format(name, quote(value)) for name, value in build.env.items()]
        words.append("--no-build-isolation --no-cache-dir --force-reinstall")
    if entry.row.get("directory", {}).get("editable"):
        words.append("--editable")
    fragments = [f"sha256={entry.sha256}"] if entry.sha256 else []
    return " ".join([*words, quote(_location(lock, entry, *fragments))])
