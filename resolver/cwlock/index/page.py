"""A project's page on an index (PEP 503, 691 and 700), digested for quick rereading."""

import datetime
import functools
import html
import json
import marshal
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cwlock.errors import FetchError

_SDIST = re.compile(r"(.+?)-(\d[^-]*)\.(?:tar\.gz|zip)")
_SAFE_NAME = re.compile(r"[\w.+!-]{1,250}", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_TIME = re.compile(r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d")
# Wheels that no target can install make up most of a large page.
_USEFUL_TAGS = re.compile(
    r"-(?:py|cp3(?:[89]|\d\d)-(?:cp\d+|none)-|cp3\d+-abi3-)[^ ]*?"
    r"(?:(?<!musl)linux\w*_(?:x86_64|aarch64)|win_amd64|macosx_|-any)[\w.]*\.whl$"
)
_ANCHOR = re.compile(r"<a\s([^<>\"']*(?:(?:\"[^\"]*\"|'[^']*')[^<>\"']*)*+)>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?""")
_BASE = re.compile(r"""<base\s[^>]{0,200}?href=["']([^"']+)""", re.IGNORECASE)
# What shows that a page with no wheel or sdist is a listing all the same.
_LISTING = re.compile(
    r"links for|index of|directory listing|pypi:repository-version"
    r"|\.(?:egg|whl|tar\.\w+|win\w+\.exe)\b",
    re.IGNORECASE,
)
_ACTIVE = re.compile(r"<(?:form|script|i?frame)\b|http-equiv=.?refresh", re.IGNORECASE)
_MARKUP = re.compile(r"<[^<>]*>|\s+")
_URL_PUNCTUATION = "%/:?@!$&'()*+,;=[]"


class File(NamedTuple):
    """A file on an index.

    `uploaded` is an ISO time to the second. `sidecar` is the hash of its `.metadata` file,
    or "yes" for one without a hash. Anything that the index does not give is empty.
    """

    filename: str
    url: str
    sha256: str = ""
    size: int | None = None
    uploaded: str = ""
    requires_python: str = ""
    yanked: bool = False
    sidecar: str = ""

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def is_pure(self) -> bool:
        """Whether it is a wheel for any platform."""
        return self.filename.endswith("-any.whl")

    @property
    def tags(self) -> list[str]:
        pythons, abis, platforms = (p.split(".") for p in self.filename[:-4].split("-")[-3:])
        return [f"{a}-{b}-{c}".lower() for a in pythons for b in abis for c in platforms]

    @property
    def build(self) -> tuple[int, str]:
        parts = self.filename.split("-")
        match = re.fullmatch(r"(\d+)(.*)", parts[2]) if len(parts) == 6 else None
        return (int(match[1]), match[2]) if match else (-1, "")


class Release(NamedTuple):
    """The files of one version. They stay packed until the solver looks at that version.

    `uploaded` is the earliest upload: rebuilt wheels can arrive weeks later.
    """

    version: str
    uploaded: str
    has_wheels: bool
    packed: bytes


class Page(NamedTuple):
    """A project's releases on one index, newest first.

    `native` says that some wheel is for one platform only. `commits` are the full commit hashes
    that a nightly page mentions.
    """

    url: str = ""
    releases: tuple[Release, ...] = ()
    native: bool = False
    commits: tuple[str, ...] = ()

    def files(self, release: Release) -> list[File]:
        return [File(*row) for row in marshal.loads(release.packed)]

    def lists(self, sha256: str) -> bool:
        wanted = sha256.encode()
        holders = (release for release in self.releases if wanted in release.packed)
        return any(file.sha256 == sha256 for release in holders for file in self.files(release))

    def locate(self, file: File) -> File:
        """Links stay as the page has them until a file is chosen."""
        try:
            url = quote(urljoin(self.url, file.url), _URL_PUNCTUATION)
        except ValueError:
            url = ""
        if not url.startswith(("https://", "http://", *["file:"] * self.url.startswith("file:"))):
            raise FetchError(
                f"{self.url} has an unusable link for {file.filename}", "tell its owner"
            )
        return file._replace(url=url)

    def pack(self) -> tuple[Any, ...]:
        return (self.url, [tuple(release) for release in self.releases], self.native, self.commits)

    @classmethod
    def unpack(cls, row: tuple[Any, ...]) -> "Page":
        return cls(row[0], tuple(map(Release._make, row[1])), row[2], row[3])


class Listing(NamedTuple):
    """A page as it was read, which may mix projects."""

    url: str
    files: list[File]
    commits: tuple[str, ...] = ()


def identify(filename: str) -> tuple[str, str] | None:
    """The project and version in the name of a wheel or an sdist."""
    if not _SAFE_NAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        # A sixth part is a build tag, which begins with a digit, or the label of a wheel variant.
        is_plain = len(parts) == 5 or (len(parts) == 6 and parts[2][:1].isdigit())
        return (parts[0], parts[1]) if is_plain else None
    match = _SDIST.fullmatch(filename)
    return (match[1], match[2]) if match else None


def _is_useful(filename: str) -> bool:
    return not filename.endswith(".whl") or _has_useful_tags(*filename.rsplit("-", 3)[-3:])


@functools.lru_cache(maxsize=4096)
def _has_useful_tags(*tags: str) -> bool:
    return bool(_USEFUL_TAGS.search("-" + "-".join(tags)))


def digest(project: str, listing: Listing) -> Page:
    spellings: dict[tuple[str, str] | None, Version | None] = {None: None}
    by_version: dict[Version, list[File]] = {}
    for file in listing.files:
        key = identify(file.filename)
        if key and key not in spellings:
            try:
                spellings[key] = Version(key[1]) if canonicalize_name(key[0]) == project else None
            except InvalidVersion:
                spellings[key] = None
        if version := spellings[key]:
            by_version.setdefault(version, []).append(file)
    releases = []
    native = False
    for version, files in sorted(by_version.items(), reverse=True):
        native = native or any(f.is_wheel and not f.is_pure for f in files)
        useful = [tuple(f) for f in files if f.url and _is_useful(f.filename)]
        uploaded = min((file.uploaded for file in files if file.uploaded), default="")
        has_wheels = any(file.is_wheel for file in files)
        releases.append(Release(str(version), uploaded, has_wheels, marshal.dumps(useful)))
    return Page(listing.url, tuple(releases), native, listing.commits)


def is_cut(body: bytes, framed: bool) -> bool:
    """Whether an HTML page stops short. End tags are optional, so they are asked only of a reply
    that is not `framed`, where nothing else shows a cut.
    """
    text = body.lower()
    if text.rfind(b"<") > text.rfind(b">"):
        return True
    opened = next((tag for tag in (b"html", b"body") if b"<" + tag in text), b"a")
    return not framed and text.rfind(b"</" + opened) <= text.rfind(b"<" + opened)


def parse(url: str, content_type: str, body: bytes) -> Listing:
    try:
        listing = _from_json(url, body) if "json" in content_type else _from_html(url, body)
        # The client takes credentials out of whole URLs only, so a link that has any is made one.
        base = urlsplit(listing.url)
        files = [
            file._replace(url=urljoin(listing.url, file.url))
            if "@" in file.url or "@" in base.netloc
            else file
            for file in listing.files
        ]
    except (
        ArithmeticError,
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise _not_an_index(url, "is not a page of the Simple API") from error
    public = base._replace(netloc=base.netloc.rpartition("@")[2]).geturl()
    return Listing(public, files, listing.commits)


def _from_json(url: str, body: bytes) -> Listing:
    page = json.loads(body)
    version = str(page.get("meta", {}).get("api-version", "1.0"))
    if version.partition(".")[0] != "1":
        raise FetchError(f"{url} uses version {version} of the Simple API", "upgrade cwlock")
    if not isinstance(page["files"], list):
        raise TypeError("files")
    return Listing(url, list(_json_files(page["files"])))


def _from_html(url: str, body: bytes) -> Listing:
    text = body.decode("utf-8", "replace")
    files = list(_html_files(text))
    if not files and not _is_empty_listing(text[: 1 << 16]):
        raise _not_an_index(url, "gave a login page or some other page, not a list of files")
    if base := _BASE.search(text):
        url = urljoin(url, html.unescape(base[1]))
    commits = sorted(set(re.findall(r"\b[0-9a-f]{40}\b", text[: 1 << 16])))
    return Listing(url, files, tuple(commits))


def _is_empty_listing(text: str) -> bool:
    """Mistaking a portal or an outage notice for one would read as "no such package"."""
    if 'type="password"' in text:
        return False
    is_blank = "<" in text and not _MARKUP.sub("", text) and not _ACTIVE.search(text)
    return is_blank or bool(_LISTING.search(text))


def _not_an_index(url: str, what: str) -> FetchError:
    return FetchError(f"{url} {what}", "check the index's address, credentials and proxy")


def _sha256(text: object) -> str:
    return text.lower() if isinstance(text, str) and _SHA256.fullmatch(text.lower()) else ""


def _time(text: str | None) -> str:
    if not text or not _TIME.match(text):
        return ""
    try:
        datetime.datetime.fromisoformat(text[:19])
    except ValueError:
        return ""
    return text[:19]


def _json_files(rows: Iterable[dict[str, Any]]) -> Iterator[File]:
    for row in rows:
        if not _is_useful(filename := str(row["filename"])):
            yield File(filename, "", uploaded=_time(row.get("upload-time")))
            continue
        sidecar = row.get("core-metadata") or row.get("dist-info-metadata")
        yield File(
            filename,
            row["url"].partition("#")[0],
            _sha256(row.get("hashes", {}).get("sha256")),
            max(int(row.get("size") or 0), 0) or None,
            _time(row.get("upload-time")),
            str(row.get("requires-python") or ""),
            bool(row.get("yanked")),
            (isinstance(sidecar, dict) and _sha256(sidecar.get("sha256"))) or "yes" * bool(sidecar),
        )


def _html_files(text: str) -> Iterator[File]:
    for anchor in _ANCHOR.finditer(text):
        attributes = {
            key.lower(): html.unescape("".join(value))
            for key, *value in _ATTRIBUTE.findall(anchor[1])
        }
        link, _, fragment = attributes.get("href", "").partition("#")
        filename = unquote(link.partition("?")[0].rpartition("/")[2])
        if not identify(filename):
            continue
        sidecar = attributes.get("data-core-metadata") or attributes.get("data-dist-info-metadata")
        yield File(
            filename,
            link,
            _sha256(fragment.removeprefix("sha256=")),
            None,
            _time(attributes.get("data-upload-time")),
            attributes.get("data-requires-python", ""),
            "data-yanked" in attributes,
            "" if sidecar in (None, "false") else _sha256(sidecar[7:]) or "yes",
        )
