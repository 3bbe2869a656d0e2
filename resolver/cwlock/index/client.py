"""Fetching project pages, through the cache."""

import os
import re
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from cwlock.errors import FetchError, InputError
from cwlock.index.activity import Activity
from cwlock.index.cache import Cache, default_folder
from cwlock.index.http import CONNECTIONS, Http, TransientError, is_framed, read_body, refusal
from cwlock.index.page import Page
from cwlock.index.remote import local_path
from cwlock.index.workers import Workers
from cwlock.inputs.pins.model import file_url

if TYPE_CHECKING:
    from cwlock.index.listing import Listing

MAX_PAGE = 128 << 20
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1"
)
# What a firewall or a proxy answers for a host that it blocks.
_BLOCKED = (403, 407, 451)


class _Reply(NamedTuple):
    """The answer to a request for a page. Only one with status 200 has a body."""

    url: str
    status: int
    headers: dict[str, str]
    body: bytes = b""
    is_framed: bool = True

    @property
    def may_be_devpi_web_page(self) -> bool:
        """Whether devpi may have answered with a page for browsers.

        Without /+simple, devpi lists files only for the User-Agents of installers that it knows.
        """
        is_devpi = any(name.startswith("x-devpi-") for name in self.headers)
        is_listing = self.status == 304 or "pypi.simple" in self.headers.get("content-type", "")
        return is_devpi and not is_listing and "/+simple/" not in unquote(self.url)


