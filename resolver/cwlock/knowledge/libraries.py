"""The rows about what native code links: NVIDIA's libraries, and other packages' C interfaces."""

import datetime
import re
from collections.abc import Mapping
from typing import NamedTuple

from packaging.requirements import Requirement

from cwlock.knowledge.packages import allow, pattern_at
from cwlock.table import Table
from cwlock.target.markers import parse


class SharedLibrary(NamedTuple):
    """One of NVIDIA's libraries, such as cuBLAS.

    The number in its file names is the major version of its `wheel`. `cuda` maps that number to a
    CUDA major, where only one major uses it. `clients` are the other wheels of NVIDIA's that link
    it. A library that is released `apart` from the toolkit always has `-cuNN` in its wheel's name.
    `oldest` is the lowest number that any wheel has.
    """

    wheel: str
    files: re.Pattern[str]
    symbols: re.Pattern[str]
    cuda: Mapping[int, int]
    clients: tuple[str, ...]
    apart: bool
    optional: bool
    oldest: int

    @classmethod
    def read(cls, row: Table) -> "SharedLibrary":
        allow(row, cls._fields)
        majors = row.table("cuda")
        return cls(
            row.required("wheel"),
            pattern_at(row, "files"),
            pattern_at(row, "symbols"),
            {majors.converted(key, int, key): majors.number(key) or 0 for key in majors},
            row.texts("clients"),
            row.flag("apart"),
            row.flag("optional"),
            row.number("oldest") or 0,
        )


class Interface(NamedTuple):
    """A C interface that its package has dropped, such as that of NumPy 1.

    A wheel uses it if a library holds the text `mark` and not the text `unless`. Such a wheel
    `needs` an old release. Wheels from before the date `until` may all use it, so they are scanned
    even if they have no GPU code.
    """

    mark: str
    unless: str
    needs: Requirement
    until: str
    reason: str

    @classmethod
    def read(cls, row: Table) -> "Interface":
        allow(row, cls._fields)
        if type(until := row.data.get("until")) is not datetime.date:
            raise row.wrong("until", "a date", "until = 2024-06-16")
        needs = row.converted("needs", parse, row.required("needs"))
        return cls(
            row.required("mark"), row.text("unless"), needs, str(until), row.required("reason")
        )
