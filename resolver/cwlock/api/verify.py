"""On the machine itself: import what the project uses, and have each GPU package run a kernel."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cwlock.api.results import findings_json
from cwlock.api.verify_cures import Verified, find_cures
from cwlock.auditing import stack
from cwlock.auditing.declared import is_gpu_package
from cwlock.auditing.subject import Surroundings, installed_subjects, version_of
from cwlock.compat import torch
from cwlock.compat.model import Member
from cwlock.errors import InputError
from cwlock.evidence import installed
from cwlock.findings import Code, Finding, Severity, in_order
from cwlock.inputs.acceptance import with_acceptances
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Invocation
from cwlock.install import stamp
from cwlock.install.advice import FailedImport, Fix
from cwlock.install.import_fault import FaultReader, ImportFault
from cwlock.install.owners import Owners, entry_modules
from cwlock.install.trial import IMPORT, SKIPPED_STATUS, Runner, Trial, python_of
from cwlock.knowledge import probes
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.probes import Probe
from cwlock.lock.model import Lock
from cwlock.project.session import Session
from cwlock.target.detect import host_glibc
from cwlock.target.hardware import Hardware
from cwlock.target.machine import Machine
from cwlock.target.model import Target
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec

DEFAULT_MAX_DOWNLOAD = 200

# An editable package may not list its modules, and then its own name is tried.
_UNLESS_ABSENT = f"""\
import importlib.util, sys
if not importlib.util.find_spec({{module!r}}):
    print("it does not list its modules")
    sys.exit({SKIPPED_STATUS})
"""


class Verification(NamedTuple):
    """The answer of `verify`. `target` is this machine, and `verdicts` are the lock's."""

    target: Target
    versions: dict[str, str]
    verdicts: dict[str, str]
    trials: tuple[Trial, ...]
    findings: tuple[Finding, ...]
    fix: Fix | None = None

    @property
    def has_gpu(self) -> bool:
        return self.target.device.has_cuda

    def to_json(self) -> dict[str, Any]:
        rows = [
            trial._asdict()
            | {
                "version": self.versions.get(trial.package),
                "locked": self.verdicts.get(trial.package),
            }
            for trial in self.trials
        ]
        return {
            "target": self.target.to_json(),
            "gpu": self.has_gpu,
            "checks": rows,
            "findings": findings_json(self.findings),
            "fix": self.fix._asdict() if self.fix else None,
        }


def verify(
    session: Session,
    lock: Lock | None,
    venv: str,
    seconds: float,
    report: Callable[[Trial], None],
    *,
    imports: Sequence[str] = (),
    max_download: float = DEFAULT_MAX_DOWNLOAD,
) -> Verification:
    """Import the requested packages, the GPU packages and the named modules, and run the probes.

    `report` gets each result. `max_download` is how many megabytes one try at a cure may fetch.
    """
    settings, python = session.settings(lock.root if lock else ""), python_of(venv)
    known, symptoms = probes.probes(settings.table), probes.symptoms(settings.table)
    installation = installed.find(venv)
    spec = TargetSpec.parse({"python": installation.python} if installation.python else {})
    spec = spec._replace(glibc=host_glibc())
    spec = _with_gpus(lock, installation, spec, settings.hardware)
    named = Invocation(imports=(*(lock.record.invocation.imports if lock else ()), *imports))
    inputs = collect(named, settings, lock.root if lock else session.folder, locking=False)
    with session.opened(inputs, settings, lock.root if lock else "") as services:
        subjects = installed_subjects(installation, services.knowledge, scan=True)
        setting = Surroundings(set(session.environ), is_whole=True)
        found = stack.audit(subjects, spec, services, inputs, setting)
    runner = Runner(python, session.environ, seconds, symptoms, bool(spec.sms))
    reader = FaultReader(Owners(installation.packages), probes.version_messages(), symptoms)
    verified = Verified(settings, inputs, lock, found, runner, reader)
    omitted = stamp.omitted(venv, lock) if lock else []
    steps = []
    for step in _steps(verified, known, services.knowledge, omitted):
        report(step.trial)
        steps.append(step)
    differences = list(_differences(lock, found, omitted)) if lock else []
    steps, fix = _with_cures(session, verified, steps, differences, max_download)
    trials = [step.trial for step in steps]
    verdicts: dict[str, str] = {entry.name: entry.verdict for entry in lock.entries} if lock else {}
    findings = [
        *_failures(steps, found.members, verdicts),
        *_from_files(trials, found, has_lock=lock is not None),
        *differences,
    ]
    if not spec.sms:
        findings.append(_only_imports_note(spec, lock))
    versions = {name: str(member.version) for name, member in found.members.items()}
    accepted = in_order(with_acceptances(findings, inputs))
    return Verification(found.target, versions, verdicts, tuple(trials), accepted, fix)


