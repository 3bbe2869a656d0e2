"""Why an edge of the graph exists. The engine's proofs consist of these, and messages cite them."""

from enum import Enum
from typing import NamedTuple

from packaging.version import Version

from cwlock.findings import Code, Remedy
from cwlock.knowledge.rules import Rule
from cwlock.solve.candidates.candidate import Candidate, Solution
from cwlock.solve.engine.search import ABSENT, Edge

# These codes are for rejections that have nothing to do with GPUs.
NO_FILE = "no-file"
YANKED = "yanked"
# This one is for a candidate that only stood for a possibility. Messages leave it out.
HYPOTHETICAL = "hypothetical"
# Another release of CUDA may cure a rejection with one of these codes.
DEPENDING_ON_CUDA = (
    Code.CUDA_MISMATCH,
    Code.CPU_ONLY,
    Code.NO_KERNEL_IMAGE,
    Code.DRIVER_TOO_OLD,
    Code.PTX_TOO_NEW,
)


class SoftKind(Enum):
    """The kinds of soft constraint. policy/soft_constraints.py has the order of giving up."""

    RULE = "a rule that only warns is obeyed"
    LINK = "all of a package's libraries link, and not only the essential ones"
    NO_FILE_CLASH = "two packages that install the same files are not both taken"
    SAME_CUDA_MAJOR = "a package is built for the target's major version of CUDA"
    FLAVOUR_BUILD = "the build from the flavour's own index replaces PyPI's"
    SHARED_TOOL = "a build's tool is locked at a release that suits the build, and not apart"
    NO_NEW_SDIST = "no sdist is built for a release that has no wheel"
    PREBUILT_WHEEL = "a third party's prebuilt wheel replaces a source build"
    IMPORTS = "every module and name that an import needs is there"
    SOURCE_COMPILES = "the headers of torch accept the C++ standard that a source compiles as"
    STABLE_RELEASE = "a stable release is taken, and not a pre-release"


class SoftConstraint(NamedTuple):
    """A constraint that is dropped if it costs too much. `kind` and `subject` identify it.

    It may keep the packages in `may_hold_back` at old releases for as long as it likes.
    """

    kind: SoftKind
    subject: str
    may_hold_back: frozenset[str] = frozenset()


class Rejection(NamedTuple):
    """Why a candidate cannot be chosen. `reason` omits the version, so releases can share it."""

    candidate: Candidate
    code: str
    reason: str
    remedy: Remedy = ""
    rule: Rule | None = None
    soft: SoftConstraint | None = None


class Dependency(NamedTuple):
    """A requirement of `parent` on the package `name`. The user's own have no parent."""

    parent: Candidate | None
    name: str
    # The requirement as messages show it.
    text: str
    # The mask of the candidates that meet it.
    allowed: int
    # Where it was written, or the reason for it.
    why: str = ""
    # A constraint bounds a package without bringing it in.
    is_constraint: bool = False
    # True if it comes from what the files hold, such as symbols or imports, and not from metadata.
    is_link: bool = False
    rule: Rule | None = None
    soft: SoftConstraint | None = None
    remedy: Remedy = ""

    @property
    def has_specifier(self) -> bool:
        return self.text != self.name

    def edge(self) -> Edge:
        return Edge(self.name, self.allowed | ABSENT if self.is_constraint else self.allowed, self)


class Hold(NamedTuple):
    """Why the package `name` stays below the release `barred`, for as long as `other` is chosen."""

    name: str
    barred: Version
    other: Candidate | None
    reason: str
    is_for_link: bool = False

    def applies_to(self, solution: Solution) -> bool:
        chosen, other = solution.get(self.name), self.other
        if other and (other.name not in solution or solution[other.name].public != other.public):
            return False
        return chosen is not None and chosen.public < self.barred


class SearchBound(NamedTuple):
    """A bound that the search set itself, such as the width of the age window."""

    name: str
    allowed: int


class Refused(Exception):
    """Raised while choosing a candidate's file, when there is none to use."""

    def __init__(self, code: str, reason: str, remedy: Remedy = "") -> None:
        super().__init__(code, reason, remedy)


def soft_part(cause: object) -> SoftConstraint | None:
    """The soft constraint that a cause rests on, if it rests on one."""
    return cause.soft if isinstance(cause, Dependency | Rejection) else None
