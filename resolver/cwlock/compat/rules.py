"""The rows of rules.toml, and a project's own."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock import data
from cwlock.errors import InputError
from cwlock.findings import SEVERITIES, Severity
from cwlock.inputs.settings import check_keys
from cwlock.target import gpus
from cwlock.target.model import Target
from cwlock.target.platforms import parse_platform

_KEYS = (
    *("id", "package", "versions", "sms", "lacks", "platforms", "without"),
    *("forbid", "constrains", "overrides", "compiles-with", "compiles-as"),
    *("code", "severity", "reason", "hint", "source"),
)


@functools.cache
def _specifier(text: str) -> SpecifierSet:
    return SpecifierSet(text, prereleases=True)


def within(version: Version, specifier: str) -> bool:
    """A nightly counts as the release that it leads to."""
    return not specifier or _specifier(specifier).contains(version.base_version)


def traits(name: str) -> Mapping[str, Any]:
    """How to read this package's wheels: its [package] table, or an empty one."""
    return dict(data.table("rules")["package"].get(name, {}))


class Rule(NamedTuple):
    """With no `forbid`, `constrains` or `overrides`, a rule only gives a finding."""

    id: str
    package: re.Pattern[str]
    versions: str
    sms: frozenset[int]
    lacks: str
    platforms: tuple[str, ...]
    without: str
    forbid: bool
    constrains: Requirement | None
    overrides: Requirement | None
    compiles_with: str
    compiles_as: tuple[tuple[int, int], ...]
    code: str
    severity: Severity
    reason: str
    hint: str
    source: str

    @property
    def steers(self) -> bool:
        return bool(self.forbid or self.constrains or self.overrides)

    def concerns(self, target: Target) -> bool:
        return (
            (not self.sms or not self.sms.isdisjoint(target.sms))
            and (not self.lacks or any(self.lacks not in gpu.features for gpu in target.gpus))
            and (not self.platforms or target.platform.name in self.platforms)
        )


def _listed(row: Mapping[str, Any], key: str) -> list[str]:
    value = row.get(key, [])
    return list(map(str, value if isinstance(value, list) else [value]))


def _parse(row: Mapping[str, Any]) -> Iterator[Rule]:
    check_keys(dict(row), _KEYS, f"the rule {row.get('id', '')!r}")
    if row.get("severity", "error") not in SEVERITIES:
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}")
    if row.get("lacks", "bf16") not in gpus.feature_titles():
        raise ValueError(f"lacks must be one of {', '.join(gpus.feature_titles())}")
    package = row["package"]
    constrains = row.get("constrains")
    ranges = constrains if isinstance(constrains, dict) else {row.get("versions", ""): constrains}
    for versions, constraint in ranges.items():
        _specifier(versions)
        yield Rule(
            id=row["id"],
            package=re.compile(
                canonicalize_name(package) if re.fullmatch(r"[\w.-]+", package) else package
            ),
            versions=versions,
            sms=frozenset(sm for text in _listed(row, "sms") for sm in gpus.parse_sms(text)),
            lacks=row.get("lacks", ""),
            platforms=tuple(parse_platform(text).name for text in _listed(row, "platforms")),
            without=re.compile(row.get("without", "")).pattern,
            forbid=bool(row.get("forbid")),
            constrains=Requirement(constraint) if constraint else None,
            overrides=Requirement(row["overrides"]) if "overrides" in row else None,
            compiles_with=row.get("compiles-with", ""),
            compiles_as=tuple((int(k), v) for k, v in row.get("compiles-as", {}).items()),
            code=row.get("code", "rule-applied"),
            severity=row.get("severity", "error"),
            reason=row["reason"],
            hint=row.get("hint", ""),
            source=row.get("source", "the project's settings"),
        )


class Rules:
    """The rules in force for one target."""

    def __init__(
        self, target: Target, own: Iterable[Mapping[str, Any]] = (), off: Iterable[str] = ()
    ) -> None:
        rules: list[Rule] = []
        for row in (*data.table("rules")["rule"], *own):
            try:
                rules += _parse(row)
            except (AttributeError, KeyError, TypeError, ValueError, re.error) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise InputError(
                    f"the rule {row.get('id', '')!r} cannot be read: {cause}",
                    "a rule needs an id, a package and a reason; see docs/rules.md",
                ) from error
        known = {rule.id for rule in rules}
        if unknown := sorted(set(off) - known):
            raise InputError(
                f"there is no rule {unknown[0]!r}", f"the rules are {', '.join(sorted(known))}"
            )
        self._rules = [rule for rule in rules if rule.id not in off and rule.concerns(target)]
        self._by_name: dict[str, list[Rule]] = {}

    def about(self, name: str) -> list[Rule]:
        if name not in self._by_name:
            self._by_name[name] = [rule for rule in self._rules if rule.package.fullmatch(name)]
        return self._by_name[name]

    def applying_to(self, name: str, version: Version) -> list[Rule]:
        return [rule for rule in self.about(name) if within(version, rule.versions)]
