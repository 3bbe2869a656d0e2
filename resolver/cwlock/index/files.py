"""Reading files on an index, and remembering what was read."""

import contextlib
import copy
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from cwlock.binary import wheel
from cwlock.binary.archive import Archive, Blob
from cwlock.binary.local import FileBlob
from cwlock.binary.shortcut import quick_metadata
from cwlock.errors import FetchError, InputError, MalformedError
from cwlock.index import metadata as metadata_format
from cwlock.index.client import Client
from cwlock.index.http import is_framed, read_body
from cwlock.index.metadata import MAX_METADATA, Metadata
from cwlock.index.page import File
from cwlock.index.remote import TAIL, RangedBlob, local_path, open_blob

MAX_SDIST = 2 << 30
_KEPT_DOWNLOADS = 4
# The end of a wheel serves both its metadata and, later in the run, its list of files.
_KEPT_TAILS = 500


def address_key(file: File) -> str:
    """The cache key for what was read from a file without checking its hash.

    Such a result is true only of the copy at this address.
    """
    return f"{file.sha256} {file.url.partition('?')[0]}"


def is_at_hand(file: File, blob: Blob) -> bool:
    """Whether all of a file came when it was opened: it is small, or its server ignores Range."""
    return blob.size <= TAIL or (isinstance(blob, FileBlob) and not local_path(file.url))


def _keep_newest(opened: dict[str, Any], count: int) -> None:
    for url in list(opened)[:-count]:
        opened.pop(url, None)


