"""A lock as a hashed requirements file, and what the other exports share."""

import hashlib
import os
import posixpath
import re
import urllib.parse
from typing import NamedTuple

from cwlock.install.script import quote_powershell, quote_sh
from cwlock.install.steps import Build, steps_for
from cwlock.lock.model import Entry, Lock
from cwlock.printable import one_line

_HEADING = "# Exported by cwlock for "


class Export(NamedTuple):
    """A lock in another format. `notes` say what the format could not carry."""

    text: str
    notes: list[str]


def _seal(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:12]


def sealed(text: str) -> str:
    """With a digest in its heading, by which a later export can tell that it was edited."""
    return re.sub(f"{_HEADING}.*", rf"\g<0> Seal {_seal(text)}.", text, count=1)


def is_untouched(text: str) -> bool:
    """Whether cwlock exported this text. The first release left no seal."""
    match = re.match(rf"(# syntax=.*\n)?{_HEADING}.*?( Seal (\w+)\.)?\n", text)
    return bool(match and (not match[2] or match[3] == _seal(text.replace(match[2], "", 1))))


def requirements(lock: Lock, folder: str) -> Export:
    """For pip, run in `folder`. It hashes every line or none, and cannot order a build.

    So builds, git commits and folders follow as commands, in comments.
    """
    steps = steps_for(lock)
    lines = [
        f"# Exported by cwlock for {steps.target}.",
        "# Install it with: pip install --no-deps -r FILE",
    ]
    plain = [entry for entry in lock.entries if not entry.build]
    lines += [
        f"{_pin(lock, e, folder)} \\\n    --hash=sha256:{e.artifact.sha256}"
        for e in plain
        if e.artifact.sha256
    ]

    later: list[tuple[Entry, Build | None]] = [(e, None) for e in plain if not e.artifact.sha256]
    later += [(build.entry, build) for build in steps.builds]
    if later:
        lines += ["", "# Then install these, in order:"]
        lines += [f"# {_command(lock, *pair, folder)}" for pair in later]
    lines += [f"# {one_line(reminder)}" for reminder in steps.reminders]
    notes = [
        f"{entry.name} needs a pip command of its own, which is in a comment at the end"
        for entry, _ in later
    ]
    return Export("\n".join(lines) + "\n", notes)


def local_path(lock: Lock, entry: Entry, start: str) -> str:
    """The file or folder that the entry installs from, as seen from `start`; else empty."""
    artifact, path = entry.artifact, entry.artifact.path
    if path and artifact.kind == "directory" and artifact.subdirectory:
        path = posixpath.join(path, artifact.subdirectory)
    if not path or os.path.isabs(path):
        return path
    relative = os.path.relpath(os.path.join(os.path.dirname(lock.path), path), start)
    return relative.replace(os.sep, "/")


def is_on_default_index(entry: Entry) -> bool:
    return entry.source == "pypi" and not entry.index_url


def _pin(lock: Lock, entry: Entry, folder: str) -> str:
    """Any other index's file is named by URL: pip cannot bind a package to an index."""
    if is_on_default_index(entry):
        return f"{entry.name}=={entry.version}"
    path = local_path(lock, entry, folder)
    if path and _escaped(path) != path:
        return f"file:{urllib.parse.quote(path)}"
    return _location(lock, entry, folder)


def _location(lock: Lock, entry: Entry, folder: str, *fragments: str) -> str:
    if path := local_path(lock, entry, folder):
        return posixpath.join(".", path)
    artifact = entry.artifact
    url = f"git+{artifact.url}@{artifact.commit}" if artifact.commit else artifact.url
    if subdirectory := artifact.subdirectory:
        fragments += (f"subdirectory={_escaped(subdirectory)}",)
    return f"{entry.name} @ {_escaped(url)}" + "#" * bool(fragments) + "&".join(fragments)


def _escaped(url: str) -> str:
    """With nothing left that a requirements file reads as a comment, option or variable."""
    return urllib.parse.quote(url, safe="%/:=&?~+!,@*()[]")


def _command(lock: Lock, entry: Entry, build: Build | None, folder: str) -> str:
    windows = lock.target.host.platform.is_windows
    quote = quote_powershell if windows else quote_sh
    words = ["pip install --no-deps"]
    if build:
        form = "$env:{}={};" if windows else "{}={}"
        words[:0] = [form.format(name, quote(value)) for name, value in build.plan.env.items()]
        words += [] if build.plan.isolated else ["--no-build-isolation"]
        words.append("--no-cache-dir --force-reinstall")
    if entry.artifact.editable:
        words.append("--editable")
    fragments = [f"sha256={entry.artifact.sha256}"] if entry.artifact.sha256 else []
    return " ".join([*words, quote(_location(lock, entry, folder, *fragments))])
