"""Compilers that run on the user's machine: a package's own ptxas, NVRTC and nvcc."""

from collections.abc import Iterator

from cwlock.compat import torch
from cwlock.compat.model import Member, Stack
from cwlock.dotted import Dotted
from cwlock.findings import Code, Finding, Remedy, SetVariable, UpgradeDriver
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.rules import Rule
from cwlock.knowledge.versions import within
from cwlock.target.gpus import Gpu
from cwlock.target.model import Nvidia


def ptxas_findings(member: Member, device: Nvidia, knowledge: Knowledge) -> Iterator[Finding]:
    name = member.name
    rows = [
        c for c in knowledge.compilers if c.package == name and within(member.version, c.versions)
    ]
    for gpu in device.gpus if rows else ():
        row = next((row for row in reversed(rows) if gpu.sm >= row.from_sm), None)
        if row is None:
            continue
        ptxas = dict(member.facts.compilers if member.facts else ()).get(row.file, row.ptxas)
        if not (fault := _fault(ptxas, gpu, device)):
            continue
        message = f"{member}'s ptxas is CUDA {ptxas}, {fault}"
        releases = (kit.cuda for kit in device.hardware.toolkits.all)
        usable = [r for r in releases if not _fault(r, gpu, device) and r <= (row.newest or r)]
        if usable and row.variable:
            best = next((release for release in usable if release >= device.cuda), usable[-1])
            remedy = SetVariable(row.variable, "ptxas", best)
            yield Finding(Code.JIT_TOOLCHAIN, "warning", name, message, remedy)
        else:
            advice: Remedy = f"take a newer {name}"
            if gpu.compiled_by(ptxas):
                advice = UpgradeDriver(device.hardware.toolkits.driver_for(Dotted(ptxas.major, 0)))
            yield Finding(Code.JIT_TOOLCHAIN, "error", name, message, advice)


def _fault(ptxas: Dotted, gpu: Gpu, device: Nvidia) -> str:
    if not gpu.compiled_by(ptxas):
        return f"which cannot compile for sm_{gpu.sm}"
    is_known = device.hardware.toolkits.knows(device.driver)
    if is_known and ptxas.major > device.driver_level.cuda.major:
        return f"whose output driver {device.driver} is not expected to load"
    return ""


def rule_findings(
    rule: Rule, name: str, stack: Stack, device: Nvidia, knowledge: Knowledge
) -> Iterator[Finding]:
    """For a rule with `compiles-with`."""
    release = _nvrtc(stack, device, knowledge) if rule.compiles_with == "nvrtc" else device.cuda
    for gpu in device.gpus:
        compiled = device.hardware.gpu(dict(rule.compiles_as).get(gpu.sm, gpu.sm))
        if release < compiled.first:
            message = f"{rule.reason}, and CUDA {release} does not know sm_{gpu.sm}"
            hint = f"{rule.hint} (sm_{gpu.sm} needs CUDA {compiled.first})"
            yield Finding(rule.code, rule.severity, name, message, hint)


def _nvrtc(stack: Stack, device: Nvidia, knowledge: Knowledge) -> Dotted:
    versions = (stack[name].version for name in filter(knowledge.toolkit.nvrtc.fullmatch, stack))
    releases = [Dotted(version.major, version.minor) for version in versions]
    same_major = [release for release in releases if release.major == device.cuda.major]
    return max(
        same_major or releases, default=device.flavour if torch.NAME in stack else device.cuda
    )
