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
        word = absence.name or absence.module
        name, module = re.escape(word), re.escape(absence.wanted)
        patch = rf"""sys\.modules(\[|\.setdefault\()\s*["']{module}["'](\] *=|,)"""
        if absence.name:
            # The module may go by another name, as numpy goes by np.
            patch += rf"""|(?<!self)(?<!cls)\.{name} *=[^=]|setattr\(\s*[\w.]+,\s*["']{name}["']"""
        for distribution in self._suspects.values():
            if distribution.name == absence.provider:
                continue
            for text in self._site.texts(distribution).values():
                if text and word.encode() in text and re.search(patch.encode(), text):
                    return True
        return False
