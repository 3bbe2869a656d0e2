"""Requirements that name their own source: a URL, a git repository, a file or a folder."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.errors import InputError
from cwlock.index import filenames
from cwlock.index.files import Files
from cwlock.index.model import Index
from cwlock.index.page import File
from cwlock.index.remote import local_path
from cwlock.inputs import text
from cwlock.inputs.pins.model import file_url
from cwlock.inputs.requirement import filename_of, split
from cwlock.lock.model import Artifact, Entry
from cwlock.logins import without_credentials
from cwlock.target.names import name_in, normalise

if TYPE_CHECKING:
    from cwlock.sources.declared import SourceInfo


class Direct(NamedTuple):
    """A package from a source of its own: a `file`, or a `folder`, perhaps a `vcs` checkout."""

    name: str
    version: Version
    file: File | None = None
    info: "SourceInfo | None" = None
    folder: str = ""
    vcs: Artifact | None = None
    editable: bool = False

    @property
    def source(self) -> str:
        if self.vcs:
            return "git"
        return "url" if self.file and not local_path(self.file.url) else "path"


class BuildSetting(NamedTuple):
    """The Python and the indexes that a build backend gets. `cutoff` is the exclude-newer date."""

    python: str
    indexes: Sequence[Index]
    cutoff: str


class Locator(NamedTuple):
    """Finds the name, version and requirements of packages that are given by URL or path.

    `pins` keep each git branch at its locked commit. No build backend runs without a `setting`.
    With one, the backends of the packages in `run_setup` run. So do those of the user's own
    folders, if their files do not list their requirements and the settings have not `declared`
    them.
    """

    files: Files
    run_setup: Collection[str]
    pins: Mapping[str, Entry]
    declared: Collection[str]
    setting: BuildSetting | None

    def locate(self, name: str, url: str, origin: str, editable: bool = False) -> Direct:
        url = text.expand(url, self.files.client.environ)
        if url.startswith("git+"):
            return self._git(name, url, origin)
        if os.path.isdir(folder := local_path(url)):
            return self._tree(name, folder, origin, is_own=True)._replace(editable=editable)
        url, _, fragment = self.files.client.http.adopt(url).partition("#")
        filename = filename_of(url)
        identity = filenames.identify(filename)
        is_archive = re.fullmatch(r"[\w.+-]+\.(tar\.gz|zip)", filename)
        if not url.startswith(("http:", "https:", "file:")) or not (identity or is_archive):
            raise InputError(
                f"{origin}: {url} is not a wheel, an sdist, a folder or a git repository",
                "check the address; a git repository is written git+https://...",
            )
        stated = re.search(r"sha256=([0-9a-f]{64})", fragment)
        file = File(filename, url, stated[1] if stated else "")
        if identity and file.is_wheel:
            return _checked(
                Direct(normalise(identity[0]), _version(identity[1], origin), file), name, origin
            )
        info = self.sdist(name, file)
        return _from_info(info, name, origin)._replace(file=file)

    def sdist(self, name: str, file: File) -> "SourceInfo":
        from cwlock.sources.declared import SourceInfo

        setting = self.setting if name in self.run_setup else None

        def read() -> tuple[Any, ...]:
            from cwlock.sources.sdist import read_sdist

            try:
                with tempfile.TemporaryDirectory() as folder, self.files.reading(file):
                    with open(path := os.path.join(folder, file.filename), "w+b") as copy:
                        sha256 = self.files.copy(file, copy)
                        info = read_sdist(copy, file.filename)
                    self.files.cached("sha256", file, lambda: sha256)
                    return tuple(self._ask_backend(path, setting) if setting else info)
            except OSError as error:
                message = f"cannot keep a temporary copy of {file.filename}: {error.strerror}"
                raise InputError(message, "free some space, or point TMPDIR elsewhere") from error

        kind = f"source-{setting.python if setting else None}"
        return self._warn_of_other_python(SourceInfo(*self.files.cached(kind, file, read)))

    def _warn_of_other_python(self, info: "SourceInfo") -> "SourceInfo":
        if info.stand_in and self.setting:
            message = (
                f"uv has no Python {self.setting.python}, so the requirements of {info.name} "
                f"were read under Python {info.stand_in}"
            )
            self.files.client.warnings[message] = (
                "install that Python, and run `cwlock cache clear`"
            )
        return info

    def own(self, folder: str) -> "SourceInfo":
        """Read the user's own project. Its backend runs only if its files do not say enough."""
        from cwlock.sources.tree import read_tree

        info = read_tree(folder)
        if self.setting and (info.requires is None or normalise(info.name) in self.run_setup):
            return self._ask_backend(folder, self.setting)
        return info

    def _ask_backend(self, path: str, setting: BuildSetting) -> "SourceInfo":
        from cwlock.sources.backend import run_backend

        client = self.files.client
        key = ("backend", path, setting.python)
        return self._warn_of_other_python(
            client.workers.result(key, lambda: run_backend(path, setting, client))
        )

    def _tree(self, name: str, folder: str, origin: str, *, is_own: bool = False) -> Direct:
        from cwlock.sources.tree import read_tree

        info = read_tree(folder)
        is_allowed = {name, normalise(info.name)} & set(self.run_setup)
        known = normalise(name or info.name)
        is_needed = not known or (info.requires is None and known not in self.declared)
        if self.setting and (is_allowed or (is_own and is_needed)):
            info = self._ask_backend(folder, self.setting)
        if is_own:
            info = _without_bounds_on_sources(info, folder)
        return _from_info(info, name, origin)._replace(folder=folder)

    def _git(self, name: str, url: str, origin: str) -> Direct:
        from cwlock.sources import git

        address, mark, fragment = url.partition("#")
        match = re.fullmatch(r"(git\+\w+://[^/]*/[^@]*)(?:@(.+))?", address)
        repository, revision = (match[1], match[2] or "") if match else (address, "")
        for entry in self.pins.values():
            locked = entry.artifact
            same = locked.url == without_credentials(repository)[4:]
            if same and locked.commit and locked.revision == revision:
                url = f"{repository}@{locked.commit}{mark}{fragment}"
        client = self.files.client
        found = git.checkout(url, client.cache.folder, client.http.offline, client.environ)
        vcs = Artifact(
            "vcs",
            url=found.url,
            revision=revision,
            commit=found.commit,
            subdirectory=found.subdirectory,
        )
        return self._tree(name, found.folder, origin)._replace(vcs=vcs)


