"""The bounds that a source puts on the locked packages which it is built against."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock import data
from cwlock.compat import torch
from cwlock.solve.candidates.candidate import Choice
from cwlock.solve.candidates.causes import Dependency, SoftConstraint, SoftKind
from cwlock.solve.candidates.context import Context
from cwlock.solve.candidates.listing import CandidateLists
from cwlock.target.names import name_in, normalise


class TorchLimit(NamedTuple):
    """The first torch that a source cannot be compiled against, and why."""

    first_bad: Version
    why: str


def builds_against_torch(choice: Choice) -> bool:
    return any(name_in(tool) == torch.NAME for tool in choice.build_requires)


def torch_limit(choice: Choice, context: Context) -> TorchLimit | None:
    """The limit that its setup.py shows. A recipe of the project's own knows better."""
    standard = choice.source.cxx_standard if choice.source else 0
    if not (standard and choice.recipe and choice.recipe.is_general):
        return None
    limits = data.table("builds").table("standards")
    if context.target.host.platform.is_windows:
        limits = limits.table("windows").over(limits)
    if not (first := limits.text(str(standard))):
        return None
    why = f"it compiles as C++{standard}, which torch's headers reject from {first}"
    return TorchLimit(Version(first), why)


def soft_bounds(choice: Choice, context: Context, lists: CandidateLists) -> Iterator[Dependency]:
    """Bounds that the search keeps if it can."""
    candidate = choice.candidate

    def bound(name: str, releases: SpecifierSet, why: str, soft: SoftConstraint) -> Dependency:
        text, mask = f"{name}{releases}", lists.mask(name, releases)
        return Dependency(candidate, name, text, mask, why, is_constraint=True, soft=soft)

    for tool in context.environment.applying(choice.tool_bounds):
        name = normalise(tool.name)
        soft = SoftConstraint(SoftKind.SHARED_TOOL, f"{candidate.name} {name}")
        yield bound(name, tool.specifier, "to be built", soft)
    limit = torch_limit(choice, context) if context.attempt.plans_builds else None
    if limit and torch.NAME not in context.roots.overrides:
        may_fall = frozenset([torch.NAME, *context.knowledge.framework.family])
        soft = SoftConstraint(SoftKind.SOURCE_COMPILES, candidate.name, may_fall)
        yield bound(torch.NAME, SpecifierSet(f"<{limit.first_bad}"), limit.why, soft)
