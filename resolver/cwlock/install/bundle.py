"""Filling a folder with the files that an install needs, beside its built wheels."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable

from cwlock.builds import build, failure
from cwlock.builds.downloads import sha256_of
from cwlock.builds.log import BuildLog
from cwlock.builds.toolkit_store import serving
from cwlock.builds.wheelhouse import Wheelhouse, place_of
from cwlock.inputs.pins.model import file_url
from cwlock.install.supplies import Supplies
from cwlock.install.variables import compiles_at_run_time
from cwlock.lock.model import Artifact, Entry, LockedToolkit


class Bundle:
    """Adds files to `folder`, which may hold those of other locks or of an interrupted run.

    An install sees the new files only once `finish` has listed them.
    """

    def __init__(self, folder: str, supplies: Supplies) -> None:
        self._folder, self._supplies = folder, supplies
        http = supplies.downloads.client.http
        self._manifest = Wheelhouse(file_url(folder), folder, http).manifest
        self._added: dict[str, str] = {}

    def add(self, files: Iterable[Artifact], toolkit: LockedToolkit | None = None) -> None:
        def copy(file: Artifact) -> None:
            locate = (
                functools.partial(self._supplies.address_of, file, toolkit) if toolkit else None
            )
            self._supplies.downloads.copy(file, self._path(file), locate)
            self._list(file)

        self._supplies.together(copy, files)

    def add_unlocked_tools(self, files: Iterable[Artifact]) -> None:
        """Adds build tools that uv is to find by name."""
        tools = list(files)
        self.add(tools)
        self._manifest.tools.update(file.sha256 for file in tools)

    def add_source(self, entry: Entry) -> None:
        """Adds what an install needs in order to build the entry itself, but for its toolkit."""
        self.add(tool.artifact for tool in entry.tools)
        if entry.artifact.commit:
            self._add_commit(entry)
        elif entry.artifact.kind != "directory":
            self.add([entry.artifact])

    def add_toolkits(self, unbuilt: Iterable[Entry]) -> None:
        """Adds the toolkits for these builds, and for what compiles when it runs."""
        lock = self._supplies.lock
        releases = {setting.release for setting in lock.environment}
        compiling = [entry for entry in unbuilt if entry.build and entry.build.sms]
        release = lock.target.device.cuda_toolkit
        if release and (compiling or any(map(compiles_at_run_time, lock.entries))):
            releases.add(release)
        for toolkit in sorted(set(filter(None, (serving(r, lock.toolkits) for r in releases)))):
            self.add(toolkit.files, toolkit)

    def finish(self) -> list[str]:
        """Writes the list of files, and returns the paths of those that this lock needs."""
        self._manifest.save(self._folder)
        return sorted(self._added.values())

    def _add_commit(self, entry: Entry) -> None:
        commit, scratch = entry.artifact.commit, self._supplies.scratch
        known = self._manifest.files.get(self._manifest.commits.get(commit, ""))
        if known and os.path.isfile(self._path(known)):
            self._list(known)
            return
        self._supplies.downloads.refuse_if_offline(entry.artifact.url, entry.name)
        folder = self._supplies.downloads.client.cache.subfolder("builds", f"git-{commit[:16]}")
        log = BuildLog(entry.name, f"{folder}/build.log", self._supplies.console.say, False)
        checkout = os.path.join(scratch, commit)
        try:
            build.clone(entry.artifact.url, commit, checkout, log, self._supplies.uv.env)
        except subprocess.CalledProcessError as error:
            raise failure.from_log(entry.name, "", log.path) from error
        archive = shutil.make_archive(f"{scratch}/{entry.name}-{commit}", "gztar", scratch, commit)
        file = Artifact("archive", path=archive, sha256=sha256_of(archive))
        self.add([file])
        self._manifest.commits[commit] = file.sha256

    def _path(self, file: Artifact) -> str:
        return os.path.join(self._folder, "files", *place_of(file).split("/"))

    def _list(self, file: Artifact) -> None:
        self._manifest.files[file.sha256] = file
        self._added[file.sha256] = self._path(file)
