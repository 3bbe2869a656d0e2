"""From a wheel or a source tree to evidence, by the cheapest way that is sure."""

import contextlib
import copy
import functools
from array import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.binary import wheel
from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts
from cwlock.binary.library import StopTest
from cwlock.binary.signatures import in_text
from cwlock.binary.symbols import Exports
from cwlock.compat import torch
from cwlock.compat.judge import Judge
from cwlock.compat.model import Evidence, Inferred, Member, Scanned, Stack, Unread
from cwlock.errors import OfflineError
from cwlock.evidence.catalogue import Catalogue
from cwlock.index.client import Client
from cwlock.index.definitions import Index
from cwlock.index.files import Files
from cwlock.index.page import File, identify
from cwlock.index.remote import local_path
from cwlock.inputs.requirement import name_in
from cwlock.knowledge.base import Knowledge
from cwlock.target.host import Host
from cwlock.target.markers import normalise
from cwlock.target.model import Target

if TYPE_CHECKING:
    from cwlock.sources.declared import SourceInfo

NVIDIAS = Inferred("NVIDIA's own wheels go by their release")
UNBUILT = Unread("it is compiled when it is installed")
STUB = Unread("its hash covers only a stub, which fetches the real wheel when it is installed")
NOT_SCANNED = Unread("--no-scan kept it from being read")


class Shortcut(NamedTuple):
    """What lets a read end once the wheel is known to be unfit. Its evidence may then be partial.

    `release` holds the other files of its release on the same index.
    """

    is_unfit: Callable[[Scanned], bool]
    stop: StopTest | None
    release: Callable[[], Iterable[File]]


