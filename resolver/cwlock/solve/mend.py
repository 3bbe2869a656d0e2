"""The smallest change that makes an audited stack run, found by resolving near its pins."""

from packaging.version import Version

from cwlock.compat import toolkit
from cwlock.errors import CwlockError
from cwlock.findings import Finding, fails
from cwlock.index.definitions import PYPI
from cwlock.inputs.model import Line
from cwlock.solve.audit import Audit
from cwlock.solve.outcome import Locked
from cwlock.solve.problem import Request
from cwlock.solve.resolve import Job, resolve

# These have a remedy of their own that no change of versions beats.
_SELF_EVIDENT = ("file-clash", "missing-feature")


def with_remedies(found: Audit, request: Request, settled: dict[str, str]) -> list[Finding]:
    """Every error that other versions can cure gets the same change as its hint."""
    hopeless = {f.package for f in found.findings if f.code == "platform-mismatch"}
    curable = [
        finding
        for finding in found.findings
        if finding.severity == "error"
        and finding.package not in (None, *hopeless)
        and finding.code not in _SELF_EVIDENT
        and not finding.hint.startswith("set ")
    ]
    change = _change(found, {f.package or "" for f in curable}, request, settled) if curable else ""
    return [f._replace(hint=change) if change and f in curable else f for f in found.findings]


def _change(found: Audit, faulty: set[str], request: Request, settled: dict[str, str]) -> str:
    """Only the GPU packages and those that bound torch take part; the rest may stay as they are."""
    names = [
        name
        for name, member in found.members.items()
        if not toolkit.is_nvidias(name)
        and (name in faulty or not found.subjects[name].doubt)
        and (name in faulty or member.torch_bound or member.judgement.verdict != "none")
    ]
    names.sort(key=lambda name: (name in faulty, name))
    near = request._replace(
        inputs=request.inputs._replace(requirements=tuple(Line(n, n, "the audit") for n in names)),
        shared={name: Version(found.members[name].version.public) for name in names},
        nearest=True,
    )
    # Any CUDA that the driver runs may serve: --cuda stands for the driver in an audit.
    machine = {key: value for key, value in settled.items() if key != "cuda"}
    if "cuda" in settled:
        machine["driver"] = str(found.target.driver)
    try:
        (outcome,) = resolve([Job(near, machine)])
    except CwlockError:
        return ""
    if fails(outcome.findings, strict=False):
        return ""
    moved = [package for package in outcome.packages if package.member.name in names]
    steps = ", ".join(filter(None, (_step(package, found, faulty) for package in moved)))
    newer_driver = outcome.target.cuda.major > found.target.driver_level.cuda.major
    return steps and f"change to {steps}" + f" (driver {outcome.target.driver})" * newer_driver


def _step(package: Locked, found: Audit, faulty: set[str]) -> str:
    candidate = package.choice.candidate
    pin, before = f"{candidate.name}=={candidate.version}", found.members[candidate.name]
    if package.plan:
        return f"{pin} built from source for {package.plan.arch}"
    same_release = candidate.public == Version(before.version.public)
    same_cuda = before.judgement.cuda == package.member.judgement.cuda
    if same_release and same_cuda and (candidate.name not in faulty or candidate.source == PYPI):
        return ""
    return pin if candidate.source == PYPI else f"{pin} from the {candidate.source} index"
