"""Giving an old source a torch of its own time, where that costs nothing else.

torch changes its C++ interface with every release, and nothing short of compiling shows whether an
old extension still fits. So a solution is tried again with a torch that is at most a year newer.
"""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.compat import torch
from cwlock.index.dates import days_between
from cwlock.inputs.model import Line
from cwlock.solve.candidates.build_bounds import builds_against_torch
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.context import Attempt
from cwlock.solve.policy.ranking import NewestStack
from cwlock.solve.policy.resolver import Solved
from cwlock.solve.policy.targets import solve_target
from cwlock.target.markers import parse
from cwlock.target.names import normalise

_MAX_DAYS = 365


def with_contemporary_torch(attempt: Attempt, solved: Solved) -> Solved:
    """The solution with such a torch, if it is as sound and keeps the other requested packages."""
    problem, chosen = attempt.problem, solved.solution.get(torch.NAME)
    source = min(_unbounded_builds(solved), key=lambda each: each.released, default=None)
    if not (chosen and source) or torch.NAME in (*problem.pins, *problem.upgrade, *problem.base):
        return solved
    fitting = [
        each.public
        for each in solved.graph.candidates.allowed_by_user(torch.NAME)
        if each.released and abs(days_between(source.released, each.released)) <= _MAX_DAYS
        if not each.version.is_prerelease
    ]
    if not fitting or chosen.public <= max(fitting) or _had_newer_torch(attempt, max(fitting)):
        return solved

    why = f"for {source}"
    lines = [Line(torch.NAME, f"{torch.NAME}>={min(fitting)},<={max(fitting)}", why)]
    family = {torch.NAME, *solved.context.knowledge.framework.family}
    for name in {*solved.context.roots.requested, source.name} - family:
        if not (kept := solved.solution[name]).direct:
            lines.append(Line(name, f"{name}>={kept.public}", why))
    inputs = problem.inputs._replace(constraints=(*problem.inputs.constraints, *sorted(lines)))
    older = solve_target(attempt._replace(problem=problem._replace(inputs=inputs)), NewestStack())
    if not (isinstance(older, Solved) and _flaws(older) <= _flaws(solved)):
        return solved
    return older._replace(old_source=source, newest=solved)


def _unbounded_builds(solved: Solved) -> list[Candidate]:
    """The sources that build against torch, and whose recipes do not say which torch they take."""
    found = []
    for name, candidate in solved.solution.items():
        choice = solved.choice(name)
        needs = map(parse, choice.recipe.requires if choice.recipe else ())
        is_bounded = any(normalise(need.name) == torch.NAME and need.specifier for need in needs)
        if candidate.released and builds_against_torch(choice) and not is_bounded:
            found.append(candidate)
    return found


def _had_newer_torch(attempt: Attempt, newest: Version) -> bool:
    """An upgrade does not take back a torch that the project already uses."""
    old = attempt.problem.previous.entries if attempt.problem.previous else ()
    newer = SpecifierSet(f">{newest}")
    return any(entry.name == torch.NAME and newer.contains(entry.version) for entry in old)


def _flaws(solved: Solved) -> set[tuple[str, str | None]]:
    """Its warnings and errors, the packages without machine code, and those that must be built."""
    flaws = {(str(f.code), f.package) for f in solved.findings() if f.severity != "note"}
    flaws |= {("jit", n) for n, m in solved.members.items() if m.judgement.verdict == "jit"}
    return flaws | {("build", n) for n in solved.solution if not solved.choice(n).is_wheel}
