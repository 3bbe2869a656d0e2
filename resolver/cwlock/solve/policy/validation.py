"""Checking a solution against the metadata, with none of the solver's machinery."""

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.errors import CwlockError
from cwlock.inputs.model import Part
from cwlock.solve.candidates.candidate import Candidate, Choice, Solution
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.target.names import normalise

# For each package, who needs it and with what requirement. The user has the empty name.
NeededBy = dict[str, list[tuple[str, Requirement]]]


def validate(solution: Solution, graph: DependencyGraph) -> NeededBy:
    """Walk the solution from the user's requirements, and raise if anything is amiss."""
    needs = _reached(
        solution, graph, [root.requirement for root in graph.context.roots.requirements]
    )
    if strays := sorted(set(solution) - set(needs)):
        raise _fault(f"nothing needs {strays[0]}")
    return needs


def parts_needing(solution: Solution, graph: DependencyGraph) -> dict[str, tuple[Part, ...]]:
    """For each package that only extras or groups bring in, which of them do."""
    asked = graph.context.roots.by_part()
    reached = {part: _reached(solution, graph, roots) for part, roots in asked.items()}
    return {
        name: tuple(sorted(part for part in reached if part and name in reached[part]))
        for name in solution
        if name not in reached.get(None, solution)
    }


def _reached(solution: Solution, graph: DependencyGraph, roots: list[Requirement]) -> NeededBy:
    needs: NeededBy = {}
    expanded = set()
    pending: list[tuple[Candidate | None, Requirement]] = [(None, root) for root in roots]
    while pending:
        parent, declared = pending.pop()
        name = normalise(declared.name)
        if name not in solution:
            raise _fault(f"{name} is missing")
        candidate = solution[name]
        effective = graph.overriding(parent, name)[0] or [declared]
        bounds = [root.requirement for root in graph.context.roots.constraints.get(name, ())]
        # A source whose version only its build can tell is locked as 0.
        unversioned = candidate.direct and candidate.version == Version("0")
        for requirement in (*effective, *bounds):
            if not unversioned and not candidate.meets(requirement.specifier):
                raise _fault(f"{candidate} does not satisfy {requirement}")
        needs.setdefault(name, []).extend((parent.name if parent else "", r) for r in effective)
        choice = graph.selector.by_metadata(candidate)
        if not isinstance(choice, Choice):
            raise _fault(f"{candidate} is unusable")
        for extra in ("", *(normalise(e) for r in (declared, *effective) for e in r.extras)):
            if (name, extra) not in expanded:
                expanded.add((name, extra))
                lines = choice.requires + (() if extra else choice.build_requires)
                required = graph.not_excluded(
                    candidate, graph.context.environment.applying(lines, extra)
                )
                required = [*required, *graph.undeclared(candidate)] if not extra else required
                pending += [(candidate, requirement) for requirement in required]
    return needs


def _fault(what: str) -> CwlockError:
    return CwlockError(
        f"cwlock's own check refused its solution: {what}",
        "this is a bug in cwlock; please report it with the command that you ran",
    )
