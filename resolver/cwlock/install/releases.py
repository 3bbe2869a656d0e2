"""Asking the project's indexes which other releases an environment could have."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock import solve
from cwlock.binary.archive import Archive
from cwlock.evidence.services import Services
from cwlock.index.lookup import Listed, cutoff
from cwlock.index.page import File
from cwlock.inputs.model import Line
from cwlock.install.owners import modules_in, provides
from cwlock.solve import Problem
from cwlock.target.model import Target
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec

_ORIGIN = "cwlock verify"


def line_of(requirement: str) -> Line:
    return Line(normalise(Requirement(requirement).name), requirement, _ORIGIN)


class Change(NamedTuple):
    """A release that a resolve would bring in. `file` is None if it has no wheel."""

    name: str
    version: Version
    file: File | None


class Solution(NamedTuple):
    """What a resolve would lock. `cuda` is set if that needs another CUDA release than now."""

    packages: tuple[Change, ...] = ()
    cuda: str = ""


class Releases:
    """`problem` is the one that the environment solves, with the environment's versions as pins.

    `is_cuda_open` says that the user did not choose its CUDA release.
    """

    def __init__(
        self, services: Services, problem: Problem, target: Target, *, is_cuda_open: bool
    ) -> None:
        self.services, self.problem, self.target = services, problem, target
        self._targets = [problem.target]
        if is_cuda_open and problem.target.cuda:
            # An older torch is often built only for an older CUDA.
            self._targets.append(problem.target._replace(cuda=None))
        self._lookup = services.lookup(problem.inputs)
        self.listed = functools.cache(self._listed)

    def _listed(self, name: str) -> dict[Version, Listed]:
        """A package's stable releases that have a wheel for this machine, oldest first."""
        until = cutoff(self.problem.inputs.options.exclude_newer)
        found: dict[Version, Listed] = {}
        for listed in self._lookup.releases(name, self.target.device.tag, until):
            wheel = None if listed.version.is_prerelease else listed.wheel(self.target.host)
            if wheel and not wheel.yanked:
                found.setdefault(Version(listed.version.public), listed)
        return dict(sorted(found.items()))

    def uploaded(self, name: str, version: Version) -> str:
        """When a release came out, as an ISO time. It is empty if no index tells."""
        releases = self._lookup.releases(name, self.target.device.tag)
        same = (each for each in releases if Version(each.version.public) == version)
        return next(filter(None, (each.release.uploaded for each in same)), "")

    def newest_on(self, name: str, moment: str) -> Version | None:
        dated = ((v, listed.release.uploaded) for v, listed in self.listed(name).items())
        return max((v for v, uploaded in dated if uploaded and uploaded <= moment), default=None)

    def solution(self, requirements: list[str], held: list[str]) -> Solution:
        """What `cwlock resolve` would lock with these requirements and constraints added.

        It has no packages if there is no solution.
        """
        inputs = self.problem.inputs
        inputs = inputs._replace(
            requirements=(*inputs.requirements, *map(line_of, requirements)),
            constraints=(*inputs.constraints, *map(line_of, held)),
            parts={},
        )
        for target in self._targets:
            problem = self.problem._replace(inputs=inputs, target=target)
            (outcome,) = solve.resolve(self.services, [problem])
            if outcome.packages:
                packages = tuple(
                    Change(entry.name, member.version, file if file and file.is_wheel else None)
                    for entry, member, file in outcome.packages
                )
                cuda = TargetSpec.of(outcome.target).cuda
                return Solution(packages, "" if cuda == self.problem.target.cuda else str(cuda))
        return Solution()

    def brought_by(self, name: str, version: Version) -> Mapping[str, Version]:
        """What an installer would have installed with a release, on the day that it came out."""
        if not (uploaded := self.uploaded(name, version)):
            return {}
        inputs = self.problem.inputs
        inputs = inputs._replace(
            options=inputs.options._replace(exclude_newer=uploaded[:10], nightly=()),
            requirements=(line_of(f"{name}=={version}"),),
            constraints=(),
            overrides=(),
            parts={},
        )
        return solve.installer_choice(self.services, inputs, self.target, {}, names_flavour=False)

    def has_module(self, name: str, version: Version, module: str) -> bool:
        """Whether the release's wheel lists the module. Only its zip directory is fetched."""
        listed = self.listed(name).get(Version(version.public))
        if not (listed and (wheel := listed.wheel(self.target.host))):
            return False

        def is_listed(archive: Archive) -> bool:
            return provides(modules_in(member.filename for member in archive.members), module)

        return bool(self.services.reader.files.from_archive(f"has {module}", wheel, is_listed))
