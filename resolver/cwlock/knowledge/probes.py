"""Probes, which `cwlock verify` runs, and symptoms, by which it reads a failure."""

import re
import textwrap
from typing import NamedTuple

from cwlock import data
from cwlock.knowledge.packages import allow, pattern_at
from cwlock.table import Table


class Probe(NamedTuple):
    """A script that makes a package use the GPU. It runs only `beside` a matching package."""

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
    """A known failure. One that `needs_gpu` is to be expected on a machine that has none."""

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


def probes(own: Table) -> list[Probe]:
    return [Probe.read(row) for row in data.table("probes").tables("probe") + own.tables("probe")]


def symptoms(own: Table) -> list[Symptom]:
    """A project's own go first."""
    rows = own.tables("symptom") + data.table("probes").tables("symptom")
    return list(map(Symptom.read, rows))
