"""The user's requirements, constraints and overrides, parsed for one target."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.errors import InputError, error_at, quoted
from cwlock.evidence.services import Services
from cwlock.findings import Code
from cwlock.index.lookup import cutoff
from cwlock.inputs.model import ALL_EXTRAS, Exclusion, Line, Part
from cwlock.inputs.requirement import split
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.substitutes import Substitutes
from cwlock.solve.problem import Problem
from cwlock.sources.direct import Direct, url_of
from cwlock.table import suggestion
from cwlock.target.markers import Environment, parse, pins_exactly
from cwlock.target.names import name_in, normalise


class RootRequirement(NamedTuple):
    """A requirement of the user's, and where it was written."""

    name: str
    requirement: Requirement
    origin: str


class RootRequirements:
    """All that the user asked for on one target, with the markers evaluated."""

    def __init__(
        self,
        services: Services,
        problem: Problem,
        environment: Environment,
        substitutes: Substitutes,
    ) -> None:
        self._inputs = inputs = problem.inputs
        self._root = services.root
        self._environment = environment
        self._substitutes = substitutes
        self.pins = problem.pins
        self.locator = services.locator(inputs, environment.host, problem.pins)
        self.cutoff = cutoff(inputs.options.exclude_newer)
        self.build = set(map(normalise, inputs.options.build))
        self.no_build = set(map(normalise, inputs.options.no_build))
        self.nightly = dict(map(_name_and_commit, inputs.options.nightly))

        # Reading a line fills in these five.
        self.bindings = {normalise(name): index for name, index in inputs.bindings.items()}
        self.direct: dict[str, Direct] = {}
        self.hashes: dict[str, set[str]] = defaultdict(set)
        self.exactly_pinned: set[str] = set()
        self._names_by_place: dict[str | None, str] = {}

        self.overrides = _by_name(self._read(inputs.overrides))
        self.exclusions = self._exclusions()
        self._from_build_files = self._read_build_files()
        lines = self._requirement_lines()
        bounds = substitutes.bounds("", (line.text for line in lines if line.name))
        implied = (Line(name_in(text), text, "your requirements") for text in bounds)
        self.constraints = _by_name(
            self._read((*inputs.constraints, *inputs.conda_bounds, *implied))
        )
        self.requirements = self._read(self._wanted(lines))
        self.requested = sorted({root.name for root in self.requirements})
        self.extras = {
            (root.name, normalise(extra))
            for root in self.requirements
            for extra in root.requirement.extras
        }
        switched_off = services.plan.switched_off
        self.bindings = {
            n: index for n, index in self.bindings.items() if index not in switched_off
        }

    @property
    def from_build_files(self) -> list[Line]:
        """The requirements that a setup.py or the like among the inputs has on this target."""
        return list(dict.fromkeys(x for lines in self._from_build_files.values() for x in lines))

    def by_part(self) -> dict[Part | None, list[Requirement]]:
        """What each extra and group asks for, and under None the rest. Empty if none is chosen."""
        parts = self._inputs.parts
        if not parts:
            return {}
        found: dict[Part | None, list[Requirement]] = {}
        for part in dict.fromkeys([*parts, *self._from_build_files]):
            lines = self._wanted((*parts.get(part, ()), *self._from_build_files.get(part, ())))
            found[part] = [
                _without_bounds(line.name or self._names_by_place[line.path or need.url], need)
                for line in lines
                if not line.project_folder
                for need in self._applying(line)
            ]
        return found

    def exclusion(self, parent: Candidate | None, name: str) -> Exclusion | None:
        """The exclusion that drops the requirement of `parent`, or of the user, on a package."""
        release = (parent.name, str(parent.version)) if parent else ("", "")
        return next((each for each in self.exclusions if each.drops(*release, name)), None)

    def is_pinned(self, candidate: Candidate) -> bool:
        pin = self.pins.get(candidate.name)
        return bool(pin and Version(pin.version) == candidate.version)

    def bounds_on(self, name: str) -> list[Requirement]:
        """The user's constraints on a package, with their overrides or else their requirements."""
        own = self.overrides.get(name) or [root for root in self.requirements if root.name == name]
        return [root.requirement for root in (*own, *self.constraints.get(name, ()))]

    def allows(self, name: str, release: Version) -> bool:
        """Whether the user's bounds allow a release, and no pin keeps the package below it."""
        specifiers = (each for bound in self.bounds_on(name) for each in bound.specifier)
        bounds = SpecifierSet(",".join(str(each).partition("+")[0] for each in specifiers))
        pin = self.pins.get(name)
        is_pin_kept = pin and bounds.contains(Version(pin.version).public, prereleases=True)
        if pin and is_pin_kept and release > Version(pin.version):
            return False
        return bounds.contains(release.public, prereleases=True)

    def accepts(self, code: str, name: str | None) -> bool:
        """Whether the settings accept that fault in that package, so the search need not avoid it.

        Accepting the note that a rule applied does not switch the rule off.
        """
        return code != Code.RULE_APPLIED and bool(self._inputs.reason_to_accept(code, name))

    def _exclusions(self) -> list[Exclusion]:
        inputs = self._inputs
        # As in uv, an override replaces every requirement, even where its marker does not hold.
        unmet = (line for line in inputs.overrides if line.name not in self.overrides)
        return [
            *inputs.exclusions,
            *(Exclusion(line.name, line.origin) for line in unmet),
            *(Exclusion(name, "") for name in inputs.unlocked_members),
        ]

    def _requirement_lines(self) -> list[Line]:
        given = self._inputs.requirements
        lines = [line for line in given if not line.project_folder] + self.from_build_files
        if given and not lines:
            hint = "choose an extra with --extra or --all-extras, or name a list with -r"
            raise error_at(given[0].origin, "it asks for no Python package", hint)
        return lines

    def _wanted(self, lines: Iterable[Line]) -> list[Line]:
        return self._substitutes.wanted(x for x in lines if not self.exclusion(None, x.name))

    def _read_build_files(self) -> dict[Part | None, list[Line]]:
        found: dict[Part | None, list[Line]] = defaultdict(list)
        for line in self._inputs.requirements:
            if line.project_folder:
                for part, need in self._read_build_file(line):
                    found[part].append(need)
        return found

    def _read_build_file(self, line: Line) -> Iterator[tuple[Part | None, Line]]:
        """What one build file requires on this target, alone and with each chosen extra."""
        options = self._inputs.options
        info = self.locator.own(os.path.join(self._root, line.project_folder))
        defined = set(map(normalise, info.extras))
        for chosen in ["", *(sorted(defined) if ALL_EXTRAS in options.extras else options.extras)]:
            # An extra may require the project itself with further extras.
            pending = [chosen]
            for extra in pending:
                if extra and extra not in defined and len(options.files) == 1:
                    message = f"there is no extra {quoted(extra)} in {line.origin}"
                    raise InputError(message, suggestion(extra, defined))
                try:
                    needs = self._environment.applying(info.requires or (), extra)
                except ValueError as error:
                    cause = str(error).partition("\n")[0]
                    raise error_at(line.origin, f"cannot read it: {cause}", "correct it") from error
                for need in needs:
                    if normalise(need.name) == normalise(info.name):
                        pending += sorted(set(map(normalise, need.extras)) - set(pending))
                    else:
                        text = str(split(str(need))._replace(marker=""))
                        part = Part("extra", chosen) if chosen else None
                        yield part, Line(normalise(need.name), text, line.origin)

    def _read(self, lines: Iterable[Line]) -> list[RootRequirement]:
        roots: list[RootRequirement] = []
        for line in lines:
            try:
                roots += [self._read_line(line, found) for found in self._applying(line)]
            except ValueError as error:
                cause = str(error).partition("\n")[0]
                raise InputError(
                    f"{line.origin}: cannot read {quoted(line.text)}: {cause}",
                    "write a requirement as in `torch>=2.8` or `name @ URL`",
                ) from error
        return sorted(roots, key=lambda root: (root.name, str(root.requirement)))

    def _applying(self, line: Line) -> list[Requirement]:
        """The line's requirement if its marker holds, and else nothing."""
        return self._environment.applying([line.text if line.name else f"unnamed{line.text}"])

    def _read_line(self, line: Line, requirement: Requirement) -> RootRequirement:
        name = line.name
        url = url_of(line.path, self._root) if line.path else requirement.url
        if url:
            direct = self.locator.locate(name, url, line.origin, line.editable)
            name = self._names_by_place[line.path or requirement.url] = direct.name
            if self.direct.setdefault(name, direct) != direct:
                raise InputError(f"{line.origin}: {name} has two sources", "keep one of them")
            requirement = _without_bounds(name, requirement)
        if line.index:
            self.bindings[name] = line.index
        if line.hashes:
            self.hashes[name].update(digest.removeprefix("sha256:") for digest in line.hashes)
        if pins_exactly(requirement):
            self.exactly_pinned.add(name)
        return RootRequirement(name, requirement, line.origin)


def _name_and_commit(text: str) -> tuple[str, str]:
    """The two halves of --nightly NAME=COMMIT. The commit may be empty."""
    name, *commit = re.split("[=@]", text, maxsplit=1)
    return normalise(name), "".join(commit)


def _without_bounds(name: str, requirement: Requirement) -> Requirement:
    """A requirement on that package with the same extras, and no version or address."""
    return parse(f"{name}[{','.join(sorted(requirement.extras))}]")


def _by_name(roots: list[RootRequirement]) -> dict[str, list[RootRequirement]]:
    grouped: dict[str, list[RootRequirement]] = {}
    for root in roots:
        grouped.setdefault(root.name, []).append(root)
    return grouped
