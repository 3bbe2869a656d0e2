"""The tables of rules.toml other than its rules. docs/rules.md describes their fields."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock.dotted import Dotted
from cwlock.knowledge.versions import version_range, within
from cwlock.table import Table


def allow(row: Table, fields: tuple[str, ...]) -> None:
    """Refuse any key of the row that is not one of these fields or `source`."""
    row.allow([*(field.replace("_", "-") for field in fields), "source"])


def pattern_at(row: Table, key: str, groups: int = 0) -> re.Pattern[str]:
    """Read a regular expression that must have at least this many groups."""
    pattern = row.converted(key, re.compile, row.required(key))
    if pattern.groups < groups:
        raise row.wrong(
            key, "a regular expression with a group in parentheses", f"{key} = '(name)-.*'"
        )
    return pattern


def _optional_pattern(row: Table, key: str, groups: int) -> re.Pattern[str] | None:
    return pattern_at(row, key, groups) if key in row else None


class Opened(NamedTuple):
    """The `files` of NVIDIA's that some releases of a package open by names which they compute.

    A scan cannot see those names. `cudnn` is the oldest cuDNN that the releases accept.
    """

    versions: SpecifierSet | None
    files: tuple[str, ...]
    cudnn: Dotted

    @classmethod
    def read(cls, row: Table) -> "Opened":
        allow(row, cls._fields)
        cudnn = row.converted("cudnn", Dotted.parse, row.required("cudnn"))
        return cls(row.parsed("versions", version_range), row.texts("files"), cudnn)


class Traits(NamedTuple):
    """What is unusual about one package's wheels, as a [package.NAME] table describes it."""

    framework: bool = False
    gpu_builds: str = ""
    core: re.Pattern[str] | None = None
    library_per_cuda: re.Pattern[str] | None = None
    nearest_library: SpecifierSet | None = None
    optional_kernels: bool = False
    optional_libraries: re.Pattern[str] | None = None
    cpu_path: bool = False
    checks: tuple[str, ...] = ()
    loads_cuda: tuple[tuple[SpecifierSet, int], ...] = ()
    library_per_rocm: re.Pattern[str] | None = None
    does_without: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    by_search_path: re.Pattern[str] | None = None
    opens: tuple[Opened, ...] = ()
    cuda_extra: str = ""

    def opened_by(self, version: Version) -> Opened | None:
        return next((row for row in self.opens if within(version, row.versions)), None)

    @classmethod
    def read(cls, row: Table) -> "Traits":
        allow(row, (*cls._fields, "like"))
        loads = row.table("loads-cuda")
        return cls(
            framework=row.flag("framework"),
            gpu_builds=row.text("gpu-builds"),
            core=row.parsed("core", re.compile),
            library_per_cuda=_optional_pattern(row, "library-per-cuda", groups=1),
            nearest_library=row.parsed("nearest-library", version_range),
            optional_kernels=row.flag("optional-kernels"),
            optional_libraries=row.parsed("optional-libraries", re.compile),
            cpu_path=row.flag("cpu-path"),
            checks=tuple(map(canonicalize_name, row.texts("checks"))),
            loads_cuda=tuple(
                (loads.converted(key, version_range, key), loads.number(key) or 0) for key in loads
            ),
            library_per_rocm=_optional_pattern(row, "library-per-rocm", groups=2),
            does_without=tuple(map(canonicalize_name, row.texts("does-without"))),
            requires=row.texts("requires"),
            by_search_path=row.parsed("by-search-path", re.compile),
            opens=tuple(map(Opened.read, row.tables("opens"))),
            cuda_extra=row.text("cuda-extra"),
        )


class ToolkitNames(NamedTuple):
    """Patterns for the names of NVIDIA's own wheels, and of other packages related to GPUs."""

    libraries: re.Pattern[str]
    tools: re.Pattern[str]
    versioned_as_cuda: re.Pattern[str]
    nvrtc: re.Pattern[str]
    near_gpus: re.Pattern[str]
    gpu_packages: re.Pattern[str]
    profiler_files: re.Pattern[str]
    stub_builders: re.Pattern[str]
    runtimes: re.Pattern[str]
    device_wheels: re.Pattern[str]
    unsuffixed_major: int
    oldest_major: int

    @classmethod
    def read(cls, shipped: Table, own: Table) -> "ToolkitNames":
        """Read the patterns. A project's pattern adds to the shipped one."""
        allow(own, cls._fields)
        patterns = {}
        numbers = {}
        for field in cls._fields:
            key = field.replace("_", "-")
            if field.endswith("_major"):
                numbers[field] = own.over(shipped).number(key) or 0
            else:
                each = (pattern_at(table, key).pattern for table in (shipped, own) if key in table)
                patterns[field] = re.compile("|".join(each))
        return cls(**patterns, **numbers)  # type: ignore[arg-type]

    def may_gain_gpu_code(self, name: str, requires: Iterable[Requirement]) -> bool:
        """Say whether a name or a requirement suggests that any release may gain GPU code."""
        names = (name, *(requirement.name.lower() for requirement in requires))
        return any(map(self.near_gpus.fullmatch, names))

    def is_nvidias(self, name: str) -> bool:
        return bool(self.libraries.fullmatch(name) or self.tools.fullmatch(name))


class Framework(NamedTuple):
    """The facts about torch's releases that are in the [framework] table."""

    cxx11_from: Dotted
    cxx11_sooner: Mapping[str, str]
    accepts: Mapping[str, SpecifierSet | None]
    family: tuple[str, ...]
    glibc: Dotted
    specific_sms: tuple[int, ...]
    sampled_from: Dotted

    @classmethod
    def read(cls, shipped: Table, own: Table) -> "Framework":
        allow(own, cls._fields)
        accepts = own.table("accepts").over(shipped.table("accepts"))
        return cls(
            own.converted("cxx11-from", Dotted.parse, own.over(shipped).required("cxx11-from")),
            shipped.mapping("cxx11-sooner") | own.mapping("cxx11-sooner"),
            {sm: accepts.parsed(sm, version_range) for sm in accepts},
            shipped.texts("family") + own.texts("family"),
            own.converted("glibc", Dotted.parse, own.over(shipped).required("glibc")),
            shipped.numbers("specific-sms") + own.numbers("specific-sms"),
            own.converted("sampled-from", Dotted.parse, own.over(shipped).required("sampled-from")),
        )


class Compiler(NamedTuple):
    """A ptxas that some releases of a package include, and use for the SMs from `from_sm` on."""

    package: str
    versions: SpecifierSet | None
    from_sm: int
    file: str
    ptxas: Dotted
    variable: str
    newest: Dotted | None

    @classmethod
    def read(cls, table: Table) -> Iterator["Compiler"]:
        allow(table, ("packages", "rows"))
        for package in table.texts("packages"):
            for row in table.tables("rows"):
                allow(row, cls._fields[1:])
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
    """A maker of GPUs other than NVIDIA, and the signs that a wheel is built for its GPUs."""

    name: str
    label: re.Pattern[str]
    libraries: re.Pattern[str]

    @classmethod
    def read(cls, row: Table) -> "Maker":
        allow(row, cls._fields)
        return cls(row.required("name"), pattern_at(row, "label"), pattern_at(row, "libraries"))


def read_clash(row: Table) -> re.Pattern[str]:
    """Read a pattern for packages that install the same files.

    Two packages clash if both names match it, and its group captures the same text from both.
    """
    allow(row, ("names",))
    return pattern_at(row, "names", 1)
