"""A lock as values."""

import os
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from cwlock.findings import Finding, SetVariable, Verdict
from cwlock.inputs.model import BUILD_FILES, Invocation
from cwlock.target.model import Target
from cwlock.target.spec import TargetSpec

ArtifactKind = Literal["wheels", "sdist", "archive", "vcs", "directory"]


class Artifact(NamedTuple):
    """What a package is installed from. `kind` is its key in PEP 751; `path` starts at the lock."""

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


class BuildPlan(NamedTuple):
    """How a source build is run. `sms` are the architectures that nvcc must know, `requires` the
    packages that the build uses, and `jobs` the variable that limits its parallel jobs. `gcc`
    is the oldest GCC that will do. An `isolated` build gets its tools from the installer.
    """

    arch: str
    sms: tuple[int, ...]
    requires: tuple[str, ...]
    env: Mapping[str, str]
    jobs: str
    job_gb: int
    gcc: int = 0
    isolated: bool = False


class Entry(NamedTuple):
    """A locked package. `source` is the name of the index that served it, or url, git or path."""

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

    @property
    def group(self) -> str:
        return f"build-{self.name}"


class Record(NamedTuple):
    """What a lock remembers of how it was made.

    `typed` is the target as the command line gave it, and `configured` the settings' at that time.
    `name` is the target's name in the settings, and `root` the project's folder as seen from the
    lock's. `watched` maps other files that the lock depends on to what they said.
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


class Lock(NamedTuple):
    """A pylock that cwlock wrote. `environment` is what must be set at run time.

    `declared` are the requirements that a build file among the inputs turned out to hold.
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

    @property
    def root(self) -> str:
        """The project's folder."""
        return os.path.normpath(os.path.join(os.path.dirname(self.path), self.record.root))

    @property
    def requirements(self) -> list[str]:
        stated = (x for x in self.record.requirements if x.rpartition("/")[2] not in BUILD_FILES)
        return [*stated, *self.declared]

    @property
    def requested(self) -> set[str]:
        return {re.split(r"[^\w.-]", line)[0] for line in self.requirements}
