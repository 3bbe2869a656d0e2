"""The wheels of a lock's sources: taken from a wheelhouse or the cache, or else built."""

import contextlib
import os
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from packaging.utils import parse_wheel_filename

from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts
from cwlock.binary.headers import is_shared_library
from cwlock.binary.local import FileBlob
from cwlock.binary.wheel import scan
from cwlock.builds import build, build_inputs, compilers, schedule, wheelhouse
from cwlock.builds.downloads import exclusive
from cwlock.builds.failure import BuildError
from cwlock.builds.wheelhouse import Wheelhouse
from cwlock.compat.model import Scanned
from cwlock.dotted import Dotted
from cwlock.errors import CwlockError, InputError
from cwlock.findings import fails
from cwlock.inputs.pins.model import file_url
from cwlock.install import built
from cwlock.install.stamp import site_packages
from cwlock.install.supplies import Supplies
from cwlock.lock.model import Entry
from cwlock.target.detect import host_glibc, host_platform


class Wheel(NamedTuple):
    """A source's wheel, and what a scan found in it. `glibc` is the oldest that can load it.

    `toolkit` is the version of the nvcc that its build had. `origin` is the wheelhouse that it came
    from, or is empty if it was built just now.
    """

    path: str
    sha256: str
    facts: Facts
    glibc: Dotted | None
    checked: built.Built
    toolkit: str
    origin: str = ""


