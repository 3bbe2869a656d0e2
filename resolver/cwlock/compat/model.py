"""Evidence about a package, and the judgement that comes of it."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple, Protocol

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.binary.facts import Facts, Image, Library
from cwlock.dotted import Dotted
from cwlock.findings import Code, Finding, Remedy, Verdict
from cwlock.knowledge.recipes import Recipe
from cwlock.knowledge.rules import Rule
from cwlock.paths import installed_path
from cwlock.target.names import normalise


class Scanned(NamedTuple):
    """Evidence from reading the package's own files, now or when a catalogue was made.

    `sha256` is empty if it is not known. `shortcut` says why some files were skipped. `location`
    lets the reader scan the rest later, and only the reader understands it.
    """

    facts: Facts
    sha256: str = ""
    shortcut: str = ""
    location: object = None


class Inferred(NamedTuple):
    """Evidence that the package need not be scanned: it has no GPU code, or it is NVIDIA's own.

    `reason` says how that is known. `location` lets the reader scan it after all, if other packages
    in the stack make that necessary.
    """

    reason: str
    location: object = None


class Unread(NamedTuple):
    """The lack of evidence about a package whose files were not scanned, and the `reason`.

    `built_with` is the CUDA release in its build record. If the wheel is `too_large` to scan, the
    judge falls back on tables, or on the GPUs that are `named` in the wheel's list of files.
    """

    reason: str
    built_with: str = ""
    too_large: bool = False
    named: tuple[str, ...] = ()

    @property
    def release(self) -> Dotted | None:
        """`built_with` as a number, or None if it names no CUDA release."""
        return Facts(cuda=self.built_with).release


Evidence = Scanned | Inferred | Unread


class Judgement(NamedTuple):
    """What one package's evidence means for a device.

    `images` are the targets of its core kernels, `built_with` its CUDA release or "cpu" if it says,
    and `majors` the CUDA majors that it can work with. `self_contained` means that it needs no CUDA
    libraries beside it. `loaded` are those of its libraries that would be used.
    """

    verdict: Verdict = "unknown"
    findings: tuple[Finding, ...] = ()
    images: tuple[Image | str, ...] = ()
    built_with: str = ""
    majors: frozenset[int] = frozenset()
    self_contained: bool = True
    loaded: tuple[Library, ...] = ()

    @classmethod
    def missing(cls, name: str, text: str, remedy: Remedy = "") -> "Judgement":
        """Make the judgement of a package with no code for the GPU. See `Finding.about`."""
        return cls("missing", (Finding.about(name, Code.NO_KERNEL_IMAGE, "error", text, remedy),))

    @property
    def release(self) -> Dotted | None:
        """The CUDA release that the package was built with, if it says so."""
        return Dotted.parse(self.built_with) if self.built_with not in ("", "cpu") else None

    @property
    def cuda(self) -> str:
        """The package's CUDA version for display, such as 12.8, 12 or 12/13."""
        return str(self.release or "/".join(map(str, sorted(self.majors))))


class Reach(NamedTuple):
    """What importing the requested packages certainly does with a package.

    `imports` are the packages that it imports in turn. `failed_libraries` are the installed paths
    of those of its libraries that do not load, and without which the import cannot go on.
    """

    is_imported: bool = False
    imports: tuple[str, ...] = ()
    failed_libraries: frozenset[str] = frozenset()

    def fails_at(self, path: str) -> bool:
        """Whether the import fails at the library that has this path in the wheel."""
        return installed_path(path) in self.failed_libraries


class Member(NamedTuple):
    """A package in a stack, with the evidence about it.

    `requested` is false for a package that is only a dependency, whose faults may never show.
    `uploaded` is an ISO time, or empty. `is_pure` says that its wheel is tagged for any platform.
    `requires` are its requirements on this host, and `lines` are all the requirements in its
    metadata. For torch, `known_releases` has the catalogue's facts about its other releases, from
    which the judge can tell which of them an extension links with.
    """

    name: str
    version: Version
    evidence: Evidence
    requires: tuple[Requirement, ...] = ()
    requested: bool = True
    uploaded: str = ""
    size: int = 0
    is_pure: bool = False
    lines: tuple[str, ...] = ()
    judgement: Judgement = Judgement()
    known_releases: Mapping[Version, Facts] = {}
    reach: Reach = Reach()

    @property
    def facts(self) -> Facts | None:
        """What is known of its files, or None if nothing is."""
        if isinstance(self.evidence, Unread):
            return None
        return self.evidence.facts if isinstance(self.evidence, Scanned) else Facts()

    @property
    def libraries(self) -> tuple[Library, ...]:
        """The libraries that a scan found in it. There are none if it was not scanned."""
        return self.evidence.facts.libraries if isinstance(self.evidence, Scanned) else ()

    @property
    def is_unread(self) -> bool:
        """Whether its files were not scanned, and no table tells what they hold."""
        evidence = self.evidence
        if not isinstance(evidence, Unread):
            return False
        is_known_from_table = evidence.too_large and self.judgement.verdict != "unknown"
        return not is_known_from_table

    @property
    def needs(self) -> set[str]:
        """The names of the packages that it requires on this host."""
        return {normalise(requirement.name) for requirement in self.requires}

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