class Reader:
    """Gives the evidence about any package's files. `pypi` is PyPI itself, if that is in use.

    With `on_scan`, every scan is read to its end and handed to it.
    """

    def __init__(
        self,
        client: Client,
        catalogue: Catalogue,
        knowledge: Knowledge,
        pypi: Index | None,
        *,
        scans: bool = True,
        on_scan: Callable[[File, Scanned], None] | None = None,
    ) -> None:
        self.catalogue = catalogue
        self.files = Files(client, lambda file: not self._is_plain(file))
        self.scans = scans
        self._knowledge = knowledge
        self._pypi = pypi
        self._on_scan = on_scan

    def without_scans(self) -> "Reader":
        reader = copy.copy(self)
        reader.scans = False
        return reader

    def wheel(
        self, file: File, requires: Iterable[Requirement] = (), shortcut: Shortcut | None = None
    ) -> Evidence:
        name, toolkit = _project(file), self._knowledge.toolkit
        read = functools.partial(self.scanned, file)
        if toolkit.is_nvidias(name):
            return NVIDIAS._replace(read=read)
        if toolkit.runtimes.fullmatch(name):
            return Inferred("AMD's and Intel's runtimes go by their names")
        if "-macosx_" in file.filename:
            return Inferred("a wheel for macOS holds no CUDA code")
        # A project that is near GPUs may gain GPU code in any release.
        names = (name, *(requirement.name.lower() for requirement in requires))
        if self._is_plain(file) and not any(map(toolkit.near_gpus.fullmatch, names)):
            return Inferred("PyPI's wheels of this project hold no GPU code", read)
        return self.scanned(file, shortcut)

    def scanned(self, file: File, shortcut: Shortcut | None = None) -> Evidence:
        """By the file's own content: from the catalogue, the cache or a scan."""
        if large := self._too_large(file):
            return large
        known = self._known(file)
        if known and not known.facts.partial and not self._is_outdated(known.facts):
            return self._noted(file, known)
        if shortcut:
            # Rejecting on the same release for another Python is safe; accepting on it is not.
            for stand_in in (known, self._for_other_python(file, shortcut)):
                if stand_in and shortcut.is_unfit(stand_in):
                    return stand_in
        if file.sha256 and not self.files.holds_native_files(file):
            return Inferred("its listing shows no native file")
        if not self.scans:
            return NOT_SCANNED
        stop = shortcut.stop if shortcut and not self._on_scan else None
        with (
            self.files.reading(file) as blob,
            self.files.client.activity.scanning(file.filename, blob.size) as advance,
        ):
            archive = Archive(blob)
            facts, sha256 = wheel.scan(archive, stop, advance)
            if sha256:
                self.files.confirm(file, archive, sha256)
        scan = Scanned(facts, sha256 or file.sha256)
        row = (facts.to_json(), scan.sha256, bytes(facts.exports or b""))
        self.files.client.cache.put("facts", self.files.key(file), row)
        return self._noted(file, scan)

    def _too_large(self, file: File) -> Unread | None:
        """The framework's builds for AMD and Intel reach 6 GB. One on this disk is read."""
        named = identify(file.filename) if _project(file) == torch.NAME else None
        if not named or local_path(file.url):
            return None
        version = Version(named[1])
        if (device := torch.labelled_device(version)) not in ("amd", "intel"):
            return None
        listing = (
            self.files.from_archive("targets", file, wheel.named_targets) if device == "amd" else ()
        )
        return Unread("it is too large to read", too_large=True, named=tuple(listing))

    def glance(self, file: File) -> Unread:
        """Only the wheel's own record of its build: a few kilobytes of a large file."""
        known = self.catalogue.facts(file.sha256)
        built_with = (
            known.cuda if known else self.files.from_archive("built-with", file, _built_with)
        )
        return Unread("only its build record was read", built_with)

    def releases(self, host: Host) -> dict[Version, Scanned]:
        """The catalogue's GPU builds of the framework. Each exports what its flavours do."""
        found = {}
        suffix = f"{host.platform.machine}.whl"
        for filename, sha256 in self.catalogue.of_project(torch.NAME):
            is_here = host.platform.sys_platform in filename and filename.endswith(suffix)
            facts, named = self.catalogue.facts(sha256) if is_here else None, identify(filename)
            if facts and facts.exports and facts.release and named and "+" not in named[1]:
                found[Version(named[1])] = Scanned(facts, sha256)
        return found

    def judge(self, target: Target, knowledge: Knowledge) -> Judge:
        """One that can name the releases which an extension links with."""

        @functools.cache
        def releases() -> dict[Version, Facts]:
            return {version: scan.facts for version, scan in self.releases(target.host).items()}

        return Judge(target, knowledge, releases)

    def source(self, name: str, describe: Callable[[], "SourceInfo"]) -> Evidence:
        """For an sdist, a folder or a checkout."""
        if name in self._knowledge.recipes or (info := describe()).has_cuda:
            return UNBUILT
        tools = map(name_in, info.build_requires)
        if any(map(self._knowledge.toolkit.stub_builders.fullmatch, tools)):
            return STUB
        return Inferred("it holds no CUDA source")

    def _noted(self, file: File, scan: Scanned) -> Scanned:
        if self._on_scan:
            self._on_scan(file, scan)
        return scan

    def _known(self, file: File) -> Scanned | None:
        listed = self.catalogue.facts(file.sha256)
        if not listed or listed.unlinked:
            row = self.files.client.cache.get("facts", self.files.key(file))
            if row and not (listed and row[0].get("partial")):
                exports = Exports(array("Q", row[2])) if row[2] else None
                return Scanned(Facts.from_json(row[0], exports), row[1])
        return Scanned(listed, file.sha256) if listed else None

    def _is_outdated(self, facts: Facts) -> bool:
        """Facts without symbols will do for a wheel that has none to give or to take."""
        is_provider = any(
            in_text("providers").fullmatch(each.name)
            for each in facts.libraries
            if not each.is_vendored
        )
        matters = self._on_scan or is_provider or any(map(torch.links, facts.libraries))
        return bool(
            facts.unlinked and matters and self.scans and not self.files.client.http.offline
        )

    def _for_other_python(self, file: File, shortcut: Shortcut) -> Scanned | None:
        sha256 = self.catalogue.for_other_python(file.filename)
        listed = sha256 and any(other.sha256 == sha256 for other in shortcut.release())
        facts = self.catalogue.facts(sha256) if listed else None
        return Scanned(facts) if facts else None

    def _is_plain(self, file: File) -> bool:
        """The catalogue's `plain` list speaks for PyPI's own files, which their hashes show."""
        name, index = _project(file), self._pypi
        if not (index and file.sha256 and name in self.catalogue.plain):
            return False
        page = self.files.client.page(f"{index.url}/{name}/", name, index.absent)
        return page.lists(file.sha256)


def looked_closer(stack: Stack, judge: Judge) -> dict[str, Member]:
    """The stack, after reading each member that the others call into doubt."""
    members, tried = dict(stack), set[str]()
    while names := [name for name in judge.worth_reading(members) if name not in tried]:
        tried.update(names)
        for name in names:
            evidence = members[name].evidence
            if isinstance(evidence, Inferred) and evidence.read:
                with contextlib.suppress(OfflineError):
                    evidence = evidence.read()
            if isinstance(evidence, Scanned):
                members[name] = judge.judged(members[name]._replace(evidence=evidence))
    return members


def _project(file: File) -> str:
    return normalise(file.filename.partition("-")[0])


def _built_with(archive: Archive) -> str:
    return wheel.build_record(archive).cuda
