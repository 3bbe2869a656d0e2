"""The scripts that `cwlock verify` runs, and the known failures that it can explain."""

import re
import textwrap
from typing import NamedTuple

from cwlock import data
from cwlock.knowledge.packages import allow, pattern_at
from cwlock.table import Table


class Probe(NamedTuple):
    """A script that makes a package use the GPU.

    If `beside` is set, the script runs only when a package with a matching name is installed too.
    """

    package: re.Pattern[str]
    name: str
    code: str
    beside: re.Pattern[str] | None

    @classmethod
    def read(cls, row: Table) -> "Probe":
        allow(row, cls._fields)
        row.required("code")
        code = textwrap.dedent(row.data["code"])
        return cls(
            pattern_at(row, "package"), row.required("name"), code, row.parsed("beside", re.compile)
        )


class Symptom(NamedTuple):
    """A known failure. If it `needs_gpu`, it is expected on a machine without a GPU."""

    pattern: re.Pattern[str]
    cause: str
    remedy: str
    needs_gpu: bool

    @classmethod
    def read(cls, row: Table) -> "Symptom":
        allow(row, cls._fields)
        return cls(
            pattern_at(row, "pattern"),
            row.required("cause"),
            row.text("remedy"),
            row.flag("needs-gpu"),
        )


class VersionMessage(NamedTuple):
    """An exception that says which release of a package is needed. probes.toml has the groups."""

    pattern: re.Pattern[str]
    package: str
    specifier: str

    @classmethod
    def read(cls, row: Table) -> "VersionMessage":
        allow(row, cls._fields)
        return cls(pattern_at(row, "pattern"), row.text("package"), row.text("specifier"))

    def bound_in(self, text: str) -> tuple[str, str] | None:
        """The package that the text is about, and the specifier that it asks for."""
        if not (match := self.pattern.search(text)):
            return None
        groups = match.groupdict()
        specifier = groups.get("specifier") or self.specifier
        if least := groups.get("least"):
            specifier = f">={least}"
        elif below := groups.get("below"):
            specifier = f"<{below}"
        elif series := groups.get("series"):
            *leading, last = re.findall(r"\d+", series)
            specifier = f"<{'.'.join([*leading, str(int(last) + 1)])}"
        return groups.get("name") or self.package, specifier


def probes(own: Table) -> list[Probe]:
    return [Probe.read(row) for row in data.table("probes").tables("probe") + own.tables("probe")]


def symptoms(own: Table) -> list[Symptom]:
    """Return the known failures. A project's own come first, since the first match counts."""
    return own_symptoms(own) + list(map(Symptom.read, data.table("probes").tables("symptom")))


def own_symptoms(own: Table) -> list[Symptom]:
    return list(map(Symptom.read, own.tables("symptom")))


def version_messages() -> list[VersionMessage]:
    return list(map(VersionMessage.read, data.table("probes").tables("version-message")))
