"""What the solver's functions return."""

from typing import NamedTuple

from packaging.version import Version

from cwlock.compat.imports import Shortfall
from cwlock.compat.model import Evidence, Member
from cwlock.findings import Finding, SetVariable
from cwlock.index.page import File
from cwlock.inputs.model import Part
from cwlock.lock.model import Artifact, Entry
from cwlock.paths import relative_path
from cwlock.target.model import Target


class ResolvedPackage(NamedTuple):
    """A chosen package: its entry for the lock, the evidence about it, and its file, if any."""

    entry: Entry
    member: Member
    file: File | None

    def entry_in(self, folder: str) -> Entry:
        """The entry for a lock in `folder`, from which the paths in a lock start."""

        def moved(artifact: Artifact) -> Artifact:
            path = relative_path(artifact.path, folder) if artifact.path else ""
            return artifact._replace(path=path)

        tools = tuple(tool._replace(artifact=moved(tool.artifact)) for tool in self.entry.tools)
        return self.entry._replace(artifact=moved(self.entry.artifact), tools=tools)


class Outcome(NamedTuple):
    """The answer for one target. With no solution, `packages` is empty and a finding says why."""

    target: Target
    packages: tuple[ResolvedPackage, ...]
    findings: tuple[Finding, ...]
    # The findings that the lock stores. No later release upstream can change these.
    stored_findings: tuple[Finding, ...] = ()
    # The name of each index that could not be reached, with the cause.
    skipped_indexes: tuple[tuple[str, str], ...] = ()
    # The variables that must be set at run time, and the folders that the loader must search.
    environment: tuple[SetVariable, ...] = ()
    libraries: tuple[str, ...] = ()
    # The overrides with which an installer that reads metadata accepts these versions.
    overrides: tuple[str, ...] = ()
    # The requirements that a setup.py among the inputs turned out to have.
    declared: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()


class ImportCure(NamedTuple):
    """What an import lacks, with the releases or the package that would supply it, if any."""

    shortfall: Shortfall
    remedy: str


class Reasons(NamedTuple):
    """Why a lock has a package at its version."""

    # Each package that needs it, or the empty name for the user, with its requirement.
    needed_by: tuple[tuple[str, str], ...]
    # Each newer release, with the reason why it was not chosen.
    passed_over: tuple[tuple[Version, str], ...]
    evidence: Evidence
