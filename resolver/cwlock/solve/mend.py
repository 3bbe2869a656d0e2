"""The smallest change that makes an audited stack run, found by resolving near its pins."""

from packaging.version import Version

from cwlock.compat import toolkit
from cwlock.errors import CwlockError
from cwlock.findings import Finding, fails
from cwlock.inputs.model import Line
from cwlock.solve.audit import Audit
from cwlock.solve.outcome import Locked
from cwlock.solve.problem import Request
from cwlock.solve.resolve import Job, resolve

# These have a remedy of their own that no change of versions beats.
_SELF_EVIDENT = ("file-clash", "missing-feature", "platform-mismatch")


def with_remedies(found: Audit, request: Request, settled: dict[str, str]) -> list[Finding]:
    """Every error that other versions can cure gets the same change as its hint."""
    curable = [
        finding
        for finding in found.findings
        if finding.severity == "error"
        and finding.package
        and finding.code not in _SELF_EVIDENT
        and not finding.hint.startswith("set ")
    ]
    change = _change(found, {f.package or "" for f in curable}, request, settled) if curable else ""
    return [f._replace(hint=change) if change and f in curable else f for f in found.findings]


def _change(found: Audit, faulty: set[str], request: Request, settled: dict[str, str]) -> str:
    """Only the GPU packages and those that bound torch take part; the rest may stay as they are."""
    versions = {
        name: member.version
        for name, member in found.members.items()
        if not toolkit.is_nvidias(name)
        and (name in faulty or not found.subjects[name].doubt)
        and (name in faulty or member.torch_bound or member.judgement.verdict != "none")
    }
    lines = tuple(Line(name, name, "the audited stack") for name in versions)
    near = request._replace(
        inputs=request.inputs._replace(requirements=lines),
        shared={name: Version(version.public) for name, version in versions.items()},
        nearest=True,
    )
    machine = {key: value for key, value in settled.items() if key != "cuda"}
    if "cuda" in settled:
        machine["driver"] = str(found.target.driver)
    releases = dict.fromkeys([str(found.target.cuda), settled.get("cuda", ""), ""])
    best: list[str] = []
    for release in releases:
        try:
            (outcome,) = resolve([Job(near, {**machine, "cuda": release} if release else machine)])
        except CwlockError:
            continue
        if not fails(outcome.findings, strict=False):
            steps = [
                step for package in outcome.packages if (step := _step(package, found, versions))
            ]
            best = steps if steps and (not best or len(steps) < len(best)) else best
            if len(best) == 1:
                break
    return f"change to {', '.join(best)}" if best else ""


def _step(package: Locked, found: Audit, versions: dict[str, Version]) -> str:
    candidate = package.choice.candidate
    pin = f"{candidate.name}=={candidate.version}"
    if candidate.name not in versions:
        return ""
    if package.plan:
        return f"{pin} built from source for {package.plan.arch}"
    member = found.members[candidate.name]
    same_file = member.facts == package.member.facts and candidate.public == Version(
        member.version.public
    )
    if same_file:
        return ""
    return pin if candidate.source == "pypi" else f"{pin} from the {candidate.source} index"