def _without_bounds_on_sources(info: "SourceInfo", folder: str) -> "SourceInfo":
    """Drop the version bounds on packages that [tool.uv.sources] locates, as uv does.

    A workspace member may thus ask for `core>=2` while its sibling still calls itself 1.9.
    """
    from cwlock.inputs.uv_sources import names_with_own_source

    if not info.requires or not (located := names_with_own_source(folder)):
        return info
    requires = tuple(
        str(split(line)._replace(specifier="")) if name_in(line) in located else line
        for line in info.requires
    )
    return info._replace(requires=requires)


def url_of(path: str, root: str) -> str:
    return file_url(os.path.join(root, path))


def _version(version: str, origin: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise InputError(f"{origin}: {version!r} is not a version", "rename the file") from None


def _from_info(info: "SourceInfo", name: str, origin: str) -> Direct:
    if not (info.name or name):
        raise InputError(
            f"{origin}: the project's name cannot be read without running its build",
            "write the requirement as `NAME @ URL`",
        )
    # A version that only the build computes is locked as 0; the lock pins the source itself.
    direct = Direct(normalise(info.name or name), _version(info.version or "0", origin), info=info)
    return _checked(direct, name, origin)


def _checked(direct: Direct, name: str, origin: str) -> Direct:
    if name and name != direct.name:
        raise InputError(f"{origin}: this is {direct.name}, not {name}", "correct the name")
    return direct
