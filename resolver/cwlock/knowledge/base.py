"""All that is known about packages, in one place."""

import copy
import functools
import re
from collections.abc import Collection

from packaging.version import Version

from cwlock import data
from cwlock.errors import InputError
from cwlock.knowledge.devices import KnownBuilds, Substitute
from cwlock.knowledge.libraries import Interface, SharedLibrary
from cwlock.knowledge.packages import Compiler, Framework, Maker, ToolkitNames, Traits, read_clash
from cwlock.knowledge.recipes import Recipes
from cwlock.knowledge.rules import Rule, read_rules
from cwlock.table import Table
from cwlock.target.hardware import SHIPPED, Hardware
from cwlock.target.model import Target
from cwlock.target.names import normalise

_NO_TRAITS = Traits()


@functools.cache
def without_cuda(name: str) -> str:
    """Drop the CUDA suffix of a name, so that nvidia-cudnn-cu12 gives nvidia-cudnn."""
    return re.sub(r"-cu(da)?\d\dx?$", "", name)


def _read_traits(shipped: Table, own: Table) -> dict[str, Traits]:
    """Read each package's traits. A key in the project's settings replaces the shipped key."""
    traits: dict[str, Traits] = {}
    for table in (shipped, own):
        for key in table:
            name = normalise(key)
            row = table.table(key).over(shipped.table(name))
            if "like" in row:
                row = row.over(shipped.table(row.choice("like", shipped.data)))
            traits[name] = Traits.read(row)
    return traits


def _check_rule_ids(ids: Collection[str], rules: list[Rule]) -> None:
    known = sorted({rule.id for rule in rules})
    if unknown := sorted(set(ids) - set(known)):
        raise InputError(f"there is no rule {unknown[0]!r}", f"the rules are {', '.join(known)}")


class Knowledge:
    """The shipped rules, traits and recipes, together with those in a project's settings.

    `own` are the project's settings, and `off` are the ids of the rules that it has switched off.
    """

    def __init__(
        self, own: Table | None = None, hardware: Hardware = SHIPPED, off: Collection[str] = ()
    ) -> None:
        shipped, own = data.table("rules"), own or Table({}, "")

        def rows(key: str) -> list[Table]:
            return shipped.tables(key) + own.tables(key)

        self.hardware = hardware
        self.toolkit = ToolkitNames.read(shipped.table("toolkit"), own.table("toolkit"))
        self.framework = Framework.read(shipped.table("framework"), own.table("framework"))
        self.compilers = [compiler for row in rows("compiler") for compiler in Compiler.read(row)]
        self.clashes = [read_clash(row) for row in rows("clash")]
        self.makers = [Maker.read(row) for row in rows("maker")]
        self.libraries = [SharedLibrary.read(row) for row in rows("library")]
        self.interfaces = [Interface.read(row) for row in rows("interface")]
        self.known_builds = [KnownBuilds.read(row) for row in rows("known-builds")]
        self.substitutes = [Substitute.read(row) for row in rows("substitute")]
        self.recipes = Recipes(data.table("recipes"), own, hardware)
        self.recipes.check(own.file)
        self._traits = _read_traits(shipped.table("package"), own.table("package"))
        rules = [rule for row in rows("rule") for rule in read_rules(row, hardware)]
        _check_rule_ids(set(off) - set(shipped.texts("retired-rules")), rules)
        self.codes = {rule.code for rule in rules}
        self.rules = [rule for rule in rules if rule.id not in off]

    def without_rules(self) -> "Knowledge":
        """Return a copy with no rules and no substitutes, which is what an installer knows."""
        plain = copy.copy(self)
        plain.rules = []
        plain.substitutes = []
        return plain

    def traits(self, name: str) -> Traits:
        return self._traits.get(name) or self._traits.get(without_cuda(name), _NO_TRAITS)

    def has_traits_or_recipe(self, name: str) -> bool:
        """Say whether the package has traits or a recipe, which makes GPU code likely."""
        return name in self._traits or name in self.recipes

    def is_for_gpus(self, name: str) -> bool:
        """Say whether the tables or the package's name suggest that it is for GPUs."""
        return self.has_traits_or_recipe(name) or bool(self.toolkit.near_gpus.fullmatch(name))

    def brings_compiler(self, name: str) -> bool:
        """Say whether the package includes its own ptxas, as triton does."""
        return any(compiler.package == name for compiler in self.compilers)


class Rules:
    """The rules in force for one target."""

    def __init__(self, knowledge: Knowledge, target: Target) -> None:
        self._rules = [rule for rule in knowledge.rules if rule.concerns(target)]
        self._by_name: dict[str, list[Rule]] = {}

    def about(self, name: str) -> list[Rule]:
        """Return the rules for any release of a package."""
        if name not in self._by_name:
            self._by_name[name] = [rule for rule in self._rules if rule.package.fullmatch(name)]
        return self._by_name[name]

    def applying_to(self, name: str, version: Version) -> list[Rule]:
        """Return the rules for one release of a package."""
        return [rule.at(version) for rule in self.about(name) if rule.covers(version)]
