"""HTTP with bounded retries. Credentials live here alone, and go only to their own origin."""

import base64
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urljoin, urlsplit

from cwlock import __version__, logins
from cwlock.errors import FetchError, InputError, OfflineError
from cwlock.index.activity import Activity

if TYPE_CHECKING:
    import ssl

    import httpx

T = TypeVar("T")

ATTEMPTS = 4
MAX_REDIRECTS = 10
MAX_RETRY_AFTER = 30
CONNECTIONS = 16
# The timeout for an index that the run can do without.
PROBE_SECONDS = 4.0


class TransientError(FetchError):
    """A failure that may pass. `wait` is what the server asked for, in seconds."""

    def __init__(self, message: str, wait: float | None = None, http_status: int = 0) -> None:
        super().__init__(message, "check the network and the proxy settings, or try again later")
        self.wait = wait
        self.http_status = http_status


def _origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return (
        parts.scheme,
        parts.hostname or "",
        parts.port or (443 if parts.scheme == "https" else 80),
    )


def seconds_in(environ: Mapping[str, str], variable: str, default: float) -> float:
    try:
        seconds = float(environ.get(variable) or default)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 86400:
        raise InputError(f"{variable} is not a valid number of seconds", "give a number such as 60")
    return seconds


class Http:
    """The connections and logins of one run."""

    def __init__(self, offline: bool, activity: Activity, environ: Mapping[str, str]) -> None:
        self.offline = offline
        self.activity = activity
        self._timeout = seconds_in(environ, "CWLOCK_HTTP_TIMEOUT", 30)
        self._environ = environ
        self._closed = False
        self._logins: dict[tuple[str, str, int], str] = {}
        self._clients: list[httpx.Client] = []
        self._idle: list[httpx.Client] = []
        self._lock = threading.Lock()

    def adopt(self, url: str) -> str:
        """Remembers the login in a URL, and returns the URL without it."""
        parts = logins.split(url)
        if not parts or parts.scheme.lower() not in ("http", "https"):
            return url
        try:
            origin = _origin(parts.public)
        except ValueError:
            # What stands where the port should be may be half a password.
            raise InputError("an index or file URL has a bad host or port", "correct it") from None
        if parts.userinfo:
            self._logins[origin] = ":".join(parts.login)
        return parts.public

    def with_login(self, url: str) -> str:
        """The URL with its login put back, for another program to use."""
        if not url.startswith("http"):
            return url
        user, _, password = self._login(url).partition(":")
        login = ":".join(quote(part, "", errors="surrogateescape") for part in (user, password))
        return url.replace("://", f"://{login}@", 1) if user or password else url

    def _authorization(self, url: str) -> dict[str, str]:
        login = self._login(url).encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(login).decode()}"} if login else {}

    def _login(self, url: str) -> str:
        origin = _origin(url)
        if origin not in self._logins:
            names = logins.variables(logins.name_for(urlsplit(url).netloc))
            named = [self._environ.get(name, "") for name in names]
            self._logins[origin] = (
                ":".join(named) if any(named) else _netrc_login(origin[1], self._environ)
            )
        return self._logins[origin]

    @contextlib.contextmanager
    def _connection(self) -> Iterator["httpx.Client"]:
        """Lends an idle httpx client for one request.

        A client that threads share would poll all of its sockets for each request.
        """
        with self._lock:
            if self._closed:
                raise FetchError("the run is over")
            if not self._idle:
                self._clients.append(self._new_client())
                self._idle.append(self._clients[-1])
            client = self._idle.pop()
        try:
            yield client
        finally:
            self._idle.append(client)

    @functools.cached_property
    def _ssl_context(self) -> "ssl.SSLContext":
        import ssl

        import truststore

        file, folder = (self._environ.get(f"SSL_CERT_{kind}") for kind in ("FILE", "DIR"))
        if file or folder:
            return _ssl_context_from(file, folder)
        if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
            # truststore would load this same file again for each connection, one at a time.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.set_default_verify_paths()
            return context
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def _new_client(self) -> "httpx.Client":
        import httpx

        headers = {"User-Agent": f"cwlock/{__version__}", "Accept-Encoding": "gzip"}
        jar = self._clients[0].cookies.jar if self._clients else None
        try:
            return httpx.Client(verify=self._ssl_context, headers=headers, cookies=jar)
        except (httpx.InvalidURL, ImportError, ValueError):
            # The error's own text may hold the proxy's password.
            raise InputError(
                "cannot use the proxy settings",
                "check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY; a SOCKS proxy "
                "needs the socksio package",
            ) from None

    def retrying(self, attempt: Callable[[], T], *, probe: bool = False) -> T:
        """Calls `attempt` again after a transient error. A `probe` is retried once at most."""
        for number in range(1 if probe else ATTEMPTS - 1):
            began = time.monotonic()
            try:
                return attempt()
            except TransientError as error:
                if probe and time.monotonic() - began + (error.wait or 0) > PROBE_SECONDS / 2:
                    raise
                self.pause(error, number)
        return attempt()

    def pause(self, error: TransientError, number: int) -> None:
        if error.wait and error.wait > MAX_RETRY_AFTER:
            raise FetchError(error.message, f"the server asks to wait {error.wait:.0f} s")
        time.sleep(error.wait or 0.2 * 2**number)

    @contextlib.contextmanager
    def get(
        self, url: str, headers: Mapping[str, str], *, probe: bool = False
    ) -> Iterator["httpx.Response"]:
        """One attempt, with redirects followed and the body not yet read."""
        if self.offline:
            raise OfflineError(f"{url} is not in the cache", "run once without --offline")
        import httpx

        timeout = min(self._timeout, PROBE_SECONDS) if probe else self._timeout
        try:
            for _ in range(MAX_REDIRECTS):
                self.activity.add("requests")
                sent = {**headers, **self._authorization(url)}
                with (
                    self._connection() as client,
                    client.stream("GET", url, headers=sent, timeout=timeout) as reply,
                ):
                    if not reply.has_redirect_location:
                        _check_reply(url, reply)
                        yield reply
                        return
                    url = self.adopt(_redirected(url, reply.headers["location"]))
        except httpx.TimeoutException as error:
            raise TransientError(f"{url} did not answer within {timeout:g} s") from error
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError) as error:
            raise FetchError(f"cannot fetch {url}: {error}", "check the index's address") from error
        except httpx.HTTPError as error:
            if _is_untrusted_certificate(error):
                raise FetchError(
                    f"cannot fetch {url}: {error}",
                    "if your network has its own certificate authority, name it in SSL_CERT_FILE",
                ) from error
            raise TransientError(f"cannot fetch {url}: {error}") from error
        raise FetchError(f"{url} redirects more than {MAX_REDIRECTS} times", "check its address")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for client in self._clients:
                client.close()


