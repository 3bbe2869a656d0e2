"""Will these pins, or this environment, run on that target?"""

import contextlib
import os
from collections import Counter
from typing import NamedTuple, Unpack

from cwlock.api.options import AuditOptions, Paths, listed, parsed
from cwlock.api.results import AuditResult, Examined, Package
from cwlock.auditing import audit_target, pin_files, pinned, remedies, stack
from cwlock.auditing.outlook import outlook
from cwlock.auditing.stack import Audit
from cwlock.auditing.subject import Surroundings, installed_subjects
from cwlock.auditing.trial import Trial
from cwlock.compat.model import Inferred, Scanned, Unread
from cwlock.errors import InputError
from cwlock.evidence import installed
from cwlock.findings import Finding, in_order
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs
from cwlock.inputs.pins.model import PinFile
from cwlock.inputs.pins.read import read_pins
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.project.session import Session, StrPath
from cwlock.table import suggestion
from cwlock.target.names import name_in
from cwlock.target.spec import TargetSpec

# This is assumed for pins that do not tell their Python. The catalogue is fullest for it.
_USUAL_PYTHON = (3, 12)
_DEFAULT_FILES = ("pylock.toml", "uv.lock", "poetry.lock", "requirements.txt", "Pipfile.lock")


class _Audited(NamedTuple):
    """What an audit is about: files of pins, or else an installed environment."""

    paths: list[str]
    files: list[PinFile]
    installation: installed.Installation | None
    # Those of the files, or of the file compared with, that are cwlock's own locks.
    locks: list[Lock]

    @property
    def python(self) -> str:
        if self.installation:
            return self.installation.python
        return next((file.python for file in self.files if file.python), "")


def audit(
    files: Paths = (),
    *,
    env: StrPath | None = None,
    against: StrPath | None = None,
    target: str = "",
    piped: str = "",
    remedy: bool = True,
    session: Session | None = None,
    **options: Unpack[AuditOptions],
) -> AuditResult:
    """Judges files of pins, or the environment `env`. `piped` is the text of the file `-`.

    With `against`, the result also lists how they differ from that file. `target` names one of the
    settings. Without `remedy`, other versions are searched for only if a verdict depends on that.
    """
    session = session or Session()
    settings, other_path = session.settings(), str(against or "")
    if target and target not in settings.targets:
        hint = suggestion(target, settings.targets)
        raise InputError(f"the settings have no target {target!r}", hint)
    typed, invocation = parsed(options, session, settings)
    audited = _read(session, settings, list(listed(files)), env, other_path, piped)
    other = read_pins(other_path, session.folder, piped) if other_path else None
    if reported := audit_target.reported(typed, audited.files):
        typed = audit_target.with_report(typed, reported, settings)
        session.notice(f"from the input: {', '.join(map(' '.join, reported.items()))}")
    named = audit_target.layered(
        typed, settings.target(target), audited.locks[:1], audited.python, is_this_machine=bool(env)
    )
    spec = named._replace(python=named.python or _USUAL_PYTHON)
    try:
        spec = spec.detected(settings.hardware)
    except InputError:
        if not (audited.installation and other) or spec.names_device:
            raise
        session.notice("no GPU was found or named, so only versions are compared")
        return _compared(audited.installation, other, other_path, spec)

    inputs = collect(invocation, settings, session.folder, locking=False)
    found, result = _judged(
        session, settings, audited, inputs, spec, any_python=not named.python, remedy=remedy
    )
    if not other:
        return result
    named_subjects = [subject for subject in found.subjects.values() if subject.bounds is None]
    theirs = pinned.active(other.pins, found.target.host)
    differences = pinned.differences(named_subjects, theirs, other_path)
    return result._replace(findings=in_order([*result.findings, *differences]))


def _read(
    session: Session,
    settings: Settings,
    paths: list[str],
    env: StrPath | None,
    other_path: str,
    piped: str,
) -> _Audited:
    if env and paths:
        raise InputError("give FILE or --env, not both", "--against FILE compares the two")
    paths = paths if env else _or_default(paths, session)
    installation = installed.find(session.path(env)) if env else None
    files = [read_pins(path, session.folder, piped) for path in paths]
    for notice in (notice for file in files for notice in file.notices):
        session.notice(notice)
    locks = (_own_lock(session.path(path), settings) for path in paths or [other_path])
    return _Audited(paths, files, installation, [lock for lock in locks if lock])


