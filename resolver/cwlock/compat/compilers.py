"""Compilers that run on the user's machine: a package's own ptxas, NVRTC and nvcc."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Facts
from cwlock.compat.rules import Rule, within
from cwlock.findings import Finding
from cwlock.target import cuda, gpus
from cwlock.target.cuda import Dotted
from cwlock.target.gpus import Gpu
from cwlock.target.model import Target


class Gap(NamedTuple):
    """A bundled compiler that fails. Pointing `variable`, if any, at another ptxas cures it."""

    finding: Finding
    variable: str


def ptxas_gaps(name: str, version: Version, facts: Facts | None, target: Target) -> Iterator[Gap]:
    rows = [
        row
        for table in data.table("rules")["compiler"]
        if name in table["packages"]
        for row in table["rows"]
        if within(version, row["versions"])
    ]
    for gpu in target.gpus:
        serving = [row for row in rows if gpu.sm >= row.get("from-sm", 0)]
        if serving:
            row = serving[-1]
            bundled = dict(facts.compilers if facts else ()).get(row["file"])
            ptxas = bundled or Dotted.parse(row["ptxas"])
            if problem := _problem(ptxas, gpu, target):
                yield _gap(
                    f"{name} {version}'s ptxas is CUDA {ptxas}, {problem}", name, row, gpu, target
                )


def _problem(ptxas: Dotted, gpu: Gpu, target: Target) -> str:
    if not gpu.compiled_by(ptxas):
        return f"which cannot compile for sm_{gpu.sm}"
    if ptxas.major > target.driver_level.cuda.major:
        return f"whose output driver {target.driver} is not expected to load"
    return ""


def _gap(message: str, name: str, row: Mapping[str, Any], gpu: Gpu, target: Target) -> Gap:
    newest = Dotted.parse(row["newest"]) if "newest" in row else None
    usable = [
        kit.cuda
        for kit in cuda.toolkits()
        if not _problem(kit.cuda, gpu, target) and (newest is None or kit.cuda <= newest)
    ]
    if not usable or "variable" not in row:
        return Gap(Finding("jit-toolchain", "error", name, message, f"take a newer {name}"), "")
    best = next((release for release in usable if release >= target.cuda), usable[-1])
    hint = f"set {row['variable']} to the ptxas of CUDA {best}"
    return Gap(Finding("jit-toolchain", "warning", name, message, hint), row["variable"])


def rule_findings(rule: Rule, name: str, nvrtc: Dotted, target: Target) -> Iterator[Finding]:
    """For a rule with `compiles-with`."""
    release = nvrtc if rule.compiles_with == "nvrtc" else target.cuda
    for gpu in target.gpus:
        compiled = gpus.table()[dict(rule.compiles_as).get(gpu.sm, gpu.sm)]
        if release < compiled.first:
            message = f"{rule.reason}, and CUDA {release} does not know sm_{gpu.sm}"
            hint = f"{rule.hint} (sm_{gpu.sm} needs CUDA {compiled.first})"
            yield Finding(rule.code, rule.severity, name, message, hint)
