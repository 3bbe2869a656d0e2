"""Git requirements: from a revision to a commit, and its files in the cache."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import urllib.parse
from collections.abc import Mapping
from typing import NamedTuple

from cwlock import atomic
from cwlock.errors import FetchError, InputError, OfflineError
from cwlock.process import started

_SCHEMES = ("https", "http", "ssh", "git", "file")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_TIMEOUT = 900


class Checkout(NamedTuple):
    """A commit in the cache. `folder` is the project's own, with its `subdirectory`."""

    url: str
    commit: str
    subdirectory: str
    folder: str


class _Remote(NamedTuple):
    """A git URL in parts. `private` has the credentials, and goes only into git's arguments."""

    url: str
    private: str
    revision: str
    subdirectory: str
    environ: Mapping[str, str]


def checkout(url: str, cache_dir: str, offline: bool, environ: Mapping[str, str]) -> Checkout:
    """Put the files of `git+URL@rev#subdirectory=x` in the cache, without submodules or history."""
    remote = _parse(url, environ)
    home = os.path.join(cache_dir, "git", _digest(remote.url))
    record = os.path.join(home, f"{_digest(remote.revision)}.rev")
    commit = remote.revision.lower()
    if not _COMMIT.fullmatch(commit):
        # A branch moves, so where it last pointed is good enough only offline.
        is_short_commit = re.fullmatch(r"[0-9a-f]{7,}", commit)
        commit = _remembered(record) if offline or is_short_commit else ""
    if not commit or not os.path.isdir(os.path.join(home, commit)):
        if offline:
            raise OfflineError(
                f"{remote.url} at {remote.revision} is not in the cache",
                "run once without --offline",
            )
        try:
            commit = _fetch(remote, home)
            atomic.replace(record, commit.encode())
        except OSError as error:
            raise FetchError(
                f"cannot keep {remote.url} in the cache: {error.strerror}",
                "free some space, or point CWLOCK_CACHE_DIR at a writable folder",
            ) from error
    root = os.path.realpath(os.path.join(home, commit))
    folder = os.path.realpath(os.path.join(root, remote.subdirectory))
    if not (folder + os.sep).startswith(root + os.sep) or not os.path.isdir(folder):
        raise InputError(f"{remote.url} has no folder {remote.subdirectory!r} at {commit[:12]}")
    return Checkout(remote.url, commit, remote.subdirectory, folder)


def _parse(text: str, environ: Mapping[str, str]) -> _Remote:
    try:
        parts = urllib.parse.urlsplit(text.removeprefix("git+"))
    except ValueError as error:
        raise InputError("a git requirement has a malformed URL") from error
    path, at, revision = parts.path.rpartition("@")
    path, revision = (path, urllib.parse.unquote(revision)) if at else (parts.path, "HEAD")
    user, _, host = parts.netloc.rpartition("@")
    # Over SSH the user is an account, such as `git`. Over HTTP it is often a token.
    account = f"{user.partition(':')[0]}@" if user and parts.scheme == "ssh" else ""
    url = f"{parts.scheme}://{account}{host}{path}"
    if parts.scheme not in _SCHEMES or not re.fullmatch(r"\w[\w./+-]*", revision):
        raise InputError(
            f"cannot use the git requirement for {url}",
            "write it as git+https://host/project@REVISION, with a branch, tag or commit",
        )
    subdirectory = dict(urllib.parse.parse_qsl(parts.fragment)).get("subdirectory", "")
    return _Remote(url, f"{parts.scheme}://{parts.netloc}{path}", revision, subdirectory, environ)


def _fetch(remote: _Remote, home: str) -> str:
    os.makedirs(home, exist_ok=True)
    # git's own records stay outside the cache: FETCH_HEAD can hold the URL.
    with (
        tempfile.TemporaryDirectory(prefix="cwlock-") as repository,
        tempfile.TemporaryDirectory(dir=home, prefix=".") as draft,
    ):
        _git(remote, repository, "init", "--bare", "--template=")
        wanted = "FETCH_HEAD"
        try:
            _git(remote, repository, "fetch", "--depth=1", "--", remote.private, remote.revision)
        except FetchError:
            # Servers do not take abbreviated commits, and some take no commit at all.
            if not re.fullmatch(r"[0-9a-fA-F]{7,40}", remote.revision):
                raise
            _git(remote, repository, "fetch", "--", remote.private, "+refs/*:refs/all/*")
            wanted = remote.revision
        commit = _git(remote, repository, "rev-parse", "--verify", f"{wanted}^{{commit}}")
        if not _COMMIT.fullmatch(commit):
            raise FetchError(f"{remote.url} does not use SHA-1 commits, which installers need")
        if not os.path.isdir(final := os.path.join(home, commit)):
            tree = os.path.join(draft, "tree")
            os.mkdir(tree)
            _git(remote, repository, f"--work-tree={tree}", "checkout", "--force", commit)
            try:
                os.rename(tree, final)
            except OSError:
                # Another run may have put the same commit there meanwhile.
                if not os.path.isdir(final):
                    raise
    return commit


def without_own_repository(environ: Mapping[str, str]) -> dict[str, str]:
    """A commit hook inherits variables that point at the user's own repository."""
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    return {name: value for name, value in environ.items() if name not in local}


def _git(remote: _Remote, repository: str, *arguments: str) -> str:
    if not shutil.which("git"):
        raise FetchError(f"cannot fetch {remote.url}: git is not installed", "install git")
    env = without_own_repository(remote.environ)
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    env |= {"SSH_ASKPASS_REQUIRE": "never", "GIT_LFS_SKIP_SMUDGE": "1"}
    command = ["git", f"--git-dir={repository}", "-c", f"core.hooksPath={os.devnull}", *arguments]
    pipe = subprocess.PIPE
    try:
        # With no terminal, ssh fails where it would have asked.
        with started(command, env=env, stdout=pipe, stderr=pipe, start_new_session=True) as git:
            output, errors = git.communicate(timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise FetchError(f"{remote.url} did not answer completely within {_TIMEOUT} s") from None
    if git.returncode:
        lines = errors.decode(errors="replace").strip().splitlines() or ["git failed"]
        cause = next((line for line in lines if line.startswith("fatal: ")), lines[-1])
        raise FetchError(
            f"cannot fetch {remote.revision} from {remote.url}: {cause.removeprefix('fatal: ')}",
            "check the URL, the revision and your git credentials",
        )
    return output.decode().strip()


def _remembered(record: str) -> str:
    with contextlib.suppress(OSError, ValueError), open(record, encoding="ascii") as file:
        if _COMMIT.fullmatch(commit := file.read()):
            return commit
    return ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
