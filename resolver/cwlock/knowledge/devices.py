"""What is known of the framework's builds for AMD's and Intel's GPUs."""

from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock.knowledge.packages import allow
from cwlock.knowledge.versions import OWN_SOURCE, version_range, within
from cwlock.table import Table
from cwlock.target.host import Platform, parse_platform

_DEVICES = ("amd", "intel")


class KnownBuilds(NamedTuple):
    """The targets in the framework's `versions`. Each of the `rows` adds some, where it holds."""

    device: str
    versions: SpecifierSet | None
    rows: tuple[tuple[SpecifierSet | None, Platform | None, tuple[str, ...]], ...]
    source: str

    @classmethod
    def read(cls, table: Table) -> "KnownBuilds":
        allow(table, cls._fields)
        rows = []
        for row in table.tables("rows"):
            allow(row, ("versions", "platform", "adds"))
            where = row.parsed("versions", version_range), row.parsed("platform", parse_platform)
            rows.append((*where, row.texts("adds")))
        device, versions = table.choice("device", _DEVICES), table.parsed("versions", version_range)
        return cls(device, versions, tuple(rows), table.text("source") or OWN_SOURCE)

    def targets(self, version: Version, platform: Platform) -> tuple[str, ...]:
        """Empty for a release that it does not know. A nightly may be built for fewer."""
        if version.is_prerelease or not within(version, self.versions):
            return ()
        holding = (row for row in self.rows if within(version, row[0]))
        return tuple(
            name for _, only, names in holding if only in (None, platform) for name in names
        )


class Substitute(NamedTuple):
    """On a `device`, the framework brings what stands in for `name`, as one of `by`."""

    name: str
    device: str
    by: tuple[str, ...]

    @classmethod
    def read(cls, row: Table) -> "Substitute":
        allow(row, cls._fields)
        by = tuple(map(canonicalize_name, row.texts("by")))
        return cls(canonicalize_name(row.required("name")), row.choice("device", _DEVICES), by)
