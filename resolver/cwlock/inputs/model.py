"""What the user asked for. Requirements stay text here; `solve` parses them."""

import posixpath
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from cwlock.knowledge.indexes import IndexRow

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# In place of an extra's name.
ALL_EXTRAS = "*"


class Line(NamedTuple):
    """One requirement, and where it was written.

    `text` is PEP 508, so a URL has the form `name @ url`. `path` replaces the URL for a local
    wheel, sdist or folder, relative to the project's folder. `name` is normalised. It is empty
    only for a URL or path that does not tell it; `text` is then `@ url`, or empty for a path,
    with any extras before and any marker after. `index` names the index that the package is bound
    to, and `hashes` are the sha256 digests that its file may have.
    """

    name: str
    text: str
    origin: str
    path: str = ""
    editable: bool = False
    index: str = ""  # type: ignore[assignment]  # It hides tuple.index.
    hashes: tuple[str, ...] = ()

    @property
    def project_folder(self) -> str:
        """The project's folder, if the line stands for all that a build file requires."""
        folder, file = posixpath.split(self.path)
        return (folder or ".") if file in BUILD_FILES else ""


class Exclusion(NamedTuple):
    """A package that the user wants left out, whatever requires it.

    With a `parent`, only that package's requirement on it is dropped, and with a `parent_version`
    only in that release.
    """

    name: str
    origin: str
    parent: str = ""
    parent_version: str = ""

    def drops(self, parent: str, parent_version: str, name: str) -> bool:
        """Whether it drops the requirement of that release on the package `name`."""
        is_in_scope = self.parent in ("", parent) and self.parent_version in ("", parent_version)
        return name == self.name and is_in_scope


class IndexSetting(NamedTuple):
    """An index of the user's. `url` may be a path, and may hold credentials.

    A `default` index stands in for PyPI. An `explicit` one serves only packages bound to it.
    `ignored_statuses` are the HTTP statuses by which it says that it does not have a project.
    """

    kind: Literal["default", "extra", "explicit", "find-links"]
    url: str
    origin: str
    name: str = ""
    ignored_statuses: tuple[int, ...] = ()


class Invocation(NamedTuple):
    """The arguments of a `cwlock resolve`, apart from its target, as the lock records them.

    Paths are relative to the project's folder.
    `piped` holds the lines of standard input, which is the file named `-`.
    """

    requirements: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    stack: str = ""
    constraint_files: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    no_build: tuple[str, ...] = ()
    nightly: tuple[str, ...] = ()
    run_setup: tuple[str, ...] = ()
    no_rules: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    exclude_newer: str = ""
    indexes: tuple[str, ...] = ()
    index_url: str = ""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    solver: str = ""
    base: str = ""
    piped: tuple[str, ...] = ()

    @property
    def names_requirements(self) -> bool:
        """Whether it says what to lock, so that no default input is needed."""
        return bool(self.requirements or self.files or self.stack)


class Part(NamedTuple):
    """An extra or a dependency group of the project: what an install may take or leave."""

    kind: Literal["extra", "group"]
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class AcceptedFinding(NamedTuple):
    """A finding that the project has chosen to live with. No `package` means any."""

    code: str
    package: str
    reason: str


class Inputs(NamedTuple):
    """An invocation with its files read and the project's settings merged in.

    Attributes:
        options: The invocation, with the settings' lists and defaults added.
        metadata: For each package, declarations of the form {"version": str, "requires-dist":
            [str]}. An empty version means any.
        definitions, rules, rows: The project's own rows of the tables that cwlock ships.
        described: A few words that say where the requirements came from.
        local_projects: The path of each required folder, with what its pyproject.toml declares. A
            change there makes the lock stale.
        parts: The requirements of each chosen extra and group, and under None those that are
            always needed. It is empty if no extra or group is chosen.
        defaults: The extras and the groups that a plain install takes, if the settings list them.
        optional: The packages that a stack can do without, and that nothing else asks for.
        workspace_root: The folder of the uv workspace, if there is one.
        unlocked_members: The local projects that are not packages in the lock, and that must not
            be taken from an index either.
        conda_bounds, conda_cuda: The releases of GPU frameworks, and of CUDA, that a conda file
            asks conda for.
        base_digest: A digest of the base, if that is a list of packages.
    """

    options: Invocation
    requirements: tuple[Line, ...]
    constraints: tuple[Line, ...]
    overrides: tuple[Line, ...]
    indexes: tuple[IndexSetting, ...]
    no_index: bool
    bindings: dict[str, str]
    metadata: dict[str, list[dict[str, Any]]]
    definitions: dict[str, IndexRow]
    rules: tuple[dict[str, Any], ...]
    rows: dict[str, Any]
    accepted: tuple[AcceptedFinding, ...]
    catalogues: tuple[str, ...]
    requires_python: str
    notices: tuple[str, ...]
    described: str
    local_projects: tuple[tuple[str, tuple[str, ...]], ...] = ()
    parts: Mapping[Part | None, tuple[Line, ...]] = {}
    defaults: Mapping[str, tuple[str, ...]] = {}
    unchosen_groups: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    workspace_root: str = ""
    unlocked_members: tuple[str, ...] = ()
    conda_bounds: tuple[Line, ...] = ()
    conda_cuda: str = ""
    base_digest: str = ""

    def is_default(self, part: Part) -> bool:
        """Whether a plain install takes the part. All do, unless the settings list defaults."""
        if part.kind not in self.defaults:
            return True
        return part.name in self.defaults[part.kind] or ALL_EXTRAS in self.defaults[part.kind]

    def reason_to_accept(self, code: str, package: str | None) -> str:
        """Return the project's reason for accepting such a finding, or "" if it does not."""
        rows = (row for row in self.accepted if row.code == code and row.package in ("", package))
        return next((row.reason for row in rows), "")