class _Step(NamedTuple):
    """A trial with its code, and its fault if it is an import that other versions may cure."""

    trial: Trial
    code: str = ""
    fault: ImportFault | None = None


def _steps(
    verified: Verified, known: list[Probe], knowledge: Knowledge, omitted: list[str]
) -> Iterator[_Step]:
    """Runs each package's import and then its probes, and last the imports of named modules."""
    lock, found, runner = verified.lock, verified.audit, verified.runner
    owners, requested = verified.reader.owners, _requested(lock)
    locked = {entry.name for entry in lock.entries} if lock else set(found.members)
    imported: set[str] = set()
    for name, member in found.members.items():
        own = [probe for probe in known if _applies(probe, name, found)]
        is_for_gpu = bool(own) or (name in locked and _is_worth_importing(member, knowledge))
        modules = _modules(member, owners.packages[name], is_for_gpu, name in requested)
        imported.update(modules)
        if modules:
            yield (step := _import(verified, name, IMPORT, _code(owners.packages[name], modules)))
            if step.trial.status != "passed":
                continue
        elif name in requested:
            yield _Step(Trial(name, IMPORT, "skipped", cause="it has no module to import"))
        if runner.has_gpu:
            yield from (_Step(runner.run(name, probe.name, probe.code)) for probe in own)
    for module in verified.inputs.options.imports:
        if module not in imported:
            owner, code = owners.of_module(module), f"import {module}"
            step = _import(verified, owner or normalise(module.partition(".")[0]), code, code)
            if omitted and not owner and step.trial.status == "failed":
                cause = "it may belong to an extra or a group that is not installed"
                step = _Step(
                    step.trial._replace(status="skipped", cause=cause, remedy="", output="")
                )
            yield step


def _requested(lock: Lock | None) -> set[str]:
    """The locked packages that the user asked for, whether by name or by a path or URL."""
    if not lock:
        return set()
    named = lock.requested
    return {e.name for e in lock.entries if e.name in named or e.source in ("url", "git", "path")}


def _modules(
    member: Member, package: installed.Installed, is_for_gpu: bool, is_requested: bool
) -> list[str]:
    libraries = member.facts.libraries if member.facts else ()
    holding = {library.path.partition("/")[0] for library in libraries}
    modules = package.modules(holding) if is_for_gpu else []
    return modules or (entry_modules(package) if is_requested else [])


def _code(package: installed.Installed, modules: list[str]) -> str:
    is_guess = package.editable and not package.distribution.read_text("top_level.txt")
    guard = _UNLESS_ABSENT.format(module=modules[0]) if is_guess else ""
    return f"{guard}import {', '.join(modules)}"


def _import(verified: Verified, package: str, step: str, code: str) -> _Step:
    trial = verified.runner.run(package, step, code)
    own_symptoms = probes.own_symptoms(verified.settings.table)
    if trial.status != "failed" or any(s.pattern.search(trial.output) for s in own_symptoms):
        return _Step(trial, code)
    fault = verified.reader.read(trial.output)
    return _Step(trial._replace(cause=fault.text, remedy="") if fault else trial, code, fault)


def _with_cures(
    session: Session,
    verified: Verified,
    steps: list[_Step],
    differences: list[Finding],
    megabytes: float,
) -> tuple[list[_Step], Fix | None]:
    """The steps with a remedy for each import's fault, and the fix that those remedies share."""
    differing = {finding.package for finding in differences if finding.package}
    is_incomplete = not differing <= set(verified.audit.members)
    hints: dict[int, str] = {}
    failures: dict[int, FailedImport] = {}
    for at, (trial, code, fault) in enumerate(steps):
        if not fault or verified.inputs.reason_to_accept(Code.IMPORT_ERROR, trial.package):
            continue
        if differing & {fault.consumer, fault.provider} or (fault.module and is_incomplete):
            hints[at] = "the environment differs from the lock: run `cwlock sync`, and verify again"
        else:
            failures[at] = FailedImport(trial.package, code, fault)
    fix = None
    if failures:
        found, fix = find_cures(session, verified, list(failures.values()), megabytes)
        hints.update(zip(failures, found, strict=True))
    return [
        step._replace(trial=step.trial._replace(remedy=hints.get(at, step.trial.remedy)))
        for at, step in enumerate(steps)
    ], fix


