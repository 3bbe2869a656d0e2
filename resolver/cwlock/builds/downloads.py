"""Whole files on the disk, checked against the lock's hashes. A download resumes where it ended."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence

import filelock

from cwlock.builds.wheelhouse import Wheelhouse, place_of
from cwlock.errors import FetchError, OfflineError
from cwlock.index.client import Client
from cwlock.index.http import Http
from cwlock.index.remote import local_path, open_blob
from cwlock.inputs.pins.model import file_url
from cwlock.lock.model import Artifact

# Finds the address of a file for which the lock has none.
Locate = Callable[[], str]


class Downloads:
    """Gets a lock's files. The `wheelhouses` are asked before a file's own address.

    `folder` is the lock's, from which the paths in it start.
    """

    def __init__(self, client: Client, wheelhouses: Sequence[Wheelhouse], folder: str) -> None:
        self.client = client
        self.wheelhouses = wheelhouses
        self._folder = folder

    def is_bundled(self, file: Artifact) -> bool:
        return any(house.url_of(file) for house in self.wheelhouses)

    def path(self, file: Artifact, locate: Locate | None = None) -> str:
        """A copy of the file on this machine. It is downloaded into the cache if there is none."""
        return self._local(*self._origin(file), file, locate)

    def path_in(self, house: Wheelhouse, wheel: Artifact) -> str:
        """A copy on this machine of one of the built wheels in a wheelhouse."""
        return self._local(house.http, wheel.url, wheel, None)

    def refuse_if_offline(self, url: str, name: str) -> None:
        _refuse_if_offline(self.client.http, url, name)

    def _local(self, http: Http, url: str, file: Artifact, locate: Locate | None) -> str:
        if path := local_path(url):
            if not os.path.isfile(path):
                raise FetchError(f"there is no file {path}", "copy it here again")
            _verify(path, file, sha256_of(path))
            return path
        subfolder, name = place_of(file).split("/")
        path = os.path.join(self.client.cache.subfolder("downloads", subfolder), name)
        self._save(http, url, file, path, locate)
        return os.path.abspath(path)

    def copy(self, file: Artifact, destination: str, locate: Locate | None = None) -> None:
        """Puts the file at `destination`, unless it is there already."""
        http, url = self._origin(file)
        cached = os.path.join(self.client.cache.folder, "downloads", place_of(file))
        if _holds(cached, file):
            url = file_url(cached)
        self._save(http, url, file, destination, locate)

    def _origin(self, file: Artifact) -> tuple[Http, str]:
        for house in self.wheelhouses:
            if url := house.url_of(file):
                return house.http, url
        return self.client.http, file_url(file.path, self._folder) if file.path else file.url

    def _save(self, http: Http, url: str, file: Artifact, path: str, locate: Locate | None) -> None:
        if _holds(path, file):
            return
        _refuse_if_offline(http, url, os.path.basename(path))
        url = url or (locate() if locate else "")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with exclusive(path):
            if not _holds(path, file):
                _download(http, url, file, path)


def _refuse_if_offline(http: Http, url: str, name: str) -> None:
    if http.offline and not local_path(url):
        raise OfflineError(
            f"{name} is not in the cache, nor in a bundle",
            "run `cwlock bundle` for this lock on a machine that has a network",
        )


def _download(http: Http, url: str, file: Artifact, path: str) -> None:
    partial = f"{path}.part"
    while True:
        blob = open_blob(http, url, file.size)
        with open(partial, "ab") as sink:
            start = min(sink.tell(), blob.size)
            with http.activity.scanning(os.path.basename(path), blob.size) as advance:
                advance(start)
                for chunk in blob.stream(start):
                    sink.write(chunk)
                    advance(len(chunk))
        found = sha256_of(partial)
        if found == file.sha256:
            os.replace(partial, path)
            return
        os.remove(partial)
        # If the damage may lie in the part that an earlier run left, the loop starts again.
        if not start:
            _verify(url, file, found)


def _holds(path: str, file: Artifact) -> bool:
    return os.path.isfile(path) and sha256_of(path) == file.sha256


def _verify(place: str, file: Artifact, found: str) -> None:
    if found != file.sha256:
        raise FetchError(
            f"{place} has the sha256 hash {found}, and not the recorded {file.sha256}",
            "the file was changed or damaged: fetch or copy it again",
        )


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def exclusive(path: str) -> Iterator[None]:
    """Keeps other runs of cwlock from writing this path meanwhile, where files can be locked."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            held.enter_context(filelock.FileLock(f"{path}.lock"))
        yield
        # filelock makes a new file when the one that it has waited for is gone.
        with contextlib.suppress(OSError):
            os.unlink(f"{path}.lock")