class Files:
    """Reads the contents of files, and caches what it learns.

    `wants_listing` says of a pure wheel whether `holds_native_files` will be asked. One request
    then serves both that and `metadata`.
    """

    def __init__(self, client: Client, wants_listing: Callable[[File], bool]) -> None:
        self.client = client
        self._wants_listing = wants_listing
        self._downloads: dict[str, Blob] = {}
        self._by_range: dict[str, RangedBlob] = {}
        self._opening: dict[str, threading.Lock] = {}

    def _blob(self, file: File) -> Blob:
        """Threads that want one file wait for each other, so that it is opened only once."""
        with self._opening.setdefault(file.url, threading.Lock()):
            return self._opened(file)

    def _opened(self, file: File) -> Blob:
        if opened := self._by_range.get(file.url):
            return copy.copy(opened)
        blob = self._downloads.get(file.url) or open_blob(self.client.http, file.url, file.size)
        if isinstance(blob, FileBlob):
            self._downloads[file.url] = blob
            _keep_newest(self._downloads, _KEPT_DOWNLOADS)
        elif isinstance(blob, RangedBlob):
            self._by_range[file.url] = copy.copy(blob)
            _keep_newest(self._by_range, _KEPT_TAILS)
        return blob

    @contextlib.contextmanager
    def reading(self, file: File) -> Iterator[Blob]:
        """Opens a file. If it proves damaged meanwhile, the error names it and says what to do."""
        with self.naming_damage(file):
            yield self._blob(file)

    @contextlib.contextmanager
    def naming_damage(self, file: File) -> Iterator[None]:
        try:
            yield
        except MalformedError as error:
            self._forget(file)
            message = f"{file.filename} cannot be read: {error.message}"
            if local_path(file.url):
                raise MalformedError(message, "fetch or build the file again") from error
            hint = "if the index's copy is damaged, exclude that version with !="
            raise FetchError(message, hint) from error

    def _forget(self, file: File) -> None:
        """Drops what the cache has on a damaged file, since that may be wrong as well."""
        for what in ("metadata", "native", "built-with"):
            self.client.cache.drop("files", f"{what} {file.sha256}")
        for key in (file.sha256, address_key(file)):
            self.client.cache.drop("facts", key)

    def key(self, file: File) -> str:
        """The file's cache key, which is its hash if the index gives one.

        A file without a hash can be replaced under its name. Its key covers the end of the file,
        where a zip archive has the checksums of its members.
        """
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
        with self.reading(file) as blob:
            tail = blob.read(max(blob.size - (32 << 10), 0), blob.size)
        key = f"{file.url} {blob.size} {hashlib.sha256(tail).hexdigest()}"
        self.client.cache.put("files", file.url, key)
        return key

    def cached(self, what: str, file: File, find: Callable[[], Any]) -> Any:
        """The result of `find`, which is cached under the name `what` and the file's key."""

        def lookup() -> Any:
            key = f"{what} {self.key(file)}"
            if (value := self.client.cache.get("files", key)) is None:
                value = find()
                self.client.cache.put("files", key, value)
            return value

        return self.client.workers.result((what, file.url), lookup)

    def metadata(self, file: File) -> Metadata:
        return Metadata(*self.cached("metadata", file, lambda: tuple(self._metadata(file))))

    def _metadata(self, file: File) -> Metadata:
        if file.sidecar and not local_path(file.url):
            content = self.client.http.retrying(lambda: self._sidecar(file))
            if content and file.sidecar in ("yes", hashlib.sha256(content).hexdigest()):
                with contextlib.suppress(MalformedError):
                    return metadata_format.parse(content)
        with self.reading(file) as blob:
            if is_at_hand(file, blob):
                # Its hash costs no request.
                self._hashed(file, blob.stream())
            wants_listing = file.is_pure and self._wants_listing(file)
            if not wants_listing and (quick := quick_metadata(blob, MAX_METADATA)):
                return metadata_format.parse(quick)
            archive = Archive(blob)
            if wants_listing:
                self.cached("native", file, lambda: wheel.may_hold_native_code(archive))
            return metadata_format.from_wheel(archive)

    def _sidecar(self, file: File) -> bytes:
        """The `.metadata` file beside a wheel (PEP 658), or no bytes if it is not usable."""
        url, mark, query = file.url.partition("?")
        with self.client.http.get(f"{url}.metadata{mark}{query}", {}) as reply:
            usable = reply.status_code == 200 and (file.sidecar != "yes" or is_framed(reply))
            return read_body(reply, MAX_METADATA) if usable else b""

    def from_archive(self, what: str, file: File, read: Callable[[Archive], Any]) -> Any:
        """The cached result of `read`, which needs only a few members of a wheel."""

        def find() -> Any:
            with self.reading(file) as blob:
                return read(Archive(blob))

        return self.cached(what, file, find)

    def holds_native_files(self, file: File) -> bool:
        return not file.is_pure or self.from_archive("native", file, wheel.may_hold_native_code)

    def confirm(self, file: File, archive: Archive, sha256: str) -> None:
        """Checks a file that has been read in full against its stated hash and its cached metadata.

        That metadata was read from a part of the file, which no hash covered.
        """
        self._verify(file, sha256)
        earlier = not file.sidecar and self.client.cache.get("files", f"metadata {file.sha256}")
        if earlier and Metadata(*earlier) != metadata_format.from_wheel(archive):
            self._forget(file)
            raise FetchError(f"{file.filename} changed since its metadata was read", "try again")

    def _verify(self, file: File, sha256: str) -> None:
        if file.sha256 and sha256 != file.sha256:
            self._forget(file)
            kind = InputError if local_path(file.url) else FetchError
            raise kind(
                f"{file.filename} has the sha256 hash {sha256}, not the stated {file.sha256}",
                "the file was changed or damaged; try again, and tell its owner if this persists",
            )

    def _hashed(self, file: File, chunks: Iterator[bytes]) -> str:
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
        self._verify(file, digest.hexdigest())
        return digest.hexdigest()

    def copy(self, file: File, sink: IO[bytes] | None = None) -> str:
        """Reads the whole file, and returns its hash."""

        def chunks(blob: Blob) -> Iterator[bytes]:
            with self.client.activity.scanning(file.filename, blob.size) as advance:
                for chunk in blob.stream():
                    advance(len(chunk))
                    if sink:
                        sink.write(chunk)
                    yield chunk

        with self.reading(file) as blob:
            if sink and blob.size > MAX_SDIST:
                raise MalformedError(f"it is larger than {MAX_SDIST >> 30} GB")
            return self._hashed(file, chunks(blob))

    def sha256(self, file: File) -> str:
        return file.sha256 or str(self.cached("sha256", file, lambda: self.copy(file)))
