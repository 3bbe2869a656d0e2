"""Deciding which locks a `cwlock resolve` writes, and from which inputs and for which targets."""

import contextlib
import os
import shlex
from typing import NamedTuple

from cwlock import __version__
from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.findings import IMPORTS_NOT_CACHED, IMPORTS_NOT_CHECKED
from cwlock.index.plan import enabled_names
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.settings import Settings
from cwlock.lock import document
from cwlock.lock.model import Lock, Record
from cwlock.paths import relative_path
from cwlock.project import flags, freshness, start, target_defaults
from cwlock.project.locks import locks_at
from cwlock.project.session import Session
from cwlock.project.start import Start
from cwlock.target.hardware import Hardware
from cwlock.target.spec import TargetSpec


class ResolveArguments(NamedTuple):
    """The arguments of one `cwlock resolve`.

    `target_names` are targets of the settings, and `target_flags` are flags such as --gpu. `reset`
    ignores the flags that old locks remember. `force` replaces a damaged or foreign lock.
    """

    invocation: Invocation
    target_names: tuple[str, ...]
    target_flags: TargetSpec
    output: str
    reset: bool
    force: bool


class Task(NamedTuple):
    """One lock to write. `spec` is its target as far as the flags and the settings give it."""

    path: str
    start: Start
    inputs: Inputs
    spec: TargetSpec
    record: Record

    @property
    def old(self) -> Lock | None:
        """The lock that this task replaces."""
        return self.start.old

    def is_current(self, scan: bool) -> bool:
        """Whether the old lock can stay, without resolving again."""
        old = self.old
        if old is None or not old.is_untouched:
            return False
        if old.record != self.record or old.written_by != __version__:
            return False
        # A skipped index may be back, and a base or a local file can change under the same name.
        if old.skipped_indexes or old.base or any(entry.artifact.path for entry in old.entries):
            return False
        has_unscanned_wheel = any(
            entry.verdict == "unknown" and entry.action == "wheel" for entry in old.entries
        )
        lacks_imports = not {IMPORTS_NOT_CHECKED, IMPORTS_NOT_CACHED}.isdisjoint(old.findings)
        return not (scan and (has_unscanned_wheel or lacks_imports))

    def complete_target(
        self, root: str, hardware: Hardware, upgrades_torch: bool, implied: dict[Dotted, str]
    ) -> TargetSpec:
        """Return `spec`, completed from the inputs, the old lock and this machine, in that order.

        `implied` are the CUDA releases that the user's URLs of PyTorch's index name.
        """
        spec = self.spec
        if spec.sms or spec.auto:
            cuda = target_defaults.cuda_release(spec.cuda, self.inputs, implied, hardware)
            spec = spec._replace(cuda=cuda)
        if self.old:
            spec = spec.over(target_defaults.kept_from_lock(spec, self.old, upgrades_torch))
        python = target_defaults.python_version(spec.python, self.inputs, self.old, root)
        return spec._replace(python=python).detected(hardware)


def plan_tasks(session: Session, settings: Settings, arguments: ResolveArguments) -> list[Task]:
    """Return a task for each lock to write. By default, each target of the settings gets one."""
    names = arguments.target_names
    if not (names or arguments.output or arguments.target_flags.names_device):
        names = tuple(settings.targets)
    if arguments.output and len(set(names)) > 1:
        raise InputError("-o names one file, but there are several targets", "give one --target")
    return [_task(session, settings, arguments, name) for name in dict.fromkeys(names or [""])]


