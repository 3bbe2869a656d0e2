"""Filling and querying a catalogue."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Unpack

from packaging.requirements import Requirement

from cwlock import data
from cwlock.api.options import Options, parsed
from cwlock.api.session import Session
from cwlock.binary.facts import Facts
from cwlock.compat.model import Scanned
from cwlock.dotted import cuda_tag
from cwlock.evidence.catalogue import Catalogue, paths_in_use
from cwlock.evidence.reader import Reader
from cwlock.index.definitions import PYPI
from cwlock.index.lookup import Listed, last_patches
from cwlock.index.page import File, identify
from cwlock.index.workers import Workers
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs
from cwlock.knowledge.stacks import stacks
from cwlock.solve.request import Request
from cwlock.solve.resolver import Resolver
from cwlock.solve.search import GaveUp, Impossible
from cwlock.target.host import Host
from cwlock.target.markers import normalise, parse_typed, pins_exactly
from cwlock.target.model import Target
from cwlock.target.spec import TargetSpec, parse_cuda

_GLIBC = {"glibc": "2.35"}


class Scope(NamedTuple):
    """What to catalogue. What is left empty is as in survey.toml, whose stacks then count too."""

    requirements: Sequence[str]
    platforms: Sequence[str]
    python: str
    flavours: Sequence[str]


def fill(
    session: Session,
    path: str,
    scope: Scope,
    say: Callable[[str], None],
    **options: Unpack[Options],
) -> tuple[Catalogue, int]:
    """The catalogue at `path`, and the number of wheels that it has gained."""
    plan, settings = data.table("survey"), session.settings()
    invocation, toolkits = parsed(options, session, settings)[1], settings.hardware.toolkits
    catalogue = Catalogue([path] if os.path.exists(path) else [])
    before = len(catalogue.wheels)
    requirements = list(map(parse_typed, scope.requirements or plan.texts("releases")))
    hosts = [
        TargetSpec.parse({**_GLIBC, "platform": platform, "python": scope.python}).host()
        for platform in scope.platforms or plan.texts("platforms")
    ]
    releases = map(parse_cuda, scope.flavours or plan.texts("flavours"))
    flavours = [cuda_tag(toolkits.flavour_for(release)) for release in releases]
    inputs = collect(invocation, settings, session.folder, locking=False)
    with session.opened(inputs, settings, refresh=True) as request:
        survey = _Survey(request, catalogue, path, say)
        survey.add_releases(requirements, hosts, flavours)
        rows = [
            {**r.data, "python": p} for r in plan.tables("targets") for p in plan.texts("pythons")
        ]
        targets = [TargetSpec.parse(row | _GLIBC).targets()[0] for row in rows]
        for stack in () if scope.requirements else stacks(settings.table):
            inputs = collect(invocation._replace(stack=stack), settings, session.folder)
            for target in targets:
                if any(host.platform == target.host.platform for host in hosts):
                    survey.add_stack(inputs, target)
    catalogue.save(path)
    return catalogue, len(catalogue.wheels) - before


class Row(NamedTuple):
    """A catalogued wheel, and the targets of its kernels."""

    filename: str
    sha256: str
    cuda: str
    targets: list[str]


def query(
    session: Session, path: str | None, requirements: Sequence[str]
) -> tuple[list[Row], list[str]]:
    """The matching wheels and plain projects of one catalogue, by default of all in use."""
    in_use = paths_in_use(session.settings().catalogues, session.environ)
    catalogue = Catalogue(map(session.path, [path] if path else in_use))
    wanted = {normalise(r.name): r.specifier for r in map(parse_typed, requirements)}
    rows = []
    for sha256, (filename, _) in sorted(catalogue.wheels.items(), key=lambda item: item[1]):
        name, version = identify(filename) or ("", "")
        specifier = wanted.get(normalise(name))
        facts = catalogue.facts(sha256)
        if facts and (not wanted or (specifier is not None and specifier.contains(version, True))):
            own = (library for library in facts.libraries if not library.is_vendored)
            images = {
                image for library in own for group in library.groups for image in group.images
            }
            rows.append(Row(filename, sha256, facts.cuda, list(map(str, sorted(images)))))
    return rows, sorted(catalogue.plain & set(wanted) if wanted else catalogue.plain)


def _is_notable(facts: Facts | None) -> bool:
    """Marks do not count: a plain project is read when its marks matter."""
    return facts is None or facts._replace(marks=()) != Facts()


class _Survey:
    """Adds to a catalogue. It saves after each wheel, so an interruption loses one scan at most."""

    def __init__(
        self, request: Request, catalogue: Catalogue, path: str, say: Callable[[str], None]
    ) -> None:
        self._catalogue = catalogue
        self._path = path
        self._say = say
        self._lock = threading.Lock()
        reader = Reader(
            request.client, catalogue, request.knowledge, request.plan.pypi, on_scan=self._keep
        )
        self._request = request._replace(reader=reader)
        self._lookup = request.lookup()

    def _keep(self, file: File, scan: Scanned, *, even_empty: bool = False) -> None:
        with self._lock:
            before = self._catalogue.facts(scan.sha256)
            if (not before or before.unlinked) and (even_empty or _is_notable(scan.facts)):
                self._catalogue.add(file.filename, scan.sha256, scan.facts)
                if _is_notable(scan.facts):
                    self._catalogue.plain.discard(normalise(file.filename.partition("-")[0]))
                self._catalogue.save(self._path)
                self._say(f"added {file.filename}")

    def add_releases(
        self, requirements: list[Requirement], hosts: list[Host], flavours: list[str]
    ) -> None:
        files = {
            file.url: file
            for requirement in requirements
            for host in hosts
            for flavour in flavours
            for file in self._files(requirement, host, flavour)
        }
        jobs = {url: functools.partial(self._request.reader.scanned, f) for url, f in files.items()}
        with contextlib.closing(Workers(1)) as workers:
            for url in reversed(jobs):
                workers.start(url, jobs[url])
            for url, file in files.items():
                found = workers.result(url, jobs[url])
                scan = found if isinstance(found, Scanned) else Scanned(Facts(), file.sha256)
                self._keep(file, scan, even_empty=True)

    def _files(self, requirement: Requirement, host: Host, flavour: str) -> Iterator[File]:
        name = normalise(requirement.name)
        offered = self._lookup.releases(name, flavour, self._request.cutoff)

        def wheel(listed: Listed) -> File | None:
            return listed.wheel(host) or listed.wheel(host, any_python=pins_exactly(requirement))

        matching = [r for r in offered if requirement.specifier.contains(r.version) and wheel(r)]
        for listed in last_patches(matching):
            builds = (listed, *self._lookup.variants(name, listed.version.public, flavour))
            yield from filter(None, map(wheel, builds))

    def add_stack(self, inputs: Inputs, target: Target) -> None:
        resolver = Resolver(self._request._replace(inputs=inputs), target)
        knowledge, plain = self._request.knowledge, self._catalogue.plain
        try:
            solution = resolver.solve()
        except (Impossible, GaveUp):
            self._say(f"{inputs.described} has no solution for {target}")
            return
        rows = self._catalogue.wheels.values()
        with_code = {normalise(name.partition("-")[0]) for name, facts in rows if facts != "{}"}
        for name, candidate in solution.items():
            member = resolver.examiner.members[candidate]
            file = resolver.graph.selector.file_or_none(candidate)
            if _is_notable(member.facts) or not (file and file.is_wheel) or name in plain:
                continue
            names = (name, *(requirement.name.lower() for requirement in member.requires))
            near = knowledge.is_special(name) or any(
                map(knowledge.toolkit.near_gpus.fullmatch, names)
            )
            if (
                self._request.plan.pypi
                and candidate.source == PYPI
                and not (near or name in with_code)
            ):
                plain.add(name)
            elif isinstance(member.evidence, Scanned):
                self._keep(file, member.evidence, even_empty=True)
        self._catalogue.save(self._path)
        self._say(f"resolved {inputs.described} for {target}")