Stack = Mapping[str, Member]


class Bound(NamedTuple):
    """A limit on the version of `provider`, which `consumer` needs but does not declare.

    `text` and `why` describe it to the user. `suits` tests another release of the provider, given
    its facts if those are known without a download; it does no I/O. A bound that is not `certain`
    is only a preference.
    """

    consumer: str
    provider: str
    text: str
    why: str
    suits: Callable[[Version, Facts | None], bool]
    certain: bool


class Fault(NamedTuple):
    """A finding that two packages do not link, and the bounds that would avoid the problem.

    The `broken` libraries are those of the finding's package that do not load because of it.
    """

    finding: Finding
    bounds: tuple[Bound, ...] = ()
    broken: frozenset[Library] = frozenset()


class Weight(Enum):
    """How strictly the solver obeys an objection."""

    FIRM = "the build is never chosen"
    PREFERENCE = "another release is tried first"
    IF_REPLACEABLE = "it holds only if the flavour's own index has the same release"


class Objection(NamedTuple):
    """A reason not to choose a build."""

    code: Code
    reason: str
    remedy: Remedy = ""
    weight: Weight = Weight.FIRM

    @classmethod
    def to_building(cls, cause: str) -> "Objection":
        """Make the objection to a source build that could not produce code for the GPUs."""
        return cls(Code.NO_KERNEL_IMAGE, f"a source build cannot help: {cause}")


class BuildForecast(NamedTuple):
    """What building a package from source will produce.

    `note` explains an `arch` that is not the GPU's own. `sms` and `toolkit` are set only for
    NVIDIA's GPUs. `compiler` names the GPU compiler that the build needs, if it needs one. A build
    `retargets` if it works only once cwlock has replaced the project's fixed list of GPUs.
    """

    arch: str = "cpu"
    verdict: Verdict = "none"
    sms: tuple[int, ...] = ()
    toolkit: Dotted | None = None
    note: str = ""
    compiler: str = ""
    retargets: bool = False


class DeviceJudge(Protocol):
    """The checks that differ between kinds of device. `Judge` makes all the others.

    The default methods suit a device that has no libraries or compiler to check.
    """

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        """Rank a build by how well its version's label suits the device. Lower is better.

        `beside_pypi` says that the build is from an index which is searched in addition to PyPI.
        """

    def judge(self, member: Member) -> Judgement:
        """Judge one package on its own: whether its code loads, and what is wrong with it."""

    def objections(self, member: Member, origin: str) -> Iterator[Objection]:
        """Give the reasons why a build does not belong in a stack for this device.

        `origin` says whose build it is, as in "PyPI's".
        """
        return iter(())

    def review(self, stack: Stack) -> Iterator[Finding]:
        """Find what is wrong with the device itself, or between these packages on it."""

    def faults(self, stack: Stack, is_whole: bool) -> Iterator[Fault]:
        """Find the packages that do not link with the GPU libraries in the stack.

        `is_whole` says that the stack lists every package that will be installed.
        """
        return iter(())

    def needing_scan(self, stack: Stack) -> set[str]:
        """Name the packages that must be scanned, because their names do not tell enough."""
        return set()

    def full_scan_reason(self, stack: Stack, is_whole: bool) -> str:
        """Say what a partial scan of torch cannot show for this device, or return ""."""
        return ""

    def compiler_findings(self, rule: Rule, member: Member, stack: Stack) -> Iterator[Finding]:
        """Apply a rule that has `compiles-with`."""
        return iter(())

    def adapted(self, recipe: Recipe) -> Recipe:
        """Return the recipe with this device's build variables, or else as a CPU build."""
        return recipe.without_cuda()

    def obstacle(self, recipe: Recipe) -> Objection | None:
        """Say why the recipe cannot build for this device, or return None if it can."""

    def plan(self, recipe: Recipe, torch_version: Version | None) -> BuildForecast:
        """Predict what a recipe that has no obstacle will build, given the version of torch."""
        return BuildForecast()
