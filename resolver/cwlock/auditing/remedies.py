"""The smallest change that makes an audited stack run, found by resolving near its pins."""

from packaging.version import Version

from cwlock.auditing.stack import Audit
from cwlock.compat import torch
from cwlock.compat.model import Unread
from cwlock.errors import CwlockError
from cwlock.findings import ChangePins, Code, Finding, NewPin, SetVariable, fails
from cwlock.index.definitions import PYPI
from cwlock.inputs.model import Line
from cwlock.solve.outcome import Locked
from cwlock.solve.request import Request
from cwlock.solve.targets import Job, resolve
from cwlock.target.model import Nvidia
from cwlock.target.spec import TargetSpec

# These have a remedy of their own that no change of versions beats.
_SELF_EVIDENT = (Code.FILE_CLASH, Code.MISSING_FEATURE)


def with_remedies(found: Audit, request: Request, spec: TargetSpec) -> list[Finding]:
    """Every error that other versions can cure gets the same change as its remedy."""
    hopeless = {f.package for f in found.findings if f.code == Code.PLATFORM_MISMATCH}
    curable = [
        finding
        for finding in found.findings
        if finding.severity == "error"
        and finding.package not in (None, *hopeless)
        and finding.code not in _SELF_EVIDENT
        and not isinstance(finding.remedy, SetVariable)
    ]
    change = _change(found, {f.package or "" for f in curable}, request, spec) if curable else None
    return [f._replace(remedy=change) if change and f in curable else f for f in found.findings]


def _change(
    found: Audit, faulty: set[str], request: Request, spec: TargetSpec
) -> ChangePins | None:
    """Only the GPU packages and those that bound the framework take part; the rest may stay."""
    names = [
        name
        for name, member in found.members.items()
        if not request.knowledge.toolkit.is_nvidias(name)
        and (name in faulty or not isinstance(member.evidence, Unread))
        and (name in faulty or torch.bound(member) or member.judgement.verdict != "none")
    ]
    names.sort(key=lambda name: (name in faulty, name))
    lines = tuple(Line(name, name, "the audit") for name in names)
    near = request._replace(
        inputs=request.inputs._replace(requirements=lines, constraints=(), overrides=()),
        shared={name: Version(found.members[name].version.public) for name in names},
        nearest=True,
    )
    before = found.target.device
    if spec.cuda and isinstance(before, Nvidia):
        # Any CUDA that the driver runs may serve: --cuda stands for the driver in an audit.
        spec = spec._replace(cuda=None, driver=before.driver)
    try:
        (outcome,) = resolve([Job(near, spec)])
    except CwlockError:
        return None
    moved = [package for package in outcome.packages if package.member.name in names]
    pins = tuple(filter(None, (_new_pin(package, found, faulty) for package in moved)))
    if fails(outcome.findings) or not pins:
        return None
    after = outcome.target.device
    if isinstance(before, Nvidia) and isinstance(after, Nvidia):
        is_newer = after.cuda.major > before.driver_level.cuda.major
        return ChangePins(pins, after.driver if is_newer else None)
    return ChangePins(pins)


def _new_pin(package: Locked, found: Audit, faulty: set[str]) -> NewPin | None:
    candidate = package.choice.candidate
    pin, before = NewPin(candidate.name, str(candidate.version)), found.members[candidate.name]
    if package.build:
        return pin._replace(arch=package.build.arch)
    same_release = candidate.public == Version(before.version.public)
    same_cuda = before.judgement.cuda == package.member.judgement.cuda
    if same_release and same_cuda and (candidate.name not in faulty or candidate.source == PYPI):
        return None
    return pin if candidate.source == PYPI else pin._replace(index_name=candidate.source)
