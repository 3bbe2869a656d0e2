"""Showing a judged stack, for `resolve` and `audit` alike."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cwlock.api.results import Package
from cwlock.cli.terminal import complain, paint, table, wrapped
from cwlock.findings import Code, Finding


def emit(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=2))


def packages(rows: Sequence[Package], verbose: bool) -> None:
    shown = [row for row in rows if row.notable or verbose]
    cells = [
        [row.name, row.version, row.index_name, row.cuda or "-", row.verdict + _built(row)]
        for row in shown
    ]
    if cells:
        print(table(["package", "version", "index", "CUDA", "verdict"], cells))
    if rest := len(rows) - len(shown):
        nvidias = any(row.verdict != "none" for row in rows if not row.notable)
        kinds = "NVIDIA's libraries, and " * nvidias + "packages with no GPU code"
        print(paint(f"and {rest} more: {kinds}", "note"))


def _built(row: Package) -> str:
    if row.action != "build":
        return ""
    return f" (build for {row.arch})" if row.arch else " (build)"


def findings(found: Iterable[Finding], args: argparse.Namespace) -> None:
    loudest = ("error", "warning") if args.strict else ("error",)
    found = list(found)
    held_back = {finding.package for finding in found if finding.code == Code.HELD_BACK}
    for finding in found:
        said = (
            finding.code == Code.RULE_APPLIED and finding.package in held_back and not args.verbose
        )
        if said or (args.quiet and finding.severity not in loudest):
            continue
        label = f"{finding.severity}[{finding.code}]"
        text = wrapped(finding.message, f"{label} ")
        print(paint(label, finding.severity) + text[len(label) :])
        if finding.hint and (args.verbose or finding.severity != "note"):
            print(wrapped(finding.hint, "  hint: ", "    "))


def refuses(doubts: list[Finding], args: argparse.Namespace) -> bool:
    """Warns of a stale lock. Under --strict, the command must not go on to use it."""
    for finding in doubts if args.strict or not args.quiet else ():
        complain("error" if args.strict else "warning", finding.message, finding.hint)
    return bool(doubts and args.strict)
