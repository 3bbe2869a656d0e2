"""What `sync`, `build` and `bundle` all work with: uv, the network, and the places of files."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from cwlock.builds import toolkit_store
from cwlock.builds.downloads import Downloads, sha256_of
from cwlock.compat.judge import Judge
from cwlock.errors import FetchError
from cwlock.index.filenames import identify
from cwlock.index.lookup import Lookup
from cwlock.install.base import FoundBase
from cwlock.install.console import Console
from cwlock.install.logins import Login
from cwlock.install.uv import Uv
from cwlock.lock import write
from cwlock.lock.model import Artifact, Entry, Lock, LockedToolkit
from cwlock.target.names import normalise

T = TypeVar("T")


class Supplies(NamedTuple):
    """`lookup` searches the user's ordinary indexes, and `scratch` is a private folder.

    `showing_progress` is entered while cwlock itself downloads.
    """

    lock: Lock
    uv: Uv
    console: Console
    downloads: Downloads
    judge: Judge
    scratch: str
    base: FoundBase | None
    logins: Sequence[Login]
    lookup: Callable[[], Lookup]
    showing_progress: Callable[[], contextlib.AbstractContextManager[object]]

    def paths(self, files: Iterable[Artifact]) -> list[str]:
        """Copies of these files on this machine, which are fetched together."""
        return self.together(self.downloads.path, files)

    def together(self, work: Callable[[Artifact], T], files: Iterable[Artifact]) -> list[T]:
        workers, run = self.downloads.client.workers, object()
        jobs = [((run, file), functools.partial(work, file)) for file in files]
        with self.showing_progress():
            for job in jobs:
                workers.start(*job)
            return [workers.result(*job) for job in jobs]

    @property
    def python(self) -> str:
        """What to ask uv for, when it makes an environment."""
        return self.base.python if self.base else self.lock.target.host.python_text

    def offer_bundled_tools(self) -> None:
        """Lets builds take the tools that the lock does not pin from a bundle."""
        houses = self.downloads.wheelhouses
        self.uv.offer(self.paths(tool for house in houses for tool in house.tools))

    def toolkit(self, toolkit: LockedToolkit) -> str:
        """The folder of one of the lock's toolkits, which is fetched into the cache if need be."""
        cache = self.downloads.client.cache
        home = toolkit_store.home_in(cache.folder, toolkit)
        if not os.path.isdir(home):
            size = sum(file.size or 0 for file in toolkit.files) / 1e6
            self.console.say(f"Fetching the lock's CUDA {toolkit.release} toolkit ({size:.0f} MB)")
            paths = self.together(
                lambda file: self.downloads.path(file, lambda: self.address_of(file, toolkit)),
                toolkit.files,
            )
            cache.subfolder("toolkits", toolkit_store.folder_name(toolkit))
            toolkit_store.unpack(toolkit, paths, home)
        return home

    def address_of(self, file: Artifact, toolkit: LockedToolkit) -> str:
        """Where a toolkit's file is today. A lock has only its name and its hash."""
        client = self.downloads.client
        if toolkit.source == "conda-forge":
            channel = client.environ.get("CWLOCK_CONDA_FORGE_URL") or _conda_forge()
            return f"{client.http.adopt(channel).rstrip('/')}/{file.name}"
        named = identify(file.name)
        for listed in self.lookup().releases(normalise(named.name), "") if named else ():
            for found in listed.files:
                if found.filename == file.name:
                    return listed.page.locate(found).url
        raise FetchError(f"no index has {file.name}", "add it to your index, or to a bundle")

    def install_wheels(self, python: str, entries: Sequence[Entry]) -> None:
        """Installs these wheels in place of any other, and downloads only what no cache has."""
        bundled = {e.name: e.artifact for e in entries if self.downloads.is_bundled(e.artifact)}
        paths = dict(zip(bundled, self.paths(bundled.values()), strict=True))
        entries = [_from_path(e, paths[e.name]) if e.name in paths else e for e in entries]
        # uv downloads a file again if its server sent no cache headers, unless uv is offline.
        cache = self.downloads.client.cache
        known = [e for e in entries if e.artifact.url and cache.get("files", _mark(e))]
        if known and self.uv.install_from_cache(python, *self.arguments_for(known, known)):
            entries = [entry for entry in entries if entry not in known]
        if entries:
            self.uv.install(python, *self.arguments_for(entries, entries))
        for entry in entries:
            if entry.artifact.url:
                cache.put("files", _mark(entry), True)

    def install_built(self, python: str, entry: Entry, path: str, version: str) -> None:
        """uv's cache is not used: it knows a local wheel by its path, which a rebuild has too."""
        artifact = Artifact(
            "wheels",
            name=os.path.basename(path),
            path=os.path.abspath(path),
            sha256=sha256_of(path),
        )
        wheel = Entry(entry.name, version, artifact, entry.source, entry.verdict)
        self.uv.install(
            python, "--no-cache", "--link-mode=copy", *self.arguments_for([wheel], [wheel])
        )

    def arguments_for(self, entries: Sequence[Entry], replaced: Iterable[Entry]) -> list[str]:
        """Writes a lock of only these entries, and returns uv's arguments to install it.

        uv compares only versions, so it must be told which packages are to be `replaced`.
        """
        path = os.path.join(self.scratch, "pylock.toml")
        with open(path, "w", encoding="utf-8") as file:
            file.write(write.for_installer(self.lock, entries))
        return ["-r", path, *(f"--reinstall-package={entry.name}" for entry in replaced)]


def _mark(entry: Entry) -> str:
    """The key under which the cache notes that uv has downloaded this file before."""
    return f"installed {entry.artifact.sha256} {entry.artifact.url}"


def _from_path(entry: Entry, path: str) -> Entry:
    artifact = entry.artifact._replace(url="", path=os.path.abspath(path))
    return entry._replace(artifact=artifact, index_url="")


def _conda_forge() -> str:
    from rattler import Channel

    return Channel("conda-forge").base_url
