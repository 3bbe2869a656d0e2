"""The tables of rules.toml other than its rules. docs/rules.md describes their fields."""

import datetime
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cwlock.dotted import Dotted
from cwlock.knowledge.versions import version_range
from cwlock.table import Table


def _allow(row: Table, fields: tuple[str, ...]) -> None:
    row.allow([*(field.replace("_", "-") for field in fields), "source"])


def _pattern(row: Table, key: str, groups: int = 0) -> re.Pattern[str]:
    pattern = row.converted(key, re.compile, row.required(key))
    if pattern.groups < groups:
        raise row.wrong(key, "a pattern with a group in brackets", f"{key} = '(name)-.*'")
    return pattern


class Traits(NamedTuple):
    """How to read one package's wheels."""

    framework: bool = False
    gpu_builds: str = ""
    core: re.Pattern[str] | None = None
    library_per_cuda: re.Pattern[str] | None = None
    nearest_library: SpecifierSet | None = None
    optional_kernels: bool = False
    cpu_path: bool = False
    loads_cuda: tuple[tuple[SpecifierSet, int], ...] = ()

    @classmethod
    def read(cls, row: Table) -> "Traits":
        _allow(row, cls._fields)
        loads = row.table("loads-cuda")
        return cls(
            row.flag("framework"),
            row.text("gpu-builds"),
            row.parsed("core", re.compile),
            _pattern(row, "library-per-cuda", 1) if "library-per-cuda" in row else None,
            row.parsed("nearest-library", version_range),
            row.flag("optional-kernels"),
            row.flag("cpu-path"),
            tuple((loads.converted(k, version_range, k), loads.number(k) or 0) for k in loads),
        )


class ToolkitNames(NamedTuple):
    """Patterns for the names of NVIDIA's own wheels, and of those that may gain GPU code."""

    libraries: re.Pattern[str]
    tools: re.Pattern[str]
    versioned_as_cuda: re.Pattern[str]
    nvrtc: re.Pattern[str]
    near_gpus: re.Pattern[str]
    profiler_files: re.Pattern[str]
    unsuffixed_major: int

    @classmethod
    def read(cls, shipped: Table, own: Table) -> "ToolkitNames":
        """A project's pattern adds to the shipped one."""
        _allow(own, cls._fields)
        patterns = {
            field: re.compile(
                "|".join(_pattern(t, key).pattern for t in (shipped, own) if key in t)
            )
            for field in cls._fields[:-1]
            if (key := field.replace("_", "-"))
        }
        return cls(**patterns, unsuffixed_major=own.over(shipped).number("unsuffixed-major") or 0)

    def is_nvidias(self, name: str) -> bool:
        return bool(self.libraries.fullmatch(name) or self.tools.fullmatch(name))


class Framework(NamedTuple):
    """The history of the framework that extensions are compiled against."""

    cxx11_from: Dotted
    cxx11_sooner: Mapping[str, str]
    released: Mapping[Dotted, datetime.date]
    accepts: Mapping[str, SpecifierSet | None]

    @classmethod
    def read(cls, shipped: Table, own: Table) -> "Framework":
        _allow(own, cls._fields)
        dates, accepts = (own.table(k).over(shipped.table(k)) for k in ("released", "accepts"))
        for key in dates:
            if type(dates.data[key]) is not datetime.date:
                raise dates.wrong(key, "a date", f'"{key}" = 2026-12-17')
        return cls(
            own.converted("cxx11-from", Dotted.parse, own.over(shipped).required("cxx11-from")),
            shipped.mapping("cxx11-sooner") | own.mapping("cxx11-sooner"),
            dict(sorted((dates.converted(k, Dotted.parse, k), dates.data[k]) for k in dates)),
            {sm: accepts.parsed(sm, version_range) for sm in accepts},
        )


class Compiler(NamedTuple):
    """A ptxas that some releases of a package bring along, for the SMs from `from_sm` on."""

    package: str
    versions: SpecifierSet | None
    from_sm: int
    file: str
    ptxas: Dotted
    variable: str
    newest: Dotted | None

    @classmethod
    def read(cls, table: Table) -> Iterator["Compiler"]:
        _allow(table, ("packages", "rows"))
        for package in table.texts("packages"):
            for row in table.tables("rows"):
                _allow(row, cls._fields[1:])
                yield cls(
                    canonicalize_name(package),
                    row.parsed("versions", version_range),
                    row.number("from-sm") or 0,
                    row.required("file"),
                    row.converted("ptxas", Dotted.parse, row.required("ptxas")),
                    row.text("variable"),
                    row.parsed("newest", Dotted.parse),
                )


class Maker(NamedTuple):
    """Another maker of GPUs, and the signs of a build for them."""

    name: str
    label: re.Pattern[str]
    libraries: re.Pattern[str]

    @classmethod
    def read(cls, row: Table) -> "Maker":
        _allow(row, cls._fields)
        return cls(row.required("name"), _pattern(row, "label"), _pattern(row, "libraries"))


def read_clash(row: Table) -> re.Pattern[str]:
    """Two packages overwrite each other when both match, and capture the same text."""
    _allow(row, ("names",))
    return _pattern(row, "names", 1)
