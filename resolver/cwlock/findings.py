"""Verdicts and findings: what cwlock has to say about a package."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
Verdict = Literal["native", "jit", "missing", "none", "unknown"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
CODES = """
    no-solution search-limit no-kernel-image ptx-only ptx-too-new partial-kernels source-build
    driver-too-old cuda-mismatch cpu-only torch-abi jit-toolchain file-clash missing-feature
    glibc-too-old platform-mismatch held-back missing-extra rule-applied nightly index-skipped
    unverified assumed-pypi differs stale-lock install-failed ignored-setting"""


class Finding(NamedTuple):
    """`package` is None for a finding about the target or an index."""

    code: str
    severity: Severity
    package: str | None
    message: str
    hint: str = ""

    def accepted(self, reason: str) -> "Finding":
        """As a note, if the project has given a reason to live with it."""
        return self._replace(severity="note", hint=f"accepted: {reason}") if reason else self


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first, without repeats, whatever order they arose in."""
    return sorted(
        set(findings),
        key=lambda f: (SEVERITIES.index(f.severity), f.package or "", f.code, f.message),
    )


def fails(findings: Iterable[Finding], strict: bool) -> bool:
    fatal = ("error", "warning") if strict else ("error",)
    return any(finding.severity in fatal for finding in findings)
