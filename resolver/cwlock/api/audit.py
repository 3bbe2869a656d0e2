"""Will these pins, or this environment, run on that target?"""

import contextlib
import os
from typing import Unpack

from cwlock.api.options import Options, Paths, listed, parsed
from cwlock.api.results import AuditResult, Package
from cwlock.api.session import Session, StrPath
from cwlock.auditing import pinned, stack
from cwlock.auditing.remedies import with_remedies
from cwlock.auditing.stack import INSTALLED, Audit, Subject, version_of
from cwlock.compat.model import Unread
from cwlock.errors import InputError
from cwlock.evidence import installed
from cwlock.findings import Code, Finding, in_order
from cwlock.index.definitions import implied_cuda
from cwlock.inputs.collect import collect
from cwlock.inputs.pins import PinFile, read_pins
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.solve.request import Request
from cwlock.target.detect import host_glibc
from cwlock.target.spec import TargetSpec

# For pins that do not tell theirs. The catalogue is fullest for it.
_USUAL_PYTHON = (3, 12)
_DEFAULT_FILES = ("pylock.toml", "uv.lock", "poetry.lock", "requirements.txt")


def audit(
    files: Paths = (),
    *,
    env: StrPath | None = None,
    against: StrPath | None = None,
    piped: str = "",
    session: Session | None = None,
    **options: Unpack[Options],
) -> AuditResult:
    """Judges files of pins, or the environment `env`. `piped` is the text of the file `-`.

    With `against`, the result also lists how they differ from that file.
    """
    session = session or Session()
    settings, paths, other_path = session.settings(), list(listed(files)), str(against or "")
    if env and paths:
        raise InputError("give FILE or --env, not both", "--against FILE compares the two")
    if not (env or paths):
        paths = [name for name in _DEFAULT_FILES if os.path.exists(session.path(name))][:1]
    if not (env or paths):
        raise InputError("there is nothing to audit", "name a file of pins, or --env DIR")
    typed, invocation = parsed(options, session, settings)
    installation = installed.find(session.path(env)) if env else None
    pin_files = [read_pins(path, session.folder, piped) for path in paths]
    for notice in (notice for file in pin_files for notice in file.notices):
        session.notice(notice)
    other = read_pins(other_path, session.folder, piped) if other_path else None
    locks = [
        lock for path in paths or [other_path] if (lock := _own_lock(session.path(path), settings))
    ]
    python = (
        installation.python if installation else next((f.python for f in pin_files if f.python), "")
    )
    named = _spec(typed, settings, locks[:1], python, is_this_machine=bool(env))
    spec = named._replace(python=named.python or _USUAL_PYTHON)
    try:
        spec = spec.detected(settings.hardware)
    except InputError:
        if not (installation and other) or spec.names_device:
            raise
        session.notice("no GPU was found or named, so only versions are compared")
        return _compared(installation, other, other_path, spec)

    inputs = collect(invocation, settings, session.folder, locking=False)
    inputs = inputs._replace(indexes=(*inputs.indexes, *(i for f in pin_files for i in f.indexes)))
    findings: list[Finding] = []
    with session.opened(inputs, settings) as request:
        if installation:
            subjects = _installed(installation, request.knowledge, scan=session.scan)
            variables = set(session.environ)
        else:
            subjects, findings = _pinned(pin_files, spec, request, any_python=not named.python)
            variables = {setting.variable for lock in locks for setting in lock.environment}
        if not subjects:
            raise InputError(f"{', '.join(paths)} names no package", "give pins, or a lock")
        found = stack.audit(subjects, spec, request, variables)
        findings += with_remedies(found, request, spec)
    if other:
        findings += pinned.differences(
            subjects, pinned.active(other.pins, found.target.host), other_path
        )
    return AuditResult(found.target, _packages(found, request.knowledge), in_order(findings))


def _own_lock(path: str, settings: Settings) -> Lock | None:
    if document.is_lock_name(os.path.basename(path)):
        with contextlib.suppress(document.NotOursError):
            return document.read(path, settings.hardware)
    return None


def _spec(
    typed: TargetSpec, settings: Settings, locks: list[Lock], python: str, *, is_this_machine: bool
) -> TargetSpec:
    """The flags, over the input's Python, a cwlock lock's target, the settings and this machine."""
    spec = settings.target().over(TargetSpec(glibc=host_glibc() if is_this_machine else None))
    for lock in locks:
        stated = TargetSpec.of(lock.target)
        spec = (stated._replace(cuda=None) if typed.names_device else stated).over(spec)
    return typed.over(TargetSpec.parse({"python": python} if python else {}).over(spec))


def _installed(
    installation: installed.Installation, knowledge: Knowledge, *, scan: bool
) -> list[Subject]:
    return [
        Subject(
            package.name,
            version_of(package.version),
            package.evidence(knowledge, scan=scan),
            package.requires,
            source=INSTALLED,
            built=bool(package.editable),
        )
        for package in installation.packages.values()
    ]


def _pinned(
    files: list[PinFile], spec: TargetSpec, request: Request, *, any_python: bool
) -> tuple[list[Subject], list[Finding]]:
    """A PyTorch index named in the input says which flavour its unlabelled files are."""
    implied = implied_cuda([index for file in files for index in file.indexes])
    spec = spec._replace(cuda=min(implied, default=spec.cuda))
    host, device = spec.targets(request.knowledge.hardware)[0]
    reader = pinned.PinReader(request, host, device.tag, any_python)
    subjects = reader.read(pinned.active((pin for file in files for pin in file.pins), host))
    messages = (f"the {name} index could not be reached" for name in reader.lookup.skipped)
    return subjects, [Finding(Code.INDEX_SKIPPED, "warning", None, text) for text in messages]


def _compared(
    installation: installed.Installation, other: PinFile, path: str, spec: TargetSpec
) -> AuditResult:
    subjects = _installed(installation, Knowledge(), scan=False)
    packages = (
        Package(s.name, str(s.version), "unknown", "wheel", s.source, notable=False)
        for s in subjects
    )
    differences = pinned.differences(subjects, pinned.active(other.pins, spec.host()), path)
    return AuditResult(None, tuple(packages), in_order(differences))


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
