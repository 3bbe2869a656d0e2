"""What is known about a file, from the catalogue, the cache or the file itself."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from packaging.utils import canonicalize_name

from cwlock.binary import wheel
from cwlock.binary.archive import Archive, Blob
from cwlock.binary.facts import FACTS_FORMAT, Facts
from cwlock.binary.library import StopTest
from cwlock.binary.local import FileBlob
from cwlock.binary.shortcut import quick_metadata
from cwlock.errors import FetchError, InputError, MalformedError
from cwlock.index import metadata as metadata_format
from cwlock.index.catalogue import Catalogue
from cwlock.index.client import Client
from cwlock.index.http import is_framed, read_body
from cwlock.index.metadata import MAX_METADATA, Metadata
from cwlock.index.page import File
from cwlock.index.remote import TAIL, local_path, open_blob

if TYPE_CHECKING:
    from cwlock.index.sources import SourceInfo

MAX_SDIST = 2 << 30
_KEPT_DOWNLOADS = 4


class Scan(NamedTuple):
    """`sha256` is empty only for partial facts of a file whose index gives no hash."""

    facts: Facts
    sha256: str


class Store:
    """With `on_scan`, every scan is read to its end and handed to it."""

    def __init__(
        self,
        client: Client,
        catalogue: Catalogue,
        on_scan: Callable[[File, Scan], None] | None = None,
    ) -> None:
        self._on_scan = on_scan
        self.client = client
        self.catalogue = catalogue
        self._downloads: dict[str, Blob] = {}

    def _blob(self, file: File) -> Blob:
        blob = self._downloads.get(file.url) or open_blob(self.client.http, file.url, file.size)
        if isinstance(blob, FileBlob):
            self._downloads[file.url] = blob
            for url in list(self._downloads)[:-_KEPT_DOWNLOADS]:
                self._downloads.pop(url, None)
        return blob

    @contextlib.contextmanager
    def _reading(self, file: File) -> Iterator[Blob]:
        try:
            yield self._blob(file)
        except MalformedError as error:
            self._forget(file)
            message = f"{file.filename} cannot be read: {error.message}"
            if local_path(file.url):
                raise MalformedError(message, "fetch or build the file again") from error
            raise FetchError(
                message, "if the index's copy is damaged, exclude that version with !="
            ) from error

    def _forget(self, file: File) -> None:
        """Whatever was read from parts of a file that proves damaged may be wrong as well."""
        for what in ("metadata", "native", "built-with") if file.sha256 else ():
            self.client.cache.drop("files", f"{what} {file.sha256}")
        self.client.cache.drop("facts", f"{FACTS_FORMAT} {file.sha256}")

    def _key(self, file: File) -> str:
        """A file without a hash can be replaced under its name. Its last CRCs show that."""
        if file.sha256:
            return file.sha256
        return self.client.workers.result(("key", file.url), lambda: self._fingerprint(file))

    def _fingerprint(self, file: File) -> str:
        if path := local_path(file.url):
            self._blob(file)
            status = os.stat(path)
            return f"{file.url} {status.st_size} {status.st_mtime_ns}"
        if self.client.http.offline and (key := self.client.cache.get("files", file.url)):
            return str(key)
        with self._reading(file) as blob:
            tail = blob.read(max(blob.size - (32 << 10), 0), blob.size)
        key = f"{file.url} {blob.size} {hashlib.sha256(tail).hexdigest()}"
        self.client.cache.put("files", file.url, key)
        return key

    def _remembered(self, what: str, file: File, find: Callable[[], Any]) -> Any:
        def lookup() -> Any:
            key = f"{what} {self._key(file)}"
            if (value := self.client.cache.get("files", key)) is None:
                value = find()
                self.client.cache.put("files", key, value)
            return value

        return self.client.workers.result((what, file.url), lookup)

    def metadata(self, file: File) -> Metadata:
        return Metadata(*self._remembered("metadata", file, lambda: tuple(self._metadata(file))))

    def _metadata(self, file: File) -> Metadata:
        if file.sidecar and not local_path(file.url):
            content = self.client.http.retrying(lambda: self._sidecar(file))
            if content and file.sidecar in ("yes", hashlib.sha256(content).hexdigest()):
                with contextlib.suppress(MalformedError):
                    return metadata_format.parse(content)
        with self._reading(file) as blob:
            if blob.size <= TAIL or (isinstance(blob, FileBlob) and not local_path(file.url)):
                # All of it has come already, so its hash costs no request.
                self._verify(file, _digest(blob.stream()))
            # While a pure wheel is open, its listing spares a second request for `scan`.
            project = canonicalize_name(file.filename.partition("-")[0])
            wants_listing = (
                file.filename.endswith("-any.whl") and project not in self.catalogue.plain
            )
            if not wants_listing and (quick := quick_metadata(blob, MAX_METADATA)):
                return metadata_format.parse(quick)
            archive = Archive(blob)
            if wants_listing:
                self._remembered("native", file, lambda: wheel.may_hold_native_code(archive))
            return metadata_format.from_wheel(archive)

    def _sidecar(self, file: File) -> bytes:
        url, mark, query = file.url.partition("?")
        with self.client.http.get(f"{url}.metadata{mark}{query}", {}) as reply:
            usable = reply.status_code == 200 and (file.sidecar != "yes" or is_framed(reply))
            return read_body(reply, MAX_METADATA) if usable else b""

    def built_with(self, file: File) -> str:
        """`Facts.cuda`, without reading the whole wheel."""
        if known := self.catalogue.facts(file.sha256):
            return known.cuda

        def read() -> str:
            with self._reading(file) as blob:
                return wheel.build_record(Archive(blob)).cuda

        return str(self._remembered("built-with", file, read))

    def _may_be_native(self, file: File) -> bool:
        def read() -> bool:
            with self._reading(file) as blob:
                return wheel.may_hold_native_code(Archive(blob))

        return not file.filename.endswith("-any.whl") or self._remembered("native", file, read)

    def known(self, file: File) -> Scan | None:
        """What can be told without scanning. The facts may be partial."""
        if facts := self.catalogue.facts(file.sha256):
            return Scan(facts, file.sha256)
        if row := self.client.cache.get("facts", f"{FACTS_FORMAT} {self._key(file)}"):
            return Scan(Facts.from_json(row[0]), row[1])
        return None

    def listed_as_pure(self, file: File) -> bool:
        return bool(file.sha256) and not self._may_be_native(file)

    def scan(self, file: File, stop: StopTest | None = None) -> Scan:
        """Reads the wheel only if it must. Facts are partial only where `stop` agrees."""
        if self._on_scan:
            scan = self._scan(file, None)
            self._on_scan(file, scan)
            return scan
        return self._scan(file, stop)

    def _scan(self, file: File, stop: StopTest | None) -> Scan:
        known = self.known(file)
        if known and (not known.facts.partial or (stop and any(map(stop, known.facts.libraries)))):
            return known
        if self.listed_as_pure(file):
            return Scan(Facts(), file.sha256)
        with (
            self._reading(file) as blob,
            self.client.activity.scanning(file.filename, blob.size) as advance,
        ):
            archive = Archive(blob)
            facts, sha256 = wheel.scan(archive, stop, advance)
            self._verify(file, sha256)
            if sha256 and not file.sidecar:
                self._confirm_metadata(file, archive)
        result = Scan(facts, sha256 or file.sha256)
        key = f"{FACTS_FORMAT} {self._key(file)}"
        self.client.cache.put("facts", key, (facts.to_json(), result.sha256))
        return result

    def _confirm_metadata(self, file: File, archive: Archive) -> None:
        """Metadata comes from a part of the file, which may have been another file then."""
        earlier = self.client.cache.get("files", f"metadata {file.sha256}")
        if earlier and Metadata(*earlier) != metadata_format.from_wheel(archive):
            self._forget(file)
            raise FetchError(f"{file.filename} changed since its metadata was read", "try again")

    def _verify(self, file: File, sha256: str) -> None:
        if file.sha256 and sha256 and sha256 != file.sha256:
            self._forget(file)
            kind = InputError if local_path(file.url) else FetchError
            raise kind(
                f"{file.filename} has the sha256 hash {sha256}, not the stated {file.sha256}",
                "the file was changed or damaged on its way; try again, then tell its owner",
            )

    def _copy(self, file: File, sink: IO[bytes] | None) -> str:
        digest = hashlib.sha256()
        with (
            self._reading(file) as blob,
            self.client.activity.scanning(file.filename, blob.size) as advance,
        ):
            if sink and blob.size > MAX_SDIST:
                raise MalformedError(f"it is larger than {MAX_SDIST >> 30} GB")
            for chunk in blob.stream():
                digest.update(chunk)
                advance(len(chunk))
                if sink:
                    sink.write(chunk)
        self._verify(file, digest.hexdigest())
        return digest.hexdigest()

    def sha256(self, file: File) -> str:
        known = None if file.sha256 else self.known(file)
        if stated := file.sha256 or (known and known.sha256):
            return stated
        return str(self._remembered("sha256", file, lambda: self._copy(file, None)))

    def source_info(self, file: File, run_setup: bool) -> "SourceInfo":
        from cwlock.index import sources

        def read() -> tuple[Any, ...]:
            try:
                with tempfile.TemporaryDirectory() as folder, self._reading(file):
                    with open(path := os.path.join(folder, file.filename), "w+b") as copy:
                        sha256 = self._copy(file, copy)
                        copy.seek(0)
                        info = sources.read_sdist(copy, file.filename)
                    self._remembered("sha256", file, lambda: sha256)
                    return tuple(sources.run_backend(path) if run_setup else info)
            except OSError as error:
                message = f"cannot keep a temporary copy of {file.filename}: {error.strerror}"
                raise InputError(message, "free some space, or point TMPDIR elsewhere") from error

        return sources.SourceInfo(*self._remembered(f"source-{run_setup}", file, read))


def _digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
