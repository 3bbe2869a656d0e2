"""Packages that overwrite each other's files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cwlock.compat import torch
from cwlock.compat.model import Stack
from cwlock.compat.nvidia.labels import named_major
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import Knowledge, without_cuda


class Clash(NamedTuple):
    """Two packages that install the same files, of which the stack has more use for `kept`."""

    unwanted: str
    kept: str

    def finding(self, severity: Severity, what: str) -> Finding:
        message = f"{self.unwanted} and {self.kept} {what}"
        hint = f"remove {self.unwanted}, then reinstall {self.kept}"
        return Finding(Code.FILE_CLASH, severity, self.unwanted, message, hint)

    def harmless(self) -> Finding:
        return self.finding("note", "share a folder, but no library or module")


def families(names: Iterable[str], knowledge: Knowledge) -> list[list[str]]:
    """Return the groups of packages that overwrite each other's files."""
    found = defaultdict(list)
    for name in sorted(names):
        for pattern in knowledge.clashes:
            if match := pattern.fullmatch(name):
                found[match[1]].append(name)
    return [family for family in found.values() if len(family) > 1]


def pairs(stack: Stack, knowledge: Knowledge) -> Iterator[Clash]:
    torch_member = stack.get(torch.NAME)
    torch_needs = torch_member.needs if torch_member else set()
    torch_majors = torch_member.judgement.majors if torch_member else frozenset()

    def suits_torch(name: str) -> tuple[bool, bool, str]:
        return name in torch_needs, named_major(name, knowledge) in torch_majors, name

    for family in families(stack, knowledge):
        kept = max(family, key=suits_torch)
        yield from (Clash(name, kept) for name in family if name != kept)


def findings(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    """None is an error, since only an installed environment shows which package has won."""
    numbered = {row.wheel for row in knowledge.libraries}
    for clash in pairs(stack, knowledge):
        # The file names of NVIDIA's libraries hold the major version of their wheel.
        majors = {stack[name].version.major for name in clash}
        if without_cuda(clash.kept) in numbered and len(majors) > 1:
            yield clash.harmless()
        else:
            yield clash.finding(
                "warning", "install the same files, and the last one installed wins"
            )