def _ssl_context_from(file: str | None, folder: str | None) -> "ssl.SSLContext":
    import ssl

    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise InputError(f"cannot read SSL_CERT_FILE: {error}", "correct or unset it") from error


def _is_untrusted_certificate(error: BaseException | None) -> bool:
    """Whether a certificate check caused this error.

    Windows and macOS word that failure in their own ways, so only its type tells.
    """
    import ssl

    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def refusal(url: str, status: int) -> FetchError:
    """The error for an HTTP status that gives no content."""
    hint = "check the address, or try again later"
    if status in (401, 403):
        names = " and ".join(logins.variables(logins.name_for(urlsplit(url).netloc)))
        hint = f"give a login in ~/.netrc, in the index's URL, or in {names}"
    elif status == 407:
        hint = "give credentials in the proxy's URL"
    return FetchError(f"{url} answered with HTTP {status}", hint)


def is_framed(reply: "httpx.Response") -> bool:
    """Whether the reply states its length or comes in chunks.

    Otherwise its body ends when the connection does, and nothing shows that it was cut off.
    """
    return "content-length" in reply.headers or "transfer-encoding" in reply.headers


def read_body(reply: "httpx.Response", limit: int) -> bytes:
    chunks, size = [], 0
    for chunk in reply.iter_bytes():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise FetchError(
                f"{reply.url} is larger than the limit of {limit >> 20} MB", "check its address"
            )
    return b"".join(chunks)


def _redirected(url: str, location: str) -> str:
    following = urljoin(url, location)
    if urlsplit(following).scheme not in ("https", urlsplit(url).scheme):
        raise ValueError("it redirects to a less secure kind of address")
    return following


def _check_reply(url: str, reply: "httpx.Response") -> None:
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        wait = _retry_after_seconds(reply.headers.get("retry-after", ""))
        raise TransientError(
            f"{url} answered with HTTP {reply.status_code}", wait, reply.status_code
        )
    # Gzip grows a chunk a thousandfold at most. Two layers, or zstd, would outrun any limit.
    encoding = reply.headers.get("content-encoding", "").lower()
    if "," in encoding or encoding in ("br", "zstd"):
        raise FetchError(
            f"{url} came in an encoding that was not asked for ({encoding})",
            "the index or a proxy is at fault",
        )


def _retry_after_seconds(retry_after: str) -> float | None:
    import email.utils

    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except (OverflowError, ValueError):
        return None


def _netrc_login(host: str, environ: Mapping[str, str]) -> str:
    import netrc

    # Windows spells it _netrc, and pip tries both names on every system.
    usual = (os.path.expanduser(f"~/{name}") for name in (".netrc", "_netrc"))
    # Without a path, the module refuses a file that others can read; pip and uv do not.
    path = environ.get("NETRC") or next(filter(os.path.exists, usual), None)
    if path is None:
        return ""
    try:
        # Not `authenticators`: a `default` entry would go to every host that a page links to.
        entry = netrc.netrc(path).hosts.get(host)
    except (OSError, UnicodeError, netrc.NetrcParseError):
        return ""
    return f"{entry[0]}:{entry[2]}" if entry else ""