class SourceWheels:
    """`prepare` does all that can fail early, and `make` then yields the wheels.

    With `rebuild`, no earlier wheel is taken. `output` is a folder that this run writes wheels to,
    and that may have some from an earlier run.
    """

    def __init__(
        self, supplies: Supplies, *, rebuild: bool = False, verbose: bool = False, output: str = ""
    ) -> None:
        self._supplies, self._lock = supplies, supplies.lock
        self._rebuild, self._verbose = rebuild, verbose
        client = supplies.downloads.client
        self._cache = client.cache
        folders = {output: output, "the cache": os.path.join(self._cache.folder, "builds")}
        self._own = [Wheelhouse(file_url(p), name, client.http) for name, p in folders.items() if p]
        self._inputs: dict[str, dict[str, Any]] = {}
        self._found: dict[str, Wheel | None] = {}
        self._sources: dict[str, build.Source] = {}
        self._compilers = compilers.Compilers()

    def inputs(self, entry: Entry) -> dict[str, Any]:
        """They are noted once, before a build can add files to the user's folder."""
        if entry.name not in self._inputs:
            self._inputs[entry.name] = build_inputs.of(entry, self._lock)
        return self._inputs[entry.name]

    def key(self, entry: Entry) -> str:
        return build_inputs.key(self.inputs(entry))

    def stored(self, entry: Entry) -> Wheel | None:
        """An earlier wheel with the same inputs. Raises if a named wheelhouse has a bad one."""
        if entry.name not in self._found:
            self._found[entry.name] = self._named_wheel(entry) or self._own_wheel(entry)
        return self._found[entry.name]

    def is_isolated(self, entry: Entry) -> bool:
        return build.is_isolated(entry, self._supplies.uv.options_for(entry.name))

    def lack_of_compilers(self, entry: Entry) -> CwlockError | None:
        supplies = self._supplies
        try:
            return compilers.choose([entry], self._lock, supplies.uv.env, supplies.toolkit).lacking
        except InputError as error:
            return error

    def prepare(self, entries: Sequence[Entry]) -> None:
        """Finds the compilers, and fetches the sources and tools, for what must be built."""
        supplies = self._supplies
        unbuilt = [entry for entry in entries if not self.stored(entry)]
        if all(entry.name in self._sources for entry in unbuilt):
            return
        for entry in unbuilt if not self._rebuild else ():
            for house in supplies.downloads.wheelhouses:
                supplies.console.say(f"{house.title} has no build of {entry.name} for this lock")
        self._compilers = compilers.choose(unbuilt, self._lock, supplies.uv.env, supplies.toolkit)
        if lacking := self._compilers.lacking:
            supplies.console.say(f"warning: no GPU code can be compiled: {lacking.message}")
        for entry in unbuilt:
            tools = supplies.paths(tool.artifact for tool in entry.tools)
            self._sources[entry.name] = build.Source(entry, self._source_path(entry), tools)

    def make(self, entries: Sequence[Entry], venv: str) -> Iterator[tuple[Entry, Wheel]]:
        """Yields each wheel. Others may build against it, so the caller installs it into `venv`."""
        self.prepare(entries)
        for entry in entries:
            if wheel := self.stored(entry):
                self._supplies.console.say(f"Using the build of {entry.name} in {wheel.origin}")
                yield entry, wheel
        unbuilt = [entry for entry in entries if not self.stored(entry)]
        uv, venv = self._supplies.uv, os.path.abspath(venv)
        base, environ = self._supplies.base, dict(uv.env)
        if base:
            # The base may have the build's programs, such as ninja.
            environ["PATH"] = os.pathsep.join(
                [environ.get("PATH", ""), os.path.dirname(base.python)]
            )
        place = build.Workplace(
            uv.program,
            build.python_in(venv),
            [site_packages(venv, self._lock), *(base.sites if base else ())],
            environ,
            self._compilers,
            self._supplies.console.say,
            self._verbose,
        )
        waits_for = {e.name: self.needs_of([e]) for e in unbuilt if not self.is_isolated(e)}
        capacity = schedule.Capacity.detected()
        if any(entry.build and uv.env.get(entry.build.jobs) for entry in unbuilt):
            # The user's limit on jobs is meant for the whole machine.
            capacity = capacity._replace(cores=1)
        yield from schedule.in_order(
            unbuilt, waits_for, lambda entry, jobs: self._build(entry, place, jobs), capacity
        )

    def needs_of(self, entries: Collection[Entry]) -> set[str]:
        """All that these packages need, directly or not."""
        needs = {entry.name: entry.needs for entry in self._lock.entries}
        found = [name for entry in entries for name in entry.needs]
        for name in found:
            found += [need for need in needs.get(name, ()) if need not in found]
        return set(found)

    def save(self, entry: Entry, wheel: Wheel, folder: str) -> str:
        """Copies a wheel into a wheelhouse, with its record. Returns the copy's path."""
        details = {
            "inputs": self.inputs(entry),
            "toolkit": wheel.toolkit,
            "tools": {tool.name: tool.version for tool in entry.tools},
            "glibc": str(wheel.glibc or ""),
            "verdict": wheel.checked.verdict,
            "kernels": list(wheel.checked.images),
            "scan": wheel.facts._replace(exports=None).to_json(),
        }
        destination = os.path.join(folder, self.key(entry))
        return wheelhouse.add_wheel(destination, wheel.path, wheel.sha256, details)

    def _source_path(self, entry: Entry) -> str:
        artifact, downloads = entry.artifact, self._supplies.downloads
        if artifact.kind == "directory":
            return build_inputs.folder_of(entry, self._lock)
        if artifact.commit:
            archives = (house.archive_of(artifact.commit) for house in downloads.wheelhouses)
            if not (archive := next(filter(None, archives), None)):
                downloads.refuse_if_offline(artifact.url, entry.name)
                return ""
            artifact = archive
        return self._supplies.paths([artifact])[0]

    def _named_wheel(self, entry: Entry) -> Wheel | None:
        wheels = (self._taken(entry, house) for house in self._supplies.downloads.wheelhouses)
        return next(filter(None, wheels), None)

    def _own_wheel(self, entry: Entry) -> Wheel | None:
        for house in self._own:
            # What cwlock keeps for itself can always be built again.
            with contextlib.suppress(CwlockError):
                if wheel := self._taken(entry, house):
                    return wheel
        return None

    def _taken(self, entry: Entry, house: Wheelhouse) -> Wheel | None:
        if self._rebuild or entry.artifact.editable or not (stored := house.wheel(self.key(entry))):
            return None
        with self._supplies.showing_progress():
            path = self._supplies.downloads.path_in(house, stored.file)
        wheel = self._examined(entry, path, stored.toolkit)._replace(origin=house.title)
        glibc = host_glibc() if self._lock.target.host.platform == host_platform() else None
        if glibc and wheel.glibc and wheel.glibc > glibc:
            self._supplies.console.say(
                f"warning: the build of {entry.name} in {house.title} needs glibc {wheel.glibc}, "
                f"and this machine has {glibc}"
            )
            return None
        if errors := [f for f in wheel.checked.findings if f.severity == "error"]:
            hint = f"replace it with `cwlock build --rebuild`, or remove {self.key(entry)} there"
            raise BuildError(f"{house.title} has a bad wheel: {errors[0].message}", hint)
        return wheel

    def _build(self, entry: Entry, place: build.Workplace, jobs: int) -> Wheel:
        folder = os.path.abspath(self._cache.subfolder("builds", self.key(entry)))
        options = self._supplies.uv.options_for(entry.name)
        with exclusive(os.path.join(folder, "work")):
            # Another run of cwlock may have built it while this one waited.
            if wheel := self._own_wheel(entry):
                return wheel
            path = build.build(self._sources[entry.name], place, options, folder, jobs)
            toolkit = place.compilers.toolkit if entry.build and entry.build.sms else None
            wheel = self._examined(entry, path, toolkit.version if toolkit else "")
            if is_reusable(entry, wheel):
                self.save(entry, wheel, os.path.dirname(folder))
        return wheel

    def _examined(self, entry: Entry, path: str, toolkit: str) -> Wheel:
        try:
            name, version, _, _ = parse_wheel_filename(os.path.basename(path))
        except ValueError as error:
            raise BuildError(f"{path} is no wheel: {error}") from error
        if name != entry.name:
            raise BuildError(f"the build of {entry.name} gave a wheel of {name}", f"see {path}")
        with open(path, "rb") as file:
            facts, sha256 = scan(Archive(FileBlob(file)))
        checked = built.judged(entry, str(version), Scanned(facts), self._supplies.judge)
        return Wheel(path, sha256, facts, _glibc_needed(path), checked, toolkit)


def is_plain_folder(entry: Entry) -> bool:
    """Whether the entry is a folder of the user's with no build plan, which uv builds itself."""
    return entry.artifact.kind == "directory" and not entry.build


def is_built_by_cwlock(entry: Entry) -> bool:
    return entry.action != "wheel" and not is_plain_folder(entry)


def is_reusable(entry: Entry, wheel: Wheel) -> bool:
    """A wheel that was built without the nvcc that its plan calls for may just lack its kernels."""
    lacked_nvcc = entry.build and entry.build.sms and not wheel.toolkit
    return not (lacked_nvcc or entry.artifact.editable or fails(wheel.checked.findings))


def _glibc_needed(path: str) -> Dotted | None:
    """The newest version of glibc that a wheel's libraries name. Its tag says nothing about it."""
    versions = set()
    with zipfile.ZipFile(path) as wheel:
        for name in filter(is_shared_library, wheel.namelist()):
            versions.update(re.findall(rb"\0GLIBC_(2\.\d+)(?=[.\0])", wheel.read(name)))
    return max((Dotted.parse(version.decode()) for version in versions), default=None)
