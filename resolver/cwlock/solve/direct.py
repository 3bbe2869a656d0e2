"""Requirements that name their own source: a URL, a git repository, a file or a folder."""

import os
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

from cwlock.errors import InputError
from cwlock.index import page
from cwlock.index.page import File
from cwlock.index.remote import file_url, local_path
from cwlock.index.store import Store
from cwlock.inputs import text
from cwlock.lock.model import Entry
from cwlock.logins import without_credentials
from cwlock.solve.requirements import normalise

if TYPE_CHECKING:
    from cwlock.index.sources import SourceInfo


class Direct(NamedTuple):
    """It has a `file`, or a `folder`; a git checkout also has the PEP 751 table `vcs`."""

    name: str
    version: Version
    file: File | None = None
    info: "SourceInfo | None" = None
    folder: str = ""
    vcs: tuple[tuple[str, str], ...] = ()
    editable: bool = False

    @property
    def source(self) -> str:
        if self.vcs:
            return "git"
        return "url" if self.file and not local_path(self.file.url) else "path"


class Locator(NamedTuple):
    """`pins` keep a git branch at the commit that was locked."""

    store: Store
    run_setup: Collection[str]
    pins: Mapping[str, Entry]

    def locate(self, name: str, url: str, origin: str, editable: bool = False) -> Direct:
        url = text.expand(url)
        if url.startswith("git+"):
            return self._git(name, url, origin)
        if os.path.isdir(folder := local_path(url)):
            return self._tree(name, folder, origin)._replace(editable=editable)
        url, _, fragment = self.store.client.http.adopt(url).partition("#")
        filename = unquote(url.partition("?")[0].rpartition("/")[2])
        identity = page.identify(filename)
        is_archive = re.fullmatch(r"[\w.+-]+\.(tar\.gz|zip)", filename)
        if not url.startswith(("http:", "https:", "file:")) or not (identity or is_archive):
            raise InputError(
                f"{origin}: {url} is not a wheel, an sdist, a folder or a git repository",
                "check the address; a git repository is written git+https://...",
            )
        stated = re.search(r"sha256=([0-9a-f]{64})", fragment)
        file = File(filename, url, stated[1] if stated else "")
        if identity and file.is_wheel:
            return _checked(
                Direct(normalise(identity[0]), _version(identity[1], origin), file), name, origin
            )
        info = self.store.source_info(file, name in self.run_setup)
        return _from_info(info, name, origin)._replace(file=file)

    def _tree(self, name: str, folder: str, origin: str) -> Direct:
        from cwlock.index import sources

        info = sources.read_tree(folder)
        if {name, normalise(info.name)} & set(self.run_setup):
            info = sources.run_backend(folder)
        return _from_info(info, name, origin)._replace(folder=folder)

    def _git(self, name: str, url: str, origin: str) -> Direct:
        from cwlock.index import git

        address, mark, fragment = url.partition("#")
        match = re.fullmatch(r"(git\+\w+://[^/]*/[^@]*)(?:@(.+))?", address)
        repository, revision = (match[1], match[2] or "") if match else (address, "")
        for entry in self.pins.values():
            locked = entry.artifact
            same = locked.url == without_credentials(repository)[4:]
            if same and locked.commit and locked.revision == revision:
                url = f"{repository}@{locked.commit}{mark}{fragment}"
        client = self.store.client
        found = git.checkout(url, client.cache.folder, client.http.offline)
        vcs = {
            "type": "git",
            "url": found.url,
            "requested-revision": revision,
            "commit-id": found.commit,
            "subdirectory": found.subdirectory,
        }
        return self._tree(name, found.folder, origin)._replace(
            vcs=tuple((key, value) for key, value in vcs.items() if value)
        )


def url_of(path: str, root: str) -> str:
    return file_url(os.path.join(root, path))


def _version(version: str, origin: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise InputError(f"{origin}: {version!r} is not a version", "rename the file") from None


def _from_info(info: "SourceInfo", name: str, origin: str) -> Direct:
    if not (info.name or name):
        raise InputError(
            f"{origin}: the project's name cannot be read without running its build",
            "write the requirement as `NAME @ URL`",
        )
    # A version that only the build computes is locked as 0; the lock pins the source itself.
    direct = Direct(normalise(info.name or name), _version(info.version or "0", origin), info=info)
    return _checked(direct, name, origin)


def _checked(direct: Direct, name: str, origin: str) -> Direct:
    if name and name != direct.name:
        raise InputError(f"{origin}: this is {direct.name}, not {name}", "correct the name")
    return direct
