"""Names and modules that packages put into other packages, often to stand in for removed ones."""

import re

from cwlock.imports.model import Absence, Distribution
from cwlock.imports.site import Site
from cwlock.imports.values import Module


class Patches:
    """What code has set on objects that may be modules, and what unfollowed code may have."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.names: set[str] = set()
        self._suspects: dict[str, Distribution] = {}

    def suspect(self, module: Module) -> None:
        """Note that some of a package's code may have run without being followed."""
        distribution = module.location.distribution
        if distribution and not module.is_shallow:
            self._suspects[distribution.name] = distribution

    def may_supply(self, absence: Absence) -> bool:
        """Whether the source of one of those packages has a patch for what is absent."""
        if absence.library:
            return False
        word = (absence.name or absence.module).encode()
        for distribution in self._suspects.values():
            patch = _pattern(absence, is_own=distribution.name == absence.provider)
            for text in self._site.texts(distribution).values():
                if text and word in text and patch.search(text):
                    return True
        return False


def _pattern(absence: Absence, *, is_own: bool) -> re.Pattern[bytes]:
    wanted, name = re.escape(absence.wanted), re.escape(absence.name)
    ways = [rf"""sys\.modules(\[|\.setdefault\()\s*["']{wanted}["'](\] *=|,)"""]
    # Another package may know the module by another name, as numpy is known as np.
    owner = re.escape(absence.module.rpartition(".")[2]) if is_own else r"(?!self\b|cls\b)\w+"
    if name:
        ways.append(rf"\b{owner}\.{name} *=[^=]")
        ways.append(rf"""setattr\(\s*(\w+\.)*{owner},\s*["']{name}["']""")
    return re.compile("|".join(ways).encode())
