"""Showing a judged stack, for `resolve` and `audit` alike."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from cwlock.cli.terminal import complain, paint, table, wrapped
from cwlock.findings import Finding


class Row(NamedTuple):
    """`shown` is False for a package that would only crowd the screen."""

    name: str
    version: str
    verdict: str
    action: str
    source: str
    cuda: str
    arch: str = ""
    shown: bool = True

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            "verdict": self.verdict,
            "action": self.action,
            "index": self.source,
            "cuda": self.cuda or None,
            "arch": self.arch or None,
        }


def notices(args: argparse.Namespace, *texts: str) -> None:
    for text in () if args.quiet else texts:
        complain("note", text)


def emit(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=2))


def to_json(
    target: Mapping[str, Any] | None, rows: Iterable[Row], findings: Iterable[Finding]
) -> dict[str, Any]:
    return {
        "target": target,
        "packages": [row.to_json() for row in rows],
        "findings": [finding._asdict() for finding in findings],
    }


def packages(rows: Sequence[Row], verbose: bool) -> None:
    shown = [row for row in rows if row.shown or verbose]
    cells = [
        [row.name, row.version, row.source, row.cuda or "-", row.verdict + _built(row)]
        for row in shown
    ]
    if cells:
        print(table(["package", "version", "index", "CUDA", "verdict"], cells))
    if rest := len(rows) - len(shown):
        print(paint(f"and {rest} more: NVIDIA's libraries, and packages with no GPU code", "note"))


def _built(row: Row) -> str:
    if row.action != "build":
        return ""
    return f" (build for {row.arch})" if row.arch else " (build)"


def findings(found: Iterable[Finding], args: argparse.Namespace) -> None:
    loudest = ("error", "warning") if args.strict else ("error",)
    found = list(found)
    held_back = {finding.package for finding in found if finding.code == "held-back"}
    for finding in found:
        said = finding.code == "rule-applied" and finding.package in held_back and not args.verbose
        if said or (args.quiet and finding.severity not in loudest):
            continue
        label = f"{finding.severity}[{finding.code}]"
        text = wrapped(finding.message, f"{label} ")
        print(paint(label, finding.severity) + text[len(label) :])
        if finding.hint and (args.verbose or finding.severity != "note"):
            print(wrapped(finding.hint, "  hint: ", "    "))
