"""A replica of PyTorch's index on loopback, which answers every request after a delay.

It serves saved pages of the real index. Their wheels cannot be had with them, so PyPI's wheel of
the same release stands in for each. That is true to life only for the flavour of PyPI's torch.
"""

import contextlib
import functools
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urljoin

from distlib.index import DEFAULT_INDEX

from cwlock.binary.shortcut import quick_metadata
from cwlock.index.client import Client
from cwlock.index.remote import open_blob

DELAY = 0.05
_WHEEL = re.compile(r"([^-]+)-([^-+]+)[^-]*-(?:\d+-)?(cp\d+-cp\d+)-[\w.]*linux[\w.]*x86_64\.whl")
_LINK = re.compile(r'<a href="https://[^/]+(/[^"#]*/([^"#/]+))[^>]*>')


class Replica(ThreadingHTTPServer):
    """`pages` is a folder with files such as cu128/torch.html. `requests` counts what was asked."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/whl"
        self.requests = []
        self._pages = pages
        self._pypi = Client(os.environ)
        # Only the first run waits for PyPI's pages and metadata. It should not be timed.
        self.page, self.metadata = functools.cache(self._page), functools.cache(self._metadata)

    def stand_in(self, filename):
        """PyPI's file for a wheel of the index, if there is one."""
        if not (wanted := _WHEEL.fullmatch(filename)):
            return None
        project, version, _ = wanted.groups()
        page = self._pypi.page(urljoin(DEFAULT_INDEX, f"/simple/{project}/"), project, [404])
        releases = (each for each in page.releases if each.version == version)
        files = (file for release in releases for file in page.files(release))
        for file in files:
            if (found := _WHEEL.fullmatch(file.filename)) and found.groups() == wanted.groups():
                return page.locate(file)
        return None

    def _page(self, flavour, project):
        def link(match):
            if not (file := self.stand_in(unquote(match[2]))):
                return re.sub(r"https://[^/]+", "", match[0])
            return f'<a href="{match[1]}#sha256={file.sha256}" data-core-metadata="true">'

        path = self._pages / flavour / f"{project}.html"
        return _LINK.sub(link, path.read_text()).encode() if path.exists() else None

    def _metadata(self, filename):
        file, version = self.stand_in(filename), filename.split("-")[1]
        text = quick_metadata(open_blob(self._pypi.http, file.url, file.size), 1 << 20)
        return re.sub(rb"(?m)^Version: .*", f"Version: {version}".encode(), text, count=1)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(self.path)
        time.sleep(DELAY)
        status, headers, body = self._answer()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def _answer(self):
        """Like the real index, it lets pages be cached for ten minutes, and says 403 for 404."""
        as_page = {"Content-Type": "text/html", "Cache-Control": "max-age=600"}
        *_, folder, name = unquote(self.path).rstrip("/").split("/")
        if name == "whl":
            return 200, as_page, b"<html><body></body></html>"
        if self.path.endswith("/") and (page := self.server.page(folder, name)):
            return 200, as_page, page
        if file := self.server.stand_in(name):
            return 307, {"Location": file.url}, b""
        if self.server.stand_in(name.removesuffix(".metadata")):
            return 200, {}, self.server.metadata(name.removesuffix(".metadata"))
        return 403, {}, b""


@contextlib.contextmanager
def serving(pages):
    with Replica(pages) as replica:
        threading.Thread(target=replica.serve_forever, daemon=True).start()
        yield replica
        replica.shutdown()
