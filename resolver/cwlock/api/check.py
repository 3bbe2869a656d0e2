"""Checking that each lock is up to date and unedited.

The pre-commit hook runs this on every commit, so it imports little.
"""

import os

from cwlock.api.options import Paths, listed
from cwlock.api.results import CheckResult
from cwlock.findings import Code, Finding, fails
from cwlock.inputs.settings import Settings
from cwlock.lock import document
from cwlock.project.freshness import stale_findings
from cwlock.project.session import Session


def check(locks: Paths = (), *, session: Session | None = None) -> CheckResult:
    """Checks these locks, by default all in the session's folder.

    It uses no network and writes nothing.
    """
    session = session or Session()
    named = listed(locks)
    if not named:
        session = session.at_workspace_root()
    settings = session.settings()
    required = {*named, *map(document.path_for, settings.targets)}
    checked: dict[str, list[Finding]] = {}
    for name in named or sorted({*document.locks_in(session.folder), *required}):
        findings = _check(name, settings, session, is_required=name in required)
        if findings is not None:
            checked[session.path(name)] = findings
    if not checked:
        name = document.path_for("")
        checked[session.path(name)] = _check(name, settings, session, is_required=True) or []
    return CheckResult(
        locks=tuple(checked),
        stale=tuple(path for path, findings in checked.items() if fails(findings)),
        findings=tuple(finding for findings in checked.values() for finding in findings),
    )


def _check(
    name: str, settings: Settings, session: Session, *, is_required: bool
) -> list[Finding] | None:
    """Return the findings for one lock, or None for another tool's lock that is not required."""
    path = session.path(name)
    if not os.path.exists(path):
        return [
            Finding(Code.STALE_LOCK, "error", None, f"{path} is missing", "run `cwlock resolve`")
        ]
    try:
        lock = document.read(path, settings.hardware)
    except document.NotOursError as error:
        if isinstance(error, document.ForeignError) and not is_required:
            return None
        return [Finding(Code.STALE_LOCK, "error", None, error.message, error.hint)]
    if lock.root != session.folder:
        settings = session.settings(lock.root)
    warnings = [finding for finding in lock.findings if finding.severity == "warning"]
    if os.path.exists(session.path("uv.lock")):
        from cwlock.project.uv_export import drift

        warnings += drift(session, lock)
    return stale_findings(lock, settings, session) or warnings
