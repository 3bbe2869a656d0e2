"""A lock as a hashed requirements file, and what the other exports share."""

import hashlib
import os
import posixpath
import re
import urllib.parse
from typing import NamedTuple

from cwlock.install.export_indexes import NO_INDEXES, Indexes
from cwlock.install.script import quote_powershell, quote_sh
from cwlock.install.steps import BuildStep, steps_for
from cwlock.lock.model import Entry, Lock
from cwlock.paths import relative_path
from cwlock.printable import one_line

_HEADING = "# Exported by cwlock for "


class Export(NamedTuple):
    """A lock in another format. `notes` say what the format could not carry."""

    text: str
    notes: list[str]


def _seal(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:12]


def sealed(text: str) -> str:
    """The export with a digest in its heading, which later shows whether it was edited."""
    return re.sub(f"{_HEADING}.*", rf"\g<0> Seal {_seal(text)}.", text, count=1)


def is_untouched(text: str) -> bool:
    """Whether cwlock exported this text, and nobody edited it. cwlock 0.1 wrote no digest."""
    match = re.match(rf"(# syntax=.*\n)?{_HEADING}.*?( Seal (\w+)\.)?\n", text)
    return bool(match and (not match[2] or match[3] == _seal(text.replace(match[2], "", 1))))


def requirements(lock: Lock, folder: str, indexes: Indexes = NO_INDEXES) -> Export:
    """The lock as a requirements file for pip, which is to be run in `folder`.

    pip needs a hash on every line or on none, and cannot put builds in order. So source builds, git
    commits and folders follow as commands, in comments.
    """
    steps = steps_for(lock)
    steps.check_scriptable()
    lines = [
        f"# Exported by cwlock for {steps.target}.",
        "# Install it with: pip install --no-deps -r FILE",
    ]
    index_url = _index_url_for_pip(indexes)
    if index_url:
        lines.append(f"--index-url {index_url}")
    served_by = indexes.default if index_url else ""
    plain = [entry for entry in lock.entries if not entry.build]
    lines += [
        f"{_pin(lock, e, folder, served_by)} \\\n    --hash=sha256:{e.artifact.sha256}"
        for e in plain
        if e.artifact.sha256
    ]

    later: list[tuple[Entry, BuildStep | None]] = [
        (e, None) for e in plain if not e.artifact.sha256
    ]
    later += [(build.entry, build) for build in steps.builds]
    if later:
        lines += ["", "# Then install these, in order:"]
        lines += [f"# {_command(lock, *pair, folder, indexes.default)}" for pair in later]
    lines += [f"# {one_line(reminder)}" for reminder in steps.reminders]
    notes = [
        f"{entry.name} needs a pip command of its own, which is in a comment at the end"
        for entry, _ in later
    ]
    return Export("\n".join(lines) + "\n", notes + _login_notes(indexes))


def _login_notes(indexes: Indexes) -> list[str]:
    """A note for each host whose login is not in the --index-url line."""
    return [
        f"{host} needs a login, which pip takes from its own settings or .netrc"
        for host, login in indexes.logins.items()
        if not (any(login.sources) and login == indexes.login_for(indexes.default))
    ]


def local_path(lock: Lock, entry: Entry, start: str) -> str:
    """The file or folder that the entry installs from, as seen from `start`; else empty."""
    artifact, path = entry.artifact, entry.artifact.path
    if path and artifact.kind == "directory" and artifact.subdirectory:
        path = posixpath.join(path, artifact.subdirectory)
    if not path or os.path.isabs(path):
        return path
    return relative_path(os.path.join(os.path.dirname(lock.path), path), start)


def _index_url_for_pip(indexes: Indexes) -> str:
    """The default index's URL, with its login if that is written as variables, which pip fills in.

    It is empty if the password is written out. An --index-url line without the password would
    override the user's own setting that has it.
    """
    login = indexes.login_for(indexes.default)
    if not login:
        return _escaped(indexes.default)
    if not any(login.sources):
        return ""
    return _escaped(indexes.default).replace("://", f"://{login.written.userinfo}@", 1)


def _pin(lock: Lock, entry: Entry, folder: str, index_url: str) -> str:
    """The requirement for an entry. `index_url` is the index that pip asks, or empty for PyPI.

    A file from any other index is named by its URL, since pip cannot bind a package to an index.
    """
    path = local_path(lock, entry, folder)
    if entry.source == "pypi" and entry.index_url == index_url and not path:
        return f"{entry.name}=={entry.version}"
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
    requirement = f"{entry.name} @ {_escaped(url)}"
    return f"{requirement}#{'&'.join(fragments)}" if fragments else requirement


def _escaped(url: str) -> str:
    """The URL with each character escaped that could start a comment, an option or a variable."""
    return urllib.parse.quote(url, safe="%/:=&?~+!,@*()[]")


def _command(lock: Lock, entry: Entry, build: BuildStep | None, folder: str, index_url: str) -> str:
    windows = lock.target.host.platform.is_windows
    quote = quote_powershell if windows else quote_sh
    words = ["pip install --no-deps"]
    if build:
        form = "$env:{}={};" if windows else "{}={}"
        words[:0] = [form.format(name, quote(value)) for name, value in build.plan.env.items()]
        if not build.plan.isolated:
            words.append("--no-build-isolation")
        words.append("--no-cache-dir --force-reinstall")
    if index_url and (not build or build.plan.isolated):
        # pip fetches the tools of an isolated build by name.
        words.append(f"--index-url {quote(_escaped(index_url))}")
    if entry.artifact.editable:
        words.append("--editable")
    fragments = [f"sha256={entry.artifact.sha256}"] if entry.artifact.sha256 else []
    return " ".join([*words, quote(_location(lock, entry, folder, *fragments))])
