"""Finding and reading the wheels that a file of pins stands for."""

import contextlib
import functools
import os

from packaging.markers import Marker
from packaging.version import InvalidVersion, Version

from cwlock.binary.facts import Facts
from cwlock.compat import recipes, toolkit
from cwlock.errors import InputError
from cwlock.index import page
from cwlock.index.definitions import PYPI
from cwlock.index.lookup import Listed, Lookup, wheel_for
from cwlock.index.page import File
from cwlock.index.remote import local_path
from cwlock.index.workers import Workers
from cwlock.inputs.pins import Pin
from cwlock.inputs.text import expand
from cwlock.solve.audit import Subject
from cwlock.solve.problem import Request
from cwlock.target.model import Target

_AT_ONCE = 4


def active(pins: list[Pin], target: Target) -> list[Pin]:
    """The last pin of each name whose marker holds. A pylock's groups and extras all count."""
    found: dict[str, Pin] = {}
    for pin in pins:
        grouped = "dependency_groups" in pin.marker or " extras" in pin.marker
        try:
            if (
                grouped
                or not pin.marker
                or Marker(pin.marker).evaluate({**target.markers, "extra": ""})
            ):
                found[pin.name] = pin if pin.version or pin.name not in found else found[pin.name]
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{pin.origin}: cannot read the marker {pin.marker!r}", "correct it"
            ) from error
    return list(found.values())


def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


class PinReader:
    """`any_python` says that nobody named a Python, so a wheel for another will do."""

    def __init__(self, request: Request, target: Target, any_python: bool) -> None:
        self._request = request
        self._store = request.store
        self._target = target
        self._any_python = any_python
        self.lookup = Lookup(request.store.client, request.plan.indexes, request.inputs.bindings)

    def read(self, pins: list[Pin]) -> list[Subject]:
        jobs = [functools.partial(self._subject, pin) for pin in pins]
        with contextlib.closing(Workers(_AT_ONCE)) as workers:
            for number, job in enumerate(jobs):
                workers.start(number, job)
            return [workers.result(number, job) for number, job in enumerate(jobs)]

    def _subject(self, pin: Pin) -> Subject:
        version = version_of(pin.version)
        subject = Subject(pin.name, version, built=pin.built)
        if pin.name in self._store.catalogue.plain and not (version and version.local):
            return subject._replace(facts=Facts(), source=PYPI)
        adopt = self._store.client.http.adopt
        named = [File(name, adopt(expand(url)), sha256) for name, url, sha256 in pin.files]
        sdists = [file for file in named if file.url and not file.is_wheel and self._may_open(file)]
        if pin.built and sdists and page.identify(sdists[0].filename):
            return self._from_sdist(subject._replace(source=self._source(pin)), sdists[0])
        if pin.built:
            return subject._replace(doubt="it is built from source, or comes from conda")
        if version is None:
            return subject._replace(doubt="it is not pinned to one version")
        if toolkit.is_nvidias(pin.name):
            return subject._replace(source=PYPI)
        file = wheel_for(named, self._target, any_python=self._any_python)
        if file and file.url and self._may_open(file):
            return self._read(subject._replace(source=self._source(pin)), file)
        if file and local_path(file.url):
            return subject._replace(doubt="its file is not on this machine")
        return self._from_indexes(
            subject, version, {file.sha256} - {""} if file else set(pin.hashes)
        )

    def _source(self, pin: Pin) -> str:
        names = [i.name for i in self._request.plan.indexes if i.url == pin.index.rstrip("/")]
        return PYPI if PYPI in names else next(iter(names), "url")

    def _may_open(self, file: File) -> bool:
        if path := local_path(file.url):
            return os.path.isfile(path)
        known = file.sha256 in self._store.catalogue.wheels
        return known or not self._request.plan.is_switched_off(file.url)

    def _from_indexes(self, subject: Subject, version: Version, hashes: set[str]) -> Subject:
        flavour = self._target.flavour
        releases = self.lookup.exactly(subject.name, version, flavour)
        wheels = [
            (r, file)
            for r in releases
            if (file := r.wheel(self._target, any_python=self._any_python))
        ]
        if hashes:
            wheels = [(r, file) for r, file in wheels if file.sha256 in hashes or not file.sha256]
        if not wheels and (twin := self._pypi_twin(subject.name, version)):
            wheels = [twin]
        if wheels:
            listed, file = wheels[0]
            assumed = listed.index.name == PYPI and not hashes
            return self._read(
                subject._replace(
                    source=listed.index.name, assumed=assumed, uploaded=listed.release.uploaded
                ),
                file,
            )
        if not releases:
            return subject._replace(doubt=self._absence(version), built=_is_local_build(version))
        first = releases[0]
        if first.files and not first.page.native and not any(f.is_wheel for f in first.files):
            subject = subject._replace(source=first.index.name, built=True)
            return self._from_sdist(subject, first.page.locate(first.files[0]))
        where = f"{self._target.platform.name} with glibc {self._target.glibc}"
        doubt = f"no wheel of it fits {where}, so an installer would build it from source"
        return subject._replace(doubt=doubt, built=True, source=releases[0].index.name)

    def _from_sdist(self, subject: Subject, sdist: File) -> Subject:
        if recipes.has_recipe(subject.name) or self._store.source_info(sdist, False).has_cuda:
            return subject._replace(doubt="it is compiled when it is installed")
        return subject._replace(facts=Facts())

    def _pypi_twin(self, name: str, version: Version) -> tuple[Listed, File] | None:
        """PyPI's file is the same build as the labelled one when it says the same of itself."""
        label = toolkit.labelled_release(version) or version.local
        if not version.local or version.is_prerelease:
            return None
        for listed in self.lookup.exactly(name, Version(version.public), self._target.flavour):
            file = listed.wheel(self._target, any_python=self._any_python)
            if file and self._store.built_with(file) == str(label):
                return listed, file
        return None

    def _absence(self, version: Version) -> str:
        if _is_local_build(version):
            return "it is a local build, which no index has"
        kind = "nightly" if version.is_devrelease else "build" if version.local else "version"
        return f"no index in use has this {kind}"

    def _read(self, subject: Subject, file: File) -> Subject:
        if not page.identify(file.filename):
            return subject._replace(doubt="its file is not named as a wheel is")
        scan = self._request.whole_scan(file)
        if scan is None and self._store.listed_as_pure(file):
            return subject._replace(facts=Facts())
        if scan is None:
            return subject._replace(doubt="--no-scan kept it from being read")
        reachable = not self._request.plan.is_switched_off(file.url)
        requires = self._store.metadata(file).requires if reachable else ()
        return subject._replace(facts=scan.facts, requires=requires)


def _is_local_build(version: Version) -> bool:
    """Build tools stamp a commit and a date, as in 0.0.32+ff490c3.d20250626."""
    return any(
        part.startswith("d20") and part[1:].isdigit() for part in (version.local or "").split(".")
    )