class Client:
    """The network, the cache and the threads of one run.

    With `refresh`, a cached page is checked with its index even if its max-age has not passed.
    """

    def __init__(
        self, environ: Mapping[str, str], *, offline: bool = False, refresh: bool = False
    ) -> None:
        self.environ = environ
        # Warnings to show at the end of the run, each with its hint.
        self.warnings: dict[str, str] = {}
        self.activity = Activity()
        self.http = Http(offline, self.activity, environ)
        self.cache = Cache(default_folder(environ))
        self.workers = Workers(0 if offline else CONNECTIONS)
        self._refresh = refresh
        self._is_probed: dict[str, bool] = {}
        # The addresses of the indexes that have given some answer other than 403.
        self.open_indexes: set[str] = set()
        # The devpi indexes that were given without their /+simple.
        self._devpi_indexes: set[str] = set()
        # The addresses of the indexes that have answered for some flavour.
        self.answered: set[str] = set()
        # The addresses of the indexes that are down, or whose files are, and the errors.
        self.undeliverable: dict[str, FetchError] = {}

    def close(self) -> None:
        self.workers.close()
        self.http.close()

    def page(self, url: str, project: str, absent: Collection[int], *, probe: bool = False) -> Page:
        """A project's page. It is empty if the index answers with one of the `absent` statuses.

        A `probe` has a short timeout and at most one retry. If it fails, a later call that is not a
        probe tries again.
        """

        def fetched(as_probe: bool) -> Page:
            key = ("page", url, project, as_probe)
            return self.workers.result(key, lambda: self._page(url, project, absent, as_probe))

        # The first caller decides how the page is asked for, so that it is asked for only once.
        if self._is_probed.setdefault(url, probe):
            try:
                return fetched(as_probe=True)
            except FetchError:
                if probe:
                    raise
        return fetched(as_probe=False)

    def flat_page(self, url: str, project: str) -> Page:
        """One project's files on a page or in a folder that mixes projects."""
        key = ("flat", url)
        return _project_page(project, self.workers.result(key, lambda: self._flat(url)))

    def asset(self, url: str, project: str) -> Page:
        """A page that lists the one file at `url`, or nothing if there is none."""

        def look() -> bool:
            with self.http.get(url, {"Range": "bytes=0-0"}) as reply:
                if reply.status_code not in (200, 206, 404):
                    raise refusal(url, reply.status_code)
                return reply.status_code != 404

        key = f"asset {url}"
        exists = self.cache.get("pages", key)
        if exists is None or (self._refresh and not self.http.offline):
            exists = self.http.retrying(look)
            self.cache.put("pages", key, exists)
        files = {unquote(url.rpartition("/")[2]): url} if exists else {}
        return _project_page(project, _listing_of(url, files))

    def forbids(self, url: str, *, probe: bool) -> bool:
        """Whether the server answers 403 there. The body is not read."""

        def ask() -> tuple[float, bool]:
            with self.http.get(url, {"Accept": _ACCEPT}, probe=probe) as reply:
                is_forbidden = reply.status_code == 403
                return 0 if is_forbidden else _expiry(dict(reply.headers)), is_forbidden

        def look() -> bool:
            key = f"forbids {url}"
            expires, is_forbidden = self.cache.get("pages", key) or (0, False)
            if not self._is_fresh(expires):
                expires, is_forbidden = self.http.retrying(ask, probe=probe)
                self.cache.put("pages", key, (expires, is_forbidden))
            return bool(is_forbidden)

        return self.workers.result(("forbids", url, probe), look)

    def check_host(self, url: str) -> None:
        """Raise FetchError if the host of this file is down or blocked. Each host is tried once."""

        def ask() -> None:
            with self.http.get(url, {"Range": "bytes=0-0"}, probe=True) as reply:
                if reply.status_code in _BLOCKED:
                    raise refusal(url, reply.status_code)
                content_type = reply.headers.get("content-type", "")
                if reply.status_code == 200 and "text/html" in content_type:
                    raise FetchError(f"{url} gave a web page, not a file")

        if not self.http.offline:
            key = ("host", urlsplit(url).netloc)
            self.workers.result(key, lambda: self.http.retrying(ask, probe=True))

    def document(self, url: str, check: Callable[[bytes], object]) -> bytes:
        """Fetches a small file that the run can do without, such as a catalogue.

        It is cached only if `check` raises no error for its content.
        """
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

    def cached_document(self, url: str) -> bytes:
        """The cached copy of a `document`, however old it is. Empty if there is none."""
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
        listing = self.http.retrying(lambda: self._parsed(url, self._get(url, {}, False)))
        self.cache.put("pages", f"flat {url}", listing.pack())
        return listing

    def _page(self, url: str, project: str, absent: Collection[int], probe: bool) -> Page:
        if path := local_path(url):
            return _project_page(project, _read_local(path)) if os.path.isdir(path) else Page()
        # A page that mixes projects is cached once for each project.
        key = url if url.endswith(f"/{project}/") else f"{url} {project}"
        expires, validators, packed = self.cache.get("pages", key) or (0, {}, ())
        if packed and self._is_fresh(expires):
            return Page.unpack(packed)

        def fetch() -> tuple[float, dict[str, str], Page]:
            reply = self._get_project(url, project, validators, probe)
            if reply.status == 304 and validators:
                return _expiry(reply.headers), validators, Page.unpack(packed)
            if reply.status in absent:
                return 0, {}, Page(url, is_forbidden=reply.status == 403)
            page = _project_page(project, self._parsed(url, reply))
            return _expiry(reply.headers), _validators(reply.headers), page

        try:
            expires, validators, page = self.http.retrying(fetch, probe=probe)
        except TransientError as error:
            # uv's ignore-error-codes may name a status that is otherwise worth a retry.
            if error.http_status not in absent:
                raise
            expires, validators, page = 0, {}, Page(url)
        self.cache.put("pages", key, (expires, validators, page.pack()))
        return page

    def _get_project(
        self, url: str, project: str, validators: dict[str, str], probe: bool
    ) -> _Reply:
        """Fetches a project's page, under /+simple if the index proves to be devpi's."""
        index = url.removesuffix(f"/{project}/")
        simple = f"{index}/+simple/{project}/"
        if index in self._devpi_indexes:
            return self._get(simple, validators, probe)
        reply = self._get(url, validators, probe)
        if index == url or not reply.may_be_devpi_web_page:
            return reply
        second = self._get(simple, validators, probe)
        if second.status in (200, 304):
            self._devpi_indexes.add(index)
        elif second.status == 404 and reply.status == 200:
            # A reverse proxy has put devpi's /+simple under another name.
            return reply
        return second

    def _get(self, url: str, validators: dict[str, str], probe: bool) -> _Reply:
        with self.http.get(url, {"Accept": _ACCEPT, **validators}, probe=probe) as reply:
            status, headers = reply.status_code, dict(reply.headers)
            body = read_body(reply, MAX_PAGE) if status == 200 else b""
            return _Reply(str(reply.url), status, headers, body, is_framed(reply))

    def _parsed(self, url: str, reply: _Reply) -> "Listing":
        from cwlock.index.listing import is_truncated, parse

        if reply.status != 200:
            raise refusal(url, reply.status)
        self.activity.add("pages")
        self.activity.add("page bytes", len(reply.body))
        content_type = reply.headers.get("content-type", "")
        if "json" not in content_type and is_truncated(reply.body, reply.is_framed):
            raise TransientError(f"{url} ended before the end of the page")
        return parse(reply.url, content_type, reply.body).with_changed_urls(self.http.adopt)


def _project_page(project: str, listing: "Listing") -> Page:
    """One project's part of a listing.

    The parser is imported late, here and elsewhere: a run on cached pages does not need it.
    """
    from cwlock.index.listing import project_page

    return project_page(project, listing)


def _listing_of(url: str, files: Mapping[str, str]) -> "Listing":
    from cwlock.index.listing import Link, Listing

    return Listing(url, [Link(*file) for file in files.items()])


def _validators(headers: dict[str, str]) -> dict[str, str]:
    """The headers that make the next request for this reply's URL conditional."""
    names = {"If-None-Match": "etag", "If-Modified-Since": "last-modified"}
    return {request: headers[reply] for request, reply in names.items() if reply in headers}


def _expiry(headers: dict[str, str]) -> float:
    """The time until which a reply may be reused without asking the server."""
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
    return _listing_of(file_url(path), {name: file_url(os.path.join(path, name)) for name in names})
