"""Why an edge exists. These values serve the solver's proofs, the messages and `why` alike."""

from typing import NamedTuple

from cwlock.compat.rules import Rule
from cwlock.solve.candidates import Candidate
from cwlock.solve.solver import ABSENT, Edge

# The codes of rejections that have nothing to do with GPUs.
NO_FILE = "no-file"
YANKED = "yanked"
# A candidate that stands only for a possibility, and is not worth a word.
UNREAL = "unreal"


class Soft(NamedTuple):
    """A wish. It may hold back the packages it is `about`, and gives way to any other."""

    key: str
    about: frozenset[str]


class Rejection(NamedTuple):
    """`reason` leaves the version out, so that releases with one reason can share a line."""

    candidate: Candidate
    code: str
    reason: str
    hint: str = ""
    rule: Rule | None = None
    soft: Soft | None = None


class Need(NamedTuple):
    """`parent` is None for what the user wrote. `why` is the origin, or a rule's reason.

    `allowed` are the candidates that match, as the solver counts them. An `optional` need bounds
    a package without bringing it in.
    """

    parent: Candidate | None
    name: str
    text: str
    allowed: int
    why: str = ""
    optional: bool = False
    rule: Rule | None = None
    soft: Soft | None = None

    def edge(self) -> Edge:
        return Edge(self.name, self.allowed | ABSENT if self.optional else self.allowed, self)


class Limit(NamedTuple):
    """A bound that the search set itself."""

    name: str
    allowed: int
