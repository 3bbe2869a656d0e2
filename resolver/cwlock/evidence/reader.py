"""From a wheel or a source tree to evidence, by the cheapest way that is sure."""

import contextlib
import copy
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.binary import wheel
from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts
from cwlock.binary.headers import Headers
from cwlock.binary.signatures import in_text
from cwlock.compat import loader, torch
from cwlock.compat.judge import Judge
from cwlock.compat.model import Evidence, Inferred, Member, Scanned, Stack, Unread
from cwlock.errors import OfflineError
from cwlock.evidence.catalogue import Catalogue
from cwlock.evidence.shortcuts import scan_partially
from cwlock.evidence.store import Store
from cwlock.index.client import Client
from cwlock.index.filenames import identify, platform_of, project_of
from cwlock.index.files import Files
from cwlock.index.model import Index
from cwlock.index.page import File
from cwlock.index.remote import RangedBlob, local_path
from cwlock.knowledge.base import Knowledge
from cwlock.target.host import Host
from cwlock.target.names import name_in

if TYPE_CHECKING:
    from cwlock.evidence.installed import Installed
    from cwlock.sources.declared import SourceInfo

NVIDIA_LIBRARY = Inferred("NVIDIA's own libraries are checked by their CUDA release")
RUNTIME_LIBRARY = Inferred("AMD's and Intel's runtime libraries are recognised by their names")
UNBUILT = Unread("it is compiled when it is installed")
STUB = Unread("its hash covers only a stub, which fetches the real wheel when it is installed")
NOT_SCANNED = Unread("--no-scan kept it from being read")


@runtime_checkable
class OnDisk(Protocol):
    """An installed package, which reads its own files."""

    def read(self) -> Evidence: ...