def _is_worth_importing(member: Member, knowledge: Knowledge) -> bool:
    return is_gpu_package(member, knowledge) and not knowledge.toolkit.is_nvidias(member.name)


def _only_imports_note(spec: TargetSpec, lock: Lock | None) -> Finding:
    why = "no GPU was found"
    if spec.has_gpu:
        why = "the probes are for NVIDIA's GPUs"
    elif lock and not lock.target.device.has_gpu:
        why = "the lock is for no GPU"
    return Finding(Code.UNVERIFIED, "note", None, f"{why}, so only imports were tried")


def _with_gpus(
    lock: Lock | None, installation: installed.Installation, spec: TargetSpec, hardware: Hardware
) -> TargetSpec:
    """The target with this machine's GPUs, or with the lock's if those cannot be detected.

    Many a processor has AMD's graphics, so that counts only for an environment with ROCm's torch.
    """
    if lock and not lock.target.device.has_cuda:
        return TargetSpec.of(lock.target).gpus.over(spec)
    framework = installation.packages.get(torch.NAME)
    version = version_of(framework.version) if framework else None
    with contextlib.suppress(InputError):
        found = spec.detected(hardware)
        if found.sms or (version and torch.labelled_device(version) == "amd"):
            return found
    return spec._replace(sms=())


def _applies(probe: Probe, name: str, found: stack.Audit) -> bool:
    has_company = not probe.beside or any(map(probe.beside.fullmatch, found.members))
    return bool(probe.package.fullmatch(name) and has_company)


def _failures(
    steps: list[_Step], members: dict[str, Member], verdicts: dict[str, str]
) -> Iterator[Finding]:
    for trial, _, fault in steps:
        if trial.status != "failed":
            continue
        message = f"{members.get(trial.package)} fails at its {trial.step}: {trial.cause}"
        if trial.is_import and trial.step != IMPORT:
            message = f"`{trial.step}` fails: {trial.cause}"
        if fault:
            message += _parties(fault, members)
        elif (verdict := verdicts.get(trial.package)) in ("native", "jit"):
            message += f" (the lock says {verdict})"
        code = Code.IMPORT_ERROR if fault else Code.RUN_FAILED
        yield Finding(code, "error", trial.package, message, trial.remedy)


def _parties(fault: ImportFault, members: dict[str, Member]) -> str:
    consumer, provider = members.get(fault.consumer), members.get(fault.provider)
    if consumer and provider:
        return f" ({consumer} does not work with {provider})"
    return f" (in {consumer or provider})" if consumer or provider else ""


def _from_files(trials: list[Trial], found: stack.Audit, has_lock: bool) -> Iterator[Finding]:
    """The errors of an audit stand, unless the package's kernels have just been seen to run.

    On imports the interpreter has the last word. With a lock, it has tried all that matter.
    """
    tried = {trial.package for trial in trials if trial.is_import}
    failed = {trial.package for trial in trials if trial.status == "failed"}
    ran = {t.package for t in trials if t.status == "passed" and not t.is_import} - failed
    for finding in found.findings:
        if finding.code == Code.IMPORT_ERROR and (has_lock or finding.package in tried):
            continue
        if finding.severity == "error" and finding.package in ran:
            message = f"its probes ran, though its files suggest otherwise: {finding.message}"
            yield Finding(Code.DIFFERS, "warning", finding.package, message, finding.remedy)
        elif finding.code == Code.NEEDS_GPU and finding.severity != "error":
            continue
        elif finding.severity == "error" or (
            finding.severity == "warning" and finding.package in failed
        ):
            yield finding


def _differences(lock: Lock, found: stack.Audit, omitted: list[str]) -> Iterator[Finding]:
    if (here := found.target.device).has_cuda:
        sms = tuple(gpu.sm for gpu in here.nvidia_gpus)
        yield from Machine(sms, here.driver_branch).differences(lock)
    for entry in lock.entries:
        member, version = found.members.get(entry.name), version_of(entry.version)
        if entry.name not in found.subjects:
            if entry.name in omitted:
                continue
            message = f"{entry.name} is in the lock, and not installed"
            severity: Severity = "warning" if entry.verdict == "none" else "error"
            yield Finding(Code.DIFFERS, severity, entry.name, message, "run `cwlock sync`")
        elif member and entry.action == "wheel" and member.version != version:
            message = f"{entry.name} is {member.version} here, and {entry.version} in the lock"
            yield Finding(Code.DIFFERS, "warning", entry.name, message, "run `cwlock sync`")
