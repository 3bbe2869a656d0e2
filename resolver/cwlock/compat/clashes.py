"""Packages that overwrite each other's files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cwlock.compat import torch
from cwlock.compat.model import Stack
from cwlock.compat.nvidia.labels import named_major
from cwlock.findings import Code, Finding
from cwlock.knowledge.base import Knowledge


def families(names: Iterable[str], knowledge: Knowledge) -> list[list[str]]:
    """Return the groups of packages that overwrite each other's files."""
    found = defaultdict(list)
    for name in sorted(names):
        for pattern in knowledge.clashes:
            if match := pattern.fullmatch(name):
                found[match[1]].append(name)
    return [family for family in found.values() if len(family) > 1]


def findings(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    torch_member = stack.get(torch.NAME)
    torch_needs = torch_member.needs if torch_member else set()
    torch_majors = torch_member.judgement.majors if torch_member else frozenset()

    def suits_torch(name: str) -> tuple[bool, bool, str]:
        return name in torch_needs, named_major(name, knowledge) in torch_majors, name

    for family in families(stack, knowledge):
        keep = max(family, key=suits_torch)
        is_used = keep in torch_needs or any(stack[name].requested for name in family)
        for name in set(family) - {keep}:
            yield Finding(
                Code.FILE_CLASH,
                "error" if is_used else "warning",
                name,
                f"{name} and {keep} install the same files, and the last one installed wins",
                f"remove {name}, then reinstall {keep}",
            )