class Reader:
    """Gives the evidence about any package's files. `pypi` is PyPI itself, if that is in use.

    With `on_scan`, wheels are always read in full, and that function is called with each scan.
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
        self._store = Store(self.files)
        self._knowledge = knowledge
        self._pypi = pypi
        self._on_scan = on_scan
        self._releases: dict[tuple[str, Host], dict[Version, Scanned]] = {}

    def without_scans(self) -> "Reader":
        reader = copy.copy(self)
        reader.scans = False
        return reader

    def wheel(self, file: File, requires: Iterable[Requirement] = ()) -> Evidence:
        """The evidence about a wheel. It is not read if its name or its origin tells enough."""
        name, toolkit = project_of(file.filename), self._knowledge.toolkit
        if toolkit.is_nvidias(name):
            return NVIDIA_LIBRARY._replace(location=file)
        if toolkit.runtimes.fullmatch(name):
            return RUNTIME_LIBRARY
        if platform_of(file.filename).startswith("macosx_"):
            return Inferred("a wheel for macOS holds no CUDA code")
        if self._is_plain(file) and not toolkit.may_gain_gpu_code(name, requires):
            return Inferred("PyPI's wheels of this project hold no GPU code", file)
        return self.scanned(file, may_sample=True)

    def scanned(self, file: File, *, may_sample: bool = False) -> Evidence:
        """The evidence from a wheel's own content, by way of the catalogue, the cache or a scan."""
        if large := self._too_large(file):
            return large
        known = self._catalogued_or_cached(file)
        if known and (may_sample or not known.facts.sampled) and not self._is_outdated(file, known):
            if file.is_pure and known.facts.libraries:
                # Only the headers tell which platform its libraries are for.
                known = self._with_headers(known, file)
            return self._record(file, known)
        if file.sha256 and not self.files.holds_native_files(file):
            return Inferred("it contains no compiled files")
        if not self.scans:
            return NOT_SCANNED
        scan = self._scan(file, may_sample)
        self._store.put(file, scan)
        return self._record(file, scan)

    def _scan(self, file: File, may_sample: bool) -> Scanned:
        traits = self._knowledge.traits(project_of(file.filename))
        core = traits.core if may_sample and traits.framework and _is_official(file) else None
        with (
            self.files.reading(file) as blob,
            self.files.client.activity.scanning(file.filename, blob.size) as advance,
        ):
            archive = Archive(blob)
            may_abridge = file.sha256 and isinstance(blob, RangedBlob) and not self._on_scan
            if may_abridge and (found := scan_partially(archive, core, advance)):
                return Scanned(found[0], file.sha256, found[1])
            facts, sha256 = wheel.scan(archive, advance)
            self.files.confirm(file, archive, sha256)
            return Scanned(facts, sha256)

    def for_other_python(self, file: File, release: Iterable[File]) -> Scanned | None:
        """The catalogue's facts on another wheel of this release for the same platform, if any.

        They stand in for a file that cannot be scanned.
        """
        platform = platform_of(file.filename)
        others = (other for other in release if platform_of(other.filename) == platform)
        known = (self.catalogue.find(other.filename, other.sha256) for other in others)
        return next(map(Scanned, filter(None, known)), None)

    def _too_large(self, file: File) -> Unread | None:
        """The evidence for a remote build of torch for AMD or Intel, and None for any other file.

        Those builds reach 6 GB, so they are scanned only if they are on this disk.
        """
        named = identify(file.filename) if project_of(file.filename) == torch.NAME else None
        if not named or local_path(file.url):
            return None
        version = Version(named.version)
        if (device := torch.labelled_device(version)) not in ("amd", "intel"):
            return None
        listing = ()
        if device == "amd":
            listing = self.files.from_archive("targets", file, wheel.named_targets)
        return Unread("it is too large to read", too_large=True, named=tuple(listing))

    def read_build_info(self, file: File) -> Unread:
        """Reads only the wheel's own record of its build, which takes a few kilobytes."""
        known = self.catalogue.find(file.filename, file.sha256)
        built_with = (
            known.cuda if known else self.files.from_archive("built-with", file, _built_with)
        )
        return Unread("only its build record was read", built_with)

    def catalogued_releases(self, name: str, host: Host) -> dict[Version, Scanned]:
        """For each release of a package that exports symbols, one catalogued wheel for this host.

        For torch, only GPU builds count, since each exports all that its other flavours do.
        """
        if (name, host) not in self._releases:
            self._releases[name, host] = self._catalogued(name, host)
        return self._releases[name, host]

    def _catalogued(self, name: str, host: Host) -> dict[Version, Scanned]:
        platform = host.platform
        is_framework = self._knowledge.traits(name).framework
        found: dict[Version, Scanned] = {}
        for sha256, row in reversed(list(self.catalogue.of_project(name).items())):
            tags = platform_of(row.filename)
            if platform.sys_platform not in tags or not tags.endswith(platform.machine):
                continue
            named = identify(row.filename)
            # Decoding a row is slow, so a release's wheels for other Pythons are passed over.
            if named and "+" not in named.version and Version(named.version) not in found:
                facts = self.catalogue.facts(row)
                if facts.exports and (facts.release or not is_framework):
                    found[Version(named.version)] = Scanned(facts, sha256)
        return dict(sorted(found.items()))

    def installed(self, package: "Installed") -> Evidence:
        """The evidence in an installed package's files, which are read once in a run."""
        key, workers = ("installed", id(package)), self.files.client.workers
        return workers.result(key, lambda: package.evidence(self._knowledge, scan=self.scans))

    def judged(self, member: Member, judge: Judge) -> Member:
        """The member with its judgement. torch also gets the facts of its other releases."""
        if member.name == torch.NAME:
            scans = self.catalogued_releases(member.name, judge.target.host)
            member = member._replace(known_releases={v: scan.facts for v, scan in scans.items()})
        if loader.refuses_executable_stack(judge.target.host):
            member = member._replace(evidence=self._checked_for_stack(member))
        return judge.judged(member)

    def _checked_for_stack(self, member: Member) -> Evidence:
        """The evidence, with headers. Any library may ask for an executable stack, GPU or not."""
        evidence = member.evidence
        if isinstance(evidence, Unread) or not isinstance(file := evidence.location, File):
            return evidence
        if isinstance(evidence, Scanned):
            return self._with_headers(evidence, file)
        if self._knowledge.toolkit.is_nvidias(member.name):
            return evidence
        try:
            if self.files.holds_native_files(file) and self._headers(file).executable_stack:
                return self.scanned(file)
        except OfflineError:
            return Unread("its headers are not in the cache")
        return evidence

    def _headers(self, file: File) -> Headers:
        row = self.files.from_archive("headers", file, lambda a: wheel.headers(a).to_json())
        return Headers.from_json(row)

    def _with_headers(self, scan: Scanned, file: File) -> Scanned:
        """Adds the headers to a sample, or to an older cwlock's scan, if they can be fetched."""
        if scan.facts.headers is None:
            with contextlib.suppress(OfflineError):
                return scan._replace(facts=scan.facts._replace(headers=self._headers(file)))
        return scan

    def rescan_uncertain(self, stack: Stack, judge: Judge, *, is_whole: bool) -> dict[str, Member]:
        """The stack, after reading in full each member that the others call into doubt."""
        members, tried = dict(stack), set[str]()
        while True:
            names = [n for n in judge.needing_scan(members, is_whole=is_whole) if n not in tried]
            if not names:
                return members
            tried.update(names)
            members |= {name: self.rescan(members[name], judge) for name in names}

    def rescan(self, member: Member, judge: Judge) -> Member:
        """The member as judged by a full scan, or unchanged if no scan is possible."""
        location = None if isinstance(member.evidence, Unread) else member.evidence.location
        evidence = None
        if isinstance(location, File):
            with contextlib.suppress(OfflineError):
                evidence = self.scanned(location)
        elif isinstance(location, OnDisk):
            evidence = location.read()
        if isinstance(evidence, Scanned):
            return self.judged(member._replace(evidence=evidence), judge)
        return member

    def source(self, name: str, describe: Callable[[], "SourceInfo"]) -> Evidence:
        """The evidence about an sdist, a folder or a git checkout."""
        if name in self._knowledge.recipes or (info := describe()).has_cuda:
            return UNBUILT
        tools = map(name_in, info.build_requires)
        if any(map(self._knowledge.toolkit.stub_builders.fullmatch, tools)):
            return STUB
        return Inferred("it holds no CUDA source")

    def _record(self, file: File, scan: Scanned) -> Scanned:
        """Tells `on_scan` and the progress display of a scan. A partial one gets its file."""
        if self._on_scan:
            self._on_scan(file, scan)
        if scan.shortcut:
            self.files.client.activity.shortcuts[file.filename] = scan.shortcut
        else:
            self.files.client.activity.shortcuts.pop(file.filename, None)
        if scan.facts.sampled or scan.facts.headers is None:
            return scan._replace(location=file)
        return scan

    def _catalogued_or_cached(self, file: File) -> Scanned | None:
        listed = self.catalogue.find(file.filename, file.sha256)
        if not listed or listed.unlinked or self._lacks_search_paths(file, listed):
            stored = self._store.get(file)
            if stored and not (stored.shortcut and self._on_scan):
                return stored
        return Scanned(listed, file.sha256) if listed else None

    def _is_outdated(self, file: File, scan: Scanned) -> bool:
        """Whether an older cwlock's facts should be replaced by a new scan.

        Facts without symbols will do for a wheel that neither provides a library to others nor
        links to torch.
        """
        facts = scan.facts
        if not self.scans or self.files.client.http.offline:
            return False
        is_provider = any(
            in_text("providers").fullmatch(each.name)
            for each in facts.libraries
            if not each.is_vendored
        )
        matters = self._on_scan or is_provider or any(map(torch.links, facts.libraries))
        return bool(facts.unlinked and matters) or self._lacks_search_paths(file, facts)

    def _lacks_search_paths(self, file: File, facts: Facts) -> bool:
        """Whether the facts omit where libraries look, for a package that relies on that."""
        if facts.search_paths is not None or "linux" not in platform_of(file.filename):
            return False
        traits = self._knowledge.traits(project_of(file.filename))
        return bool(traits.by_search_path and facts.has_kernels)

    def _is_plain(self, file: File) -> bool:
        """Whether this is PyPI's own file of a project that the catalogue lists as free of GPU
        code.

        Another index may have another build under the same name, so the hash must be on PyPI's
        page.
        """
        name, index = project_of(file.filename), self._pypi
        if not (index and file.sha256 and name in self.catalogue.plain):
            return False
        page = self.files.client.page(f"{index.url}/{name}/", name, index.absent)
        return page.lists(file.sha256)


def _is_official(file: File) -> bool:
    """Whether the version is like those of the framework's own builds.

    Sampling has been checked against those builds, and no others.
    """
    named = identify(file.filename)
    return bool(named and re.fullmatch(r"[^+]+(\+(cpu|cu\d+))?", named.version))


def _built_with(archive: Archive) -> str:
    return wheel.build_record(archive).cuda