def _task(session: Session, settings: Settings, arguments: ResolveArguments, name: str) -> Task:
    root = session.folder
    path = session.path(arguments.output or document.path_for(name))
    _check_file_name(path)
    starting_point = start.from_file(path, session, settings.hardware, arguments.force)
    old = starting_point.old
    remembered = old.record if old and not arguments.reset else Record()

    name = _name_in_settings(name, settings, arguments, remembered, has_lock=old is not None)
    configured = settings.target(name)
    earlier_flags = flags.remembered_target_flags(remembered, configured)
    target_flags = flags.target_flags_to_record(
        arguments.target_flags, earlier_flags, configured, settings.hardware
    )
    spec = target_flags.over(configured)

    settings = settings.for_target(name)
    invocation = flags.amended_invocation(remembered.invocation, arguments.invocation)
    keeps_stack = bool(old and not arguments.reset and freshness.is_of_default_stack(old, settings))
    inputs = collect(invocation, settings, root, keeps_default_stack=keeps_stack)
    _check_is_no_constraint(path, inputs, session)
    if old and arguments.invocation.requirements:
        _warn_of_dropped_files(session, old, inputs, settings)
    if old and old.base and not inputs.options.base:
        hint = f"to keep it, repeat the command with --base {shlex.quote(old.base.place)}"
        session.notice(f"{old.path} no longer has a base", hint, is_warning=True)

    # The settings' target is recorded only to tell later whether it was edited after the flags.
    overridden = configured._replace(arm=None).to_options() if target_flags.to_options() else {}
    record = Record(
        invocation=invocation,
        typed=target_flags,
        configured=TargetSpec.parse(overridden),
        name=name,
        root=relative_path(root, os.path.dirname(path)),
        indexes=tuple(enabled_names(inputs, session.environ)[0]),
    )
    record = freshness.with_digests(record, inputs, spec, settings, root)
    return Task(path, starting_point, inputs, spec, record)


def _warn_of_dropped_files(session: Session, old: Lock, inputs: Inputs, settings: Settings) -> None:
    """`cwlock resolve scipy` looks like a way to add a package, and replaces all the others."""
    with contextlib.suppress(InputError):
        before = freshness.inputs_of(old, old.record.invocation, settings).options.files
        if dropped := [file for file in before if file not in (*inputs.options.files, "-")]:
            back = " ".join(f"-r {shlex.quote(file)}" for file in dropped)
            session.notice(
                f"{', '.join(dropped)} is no longer an input: {old.path} now locks only what this "
                "command names",
                f"to add a package, use `cwlock add`. To go back, restore {old.path} from git, "
                f"which keeps its pins, or run `cwlock resolve {back}`",
                is_warning=True,
            )


def _check_file_name(path: str) -> None:
    if not document.is_lock_name(os.path.basename(path)):
        raise InputError(
            f"uv and pip would refuse a lock named {os.path.basename(path)}",
            "call it pylock.toml, or pylock.NAME.toml with no further dot",
        )


def _check_is_no_constraint(path: str, inputs: Inputs, session: Session) -> None:
    constraints = (session.path(file) for file in inputs.options.constraint_files)
    if os.path.abspath(path) in map(os.path.abspath, constraints):
        hint = "drop that constraint, since a lock keeps its pins anyway; or use -o for a new lock"
        raise InputError(f"{path} cannot be its own constraint", hint)


def _name_in_settings(
    name: str, settings: Settings, arguments: ResolveArguments, remembered: Record, has_lock: bool
) -> str:
    """Return the target of the settings that a lock belongs to, or an empty string for none."""
    targets = settings.targets
    if not name:
        return remembered.name if arguments.output and remembered.name in targets else ""
    if name in targets:
        return name
    if not (arguments.target_flags.to_options() or has_lock):
        raise InputError(
            f"the settings have no target {name!r} (they have: {', '.join(targets) or 'none'})",
            f"add [tool.cwlock.targets.{name}], or give --gpu or --sm",
        )
    return ""


def with_pins_for_new_requirements(session: Session, tasks: list[Task]) -> list[Task]:
    """Start each requirement that was added since the last lock from another tool's pin of it.

    A dependency group that is locked later than the rest thus keeps its versions in uv.lock.
    """
    locks = [task.old for task in tasks if task.old]
    if not locks and all(task.record.name for task in tasks):
        # These targets are new, but the project's other targets may have locks.
        with contextlib.suppress(InputError):
            locks = locks_at(session, None, None)
    if not locks:
        return tasks
    locked = {entry.name for lock in locks for entry in lock.entries}
    result, origins = [], set()
    for task in tasks:
        is_unchanged = task.old and task.old.record.requirements == task.record.requirements
        if not (is_unchanged or task.start.foreign_pins):
            found = start.for_new_requirements(session, task.inputs, locked)
            task = task._replace(start=found._replace(old=task.old, rivals=task.start.rivals))
            origins.add(found.origin)
        result.append(task)
    for origin in sorted(origins - {""}):
        session.notice(f"new packages start from the pins in {origin}; use -P NAME to upgrade one")
    return result
