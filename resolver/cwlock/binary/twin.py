"""Knowing one build in two wheels, such as those for two Pythons, by the sizes of its files."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from zipfile import ZipInfo

from cwlock.binary.facts import Facts, Library
from cwlock.binary.symbols import Exports

_PYTHON = re.compile(r"(?<=\.cpython-3)\d+t?|(?<=\.cp3)\d+t?|\+[\w.]+(?=\.data/)")


def _place(path: str) -> str:
    """A path, less what names a Python or a flavour."""
    return _PYTHON.sub("", path)


class Twin(NamedTuple):
    """The `facts` of another wheel, and the members of this one that are `alike` in size."""

    facts: Facts
    alike: frozenset[ZipInfo]

    @classmethod
    def among(cls, others: Iterable[Facts], members: list[ZipInfo]) -> "Twin | None":
        """The one that spares the most."""
        twins = (
            cls(facts, frozenset(m for m in members if m.file_size in facts.sizes))
            for facts in others
            if not (facts.loose or facts.unlinked or facts.sampled)
        )
        return max((twin for twin in twins if twin.alike), key=lambda t: t.spared, default=None)

    @property
    def spared(self) -> int:
        return sum(member.compress_size for member in self.alike)

    def has_record_of(self, own: Facts) -> bool:
        return (own.cuda, own.framework) == (self.facts.cuda, self.facts.framework)

    def completing(self, own: Facts) -> Facts | None:
        """The whole wheel's facts, from those of the members that are not alike.

        None if those show another build after all.
        """
        twin, paths = self.facts, {_place(m.filename): m.filename for m in self.alike}
        theirs = {_place(library.path): library for library in twin.libraries}
        libraries = [
            library._replace(path=paths[place])
            for place, library in theirs.items()
            if place in paths
        ]
        for library in own.libraries:
            other = theirs.get(_place(library.path))
            if not (other and self._is_counterpart(library, other)):
                return None
            libraries.append(
                library._replace(
                    imports=other.imports, uses=tuple(sorted({*library.uses, *other.uses}))
                )
            )
        is_same = len(libraries) == len(theirs) and own.marks in ((), twin.marks) and not own.loose
        if not (is_same and self.has_record_of(own)):
            return None
        return twin._replace(
            libraries=tuple(sorted(libraries, key=lambda library: library.path)),
            compilers=tuple(sorted((dict(twin.compilers) | dict(own.compilers)).items())),
            exports=Exports.union(filter(None, (twin.exports, own.exports))),
            sizes=tuple(sorted({*own.sizes, *(member.file_size for member in self.alike)})),
        )

    def _is_counterpart(self, library: Library, other: Library) -> bool:
        """Its imports still include those that the unread members define."""
        exports, further = self.facts.exports, set(library.imports) - set(other.imports)
        return (
            (library.needs, dict(library.kinds).keys()) == (other.needs, dict(other.kinds).keys())
            and set(other.imports) <= set(library.imports)
            and all(exports and exports.supplies(symbol) for symbol in further)
        )
