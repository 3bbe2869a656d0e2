"""cwlock check"""

import argparse
import os

from cwlock.findings import Finding, fails
from cwlock.inputs import settings
from cwlock.lock import document, record
from cwlock.lock.model import Lock

EXAMPLES = """
  cwlock check                    every lock in this folder
  cwlock check pylock.h100.toml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("locks", nargs="*", metavar="LOCK")
    parser.add_argument("--offline", action="store_true", help="check never uses the network")


def run(args: argparse.Namespace) -> int:
    here = settings.load(os.curdir)
    expected = [document.path_for(name) for name in here.targets]
    paths = args.locks or sorted({*document.locks_in(os.curdir), *expected})
    results = {path: _check(path, here, bool(args.locks) or path in expected) for path in paths}
    checked = {path: found for path, found in results.items() if found is not None}
    if not checked:
        checked = {"pylock.toml": _check("pylock.toml", here, True) or []}
    findings = [finding for found in checked.values() for finding in found]
    if args.json or fails(findings, args.strict):
        from cwlock.cli import report

        if args.json:
            locks = [{"lock": p, "current": not fails(f, False)} for p, f in checked.items()]
            report.emit({"locks": locks, "findings": [finding._asdict() for finding in findings]})
        else:
            args.quiet = True
            report.findings(findings, args)
    elif not args.quiet:
        print(f"{', '.join(checked)} {'is' if len(checked) == 1 else 'are'} current")
    return int(fails(findings, args.strict))


def _check(path: str, here: settings.Settings, required: bool) -> list[Finding] | None:
    """None for another tool's pylock that nobody asked about."""
    if not os.path.exists(path):
        return [Finding("stale-lock", "error", None, f"{path} is missing", "run `cwlock resolve`")]
    try:
        lock = document.read(path)
    except document.NotOursError as error:
        if isinstance(error, document.ForeignError) and not required:
            return None
        return [Finding("stale-lock", "error", None, error.message, error.hint)]
    return stale(lock, here) or [f for f in lock.findings if f.severity == "warning"]


def stale(lock: Lock, here: settings.Settings) -> list[Finding]:
    root = lock.root
    if reason := record.staleness(lock, here if root == os.curdir else settings.load(root)):
        message = f"{lock.path} is stale: {reason}"
        return [Finding("stale-lock", "error", None, message, _cure(lock, root, here))]
    return []


def _cure(lock: Lock, root: str, here: settings.Settings) -> str:
    import shlex

    name, path = lock.record.name, os.path.relpath(lock.path, root)
    if name and root == os.curdir and name not in here.targets:
        return f"delete {lock.path}"
    by_default = path == document.path_for(name) and (name or not here.targets)
    command = "cwlock resolve" + ("" if by_default else f" -o {shlex.quote(path)}")
    return f"run `{command}`" + ("" if root == os.curdir else f" in {root}")
