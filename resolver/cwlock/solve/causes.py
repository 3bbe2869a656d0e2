"""Why an edge exists. These values serve the solver's proofs, the messages and `why` alike."""

from typing import NamedTuple

from cwlock.findings import Remedy
from cwlock.knowledge.rules import Rule
from cwlock.solve.candidates import Candidate
from cwlock.solve.search import ABSENT, Edge

# The codes of rejections that have nothing to do with GPUs.
NO_FILE = "no-file"
YANKED = "yanked"
# A candidate that stands only for a possibility, and is not worth a word.
HYPOTHETICAL = "unreal"


class Preference(NamedTuple):
    """A demand that may hold back the packages it is `about`, and gives way to any other.

    It gives way only once that other has fallen `days` behind.
    """

    key: str
    about: frozenset[str]
    days: float = 0


class Rejection(NamedTuple):
    """Why a candidate cannot be had. `reason` omits the version, so that releases can share it."""

    candidate: Candidate
    code: str
    reason: str
    remedy: Remedy = ""
    rule: Rule | None = None
    preference: Preference | None = None


class Need(NamedTuple):
    """A requirement of `parent`, or with None of the user's.

    `why` is its origin or a rule's reason.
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
    preference: Preference | None = None
    remedy: Remedy = ""

    def edge(self) -> Edge:
        return Edge(self.name, self.allowed | ABSENT if self.optional else self.allowed, self)


class Limit(NamedTuple):
    """A bound that the search set itself."""

    name: str
    allowed: int
