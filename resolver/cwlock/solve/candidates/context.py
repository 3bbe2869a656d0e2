"""What every step of the resolution for one target reads."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from packaging.version import Version

from cwlock.compat.judge import Judge
from cwlock.evidence.services import Services
from cwlock.index.model import Index
from cwlock.index.registry import LockedIndexes, Registry
from cwlock.solve.candidates.root_requirements import RootRequirements
from cwlock.solve.candidates.substitutes import Substitutes
from cwlock.solve.problem import Problem
from cwlock.target.markers import Environment
from cwlock.target.model import Target


class Attempt(NamedTuple):
    """A problem, with the variations that the solver's own loops make on it."""

    services: Services
    problem: Problem
    # The versions that other targets have. They are preferred, after the pins.
    shared: Mapping[str, Version] = {}
    # Versions to keep, or else to move to the nearest newer release and not to the newest.
    near: Mapping[str, Version] = {}
    # Packages that are there already, and are left out of the answer. A version may be unknown.
    installed: Mapping[str, Version | None] = {}
    # The optional packages that this attempt does without.
    left_out: frozenset[str] = frozenset()
    # The names of the indexes that this attempt does not ask.
    unused_indexes: frozenset[str] = frozenset()
    # True if the answer is for a lock, whose sources must build. An installer does not look.
    plans_builds: bool = False


class Context:
    """An attempt on one target, with the user's requirements read and the indexes chosen."""

    def __init__(self, attempt: Attempt, target: Target) -> None:
        services, problem = attempt.services, attempt.problem
        self.attempt = attempt
        self.services = services
        self.problem = problem
        self.target = target
        self.knowledge = services.knowledge
        self.reader = services.reader
        self.judge = Judge(target, self.knowledge)
        self.environment = Environment(target.host)
        self.substitutes = Substitutes(
            problem.inputs, self.knowledge, target.device, attempt.left_out
        )
        self.roots = RootRequirements(services, problem, self.environment, self.substitutes)
        indexes = services.plan.indexes_for(target)
        indexes = [index for index in indexes if index.name not in attempt.unused_indexes]
        self.registry = Registry(
            services.client,
            indexes,
            target.device.tag,
            self.roots.bindings,
            self._locked_indexes(),
            self._nightly_commits(indexes),
        )
        for name in self.roots.requested:
            self.registry.add_suites(name, functools.partial(self.roots.allows, name))

    def _locked_indexes(self) -> LockedIndexes:
        lock = self.problem.previous
        if lock is None:
            return LockedIndexes()
        sources = {entry.name: entry.source for entry in lock.entries}
        is_same_flavour = lock.target.device.tag == self.target.device.tag
        return LockedIndexes(frozenset(sources.values()), sources if is_same_flavour else {})

    def _nightly_commits(self, indexes: list[Index]) -> dict[str, str]:
        """The commit of each nightly that the user named by one, in full if the lock has it."""
        commits = {name: commit for name, commit in self.roots.nightly.items() if commit}
        locked = self.problem.previous.entries if self.problem.previous else ()
        for entry in (entry for entry in locked if entry.name in commits):
            for index in indexes:
                if (whole := index.commit_in(entry.artifact.url)).startswith(commits[entry.name]):
                    commits[entry.name] = whole
        return commits
