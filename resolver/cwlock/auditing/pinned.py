"""Finding the files that pins stand for."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator

from packaging.markers import Marker
from packaging.version import Version

from cwlock.auditing.subject import Subject, version_of
from cwlock.compat.model import Unread
from cwlock.compat.nvidia.labels import labelled_release
from cwlock.errors import InputError, MalformedError
from cwlock.evidence.reader import NVIDIA_LIBRARY, RUNTIME_LIBRARY
from cwlock.evidence.services import Services
from cwlock.findings import Code, Finding
from cwlock.index import filenames
from cwlock.index.lookup import Listed, wheel_for
from cwlock.index.model import PYPI
from cwlock.index.page import File
from cwlock.index.remote import local_path
from cwlock.index.workers import Workers
from cwlock.inputs.model import Inputs
from cwlock.inputs.pins.read import Pin
from cwlock.inputs.text import expand
from cwlock.sources.tree import read_tree
from cwlock.target.host import Host
from cwlock.target.markers import Environment

_AT_ONCE = 8


def active(pins: Iterable[Pin], host: Host) -> list[Pin]:
    """The last pin of each name whose marker holds.

    A pylock's groups and extras all count, but yield to what it installs by default.
    """
    found: dict[str, tuple[int, Pin]] = {}
    for pin in pins:
        try:
            rank = _rank(pin, host)
        except (KeyError, ValueError) as error:
            message = f"{pin.origin}: cannot read the marker {pin.marker!r}"
            raise InputError(message, "correct it") from error
        if rank is not None and (
            pin.name not in found or (pin.version and rank <= found[pin.name][0])
        ):
            found[pin.name] = rank, pin
    return [pin for _, pin in found.values()]


def _rank(pin: Pin, host: Host) -> int | None:
    """The place of the first choice of extras and groups under which the pin applies, if any."""
    if not pin.marker:
        return 0
    marker = Marker(pin.marker)
    if not pin.choices:
        return 0 if marker.evaluate({**host.markers, "extra": ""}) else None
    for rank, (extras, groups) in enumerate(pin.choices):
        if marker.evaluate(
            {**host.markers, "extras": extras, "dependency_groups": groups}, "lock_file"
        ):
            return rank
    return None


def differences(subjects: list[Subject], pins: list[Pin], path: str) -> Iterator[Finding]:
    have = {subject.name: subject for subject in subjects}
    for pin in pins:
        subject, wanted = have.pop(pin.name, None), version_of(pin.version)
        if subject is None:
            message = f"{pin.name} {pin.version} is in {path}, and not here"
            yield Finding(Code.DIFFERS, "warning", pin.name, message)
        elif wanted and (version := subject.version):
            # A source build may stamp a label of its own.
            same = version.public == wanted.public if pin.built else version == wanted
            if not same:
                message = f"{pin.name} is {version} here, and {wanted} in {path}"
                yield Finding(Code.DIFFERS, "warning", pin.name, message)
    for name, subject in have.items():
        message = f"{name} {subject.version} is here, and not in {path}"
        yield Finding(Code.DIFFERS, "note", name, message)


class PinReader:
    """Turns pins into subjects. With `any_python`, a wheel for another Python will do."""

    def __init__(
        self, services: Services, inputs: Inputs, host: Host, flavour: str, any_python: bool
    ) -> None:
        self._services = services
        self._reader = services.reader
        self._host = host
        self._flavour = flavour
        self._any_python = any_python
        self._environment = Environment(host)
        self.lookup = services.lookup(inputs)
        self._locator = services.locator(inputs)

    def read(self, pins: list[Pin]) -> list[Subject]:
        jobs = [functools.partial(self._subject, pin) for pin in pins]
        with contextlib.closing(Workers(_AT_ONCE)) as workers:
            for number, job in enumerate(jobs):
                workers.start(number, job)
            return [workers.result(number, job) for number, job in enumerate(jobs)]

    def _subject(self, pin: Pin) -> Subject:
        version, client = version_of(pin.version), self._services.client
        doubt = Unread("it is built from source, or comes from conda", pin.built_with)
        subject = Subject(
            pin.name, version, doubt, built=pin.built, is_listed_twice=pin.is_listed_twice
        )
        named = [
            File(f.filename, client.http.adopt(expand(f.url, client.environ)), f.sha256)
            for f in pin.files
        ]
        sdists = [file for file in named if file.url and not file.is_wheel and self._may_open(file)]
        if pin.folder:
            with contextlib.suppress(InputError, MalformedError):
                evidence = self._reader.source(pin.name, lambda: read_tree(pin.folder))
                return subject._replace(evidence=evidence, folder=pin.folder)
        if pin.built and sdists and filenames.identify(sdists[0].filename):
            return self._from_sdist(subject._replace(source=self._source(pin)), sdists[0])
        if pin.built:
            return subject
        if version is None and pin.version:
            return subject._replace(evidence=Unread("its version is not a standard one"))
        if version is None:
            return subject._replace(evidence=Unread("it is not pinned to one version"))
        subject = self._pinned(subject, pin, version, named)
        toolkit = self._services.knowledge.toolkit
        if isinstance(subject.evidence, Unread) and toolkit.is_nvidias(pin.name):
            return subject._replace(evidence=NVIDIA_LIBRARY, source=PYPI, built=False)
        if isinstance(subject.evidence, Unread) and toolkit.runtimes.fullmatch(pin.name):
            return subject._replace(evidence=RUNTIME_LIBRARY, built=False)
        return subject

    def _pinned(self, subject: Subject, pin: Pin, version: Version, named: list[File]) -> Subject:
        file = wheel_for(named, self._host, any_python=self._any_python)
        if file and file.url and self._may_open(file):
            return self._read(subject._replace(source=self._source(pin)), file)
        if file and local_path(file.url):
            return subject._replace(evidence=Unread("its file is not on this machine"))
        return self._from_indexes(
            subject, version, {file.sha256} - {""} if file else set(pin.hashes)
        )

    def _source(self, pin: Pin) -> str:
        names = [i.name for i in self._services.plan.indexes if i.url == pin.index.rstrip("/")]
        return PYPI if PYPI in names else next(iter(names), "url")

    def _may_open(self, file: File) -> bool:
        if path := local_path(file.url):
            return os.path.isfile(path)
        known = bool(self._reader.catalogue.find(file.filename, file.sha256))
        return known or not self._services.plan.is_switched_off(file.url)

    def _from_indexes(self, subject: Subject, version: Version, hashes: set[str]) -> Subject:
        releases = self.lookup.exactly(subject.name, version, self._flavour)
        wheels = [
            (r, file)
            for r in releases
            if (file := r.wheel(self._host, any_python=self._any_python))
        ]
        fitting = [(r, f) for r, f in wheels if not hashes or f.sha256 in hashes or not f.sha256]
        if found := next(iter(fitting), None) or self._same_on_pypi(subject.name, version):
            listed, file = found
            assumed = listed.index.name == PYPI and not hashes
            subject = subject._replace(source=listed.index.name, assumed=assumed)
            return self._read(subject._replace(uploaded=listed.release.uploaded), file)
        if not releases:
            is_local = _is_local_build(version)
            evidence = Unread(_absence(version))
            return subject._replace(evidence=evidence, built=is_local, lacks_wheel=not is_local)
        first = releases[0]
        subject = subject._replace(source=first.index.name, built=not wheels)
        if wheels:
            return subject._replace(
                evidence=Unread("its wheel for this platform has none of the given hashes")
            )
        if first.files and not first.page.native and not any(f.is_wheel for f in first.files):
            return self._from_sdist(subject, first.page.locate(first.files[0]))
        doubt = f"no wheel of it fits {self._host.described}, so an installer would build it"
        sdists = (first.page.locate(file) for file in first.files if not file.is_wheel)
        return subject._replace(evidence=Unread(doubt), lacks_wheel=True, file=next(sdists, None))

    def _from_sdist(self, subject: Subject, sdist: File) -> Subject:
        describe = functools.partial(self._locator.sdist, "", sdist)
        return subject._replace(evidence=self._reader.source(subject.name, describe), file=sdist)

    def _same_on_pypi(self, name: str, version: Version) -> tuple[Listed, File] | None:
        """PyPI's wheel of a labelled version, if its own record of its build has that label."""
        label = labelled_release(version) or version.local
        if not version.local or version.is_prerelease:
            return None
        for listed in self.lookup.exactly(name, Version(version.public), self._flavour):
            file = listed.wheel(self._host, any_python=self._any_python)
            if file and self._reader.read_build_info(file).built_with == str(label):
                return listed, file
        return None

    def _read(self, subject: Subject, file: File) -> Subject:
        if not filenames.identify(file.filename):
            return subject._replace(evidence=Unread("its file is not named as a wheel is"))
        reachable = not self._services.plan.is_switched_off(file.url)
        lines = self._reader.files.metadata(file).requires if reachable else ()
        evidence = self._reader.wheel(file, self._environment.readable(lines))
        subject, size = subject._replace(file=file if reachable else None), file.size or 0
        return subject._replace(evidence=evidence, requires=lines, is_pure=file.is_pure, size=size)


def _absence(version: Version) -> str:
    if _is_local_build(version):
        return "it is a local build, which no index has"
    kind = "nightly" if version.is_devrelease else "build" if version.local else "version"
    return f"no index in use has this {kind}"


def _is_local_build(version: Version) -> bool:
    """Build tools stamp a commit and a date, as in 0.0.32+ff490c3.d20250626."""
    return any(
        part.startswith("d20") and part[1:].isdigit() for part in (version.local or "").split(".")
    )
