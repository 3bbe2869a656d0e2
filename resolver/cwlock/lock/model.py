"""The typed contents of a lock. docs/lock-format.md describes the file."""

import os
from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from cwlock.dotted import Dotted
from cwlock.findings import Code, Finding, SetVariable, Verdict
from cwlock.inputs.model import BUILD_FILES, Invocation, Part
from cwlock.target.model import Target
from cwlock.target.names import name_in
from cwlock.target.spec import TargetSpec

ArtifactKind = Literal["wheels", "sdist", "archive", "vcs", "directory"]
# The marker of an override that keeps an installer from adding a package.
NOWHERE = "sys_platform == 'never'"
# PEP 751 has default groups and no default extras, so a group of this name stands for those.
DEFAULT_EXTRAS = "default-extras"


class Artifact(NamedTuple):
    """The file, commit or folder that a package is installed from.

    `kind` is its key in PEP 751, and `path` is relative to the lock's folder.
    """

    kind: ArtifactKind
    name: str = ""
    url: str = ""
    path: str = ""
    size: int | None = None
    sha256: str = ""
    revision: str = ""
    commit: str = ""
    subdirectory: str = ""
    editable: bool = False

    @property
    def label(self) -> str:
        """A short name for it: the file's name, the commit or the folder's name."""
        return self.name or self.commit or (self.url or self.path).rpartition("/")[2]


class BuildPlan(NamedTuple):
    """How a package is built from source.

    `sms` are the architectures that nvcc must support, and `requires` are the packages that the
    build uses. `jobs` names the variable that limits its parallel jobs, each of which needs
    `job_gb` of memory. `gcc` is the oldest GCC that works. An `isolated` build gets its tools
    from the installer.

    A build with `per_file` architectures chooses them for each file itself. One that `retargets`
    is for a GPU that its own fixed list lacks, so it works only through cwlock's nvcc launcher.
    One that needs a `full_toolkit` links libraries that the locked toolkit does not have.
    """

    arch: str
    sms: tuple[int, ...]
    requires: tuple[str, ...]
    env: Mapping[str, str]
    jobs: str
    job_gb: int
    gcc: int = 0
    isolated: bool = False
    per_file: bool = False
    retargets: bool = False
    full_toolkit: bool = False


class Tool(NamedTuple):
    """A wheel that one package's build uses, and that is not installed into the environment."""

    name: str
    version: str
    artifact: Artifact


class LockedToolkit(NamedTuple):
    """A small CUDA toolkit that can be fetched.

    `source` is pypi or conda-forge. The `files` have names and hashes, and no addresses.
    """

    release: Dotted
    source: str
    newest_gcc: int
    files: tuple[Artifact, ...]


class LockedBase(NamedTuple):
    """The environment that a lock is laid over, and the versions that it takes from there."""

    place: str
    packages: Mapping[str, str]


class Entry(NamedTuple):
    """A locked package. `source` is the name of the index that served it, or url, git or path.

    `parts` are the extras and groups that need it. It is empty if every install does. `tools`
    are those of its build's tools that the environment does not supply.
    """

    name: str
    version: str
    artifact: Artifact
    source: str
    verdict: Verdict
    action: str = "wheel"
    index_url: str = ""
    cuda: str = ""
    kernels: str = ""
    needs: tuple[str, ...] = ()
    build: BuildPlan | None = None
    parts: tuple[Part, ...] = ()
    is_from_nightly_index: bool = False
    tools: tuple[Tool, ...] = ()

    @property
    def group(self) -> str:
        """The dependency group through which the install script asks for this source build."""
        return f"build-{self.name}"

    @property
    def is_on_lasting_index(self) -> bool:
        """Whether its index will go on listing the file. A nightly index drops old builds."""
        return bool(self.index_url) and not self.is_from_nightly_index


class Record(NamedTuple):
    """What a lock remembers of how it was made.

    `typed` is the target as the flags gave it, and `configured` is the target that the settings
    had at that time. `name` is the target's name in the settings, and `root` is the project's
    folder relative to the lock's. `watched` maps .python-version to the version in it, and each
    local project to a digest of its requirements. `parts` is a digest of which extra or group asks
    for which requirement.
    """

    digest: str = ""
    requirements: tuple[str, ...] = ()
    invocation: Invocation = Invocation()
    typed: TargetSpec = TargetSpec()
    configured: TargetSpec = TargetSpec()
    name: str = ""
    root: str = os.curdir
    watched: Mapping[str, str] = {}
    indexes: tuple[str, ...] = ()
    parts: str = ""


class Lock(NamedTuple):
    """A pylock.toml that cwlock wrote.

    `environment` has the variables that must be set at run time, and `libraries` has the folders
    in site-packages that the loader must search. `seal` is a checksum of the content, and
    `is_untouched` says that it still matches. `declared` are the requirements that were read from
    a build file among the inputs. `parts` says of each extra and group whether it is installed by
    default. `omitted` are the packages that `narrowed` left out, for the `chosen_parts`. `toolkits`
    are for the builds, and for the programs in `environment`.
    """

    path: str
    target: Target
    entries: tuple[Entry, ...]
    findings: tuple[Finding, ...] = ()
    environment: tuple[SetVariable, ...] = ()
    overrides: tuple[str, ...] = ()
    skipped_indexes: tuple[str, ...] = ()
    record: Record = Record()
    written_by: str = ""
    seal: str = ""
    is_untouched: bool = True
    declared: tuple[str, ...] = ()
    parts: Mapping[Part, bool] = {}
    libraries: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    chosen_parts: Set[Part] | None = None
    toolkits: tuple[LockedToolkit, ...] = ()
    base: LockedBase | None = None

    @property
    def is_from_version_0_1(self) -> bool:
        """Whether cwlock 0.1 wrote it, which did not record the extras and groups of a package."""
        return self.written_by.startswith("0.1.")

    @property
    def predates_version_0_3(self) -> bool:
        """Whether cwlock 0.2 or earlier wrote it, which ignored uv's workspaces and exclusions."""
        return self.written_by.startswith(("0.1.", "0.2."))

    @property
    def left_out(self) -> frozenset[str]:
        """The optional packages that had no build for the target."""
        return frozenset(f.package or "" for f in self.findings if f.code == Code.LEFT_OUT)

    @property
    def default_parts(self) -> set[Part]:
        """The extras and groups that are installed by default."""
        return {part for part, is_taken in self.parts.items() if is_taken}

    def version_of(self, name: str) -> str:
        """The version of a package in the lock or in its base, or an empty string."""
        own = (entry.version for entry in self.entries if entry.name == name)
        return next(own, self.base.packages.get(name, "") if self.base else "")

    def narrowed(self, parts: Set[Part]) -> "Lock":
        """Return the lock with only the packages that an install of these parts needs."""
        taken = tuple(e for e in self.entries if not e.parts or not parts.isdisjoint(e.parts))
        omitted = {entry.name for entry in self.entries} - {entry.name for entry in taken}
        return self._replace(entries=taken, omitted=tuple(sorted(omitted)), chosen_parts=parts)

    @property
    def root(self) -> str:
        """The project's folder."""
        return os.path.normpath(os.path.join(os.path.dirname(self.path), self.record.root))

    @property
    def requirements(self) -> list[str]:
        """The user's requirements. A build file among them is replaced by what it requires."""
        lines = self.record.requirements
        stated = [line for line in lines if line.rpartition("/")[2] not in BUILD_FILES]
        return [*stated, *self.declared]

    @property
    def requested(self) -> set[str]:
        """The names of the packages that the user asked for."""
        return {name_in(line.removeprefix("-e ")) for line in self.requirements}