def _judged(
    session: Session,
    settings: Settings,
    audited: _Audited,
    inputs: Inputs,
    spec: TargetSpec,
    *,
    any_python: bool,
    remedy: bool,
) -> tuple[Audit, AuditResult]:
    own_indexes = (index for file in audited.files for index in file.indexes)
    inputs = inputs._replace(indexes=(*inputs.indexes, *own_indexes))
    overridden = {name_in(text) for lock in audited.locks for text in lock.overrides}
    overridden |= {line.name for line in inputs.overrides}
    findings: list[Finding] = []
    with session.opened(inputs, settings) as services:
        if audited.installation:
            subjects = installed_subjects(
                audited.installation, services.knowledge, scan=session.scan
            )
            path = session.environ.get(spec.host().platform.library_variable, "")
            surroundings = Surroundings(
                set(session.environ), overridden, is_whole=True, folders=path.split(os.pathsep)
            )
        else:
            subjects, findings = pin_files.subjects_of(
                audited.files, spec, services, inputs, any_python=any_python
            )
            variables = {each.variable for lock in audited.locks for each in lock.environment}
            folders = [folder for lock in audited.locks for folder in lock.libraries]
            surroundings = Surroundings(variables, overridden, folders=folders)
        surroundings = surroundings._replace(is_python_known=not any_python)
        if not subjects:
            raise InputError(f"{', '.join(audited.paths)} names no package", "give pins, or a lock")
        found = stack.audit(subjects, spec, services, inputs, surroundings)
        packages = _packages(found, services.knowledge)
        settled = remedies.settled(found)
        if remedies.curable(found) and (remedy or len(settled) < len(found.findings)):
            session.preview(AuditResult(found.target, packages, in_order([*findings, *settled])))
            trial = Trial(audited.files, spec, services, inputs, surroundings, any_python)
            findings += remedies.with_remedies(found, trial)
        else:
            findings += found.findings
    ahead = outlook(found, findings, services.knowledge)
    return found, AuditResult(found.target, packages, in_order(findings), _examined(found), ahead)


def _or_default(paths: list[str], session: Session) -> list[str]:
    present = (name for name in _DEFAULT_FILES if os.path.exists(session.path(name)))
    if not (paths := paths or list(present)[:1]):
        raise InputError("there is nothing to audit", "name a file of pins, or --env DIR")
    return paths


def each(session: Session, paths: list[str], is_gpu_named: bool) -> list[tuple[str, str]]:
    """The audits of `audit --each`: every file, on every target of the settings.

    A file gets only the empty target if the flags name a GPU, or if it is a lock with its own.
    """
    settings, pairs = session.settings(), []
    for path in _or_default(paths, session):
        has_target = is_gpu_named or _own_lock(session.path(path), settings)
        targets = [""] if has_target or not settings.targets else list(settings.targets)
        pairs += [(path, target) for target in targets]
    return pairs


def _own_lock(path: str, settings: Settings) -> Lock | None:
    if document.is_lock_name(os.path.basename(path)):
        with contextlib.suppress(document.NotOursError):
            return document.read(path, settings.hardware)
    return None


def _compared(
    installation: installed.Installation, other: PinFile, path: str, spec: TargetSpec
) -> AuditResult:
    subjects = installed_subjects(installation, Knowledge(), scan=False)
    packages = (
        Package(s.name, str(s.version), "unknown", "wheel", s.source, notable=False)
        for s in subjects
    )
    differences = pinned.differences(subjects, pinned.active(other.pins, spec.host()), path)
    return AuditResult(None, tuple(packages), in_order(differences))


def _examined(found: Audit) -> Examined:
    evidence = {name: subject.evidence for name, subject in found.subjects.items()}
    evidence |= {name: member.evidence for name, member in found.members.items()}
    kinds = Counter(map(type, evidence.values()))
    # A wheel that is too large to read, but whose targets a table gives, counts as inferred.
    tabled = sum(m.facts is None and not m.is_unread for m in found.members.values())
    kinds.update({Unread: -tabled, Inferred: tabled})
    chosen = sum(s.bounds is not None and s.version is not None for s in found.subjects.values())
    return Examined(kinds[Scanned], kinds[Inferred], kinds[Unread], chosen)


def _packages(found: Audit, knowledge: Knowledge) -> tuple[Package, ...]:
    blamed = {finding.package for finding in found.findings}
    packages = []
    for name, subject in sorted(found.subjects.items()):
        action = "build" if subject.built else "wheel"
        package = Package(name, str(subject.version or "?"), "none", action, subject.source or "-")
        if member := found.members.get(name):
            package = package._replace(verdict=member.judgement.verdict, cuda=member.judgement.cuda)
        elif isinstance(subject.evidence, Unread):
            package = package._replace(verdict="unknown")
        for_gpu = package.verdict != "none" and not knowledge.toolkit.is_nvidias(name)
        packages.append(package._replace(notable=name in blamed or for_gpu))
    return tuple(packages)
