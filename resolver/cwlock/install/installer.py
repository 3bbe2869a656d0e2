"""Making an environment match a lock."""

import contextlib
import csv
import hashlib
import io
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import metadata
from typing import Any

from cwlock import atomic
from cwlock.builds import build_inputs
from cwlock.builds.build import python_in
from cwlock.errors import FetchError, InputError
from cwlock.evidence import installed
from cwlock.inputs.pins.model import file_url
from cwlock.install import variables
from cwlock.install.console import CommandFailed
from cwlock.install.source_wheels import SourceWheels, Wheel, is_built_by_cwlock, is_plain_folder
from cwlock.install.stamp import BASE_FILE, site_packages
from cwlock.install.steps import Steps
from cwlock.install.supplies import Supplies
from cwlock.install.templates import inventory
from cwlock.lock.model import Entry
from cwlock.target.names import normalise


class Installer:
    """One install into `venv`. `copy` is the path of a copy of the lock, as it was at the start."""

    def __init__(
        self, supplies: Supplies, sources: SourceWheels, steps: Steps, venv: str, copy: str
    ) -> None:
        self._supplies, self._sources, self._steps = supplies, sources, steps
        self._lock, self._uv = supplies.lock, supplies.uv
        self._venv, self._copy = os.path.abspath(venv), copy
        self._python = python_in(self._venv)
        self._keys = {entry.name: self._key(entry) for entry in self._lock.entries}

    def run(self, projects: Sequence[str], *, rebuild: bool) -> None:
        """Raises CommandFailed or CwlockError. A failed download leaves what was installed."""
        self._supplies.offer_bundled_tools()
        venv_options = self._venv_options()
        pending = list(self._lock.entries) if venv_options is not None else self._pending()
        forced = [e for e in self._lock.entries if rebuild and is_built_by_cwlock(e)]
        # The compilers are looked for before gigabytes are downloaded.
        self._sources.prepare([e for e in (*pending, *forced) if is_built_by_cwlock(e)])
        if venv_options is not None:
            self._make_venv(*venv_options)
            self._inventory("made")
        self._inventory("prepare")
        is_base = self._supplies.base and self._supplies.base.is_at(self._venv)
        if not is_base:
            self._lay_over_base()
        self._install(pending + [entry for entry in forced if entry not in pending])
        if not is_base and (unwanted := self._inventory("unwanted", self._uv.program)):
            self._uv.run("pip", "uninstall", "--python", self._python, *unwanted)
            # They may have shared files with packages that stay.
            if damaged := self._pending():
                self._install(damaged)
        for folder in projects:
            self._install_project(folder)
        self._inventory("report")
        self._supply_programs()

    def _key(self, entry: Entry) -> str:
        """What the environment notes about the origin of a package, to tell when that changes."""
        artifact = entry.artifact
        key = next((build.key for build in self._steps.builds if build.entry is entry), "")
        if key and artifact.kind == "directory" and not artifact.editable:
            return hashlib.sha256(f"{key} {self._sources.key(entry)}".encode()).hexdigest()[:16]
        return key or artifact.sha256 or artifact.commit

    def _inventory(self, method: str, *arguments: str) -> list[str]:
        """Has the environment's own Python compare it with the lock, as the printed scripts do."""
        lock = self._lock
        place = [self._venv, lock.path, self._copy, lock.root, ",".join(lock.omitted)]
        command = [self._python, "-I", inventory.__file__, *place, method, *arguments]
        return self._supplies.console.run(command, self._uv.env, answers=True).split()

    def _with_keys(self, entries: Iterable[Entry]) -> list[str]:
        return [f"{entry.name}={self._keys[entry.name]}" for entry in entries]

    def _pending(self) -> list[Entry]:
        """The packages that are absent, or that were installed from something else."""
        stale = self._inventory("unbuilt", *self._with_keys(self._lock.entries))
        names = {word.partition("=")[0] for word in stale}
        return [entry for entry in self._lock.entries if entry.name in names]

    def _venv_options(self) -> list[str] | None:
        """The options with which uv must make the environment, or None if it can stay."""
        if not os.path.exists(self._python):
            if not os.path.isfile(os.path.join(self._venv, "pyvenv.cfg")):
                return []
            # Its Python was uninstalled. This links another, and removes nothing.
            self._make_venv("--allow-existing")
        version = self._lock.target.host.python_text
        return self._inventory("replacement", version, self._uv.program) or None

    def _make_venv(self, *options: str) -> None:
        self._uv.run(
            "venv", "--no-project", *options, "--python", self._supplies.python, self._venv
        )

    def _lay_over_base(self) -> None:
        """Gives the environment the lock's base, in place of any that an earlier lock had."""
        site, base = site_packages(self._venv, self._lock), self._supplies.base
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(site, BASE_FILE))
        if not (base and self._lock.base):
            return
        # The environment's own copy of a package would hide the base's.
        own = {normalise(each.name) for each in metadata.distributions(path=[site])}
        if hiding := sorted(own & self._lock.base.packages.keys() - set(inventory.TOOLS)):
            self._uv.run("pip", "uninstall", "--python", self._python, *hiding)
        base.lay_under(self._venv, self._lock)

    def _install(self, pending: Sequence[Entry]) -> None:
        sources = [entry for entry in pending if is_built_by_cwlock(entry)]
        isolated = [entry for entry in sources if self._sources.is_isolated(entry)]
        # These need nothing of the environment, so one that fails leaves it as it was.
        early = list(self._sources.make(isolated, self._venv))
        wheels = [entry for entry in pending if entry.action == "wheel"]
        self._supplies.install_wheels(self._python, wheels)
        self._note(wheels)
        for entry, wheel in early:
            self._install_built(entry, wheel)
        self._install_folders(pending)
        in_place = [entry for entry in sources if entry not in isolated]
        if in_place and (old := sorted({e.name for e in in_place} & set(self._installed_names()))):
            # A setup.py may import its own package, and must not find an older build of it.
            self._uv.run("pip", "uninstall", "--quiet", "--python", self._python, *old)
        for entry, wheel in self._sources.make(in_place, self._venv):
            self._install_built(entry, wheel)

    def _installed_names(self) -> Collection[str]:
        with contextlib.suppress(InputError):
            return installed.find(self._venv).packages
        return ()

    def _install_folders(self, pending: Sequence[Entry]) -> None:
        """uv builds the user's plain folders, and tells by itself when they have changed."""
        if folders := list(filter(is_plain_folder, self._lock.entries)):
            replaced = [entry for entry in folders if entry in pending]
            self._uv.install(self._python, *self._supplies.arguments_for(folders, replaced))
            self._note(folders)

    def _install_built(self, entry: Entry, wheel: Wheel) -> None:
        self._supplies.install_built(self._python, entry, wheel.path, wheel.checked.version)
        if origin := self._origin(entry):
            _record_origin(installed.find(self._venv).packages[entry.name], origin)
        self._note([entry])

    def _origin(self, entry: Entry) -> dict[str, Any]:
        """The content of direct_url.json (PEP 610) for a folder or a commit."""
        artifact = entry.artifact
        inner = {"subdirectory": artifact.subdirectory} if artifact.subdirectory else {}
        if artifact.commit:
            commit = {"vcs": "git", "commit_id": artifact.commit}
            return {"url": artifact.url, "vcs_info": commit, **inner}
        if artifact.kind == "directory":
            url = file_url(build_inputs.folder_of(entry, self._lock))
            return {"url": url, "dir_info": {"editable": artifact.editable}, **inner}
        return {}

    def _note(self, entries: Sequence[Entry]) -> None:
        if entries:
            self._inventory("note", *self._with_keys(entries))

    def _install_project(self, folder: str) -> None:
        """Through a file, since uv rebuilds a folder that is named on its command line."""
        inside = [f"--directory={folder}"] if self._inventory("editable", folder) else []
        listed = os.path.join(self._venv, ".cwlock", "project.txt")
        try:
            self._uv.install(self._python, "--no-deps", "-r", listed, *inside)
        except CommandFailed:
            self._supplies.console.say("error: the project itself was not installed")
            self._supplies.console.say("hint: --no-install-project leaves it out")
            raise

    def _supply_programs(self) -> None:
        """Fetches what the packages compile with when they run, if this machine lacks it."""
        say, environ = self._supplies.console.say, self._uv.env
        for toolkit in variables.toolkits_to_fetch(self._lock, self._venv, environ):
            try:
                self._supplies.toolkit(toolkit)
            except FetchError as error:
                say(
                    f"warning: the lock's CUDA {toolkit.release} cannot be fetched: {error.message}"
                )
        for reminder in variables.reminders(self._lock, self._venv, environ):
            say(f"Before you run it, {reminder}")


def _record_origin(package: installed.Installed, origin: Mapping[str, Any]) -> None:
    """Lets `pip freeze` and other tools see the source, and not the wheel that was made of it."""
    record = next(path for path in package.recorded_paths() if path.endswith(".dist-info/RECORD"))
    name = f"{record.removesuffix('RECORD')}direct_url.json"
    rows = [*package.record(), [name, "", ""]]
    # The files may be hard links into uv's cache, so they are replaced, and not changed.
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    locate = package.distribution.locate_file
    atomic.replace(str(locate(name)), json.dumps(origin, separators=(",", ":")).encode())
    atomic.replace(str(locate(record)), text.getvalue().encode())
