"""Locking the tools of a build that the environment does not supply.

An isolated build has all of its tools to itself. Any other uses the locked packages, except where
the release of a tool among them does not suit it.
"""

from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement

from cwlock.compat import torch
from cwlock.inputs.model import Line
from cwlock.knowledge import imports as facts
from cwlock.lock.model import Entry
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.checks import INSTALLER_CHECKS
from cwlock.solve.candidates.context import Attempt, Context
from cwlock.solve.engine.search import GaveUp, Impossible
from cwlock.solve.policy.imports import setup_scripts
from cwlock.solve.policy.resolver import Resolver, Solved
from cwlock.solve.problem import Problem
from cwlock.target.markers import parse
from cwlock.target.model import Target
from cwlock.target.names import normalise

# A first round may add a package, and a second bound its release.
_MAX_ROUNDS = 4


def resolve_tools(
    attempt: Attempt, target: Target, wanted: Sequence[Requirement], pins: Mapping[str, Entry]
) -> dict[str, Choice] | None:
    """What an installer would take for these requirements, apart from the project's own."""
    if not wanted:
        return {}
    inputs = attempt.problem.inputs
    lines = tuple(Line(normalise(each.name), str(each), "a build's tools") for each in wanted)
    inputs = inputs._replace(
        requirements=lines,
        constraints=(),
        conda_bounds=(),
        overrides=(),
        exclusions=(),
        parts={},
        optional=(),
        options=inputs.options._replace(build=(), no_build=()),
    )
    problem = Problem(inputs, attempt.problem.target, pins=pins)
    apart = Attempt(attempt.services, problem, installed=attempt.installed)
    resolver = Resolver(apart, target, checks=INSTALLER_CHECKS)
    try:
        return {n: resolver.selector.chosen(c) for n, c in resolver.solve_without_scans().items()}
    except (Impossible, GaveUp):
        return None


def own_tools(solved: Solved, name: str) -> list[Choice]:
    """The tools to lock for one source. If there is no solution, they are left to the installer."""
    source, context = solved.choice(name), solved.context
    if not (declared := _declared_tools(source, context)):
        return []
    shared: dict[str, Choice] = {}
    wanted, linked = list(declared), set[str]()
    if source.recipe and not source.recipe.isolated:
        shared = {each: solved.choice(each) for each in solved.solution}
        linked = setup_scripts.linked(source, context) & shared.keys()
        wanted = [each for each in declared if _is_unmet(each, shared, linked)]
    attempt = context.attempt._replace(installed=dict.fromkeys(linked))
    tools: dict[str, Choice] = {}
    for _ in range(_MAX_ROUNDS):
        # The project's own bounds on a tool hold too, once the tool is locked apart.
        names = {normalise(each.name) for each in wanted}
        bounds = [each for each in declared if normalise(each.name) in names]
        found = resolve_tools(attempt, context.target, wanted + bounds, _pins(solved, name))
        if found is None:
            break
        tools = found
        more = _for_setup_script(solved, source, shared | tools, linked)
        if set(more) <= set(wanted):
            break
        wanted += more
    return [tools[each] for each in sorted(tools) if tools[each].is_wheel]


def _declared_tools(source: Choice, context: Context) -> Sequence[Requirement]:
    """None are given for a plain folder, which uv builds itself, or if one comes from a URL."""
    is_plain_folder = not (source.file or source.recipe or (source.direct and source.direct.vcs))
    if not source.source or is_plain_folder:
        return ()
    declared = context.environment.readable((*source.source.build_requires, *source.tool_bounds))
    return () if any(each.url for each in declared) else declared


def _is_unmet(tool: Requirement, shared: Mapping[str, Choice], linked: set[str]) -> bool:
    name = normalise(tool.name)
    if name in linked or name not in shared:
        return False
    return not tool.specifier.contains(shared[name].candidate.version, prereleases=True)


def _pins(solved: Solved, name: str) -> dict[str, Entry]:
    """The tools that the old lock has for this source. They stay, like any other pin."""
    problem = solved.context.problem
    old = problem.pins[name].tools if name in problem.pins else ()
    return {
        tool.name: Entry(tool.name, tool.version, tool.artifact, "", "none")
        for tool in old
        if tool.name not in problem.upgrade
    }


def _for_setup_script(
    solved: Solved, source: Choice, beside: Mapping[str, Choice], linked: set[str]
) -> list[Requirement]:
    """The requirements with which the imports in setup.py would work."""
    candidates, wanted = solved.graph.candidates, []

    def release_of(name: str) -> Candidate | None:
        version = (source if name == source.candidate.name else beside[name]).candidate.version
        return next((each for each in candidates[name] if each.version == version), None)

    for shortfall in setup_scripts.shortfalls(source, beside, solved.context):
        known = facts.hints().projects.get(shortfall.first.module)
        if shortfall.provider in linked or not (known or shortfall.provider in beside):
            continue
        if known and known not in beside:
            wanted.append(parse(known))
            continue
        stack = {*beside, source.candidate.name}
        diagnosis = solved.diagnoser.diagnose(shortfall, stack, release_of)
        if diagnosis.limit and diagnosis.limit.name not in (*linked, torch.NAME):
            wanted.append(parse(str(diagnosis.limit)))
    return wanted
