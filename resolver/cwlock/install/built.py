"""Checking a source build: a compiler that exits 0 may still have made no kernels."""

from typing import NamedTuple

from packaging.version import Version

from cwlock.auditing.subject import version_of
from cwlock.compat.judge import Judge, unverified
from cwlock.compat.model import Evidence, Member, Unread
from cwlock.evidence import installed
from cwlock.findings import Code, Finding, Verdict
from cwlock.lock.model import Entry

_RETRY = "`cwlock sync --rebuild --verbose` builds it again and shows the compiler's output"
# These findings advise another wheel or a newer glibc, which does not apply to a local build.
_IGNORED_CODES = (Code.NO_KERNEL_IMAGE, Code.PTX_ONLY, Code.CPU_ONLY, Code.GLIBC_TOO_OLD)
# For a verdict in the lock, the verdicts that the build may get. Any other must become native.
_ACCEPTABLE_VERDICTS = {
    "none": ("none", "unused", "jit", "native"),
    "unknown": ("none", "unused", "jit", "native"),
    "jit": ("jit", "native"),
}


class Built(NamedTuple):
    """A finished build. `images` are the targets that its core kernels hold."""

    name: str
    version: str
    verdict: Verdict
    images: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


def check(entry: Entry, venv: str, judge: Judge) -> Built:
    """Scans the installed files of a build, and compares them with the verdict in the lock."""
    name, package = entry.name, installed.find(venv).packages.get(entry.name)
    if package is None:
        failure = Finding(Code.NO_KERNEL_IMAGE, "error", name, f"{name} is not in {venv}", _RETRY)
        return Built(name, entry.version, "missing", findings=(failure,))
    return judged(entry, package.version, package.evidence(judge.knowledge), judge)


def judged(entry: Entry, built_version: str, evidence: Evidence, judge: Judge) -> Built:
    """Compares what a build holds with the verdict in the lock."""
    name = entry.name
    if isinstance(evidence, Unread):
        failure = unverified(f"the build of {name}", name, evidence, _RETRY)
        failure = failure._replace(severity="error")
        return Built(name, built_version, "unknown", findings=(failure,))
    version = version_of(built_version) or Version(entry.version)
    judgement = judge.judged(Member(name, version, evidence)).judgement
    images = tuple(map(str, judgement.images))
    findings = [finding for finding in judgement.findings if finding.code not in _IGNORED_CODES]
    acceptable = _ACCEPTABLE_VERDICTS.get(entry.verdict, ("native",))
    if entry.build and judgement.verdict not in acceptable:
        holds = f"only {', '.join(images)}" if images else "no GPU code at all"
        sms = ", ".join(f"sm_{sm}" for sm in judge.target.to_json()["sm"]) or entry.build.arch
        message = f"the build of {name} has no machine code for {sms}: it holds {holds}"
        hint = f"its build may have ignored {', '.join(entry.build.env)}; {_RETRY}"
        findings.append(Finding(Code.NO_KERNEL_IMAGE, "error", name, message, hint))
    if entry.build and (entry.verdict, judgement.verdict) == ("unknown", "none"):
        message = f"the build of {name} made no GPU code"
        hint = (
            "many packages compile their kernels only on request or at run time; if this one "
            "should have some now, install the CUDA toolkit and run `cwlock sync --rebuild`"
        )
        findings.append(Finding(Code.SOURCE_BUILD, "note", name, message, hint))
    return Built(name, built_version, judgement.verdict, images, tuple(findings))
