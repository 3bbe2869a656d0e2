"""Filling a catalogue: chosen releases, and whatever the stacks resolve to."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Facts
from cwlock.compat.rules import traits
from cwlock.compat.toolkit import is_near_gpus
from cwlock.index.catalogue import Catalogue
from cwlock.index.definitions import PYPI
from cwlock.index.lookup import Lookup, last_patches
from cwlock.index.page import File
from cwlock.index.store import Scan, Store
from cwlock.index.workers import Workers
from cwlock.inputs.model import Inputs
from cwlock.solve.problem import Problem, Request
from cwlock.solve.requirements import normalise
from cwlock.solve.solver import GaveUp, Impossible
from cwlock.solve.wants import cutoff
from cwlock.target import request as targets
from cwlock.target.cuda import Dotted
from cwlock.target.model import Target


class Survey:
    """The file is saved after every wheel, so an interrupted survey loses one scan at most."""

    def __init__(
        self, request: Request, catalogue: Catalogue, path: str, say: Callable[[str], None]
    ) -> None:
        self._catalogue = catalogue
        self._path = path
        self._say = say
        self._lock = threading.Lock()
        self._request = request._replace(store=Store(request.store.client, catalogue, self._keep))
        self._lookup = Lookup(request.store.client, request.plan.indexes, request.inputs.bindings)

    def _keep(self, file: File, scan: Scan, *, even_empty: bool = False) -> None:
        with self._lock:
            if scan.sha256 not in self._catalogue.wheels and (even_empty or scan.facts != Facts()):
                self._catalogue.add(file.filename, scan.sha256, scan.facts)
                if scan.facts != Facts():
                    self._catalogue.plain.discard(normalise(file.filename.partition("-")[0]))
                self._catalogue.save(self._path)
                self._say(f"added {file.filename}")

    def add_releases(
        self, requirements: list[Requirement], machines: list[Target], flavours: list[Dotted]
    ) -> None:
        files = {
            file.url: file
            for requirement in requirements
            for machine in machines
            for flavour in flavours
            for file in self._files(requirement, machine, flavour)
        }
        workers, store = Workers(1), self._request.store
        jobs = {url: (lambda file=file: store.scan(file)) for url, file in files.items()}
        for url in reversed(jobs):
            workers.start(url, jobs[url])
        with contextlib.closing(workers):
            for url, file in files.items():
                self._keep(file, workers.result(url, jobs[url]), even_empty=True)

    def _files(self, requirement: Requirement, machine: Target, flavour: Dotted) -> Iterator[File]:
        name, until = (
            normalise(requirement.name),
            cutoff(self._request.inputs.options.exclude_newer),
        )
        matching = [
            listed
            for listed in self._lookup.releases(name, flavour, until)
            if requirement.specifier.contains(listed.version) and listed.wheel(machine)
        ]
        for listed in last_patches(matching):
            public = Version(listed.version.public)
            for build in (listed, *self._lookup.variants(name, str(public), flavour)):
                if file := build.wheel(machine):
                    yield file

    def add_stack(self, inputs: Inputs, target: Target) -> None:
        problem = Problem(self._request._replace(inputs=inputs), target)
        try:
            solution = problem.solve()
        except (Impossible, GaveUp):
            self._say(f"{inputs.described} has no solution for {target}")
            return
        with_code = {
            normalise(name.partition("-")[0])
            for name, facts in self._catalogue.wheels.values()
            if facts != "{}"
        }
        for name, candidate in solution.items():
            member = problem.examiner.members[candidate]
            file = problem.graph.selector.file_or_none(candidate)
            if member.facts != Facts() or not file or name in self._catalogue.plain:
                continue
            near = is_near_gpus(name, member.requires)
            if candidate.source == PYPI and not (near or traits(name) or name in with_code):
                self._catalogue.plain.add(name)
            elif not self._request.store.listed_as_pure(file):
                self._keep(file, Scan(Facts(), problem.examiner.hashes[candidate]), even_empty=True)
        self._catalogue.save(self._path)
        self._say(f"resolved {inputs.described} for {target}")


def stack_targets() -> Iterator[Target]:
    plan = data.table("survey")
    for row in plan["targets"]:
        for python in plan["pythons"]:
            settled = targets.settle({**row, "python": python, "glibc": "2.35"})
            yield targets.possible_targets(settled)[0]
