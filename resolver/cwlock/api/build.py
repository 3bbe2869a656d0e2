"""Building a lock's sources as wheels, and bundling all that installing it needs."""

import os
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

from cwlock import solve
from cwlock.api.supplies import bare_inputs, failure_finding, own_projects, supplies_for
from cwlock.builds import build_inputs
from cwlock.builds.failure import BuildError
from cwlock.errors import InputError
from cwlock.findings import Code, Finding, fails, in_order
from cwlock.inputs.model import Inputs
from cwlock.install import base, built, workshop
from cwlock.install.bundle import Bundle
from cwlock.install.console import CommandFailed, Console
from cwlock.install.source_wheels import SourceWheels, Wheel, is_built_by_cwlock, is_reusable
from cwlock.install.supplies import Supplies
from cwlock.lock.model import Artifact, Entry, Lock
from cwlock.project.locks import inputs_of
from cwlock.project.session import Session
from cwlock.sources.backend import all_tools
from cwlock.sources.direct import BuildSetting
from cwlock.sources.sdist import read_sdist
from cwlock.table import suggestion
from cwlock.target.names import normalise


class SavedWheel(NamedTuple):
    path: str
    sha256: str
    checked: built.Built


class Output(NamedTuple):
    """What `build` or `bundle` wrote. `files` are those of a bundle, apart from its `wheels`.

    `printed` is all that the run has printed.
    """

    wheels: tuple[SavedWheel, ...]
    files: tuple[str, ...]
    findings: tuple[Finding, ...]
    printed: str


class Options(NamedTuple):
    """`folder` is where to write. What is printed goes to `log` as it comes."""

    folder: str
    wheelhouses: Sequence[str] = ()
    base_folder: str = ""
    rebuild: bool = False
    verbose: bool = False
    log: IO[str] | None = None


def build(session: Session, lock: Lock, names: Sequence[str], options: Options) -> Output:
    """Writes the wheels of the named source packages, or of all that can be kept as wheels."""
    entries, console = _named(lock, names), Console(options.log)
    _make_folder(options.folder)
    inputs = inputs_of(session, lock)
    with supplies_for(
        session, lock, inputs, console, options.wheelhouses, _base(session, lock, options)
    ) as supplies:
        wheels, findings = _Builder(supplies, options).save(entries)
    return Output(wheels, (), in_order(findings), console.output)


def bundle(session: Session, lock: Lock, options: Options, *, with_project: bool = True) -> Output:
    """Writes all that `sync --offline` needs. A source that cannot be built here is copied."""
    console, inputs = Console(options.log), inputs_of(session, lock)
    _make_folder(options.folder)
    projects = own_projects(session, lock, inputs) if with_project else ()
    with supplies_for(
        session, lock, inputs, console, options.wheelhouses, _base(session, lock, options)
    ) as supplies:
        builder, contents = _Builder(supplies, options), Bundle(options.folder, supplies)
        obstacles = builder.obstacles()
        wheels, findings = builder.save([e for e in _keepable(lock) if e.name not in obstacles])
        if fails(findings):
            return Output(wheels, (), in_order(findings), console.output)
        saved = {wheel.checked.name for wheel in wheels}
        unbuilt = [e for e in lock.entries if e.action != "wheel" and e.name not in saved]
        findings += [_left_to_build(e, obstacles[e.name]) for e in unbuilt if e.name in obstacles]
        try:
            contents.add(entry.artifact for entry in lock.entries if entry.action == "wheel")
            for entry in unbuilt:
                contents.add_source(entry)
        except BuildError as error:
            return Output(wheels, (), (failure_finding(error, supplies),), console.output)
        contents.add_toolkits(unbuilt)
        inputs = inputs or bare_inputs(session, lock)
        contents.add_unlocked_tools(_unlocked_tools(session, supplies, inputs, unbuilt, projects))
        files = contents.finish()
    return Output(wheels, tuple(files), in_order(findings), console.output)


def _base(session: Session, lock: Lock, options: Options) -> base.FoundBase | None:
    """Only a build needs the base, so it is no error here if this machine lacks it."""
    try:
        return base.find(lock, options.base_folder, "", session.environ)
    except InputError:
        if options.base_folder:
            raise
        return None


def _make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the folder {folder}: {error.strerror}", "name another"
        ) from error


def _keepable(lock: Lock) -> list[Entry]:
    return [e for e in lock.entries if is_built_by_cwlock(e) and not e.artifact.editable]


