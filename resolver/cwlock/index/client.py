"""Fetching project pages, through the cache."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING
from urllib.parse import unquote

from cwlock.errors import FetchError, InputError
from cwlock.index.activity import Activity
from cwlock.index.cache import Cache, default_folder
from cwlock.index.http import CONNECTIONS, Http, TransientError, is_framed, read_body, refusal
from cwlock.index.page import Page
from cwlock.index.remote import local_path
from cwlock.index.workers import Workers
from cwlock.inputs.pin_model import file_url

if TYPE_CHECKING:
    from cwlock.index.listing import Listing

MAX_PAGE = 128 << 20
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1"
)


class Client:
    """The network, the cache and the threads of one run. `refresh` distrusts max-age."""

    def __init__(
        self, environ: Mapping[str, str], *, offline: bool = False, refresh: bool = False
    ) -> None:
        self.environ = environ
        # Each with its hint, for the end of the run.
        self.warnings: dict[str, str] = {}
        self.activity = Activity()
        self.http = Http(offline, self.activity, environ)
        self.cache = Cache(default_folder(environ))
        self.workers = Workers(0 if offline else CONNECTIONS)
        self._refresh = refresh
        self._probed: set[str] = set()

    def close(self) -> None:
        self.workers.close()
        self.http.close()

    def page(self, url: str, project: str, absent: Collection[int], *, probe: bool = False) -> Page:
        """An empty page where the index has no such project; an error where it fails.

        A `probe` is impatient, so its failure does not stand for a later call that is not one.
        """
        if probe:
            self._probed.add(url)
        elif url in self._probed:
            with contextlib.suppress(FetchError):
                return self.page(url, project, absent, probe=True)
        key = ("page", url, project, probe)
        return self.workers.result(key, lambda: self._page(url, project, absent, probe))

    def flat_page(self, url: str, project: str) -> Page:
        """One project's part of a page or folder that mixes projects."""
        key = ("flat", url)
        return _digest(project, self.workers.result(key, lambda: self._flat(url)))

    def asset(self, url: str, project: str) -> Page:
        """A page that lists the one file at `url`, or nothing if there is none."""

        def look() -> bool:
            with self.http.get(url, {"Range": "bytes=0-0"}) as reply:
                if reply.status_code not in (200, 206, 404):
                    raise refusal(url, reply.status_code)
                return reply.status_code != 404

        exists = self.cache.get("pages", key := f"asset {url}")
        if exists is None or (self._refresh and not self.http.offline):
            self.cache.put("pages", key, exists := self.http.retrying(look))
        return _digest(
            project, _of_files(url, {unquote(url.rpartition("/")[2]): url} if exists else {})
        )

    def document(self, url: str, check: Callable[[bytes], object]) -> bytes:
        """A small file that the run can do without. It is kept only if `check` raises nothing."""
        expires, validators, content = self.cache.get("catalogues", url) or (0, {}, b"")
        if content and self._is_fresh(expires):
            return bytes(content)

        def fetch() -> tuple[bytes | None, dict[str, str]]:
            with self.http.get(url, validators, probe=True) as reply:
                if reply.status_code == 304 and validators:
                    return None, dict(reply.headers)
                if reply.status_code != 200:
                    raise refusal(url, reply.status_code)
                return read_body(reply, MAX_PAGE), dict(reply.headers)

        body, headers = self.http.retrying(fetch, probe=True)
        if body is not None:
            check(body)
            content, validators = body, _validators(headers)
        self.cache.put("catalogues", url, (_expiry(headers), validators, content))
        return bytes(content)

    def kept(self, url: str) -> bytes:
        """The last `document` from there, however old."""
        return bytes((self.cache.get("catalogues", url) or [b""])[-1])

    def _is_fresh(self, expires: float) -> bool:
        return self.http.offline or (time.time() < expires and not self._refresh)

    def _flat(self, url: str) -> "Listing":
        from cwlock.index.listing import Listing

        if path := local_path(url):
            if not os.path.exists(path):
                raise InputError(f"{path} does not exist", "correct the --find-links setting")
            return _read_local(path)
        if self.http.offline and (row := self.cache.get("pages", f"flat {url}")):
            return Listing.unpack(row)
        listing, _ = self.http.retrying(lambda: self._fetch(url, (), {}, False))
        assert listing is not None
        self.cache.put("pages", f"flat {url}", listing.pack())
        return listing

    def _page(self, url: str, project: str, absent: Collection[int], probe: bool) -> Page:
        if path := local_path(url):
            return _digest(project, _read_local(path)) if os.path.isdir(path) else Page()
        # A page of one project has its name in the address; any other is digested for each.
        key = url if url.endswith(f"/{project}/") else f"{url} {project}"
        expires, validators, packed = self.cache.get("pages", key) or (0, {}, ())
        if packed and self._is_fresh(expires):
            return Page.unpack(packed)
        listing, headers = self.http.retrying(
            lambda: self._fetch(url, absent, validators, probe), probe=probe
        )
        page = _digest(project, listing) if listing else Page.unpack(packed)
        validators = _validators(headers) if listing else validators
        self.cache.put("pages", key, (_expiry(headers), validators, page.pack()))
        return page

    def _fetch(
        self, url: str, absent: Collection[int], validators: dict[str, str], probe: bool
    ) -> tuple["Listing | None", dict[str, str]]:
        """No listing means that the cached one still holds."""
        from cwlock.index.listing import is_cut, parse

        with self.http.get(url, {"Accept": _ACCEPT, **validators}, probe=probe) as reply:
            headers = dict(reply.headers)
            if reply.status_code == 304 and validators:
                return None, headers
            if reply.status_code in absent:
                return _of_files(url, {}), {}
            if reply.status_code != 200:
                raise refusal(url, reply.status_code)
            body = read_body(reply, MAX_PAGE)
        self.activity.add("pages")
        self.activity.add("page bytes", len(body))
        content_type = headers.get("content-type", "")
        if "json" not in content_type and is_cut(body, is_framed(reply)):
            raise TransientError(f"{url} ended before the end of the page")
        return parse(str(reply.url), content_type, body).relinked(self.http.adopt), headers


def _digest(project: str, listing: "Listing") -> Page:
    """Imported late, as elsewhere here: a run on cached pages needs no parser."""
    from cwlock.index.listing import digest

    return digest(project, listing)


def _of_files(url: str, files: Mapping[str, str]) -> "Listing":
    from cwlock.index.listing import Link, Listing

    return Listing(url, [Link(*file) for file in files.items()])


def _validators(headers: dict[str, str]) -> dict[str, str]:
    names = {"If-None-Match": "etag", "If-Modified-Since": "last-modified"}
    return {ask: headers[told] for ask, told in names.items() if told in headers}


def _expiry(headers: dict[str, str]) -> float:
    control = headers.get("cache-control", "")
    match = re.search(r"\bmax-age=(\d{1,9})", control)
    if not match or "no-cache" in control or "no-store" in control:
        return 0
    age = headers.get("age", "")
    return time.time() + int(match[1]) - (int(age) if age.isdecimal() else 0)


def _read_local(path: str) -> "Listing":
    from cwlock.index.listing import parse

    try:
        page = os.path.join(path, "index.html") if os.path.isdir(path) else path
        if os.path.isfile(page):
            with open(page, "rb") as file:
                return parse(file_url(page), "text/html", file.read(MAX_PAGE))
        names = sorted(os.listdir(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "check the path") from error
    return _of_files(file_url(path), {name: file_url(os.path.join(path, name)) for name in names})
