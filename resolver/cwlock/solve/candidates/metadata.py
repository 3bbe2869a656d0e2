"""A candidate's requirements: its metadata, as the project's settings and the rules amend it."""

from typing import TYPE_CHECKING, Any

from cwlock.compat import torch
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File
from cwlock.inputs.requirement import split
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.context import Context
from cwlock.target.names import name_in, normalise

if TYPE_CHECKING:
    from cwlock.sources.declared import SourceInfo

NEEDS_ITS_BUILD = "requirements cannot be read without running its build"


def run_setup_hint(names: list[str]) -> str:
    return (
        f"allow that with --run-setup {','.join(names)}, or declare them in a "
        "[[tool.cwlock.metadata]] table with name and requires-dist"
    )


def read_choice(context: Context, candidate: Candidate, file: File | None) -> Choice:
    """Read the metadata of the candidate's wheel or source."""
    if candidate.provided:
        return _from_base(context, candidate, file)
    if file and file.is_wheel:
        found = context.reader.files.metadata(file)
        choice = Choice(candidate, file, found.requires, found.requires_python, found.extras)
        choice = choice._replace(direct=candidate.direct)
    else:
        choice = _from_source(context, candidate, file)
    if (declared := _declared(context, candidate)) is not None:
        choice = choice._replace(
            requires=tuple(declared["requires-dist"]),
            requires_python=declared.get("requires-python", choice.requires_python),
            has_unknown_requirements=False,
        )
    name, substitutes = candidate.name, context.substitutes
    rules = context.judge.rules.applying_to(name, candidate.version)
    requires = choice.requires + tuple(str(rule.adds) for rule in rules if rule.adds)
    return choice._replace(
        requires=substitutes.required(name, requires, choice.extras, context.environment),
        bounds=substitutes.bounds(name, requires),
    )


def _from_base(context: Context, candidate: Candidate, file: File | None) -> Choice:
    """Its requirements count only as far as the base itself meets them, or an extra adds them."""
    provided, base = candidate.provided, context.problem.base
    assert provided is not None
    lines, extras = provided.files.requires if provided.files else (), tuple[str, ...]()
    if provided.files:
        extras = tuple(
            map(normalise, provided.files.distribution.metadata.get_all("Provides-Extra", []))
        )
    elif file:
        metadata = context.reader.files.metadata(file)
        lines, extras = metadata.requires, metadata.extras

    def counts(line: str) -> bool:
        if not (always := context.environment.readable([line])):
            return "extra" in split(line).marker
        there = base.get(name_in(line))
        return bool(
            there and not always[0].url and always[0].specifier.contains(there.version, True)
        )

    return Choice(candidate, file, tuple(filter(counts, lines)), extras=extras)


def _declared(context: Context, candidate: Candidate) -> dict[str, Any] | None:
    """The metadata that the settings, or cwlock's own tables, put in place of the package's."""
    for row in context.problem.inputs.metadata.get(candidate.name, ()):
        if row.get("version", "") in ("", str(candidate.version), str(candidate.public)):
            return row
    lines = context.substitutes.declared(candidate.name, candidate.version)
    return {"requires-dist": lines} if lines else None


def _from_source(context: Context, candidate: Candidate, file: File | None) -> Choice:
    name, direct, locator = candidate.name, candidate.direct, context.roots.locator
    recipe = context.knowledge.recipes.find(name, candidate.version)
    recipe = context.judge.device.adapted(recipe) if recipe else None
    if recipe and not file and not direct:
        direct = locator.locate(name, recipe.git, f"the recipe for {name}")
    if direct and direct.info:
        info = direct.info
    else:
        assert file is not None
        info = locator.sdist(name, file)
    requires = _source_requires(context, candidate, info.requires)
    choice = Choice(
        candidate,
        file,
        requires or (),
        info.requires_python,
        direct=direct,
        source=info,
        recipe=recipe,
        build_requires=info.build_requires,
        has_unknown_requirements=requires is None,
    )
    if not recipe and (info.has_cuda or info.is_extension):
        choice = _with_general_recipe(context, choice, info)
    if not choice.recipe or choice.recipe.isolated:
        # The build has an environment of its own, whose tools are locked apart.
        return choice._replace(build_requires=())
    tools = (*choice.recipe.requires, *choice.build_requires)
    linked = {torch.NAME, *map(name_in, choice.requires)}
    bounds = tuple(tool for tool in tools if split(tool).specifier and name_in(tool) not in linked)
    tools = tuple(_without_bounds(tool) if tool in bounds else tool for tool in tools)
    return choice._replace(build_requires=tools, tool_bounds=bounds)


def _without_bounds(requirement: str) -> str:
    return str(split(requirement)._replace(specifier=""))


def _with_general_recipe(context: Context, choice: Choice, info: "SourceInfo") -> Choice:
    """The choice, for a GPU source that has no recipe of its own."""
    device, is_asked = context.judge.device, choice.candidate.name in context.roots.build
    # A stranger's extension may use the toolkit though it has no kernels of its own.
    has_cuda = info.has_cuda or not (choice.direct or is_asked)
    general = context.knowledge.recipes.general(is_extension=info.is_extension, has_cuda=has_cuda)
    recipe = device.adapted(general)
    if is_asked:
        return choice._replace(recipe=recipe, build_obstacle=device.obstacle(general))
    tools = choice.build_requires
    if not choice.direct:
        # As with --no-build-isolation, it may build with whichever releases are locked.
        tools = tuple(map(_without_bounds, tools))
    recipe = recipe._replace(isolated=not info.is_extension)
    return choice._replace(recipe=recipe, build_requires=tools)


def _source_requires(
    context: Context, candidate: Candidate, stated: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """A source's requirements, or None if only its build can tell.

    Those of the release's wheel are preferred, since they name the torch that it was tested with.
    """
    wheel = None
    if candidate.build and (stated is None or candidate.name not in context.roots.build):
        wheel = best_wheel(candidate.files, context.target.host)
    if stated is None:
        wheel = wheel or max((file for file in candidate.files if file.is_wheel), default=None)
    if wheel:
        return context.reader.files.metadata(candidate.page.locate(wheel)).requires
    return stated
