"""Which project supplies a module that a package imports without declaring it.

A project is never guessed from a module's name, since anybody may have published under that name.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from cwlock.knowledge import imports as facts
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.selector import Selector
from cwlock.target.markers import parse
from cwlock.target.names import normalise

AsReleased = Callable[[Candidate], list[Choice]]


class Supplier(NamedTuple):
    """The requirement that brings a module, and how that is known if no table says so."""

    requirement: Requirement
    evidence: str

    @property
    def name(self) -> str:
        return normalise(self.requirement.name)


def supplier_of(
    module: str, consumer: Candidate | None, selector: Selector, as_released: AsReleased
) -> Supplier | None:
    if project := facts.hints().projects.get(module):
        return Supplier(parse(project), "")
    own = selector.by_metadata(consumer) if consumer else None
    if not (consumer and isinstance(own, Choice)):
        return None
    for requirement, extra in _optional_requirements(module, own, selector):
        name = normalise(requirement.name)
        choice = selector.first_choice(name, selector.candidates.mask(name, requirement.specifier))
        if choice and _has(choice, module, selector):
            return Supplier(parse(f"{name}{requirement.specifier}"), f"its extra {extra} names it")
    if consumer.released and consumer.index:
        for choice in as_released(consumer):
            if choice.is_wheel and _has(choice, module, selector):
                evidence = "its dependencies brought it when it was released"
                return Supplier(parse(choice.candidate.name), evidence)
    return None


def _optional_requirements(
    module: str, choice: Choice, selector: Selector
) -> Iterator[tuple[Requirement, str]]:
    """Those requirements in a package's extras whose names make them worth looking into."""
    letters = re.sub(r"[\W_]", "", module.lower())
    for extra in choice.extras:
        for requirement in selector.context.environment.readable(choice.requires, extra):
            if letters in normalise(requirement.name).replace("-", "") and not requirement.url:
                yield requirement, extra


def _has(choice: Choice, module: str, selector: Selector) -> bool:
    if not choice.file:
        return False
    candidate, start = choice.candidate, module.replace(".", "/")
    reader = selector.context.services.imports
    paths = reader.of_file(candidate.name, str(candidate.version), choice.file).paths() or ()
    return any(path.startswith((f"{start}/", f"{start}.")) for path in paths)
