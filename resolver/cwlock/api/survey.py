"""Filling and querying a catalogue."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Unpack

from cwlock import data
from cwlock.api.options import Options, parsed
from cwlock.dotted import cuda_tag
from cwlock.evidence import catalogue_files
from cwlock.evidence.catalogue import Catalogue
from cwlock.index.client import Client
from cwlock.index.filenames import identify
from cwlock.inputs.collect import collect
from cwlock.knowledge.stacks import stacks
from cwlock.project.session import Session
from cwlock.surveyor import Surveyor
from cwlock.target.host import Host
from cwlock.target.markers import parse_user_requirement
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec, parse_cuda

_GLIBC = {"glibc": "2.35"}


class Scope(NamedTuple):
    """What to put in a catalogue. An empty field takes its value from survey.toml."""

    requirements: Sequence[str]
    platforms: Sequence[str]
    python: str
    flavours: Sequence[str]


@contextlib.contextmanager
def surveying(
    session: Session, path: str, say: Callable[[str], None], **options: Unpack[Options]
) -> Iterator[Surveyor]:
    """Adds to the catalogue at `path`, which need not exist."""
    settings = session.settings()
    inputs = collect(parsed(options, session, settings)[1], settings, session.folder, locking=False)
    catalogue = Catalogue([catalogue_files.on_disk(path)] if os.path.exists(path) else [])
    with session.opened(inputs, settings, refresh=True) as services:
        yield Surveyor(services, inputs, catalogue, path, say)
    catalogue.save(path)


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
    hosts = [
        TargetSpec.parse({**_GLIBC, "platform": platform, "python": scope.python}).host()
        for platform in scope.platforms or plan.texts("platforms")
    ]
    releases = map(parse_cuda, scope.flavours or plan.texts("flavours"))
    flavours = [cuda_tag(toolkits.flavour_for(release)) for release in releases]
    series = list(map(parse_user_requirement, scope.requirements or plan.texts("series")))
    every = [] if scope.requirements else list(map(parse_user_requirement, plan.texts("releases")))
    rows = [{**r.data, "python": p} for r in plan.tables("targets") for p in plan.texts("pythons")]
    specs = [TargetSpec.parse(row | _GLIBC) for row in rows]
    with surveying(session, path, say, **options) as survey:
        before = len(survey.catalogue.everything())
        survey.add_files(survey.files(every, hosts, flavours, every_patch=True))
        survey.add_files(survey.files(series, hosts, flavours))
        if not scope.requirements:
            add_for_each_python(survey, hosts, flavours)
            survey.add_popular(plan.required("popular").split())
        # Unless packages are named, all that the known stacks resolve to is catalogued too.
        names = [] if scope.requirements else list(stacks(settings.table))
        for stack in names:
            inputs = collect(invocation._replace(stack=stack), settings, session.folder)
            for spec in specs:
                if any(host.platform == spec.host().platform for host in hosts):
                    survey.add_stack(inputs, spec)
    return survey.catalogue, len(survey.catalogue.everything()) - before


def add_for_each_python(survey: Surveyor, hosts: list[Host], flavours: list[str]) -> None:
    """Add the packages that survey.toml wants for several Pythons, if their platform is wanted."""
    plan = data.table("survey").table("each-python")
    every = list(map(parse_user_requirement, plan.texts("releases")))
    series = list(map(parse_user_requirement, plan.texts("series")))
    for python in plan.texts("pythons"):
        row = {**_GLIBC, "platform": plan.required("platform"), "python": python}
        host = TargetSpec.parse(row).host()
        if any(each.platform == host.platform for each in hosts):
            survey.add_files(survey.files(every, [host], flavours, every_patch=True))
            survey.add_files(survey.files(series, [host], flavours))


class CatalogueRow(NamedTuple):
    """A catalogued wheel, and the targets of its kernels."""

    filename: str
    sha256: str
    cuda: str
    targets: list[str]


def query(
    session: Session, path: str | None, requirements: Sequence[str]
) -> tuple[list[CatalogueRow], list[str]]:
    """The matching wheels and plain projects of one catalogue, by default of all in use."""
    with contextlib.closing(Client(session.environ, offline=session.offline)) as client:
        folder, configured = session.folder, session.settings().catalogues
        catalogue = Catalogue(
            catalogue_files.named(path, folder, client, session.notice)
            if path
            else catalogue_files.in_use(configured, folder, folder, client, session.notice)
        )
        return _matching(catalogue, requirements)


def _matching(
    catalogue: Catalogue, requirements: Sequence[str]
) -> tuple[list[CatalogueRow], list[str]]:
    wanted = {normalise(r.name): r.specifier for r in map(parse_user_requirement, requirements)}
    rows = []
    for row in catalogue.everything():
        name, version = identify(row.filename) or ("", "")
        specifier = wanted.get(normalise(name))
        if not wanted or (specifier is not None and specifier.contains(version, True)):
            facts = catalogue.facts(row)
            own = (library for library in facts.libraries if not library.is_vendored)
            images = {
                image for library in own for group in library.groups for image in group.images
            }
            rows.append(
                CatalogueRow(row.filename, row.sha256, facts.cuda, list(map(str, sorted(images))))
            )
    return rows, sorted(catalogue.plain & set(wanted) if wanted else catalogue.plain)