def _named(lock: Lock, names: Sequence[str]) -> list[Entry]:
    keepable, locked = {e.name: e for e in _keepable(lock)}, {e.name: e for e in lock.entries}
    for name in map(normalise, names):
        if name not in locked:
            raise InputError(f"{lock.path} has no package {name}", suggestion(name, keepable))
        if locked[name].action == "wheel":
            hint = f"`cwlock resolve --build {name}` locks its source"
            raise InputError(f"{name} is locked as a wheel, so there is nothing to build", hint)
        if name not in keepable:
            hint = "`cwlock sync` installs it from there; `uv build` makes its wheel"
            raise InputError(f"{name} is installed straight from its folder", hint)
    return [e for e in keepable.values() if not names or e.name in map(normalise, names)]


class _Builder:
    """Builds wheels into the output folder."""

    def __init__(self, supplies: Supplies, options: Options) -> None:
        self._supplies, self._folder = supplies, options.folder
        self._sources = SourceWheels(
            supplies, rebuild=options.rebuild, verbose=options.verbose, output=options.folder
        )

    def obstacles(self) -> dict[str, str]:
        """For each source that cannot be made a wheel on this machine, the reason."""
        lock, sources = self._supplies.lock, self._sources
        editable = [e for e in lock.entries if e.build and e.artifact.editable]
        reasons = {entry.name: "it is editable" for entry in editable}
        unbuilt = [entry for entry in _keepable(lock) if not sources.stored(entry)]
        error = workshop.obstacle(self._supplies) if unbuilt else None
        for entry in unbuilt:
            if cause := error or sources.lack_of_compilers(entry):
                reasons[entry.name] = cause.message
        return reasons

    def save(self, entries: Sequence[Entry]) -> tuple[tuple[SavedWheel, ...], list[Finding]]:
        saved, findings = [], list[Finding]()
        try:
            for entry, wheel in workshop.wheels_of(entries, self._supplies, self._sources):
                findings += [*wheel.checked.findings, *self._doubts(entry, wheel)]
                if is_reusable(entry, wheel):
                    path = self._sources.save(entry, wheel, self._folder)
                    saved.append(SavedWheel(path, wheel.sha256, wheel.checked))
        except (CommandFailed, BuildError) as error:
            findings.append(failure_finding(error, self._supplies))
        return tuple(sorted(saved)), findings

    def _doubts(self, entry: Entry, wheel: Wheel) -> Iterator[Finding]:
        """What may keep a wheel that works here from working on the target."""
        host, name = self._supplies.lock.target.host, entry.name
        if wheel.glibc and wheel.glibc > host.system:
            message = (
                f"the build of {name} needs glibc {wheel.glibc}, and the lock is for {host.system}"
            )
            hint = "a machine with an older glibc will not take it; build on one like the target"
            yield Finding(Code.GLIBC_TOO_OLD, "warning", name, message, hint)
        if not (is_reusable(entry, wheel) or fails(wheel.checked.findings)):
            message = (
                f"{name} was built without nvcc, so its wheel may lack kernels, and is not kept"
            )
            yield Finding(Code.NO_KERNEL_IMAGE, "error", name, message, "build where nvcc works")


def _left_to_build(entry: Entry, reason: str) -> Finding:
    message = f"{entry.name} is not built, since {reason}"
    hint = "the bundle has what its build needs, and `cwlock sync` runs that build"
    if entry.build:
        hint += ", with that machine's C++ compiler"
    return Finding(
        Code.SOURCE_BUILD, "warning" if entry.build else "note", entry.name, message, hint
    )


def _unlocked_tools(
    session: Session,
    supplies: Supplies,
    inputs: Inputs,
    unbuilt: Sequence[Entry],
    projects: Sequence[str],
) -> list[Artifact]:
    """The tools of the user's own folders, and of the sources of a lock that pins no tools."""
    lock, tools = supplies.lock, list[Artifact]()
    isolated = [entry for entry in unbuilt if not entry.build or entry.build.isolated]
    folders = dict.fromkeys(projects, True)
    for entry in (entry for entry in isolated if entry.artifact.kind == "directory"):
        folders[build_inputs.folder_of(entry, lock)] = entry.artifact.editable
    sdists = [e.artifact for e in isolated if e.artifact.sha256 and not e.tools]
    lists = list(map(_tools_of_sdist, supplies.paths(sdists)))
    if not (folders or any(lists)):
        return []
    with session.opened(inputs, session.settings(lock.root), lock.root) as services:
        setting = BuildSetting(lock.target.host.python_text, services.plan.indexes, "")
        for folder, editable in folders.items():
            lists.append(all_tools(folder, setting, services.client, editable=editable))
        for requirements in filter(None, lists):
            found = solve.build_tools(services, inputs, lock.target, requirements)
            tools += [tool.artifact for tool in found]
    return tools


def _tools_of_sdist(path: str) -> Sequence[str]:
    with open(path, "rb") as file:
        return read_sdist(file, os.path.basename(path)).build_requires
