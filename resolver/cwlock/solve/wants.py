"""The user's inputs, parsed and narrowed to one target."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement

from cwlock.errors import InputError
from cwlock.inputs import text
from cwlock.inputs.model import Inputs, Line
from cwlock.lock.model import Entry
from cwlock.solve.direct import Direct, Locator, url_of
from cwlock.solve.requirements import Environment, normalise, parse, pins_exactly

if TYPE_CHECKING:
    from cwlock.solve.causes import Rejection


class Want(NamedTuple):
    name: str
    requirement: Requirement
    origin: str


def cutoff(moment: str) -> str:
    """--exclude-newer as an ISO time in UTC. A bare date includes the whole of that day."""
    if not moment:
        return ""
    try:
        parsed = datetime.datetime.fromisoformat(moment)
    except ValueError:
        raise InputError(
            f"{moment!r} is not a date", "write it as 2026-12-01 or 2026-12-01T12:00:00Z"
        ) from None
    if len(moment) <= len("2026-12-01"):
        parsed = parsed.replace(hour=23, minute=59, second=59)
    if parsed.tzinfo:
        parsed = parsed.astimezone(datetime.UTC)
    return parsed.isoformat()[:19]


class Wants:
    """`pins` are the entries of an existing lock that should stay."""

    def __init__(
        self, inputs: Inputs, root: str, environment: Environment, locator: Locator
    ) -> None:
        self._root = root
        self._environment = environment
        self.locator = locator
        self.pins: Mapping[str, Entry] = locator.pins
        options = inputs.options
        self.cutoff = cutoff(options.exclude_newer)
        self.build = set(map(normalise, options.build))
        self.no_build = set(map(normalise, options.no_build))
        nightly = (re.split("[=@]", request, maxsplit=1) for request in options.nightly)
        self.nightly = {normalise(name): "".join(commit) for name, *commit in nightly}
        self.declared = inputs.metadata
        self.accepts = inputs.reason_to_accept
        self.bindings = {normalise(name): index for name, index in inputs.bindings.items()}
        self.direct: dict[str, Direct] = {}
        self.hashes: dict[str, set[str]] = defaultdict(set)
        self.exact: set[str] = set()

        self.overrides = _by_name(self._read(inputs.overrides))
        self.constraints = _by_name(self._read(inputs.constraints))
        self.requirements = self._read(inputs.requirements)
        self.extras = {
            (w.name, normalise(e)) for w in self.requirements for e in w.requirement.extras
        }

    @property
    def requested(self) -> list[str]:
        return sorted({want.name for want in self.requirements})

    def standing(self, rejections: Iterable["Rejection"]) -> "Rejection | None":
        """The first that the project has not accepted."""
        return next((r for r in rejections if not self.waives(r.code, r.candidate.name)), None)

    def waives(self, code: str, name: str) -> bool:
        """Accepting the note that a rule applied does not switch the rule off."""
        return code != "rule-applied" and bool(self.accepts(code, name))

    def _read(self, lines: Iterable[Line]) -> list[Want]:
        wants = []
        for line in lines:
            try:
                if want := self._want(line):
                    wants.append(want)
            except ValueError as error:
                cause = str(error).partition("\n")[0]
                raise InputError(
                    f"{line.origin}: cannot read {text.quoted(line.text)}: {cause}",
                    "write a requirement as in `torch>=2.8` or `name @ URL`",
                ) from error
        return sorted(wants, key=lambda want: (want.name, str(want.requirement)))

    def _want(self, line: Line) -> Want | None:
        found = self._environment.applying([line.text if line.name else f"unnamed{line.text}"])
        if not found:
            return None
        requirement, name = found[0], line.name
        if url := url_of(line.path, self._root) if line.path else requirement.url:
            direct = self.locator.locate(name, url, line.origin, line.editable)
            name = direct.name
            if self.direct.setdefault(name, direct) != direct:
                raise InputError(f"{line.origin}: {name} has two sources", "keep one of them")
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            requirement = parse(name + extras)
        if line.index:
            self.bindings[name] = line.index
        if line.hashes:
            self.hashes[name].update(digest.removeprefix("sha256:") for digest in line.hashes)
        if pins_exactly(requirement):
            self.exact.add(name)
        return Want(name, requirement, line.origin)


def _by_name(wants: list[Want]) -> dict[str, list[Want]]:
    grouped: dict[str, list[Want]] = {}
    for want in wants:
        grouped.setdefault(want.name, []).append(want)
    return grouped
