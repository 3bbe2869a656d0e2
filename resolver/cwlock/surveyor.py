"""Scanning releases, and what stacks resolve to, into a catalogue."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator

from packaging.requirements import Requirement

from cwlock import solve
from cwlock.binary.facts import Facts
from cwlock.compat.model import Member, Scanned, Unread
from cwlock.evidence.catalogue import Catalogue
from cwlock.evidence.reader import Reader
from cwlock.evidence.services import Services
from cwlock.index.dates import days_between
from cwlock.index.filenames import project_of
from cwlock.index.lookup import cutoff, last_patches
from cwlock.index.model import PYPI
from cwlock.index.page import File
from cwlock.index.workers import Workers
from cwlock.inputs.model import Inputs
from cwlock.target.host import LINUX_X86, Host
from cwlock.target.markers import Environment
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec

_LINUX = TargetSpec.parse({"platform": LINUX_X86.name, "glibc": "2.39"}).host()
_TWO_YEARS = 730
_POPULAR_AT_ONCE = 3


def _is_notable(facts: Facts | None) -> bool:
    """Whether facts need a row. A plain project is read when its marks or headers matter."""
    return facts is None or facts._replace(marks=(), headers=None, search_paths=None) != Facts()


def _has_new_facts(facts: Facts, before: Facts) -> bool:
    """Whether a scan has the kinds of facts that an older cwlock did not record in its row."""
    return facts.search_paths is not None and before.search_paths is None


class Surveyor:
    """Adds to a catalogue. It saves after each wheel, so an interruption loses one scan at most."""

    def __init__(
        self,
        services: Services,
        inputs: Inputs,
        catalogue: Catalogue,
        path: str,
        say: Callable[[str], None],
    ) -> None:
        self.catalogue = catalogue
        self._path = path
        self._say = say
        self._lock = threading.Lock()
        reader = Reader(
            services.client, catalogue, services.knowledge, services.plan.pypi, on_scan=self._keep
        )
        self._services = services._replace(reader=reader)
        self._lookup = services.lookup(inputs)
        self._cutoff = cutoff(inputs.options.exclude_newer)

    def _keep(self, file: File, scan: Scanned, *, even_empty: bool = False) -> None:
        with self._lock:
            before = self.catalogue.find(file.filename, scan.sha256)
            is_better = not before or before.unlinked or _has_new_facts(scan.facts, before)
            if is_better and (even_empty or _is_notable(scan.facts)):
                self.catalogue.add(file.filename, scan.sha256, scan.facts)
                if _is_notable(scan.facts):
                    self.catalogue.plain.discard(project_of(file.filename))
                self.catalogue.save(self._path)
                self._say(f"added {file.filename}")

    def files(
        self,
        requirements: list[Requirement],
        hosts: list[Host],
        flavours: list[str],
        *,
        every_patch: bool = False,
    ) -> Iterator[File]:
        """One wheel of each release, for the host's Python if there is one."""
        for host, flavour in itertools.product(hosts, flavours):
            for requirement in Environment(host).applying(tuple(map(str, requirements))):
                name = normalise(requirement.name)
                matching = [
                    listed
                    for listed in self._lookup.releases(name, flavour, self._cutoff)
                    if requirement.specifier.contains(listed.version, prereleases=False)
                    and not listed.index.nightly
                    and listed.wheel(host, any_python=True)
                ]
                for listed in matching if every_patch else last_patches(matching):
                    builds = (listed, *self._lookup.variants(name, listed.version.public, flavour))
                    wheels = (b.wheel(host) or b.wheel(host, any_python=True) for b in builds)
                    yield from filter(None, wheels)

    def add_files(self, files: Iterable[File]) -> None:
        jobs = {file: functools.partial(self._services.reader.scanned, file) for file in files}
        with contextlib.closing(Workers(1)) as workers:
            for file in reversed(jobs):
                workers.start(file, jobs[file])
            for file, job in jobs.items():
                if isinstance(found := workers.result(file, job), Scanned):
                    self._keep(file, found, even_empty=True)
                elif not isinstance(found, Unread):
                    self._keep(file, Scanned(Facts(), file.sha256), even_empty=True)

    def add_stack(self, inputs: Inputs, spec: TargetSpec) -> None:
        """Resolve a stack, and add each wheel with native code that is read on the way.

        The projects in the solution that have none are listed as plain.
        """
        problem = solve.Problem(inputs, spec, may_raise_driver=not (spec.cuda or spec.driver))
        (outcome,) = solve.resolve(self._services, [problem])
        if not outcome.packages:
            self._say(f"{inputs.described} has no solution for {spec.targets()[0]}")
            return
        for entry, member, file in outcome.packages:
            if _is_notable(member.facts) or not (file and file.is_wheel):
                continue
            if entry.source == PYPI and self._is_plain(member):
                self.catalogue.plain.add(entry.name)
            elif isinstance(member.evidence, Scanned):
                self._keep(file, member.evidence, even_empty=True)
        self.catalogue.save(self._path)
        self._say(f"resolved {inputs.described} for {outcome.target}")

    def add_popular(self, names: Iterable[str]) -> None:
        """List as plain those projects that have no GPU code now, and had none two years ago."""
        jobs = {name: functools.partial(self._was_plain, name) for name in names}
        with contextlib.closing(Workers(_POPULAR_AT_ONCE)) as workers:
            for name, job in jobs.items():
                workers.start(name, job)
            self.catalogue.plain.update([n for n, job in jobs.items() if workers.result(n, job)])
        self.catalogue.save(self._path)

    def _was_plain(self, name: str) -> bool:
        wheels = self._linux_wheels(name)
        if not (newest := next(wheels, None)):
            return False
        earlier = (w for w in wheels if days_between(w.uploaded, newest.uploaded) > _TWO_YEARS)
        files, environment = self._services.reader.files, Environment(_LINUX)
        if not self._may_be_plain(name, environment.readable(files.metadata(newest).requires)):
            return False
        return self._has_no_gpu_code(name, [newest, *itertools.islice(earlier, 1)])

    def _is_plain(self, member: Member) -> bool:
        """Whether a project holds no GPU code. Its newest Linux wheel would be the first to."""
        if not self._may_be_plain(member.name, member.requires):
            return False
        newest = itertools.islice(self._linux_wheels(member.name), 1)
        return self._has_no_gpu_code(member.name, newest)

    def _may_be_plain(self, name: str, requires: Iterable[Requirement]) -> bool:
        knowledge = self._services.knowledge
        is_near = knowledge.toolkit.may_gain_gpu_code(name, requires)
        return not (is_near or knowledge.has_traits_or_recipe(name) or not self._services.plan.pypi)

    def _linux_wheels(self, name: str) -> Iterator[File]:
        """One wheel of each of a project's releases, the newest first."""
        releases = (r for r in self._lookup.releases(name, "") if not r.version.is_prerelease)
        return filter(None, (release.wheel(_LINUX, any_python=True) for release in releases))

    def _has_no_gpu_code(self, name: str, wheels: Iterable[File]) -> bool:
        """Whether neither these wheels have any, nor those that the catalogue already holds."""
        if name in self.catalogue.plain:
            return True
        for wheel in wheels:
            self._services.reader.scanned(wheel)
        rows = self.catalogue.of_project(name).values()
        return not any(_is_notable(self.catalogue.facts(row)) for row in rows)
