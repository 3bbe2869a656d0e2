"""Asking the right indexes about a project."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.dotted import cuda_in
from cwlock.errors import FetchError, InputError
from cwlock.index.client import Client
from cwlock.index.http import TransientError
from cwlock.index.model import LATEST_CHANNEL, Index, naming_origin
from cwlock.index.page import File, Page

_LOCKED_INDEX_HINT = "try again later, or leave it out of --indexes to lock without it"
# Each suite costs a request for every package that it may hold.
_MAX_SUITES = 3

# What one index has of a project.
Offer = tuple[Index, Page]


class LockedIndexes(NamedTuple):
    """The `indexes` that a lock has pins from, and which served each of its `projects`."""

    indexes: frozenset[str] = frozenset()
    projects: Mapping[str, str] = {}


class Registry:
    """The indexes as seen for one `flavour`, such as cu128 or cpu.

    `channels` maps a package to the commit whose nightly is wanted.
    """

    def __init__(
        self,
        client: Client,
        indexes: list[Index],
        flavour: str,
        bindings: Mapping[str, str],
        locked: LockedIndexes,
        channels: Mapping[str, str],
    ) -> None:
        self._client = client
        self.indexes = [index.for_flavour(flavour) for index in indexes]
        self._flavour = flavour
        self._bindings = bindings
        self._locked = locked
        self._channels = channels
        self._answered: set[str] = set()
        self._unreached: dict[str, FetchError] = {}

    @property
    def skipped(self) -> dict[str, FetchError]:
        """The indexes that the run goes on without, each with its error.

        An index also counts if it failed for another flavour, since that flavour might have been
        chosen.
        """
        failed = self._client.undeliverable
        lost = (i for i in self.indexes if i.url in failed and self._may_skip(i))
        return {index.name: failed[index.url] for index in lost} | self._unreached

    def can_deliver(self, index: Index, file: File) -> bool:
        """Whether a file can be fetched from its index.

        An optional index that keeps its files on a host that is down is skipped from now on.
        """
        is_elsewhere = urlsplit(file.url).netloc not in ("", urlsplit(index.url).netloc)
        if is_elsewhere and self._may_skip(index):
            try:
                self._client.check_host(file.url)
            except FetchError as error:
                self._client.undeliverable.setdefault(index.url, error)
        return not self._is_skipped(index)

    def offers(self, project: str) -> list[Offer]:
        """The project's pages in the first tier of indexes that has it, and in each flat index."""
        flat = []
        for index in self.indexes:
            if index.role == "flat":
                with naming_origin(index.origin):
                    flat.append((index, self._client.flat_page(index.url, project)))
        for tier in self._tiers(project):
            offers = [offer for index in tier for offer in self._offers(index, project)]
            if offers:
                return offers + flat
        return flat

    def prefetch(self, project: str) -> Page:
        """Fetches the pages that `offers` starts with, and returns the first.

        Any thread may call this.
        """
        pages = [
            self._fetch(index, url, project, probe=self._may_skip(index))
            for index in next(self._tiers(project), [])
            if not self._is_skipped(index)
            for url in self._urls(index, project)
        ]
        return next(iter(pages), Page())

    def _tiers(self, project: str) -> Iterator[list[Index]]:
        """The groups of indexes to ask for a project, in order."""
        serving = [index for index in self.indexes if index.serves(project)]
        if name := self._bindings.get(project):
            bound = [index for index in self.indexes if index.name == name]
            if not bound:
                raise InputError(
                    f"{project} is bound to the index {name!r}, which is not in use",
                    f"define it, or choose from {', '.join(i.name for i in self.indexes)}",
                )
            yield bound[-1:]
            return
        yield from ([index] for index in serving if index.role == "first")
        yield [index for role in ("default", "beside") for index in serving if index.role == role]
        yield from ([index] for index in serving if index.role == "last")

    def variants(self, index: Index) -> list[tuple[str, str]]:
        """An index's variants for the target's CUDA major version, with the nearest first.

        Each comes with a specifier of the releases that have it.
        """
        ranked, own = [], cuda_in(self._flavour)
        for tag, versions in index.variants:
            if own and (release := cuda_in(tag)) and release.major == own.major:
                ranked.append((abs(release.minor - own.minor), tag, versions))
        return [(tag, versions) for _, tag, versions in sorted(ranked)]

    def _urls(
        self, index: Index, project: str, pages: tuple[str, ...] = (), **fields: str
    ) -> list[str]:
        """The URLs of `pages`, or else of the index's own, with their `{fields}` filled in."""
        fields |= {
            "project": project,
            "flavour": index.flavour or self._flavour,
        }
        if "channel" not in fields and any("{channel}" in page for page in index.pages):
            fields["channel"] = self._channel(index, project)
        urls = []
        for page in pages or index.pages:
            choices = {key: [value] for key, value in fields.items()}
            if "{variant}" in page and "variant" not in fields:
                choices["variant"] = [tag for tag, _ in self.variants(index)]
            if "{series}" in page:
                choices["series"] = self.series(index)
            for values in itertools.product(*choices.values()):
                url = f"{index.url}/{page}"
                for key, value in zip(choices, values, strict=True):
                    url = url.replace(f"{{{key}}}", quote(value))
                urls.append(url)
        return urls

    def _channel(self, index: Index, project: str) -> str:
        """The folder of the nightly that is wanted: the latest, or that of a full commit hash.

        An abbreviated hash can be completed only from the page of the latest nightly.
        """
        channel = self._channels.get(project, LATEST_CHANNEL)
        if not re.fullmatch(r"[0-9a-f]{4,39}", channel):
            return channel
        for url in self._urls(index, project, channel=LATEST_CHANNEL):
            for commit in self._client.page(url, project, index.absent).commits:
                if commit.startswith(channel):
                    return commit
        raise InputError(
            f"{index.title} needs a full commit hash for any nightly but the latest, and "
            f"{channel} is not the latest",
            f"give all 40 digits: `git rev-parse {channel}` in a clone of {project} prints them",
        )

    def series(self, index: Index) -> list[str]:
        """The minor versions of an index's framework from 2.0 on, such as 2.8, newest first."""
        releases = self.prefetch(index.framework).releases if index.framework else ()
        versions = (Version(release.version) for release in releases)
        stable = (v for v in versions if v.major >= 2 and not v.is_prerelease)
        return list(dict.fromkeys(f"{version.major}.{version.minor}" for version in stable))

    def add_suites(self, project: str, allowed: Callable[[Version], bool]) -> None:
        """Adds an index for each of the project's newest `allowed` releases that has a suite."""
        for index in list(self.indexes):
            if index.serves(project):
                suites = self._possible_suites(index, project, allowed)
                present = (suite for suite in suites if self._offers(suite, project))
                self.indexes += itertools.islice(present, _MAX_SUITES)

    def _possible_suites(
        self, index: Index, project: str, allowed: Callable[[Version], bool]
    ) -> Iterator[Index]:
        """An index for each folder in which this flavour may have a suite, newest first."""
        layout = index.suites
        if not layout or not (variants := dict(layout.variants).get(self._flavour)):
            return
        with_suites = SpecifierSet(layout.versions)
        projects = frozenset([project, *layout.along])
        for release in self.prefetch(project).releases:
            version = Version(release.version)
            if version.is_prerelease or version not in with_suites or not allowed(version):
                continue
            for variant in variants:
                page = layout.page.format(version=version, variant=variant, project="{project}")
                yield Index(
                    index.name, index.url, "beside", (page,), projects, optional=index.optional
                )

    def newest_release(self, project: str) -> Version | None:
        """The project's newest release on the default index, even if another index serves it."""
        for index in (index for index in self.indexes if index.role == "default"):
            for _, page in self._offers(index, project):
                versions = (Version(release.version) for release in page.releases)
                return next((version for version in versions if not version.is_prerelease), None)
        return None

    def asset(self, project: str, url: str) -> Page:
        return self._client.asset(url, project)

    def _offers(self, index: Index, project: str) -> list[Offer]:
        pages = [self._page(index, url, project) for url in self._urls(index, project)]
        offers = [(index, page) for page in pages if page.releases]
        relied_on = self._locked.projects.get(project) == index.name
        if relied_on and pages and not offers and 403 in index.absent:
            raise FetchError(
                f"{index.title} no longer serves {project}, which the lock takes from it",
                _LOCKED_INDEX_HINT,
            )
        return offers

    def release_page(self, index: Index, project: str, version: str, variant: str) -> Page:
        """The page of one release and variant, on an index that has a page for each."""
        urls = self._urls(index, project, index.release_pages, version=version, variant=variant)
        pages = (self._page(index, url, project) for url in urls)
        return next((page for page in pages if page.releases), Page())

    def _is_skipped(self, index: Index) -> bool:
        return index.optional and index.name in self.skipped

    def _may_skip(self, index: Index) -> bool:
        return index.optional and index.name not in self._locked.indexes

    def _fetch(self, index: Index, url: str, project: str, *, probe: bool) -> Page:
        with naming_origin(index.origin):
            return self._client.page(url, project, index.absent, probe=probe)

    def _check_not_blocked(self, index: Index, *, probe: bool) -> None:
        """Raises an error if the index answers 403 even for the pages that it must have.

        From such an index, a 403 does not mean "no such project".
        """
        urls = self._urls(index, "", index.known_pages)
        if all(self._client.forbids(url, probe=probe) for url in urls):
            raise FetchError(
                f"{index.url} answers with HTTP 403 even for pages that it must have",
                f"if a proxy or a firewall blocks {urlsplit(index.url).hostname}, have it allowed",
            )

    def _warn_if_all_forbidden(self, index: Index, page: Page) -> None:
        """Keeps a warning for as long as the index has answered nothing but 403.

        With no known page to try, only the whole run shows that an index may be blocked.
        """
        client = self._client
        warning = f"{index.url} answered every request with HTTP 403, so nothing came from it"
        if not page.is_forbidden:
            client.open_indexes.add(index.url)
            client.warnings.pop(warning, None)
        elif index.url not in client.open_indexes:
            client.warnings[warning] = (
                "if it should have packages for you, check its login and the proxy"
            )

    def _page(self, index: Index, url: str, project: str) -> Page:
        if self._is_skipped(index):
            return Page()
        # An index that has answered is never skipped: the lock would hold only some of its builds.
        may_skip = self._may_skip(index) and index.name not in self._answered
        try:
            page = self._fetch(index, url, project, probe=may_skip)
            if not index.known_pages:
                self._warn_if_all_forbidden(index, page)
            elif page.is_forbidden:
                self._check_not_blocked(index, probe=may_skip)
        except FetchError as error:
            if may_skip:
                is_silent = isinstance(error, TransientError) and not error.http_status
                if is_silent and index.url not in self._client.answered:
                    # It is down as a whole, so the other flavours need not wait for it too.
                    self._client.undeliverable.setdefault(index.url, error)
                for other in self.indexes:
                    if other.url == index.url and self._may_skip(other):
                        self._unreached.setdefault(other.name, error)
                return Page()
            if index.optional and not self._may_skip(index):
                raise FetchError(
                    f"the lock has pins from {index.title}, which failed: {error.message}",
                    _LOCKED_INDEX_HINT,
                ) from error
            raise
        self._answered.add(index.name)
        self._client.answered.add(index.url)
        return page

    def at_commit_address(self, index: Index, page: Page, file: File, project: str) -> File:
        """The file with the address under its commit, if that is known.

        An older nightly page links to a copy that the next build replaces.
        """
        short = re.search(r"\+g([0-9a-f]{7,})", file.filename)
        if not index.commit_url or not short or index.commit_in(file.url):
            return file
        known = (*page.commits, self._channels.get(project, ""))
        commit = next((commit for commit in known if commit.startswith(short[1])), None)
        if commit is None:
            return file
        path = index.commit_url.format(commit=commit, file=quote(file.filename))
        return file._replace(url=f"{index.url}/{path}")
