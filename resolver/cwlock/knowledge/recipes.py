"""Recipes: how a project's kernels are built from source."""

import functools
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.dotted import Dotted
from cwlock.knowledge.versions import OWN_SOURCE, version_range
from cwlock.table import Table
from cwlock.target.hardware import Hardware
from cwlock.target.markers import parse


class Syntax(NamedTuple):
    """How a build spells an architecture, as machine code and as PTX."""

    name: str
    code: str
    ptx: str


class Recipe(NamedTuple):
    """A row of recipes.toml, which describes the fields. Without a `syntax`, nvcc is not run.

    A recipe `is_general` if the project has none of its own, so that the result cannot be
    predicted. An `isolated` build uses no package from the lock.
    """

    automatic: bool
    source_only: bool
    without_gpu: bool
    requires: tuple[str, ...]
    why_bounds: str
    git: str
    broken: str
    syntax: Syntax | None
    offers: tuple[int, ...]
    toolkit_from: tuple[tuple[int, Dotted], ...]
    toolkit_below: Dotted | None
    fixed_list: bool
    per_file: bool
    full_toolkit: bool
    exact_from: int | None
    lowest: int
    feature: str
    ptx: int | None
    kernels: bool
    env: tuple[tuple[str, str], ...]
    jobs: str
    job_gb: int
    gcc: int
    rocm_env: tuple[tuple[str, str], ...]
    rocm_offers: tuple[str, ...]
    source: str
    is_general: bool = False
    isolated: bool = False

    def without_cuda(self) -> "Recipe":
        return self._replace(syntax=None, env=(), rocm_env=(), kernels=False)


class Recipes:
    """The recipes by package. A project's recipe replaces the shipped one of the same name."""

    def __init__(self, shipped: Table, own: Table, hardware: Hardware) -> None:
        self._hardware = hardware
        self._syntaxes = own.table("syntax").over(shipped.table("syntax"))
        self._general = own.table("general").over(shipped.table("general"))
        tables = (shipped.table("recipe"), own.table("recipe"))
        self._rows = {
            parse(name).name.lower().replace("_", "-"): table.table(name)
            for table in tables
            for name in table
        }
        self._found: dict[tuple[str, Version], Recipe | None] = {}
        self._combined = functools.cache(self._combine)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def check(self, file: str) -> None:
        """Check the recipes that come from one file. Others are checked when first used."""
        for row in (*self._rows.values(), *map(self._general.table, self._general)):
            if row.file == file:
                for release in (row, *row.tables("release")):
                    self._read(_overlaid(release, row))

    def find(self, name: str, version: Version) -> Recipe | None:
        """Return the recipe for this release of a package, if there is one."""
        row = self._rows.get(name)
        if row is None:
            return None
        if (name, version) not in self._found:
            paths = tuple(each.path for each in row.tables("release") if _admits(each, version))
            recipe = self._combined(name, paths) if _admits(row, version) else None
            self._found[name, version] = recipe
        return self._found[name, version]

    def _combine(self, name: str, paths: tuple[str, ...]) -> Recipe:
        """Lay the `release` tables at these paths over a package's recipe."""
        row = self._rows[name]
        for release in (each for each in row.tables("release") if each.path in paths):
            row = _overlaid(release, row)
        return self._read(row)

    def general(self, *, is_extension: bool, has_cuda: bool) -> Recipe:
        """Return the recipe for a project that has none of its own."""
        recipe = self._read(self._general.table("extension" if is_extension else "cmake"))
        recipe = recipe._replace(is_general=True)
        return recipe if has_cuda else recipe.without_cuda()

    def _read(self, row: Table) -> Recipe:
        fields = (field.replace("_", "-") for field in Recipe._fields[:-2])
        row.allow([*fields, "versions", "release"])
        row.parsed("versions", version_range)
        for text in row.texts("requires"):
            row.converted("requires", parse, text)
        syntax = row.choice("syntax", self._syntaxes.data)
        forms = self._syntaxes.table(syntax)
        floors, hardware = row.table("toolkit-from"), self._hardware
        return Recipe(
            automatic=row.flag("automatic"),
            source_only=row.flag("source-only"),
            without_gpu=row.flag("without-gpu"),
            requires=row.texts("requires"),
            why_bounds=row.text("why-bounds"),
            git=row.text("git"),
            broken=row.text("broken"),
            syntax=Syntax(syntax, forms.required("code"), forms.text("ptx") or forms.text("code")),
            offers=tuple(hardware.gpu(sm).sm for sm in row.numbers("offers")),
            toolkit_from=tuple(
                (floors.converted(sm, int, sm), floors.converted(sm, Dotted.parse, floors.text(sm)))
                for sm in floors
            ),
            toolkit_below=row.parsed("toolkit-below", Dotted.parse),
            fixed_list=row.flag("fixed-list"),
            per_file=row.flag("per-file"),
            full_toolkit=row.flag("full-toolkit"),
            exact_from=row.number("exact-from"),
            lowest=row.number("lowest") or 0,
            feature=row.choice("feature", hardware.features) if "feature" in row else "",
            ptx=row.number("ptx"),
            kernels="kernels" not in row or row.flag("kernels"),
            env=tuple(row.mapping("env").items()),
            jobs=row.text("jobs") or "MAX_JOBS",
            job_gb=row.number("job-gb") or 4,
            gcc=row.number("gcc") or 0,
            rocm_env=tuple(row.mapping("rocm-env").items()),
            rocm_offers=row.texts("rocm-offers"),
            source=row.text("source") or OWN_SOURCE,
        )


def _admits(row: Table, version: Version) -> bool:
    versions = row.parsed("versions", version_range) or SpecifierSet()
    return versions.contains(version, prereleases=True)


def _overlaid(release: Table, row: Table) -> Table:
    env = row.mapping("env") | release.mapping("env")
    return Table(row.data | release.data | {"env": env}, release.file, release.path)
