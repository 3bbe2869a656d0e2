"""How the solutions for different flavours are compared. In each record, greater is better."""

from typing import Any, NamedTuple, Protocol

from packaging.version import Version

from cwlock.compat import torch
from cwlock.findings import Code, fails
from cwlock.solve.candidates.candidate import Solution
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.solve.policy.resolver import Solved, moved_pins

Score = tuple[Any, ...]


class Health(NamedTuple):
    """Whether a solution works. This counts for more than any score."""

    has_no_error: bool = True
    sources_compile: bool = True
    # Every package has the CUDA major that it was built for.
    has_one_cuda_major: bool = True

    @classmethod
    def of(cls, solved: Solved) -> "Health":
        findings = solved.findings()
        is_mixed = any(f.code == Code.CUDA_MISMATCH and f.severity != "note" for f in findings)
        return cls(not fails(findings), not solved.uncompilable(), not is_mixed)


HEALTHY = Health()


class FlavourScore(NamedTuple):
    """The score of a solution for a lock. The fields are compared in this order."""

    # The main packages are torch and those that were requested. Counts of faults are negative.
    main_pins_moved: int
    # The release of torch, if the user asked to upgrade it. The pins of its libraries follow it.
    upgraded_torch: list[Version]
    # The other pins count only if no main package moves: they are no reason for it to fall further.
    pins_moved: int
    builds_kept: int
    gpu_support: tuple[bool, ...]
    nightlies: int
    # The release dates of the requested packages, the oldest first.
    release_dates: list[str]
    main_versions: list[Version]
    # Last, the newest CUDA that the GPU and the driver support in full.
    device_preference: tuple[Any, ...]


class NearnessScore(NamedTuple):
    """The score of a solution as a change to given versions. Both counts are negative."""

    packages_moved: int
    releases_crossed: int
    newest_release_of_cuda: tuple[Any, ...]


class Ranking(Protocol):
    """A way to compare solutions."""

    def health(self, solved: Solved) -> Health: ...

    def score(self, graph: DependencyGraph, solution: Solution) -> Score: ...

    def newer_is_better(self, graph: DependencyGraph) -> bool:
        """Whether no solution can score more than every package at its newest would."""


class NewestStack:
    """For a lock: a stack that works, then the most pins kept, then the newest packages."""

    def health(self, solved: Solved) -> Health:
        return Health.of(solved)

    def score(self, graph: DependencyGraph, solution: Solution) -> FlavourScore:
        roots, device = graph.context.roots, graph.context.target.device
        main = sorted({*roots.requested, *({torch.NAME} & set(solution))})
        requested = [solution[name] for name in roots.requested]
        moved = moved_pins(graph.context, solution)
        main_moved, upgraded = moved.intersection(main), list[Version]()
        if torch.NAME in graph.context.problem.upgrade and torch.NAME in solution:
            main_moved -= set(graph.context.knowledge.framework.family)
            upgraded = [solution[torch.NAME].public]
        return FlavourScore(
            main_pins_moved=-len(main_moved),
            upgraded_torch=upgraded,
            pins_moved=0 if main_moved else -len(moved),
            builds_kept=0 if main_moved else sum(map(roots.is_pinned, solution.values())),
            gpu_support=device.support,
            nightlies=-sum(candidate.is_nightly for candidate in requested),
            release_dates=sorted(candidate.released[:10] for candidate in requested),
            main_versions=[solution[name].public for name in main],
            device_preference=device.preference,
        )

    def newer_is_better(self, graph: DependencyGraph) -> bool:
        return not graph.context.problem.pins


class FewestChanges:
    """For a remedy: the fewest packages moved, across the fewest releases."""

    def health(self, solved: Solved) -> Health:
        """The caller compares the findings with those that it set out to cure."""
        return HEALTHY

    def score(self, graph: DependencyGraph, solution: Solution) -> NearnessScore:
        distances = []
        for name, version in graph.context.attempt.near.items():
            if name in solution and solution[name].public != version:
                low, high = sorted((version, solution[name].public))
                crossed = {c.public for c in graph.candidates[name] if low < c.public <= high}
                distances.append(len(crossed))
        return NearnessScore(
            -len(distances), -sum(distances), graph.context.target.device.preference[-1:]
        )

    def newer_is_better(self, graph: DependencyGraph) -> bool:
        return False
