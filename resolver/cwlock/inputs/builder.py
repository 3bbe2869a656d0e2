"""The object in which the readers of all input files collect what they find."""

import os
import posixpath
from typing import Any

from cwlock.inputs import requirement
from cwlock.inputs.model import Exclusion, IndexSetting, Line
from cwlock.inputs.text import label, read_text
from cwlock.logins import escaped, without_credentials
from cwlock.table import Table


class InputsBuilder:
    """The requirements, indexes and settings read so far. Paths are relative to `root`.

    With `as_version_0_2`, files are read as cwlock 0.2 and earlier read them, so that their locks
    still pass `check`: without workspaces, exclusions or the sources of required folders.
    """

    def __init__(self, root: str, piped: str = "", *, as_version_0_2: bool = False) -> None:
        self.root = root
        self.as_version_0_2 = as_version_0_2
        self._piped = piped
        self.requirements: list[Line] = []
        self.constraints: list[Line] = []
        self.overrides: list[Line] = []
        self.exclusions: list[Exclusion] = []
        self.workspace_root = ""
        # The folder of each pyproject.toml whose requirements are in, with its chosen extras.
        self.projects_read: dict[str, set[str]] = {}
        self.unlocked_members: set[str] = set()
        # The folders that a source names with `package = false`.
        self.virtual_folders: set[str] = set()
        self.indexes: list[IndexSetting] = []
        self.no_index = False
        self.build: list[str] = []
        self.no_build: list[str] = []
        self.exclude_newer = ""
        self.metadata: dict[str, list[dict[str, Any]]] = {}
        self.requires_python: list[str] = []
        self.notices: list[str] = []
        # The extras and groups that the project files define.
        self.extras: set[str] = set()
        self.groups: set[str] = set()
        # A freeze or a conda file can also give the Python, and versions by the origin of a line.
        self.python = ""
        self.versions: dict[str, str] = {}
        self.conda: list[Line] = []
        self.conda_bounds: list[Line] = []
        self.conda_cuda = ""

    def blank(self) -> "InputsBuilder":
        """Return an empty builder for the same folder, which knows the same indexes."""
        other = InputsBuilder(self.root, self._piped, as_version_0_2=self.as_version_0_2)
        other.indexes = list(self.indexes)
        return other

    def read(self, path: str) -> str:
        return self._piped if path == "-" else read_text(os.path.join(self.root, path), label(path))

    def notice(self, origin: str, message: str) -> None:
        self.notices.append(without_credentials(f"{origin}: {message}"))

    def parse(self, text: str, origin: str, base: str = "", editable: bool = False) -> Line:
        return requirement.parse(text, origin, self.root, base, editable)

    def parse_list(self, table: Table, key: str, base: str = "") -> list[Line]:
        origin = table.where(key)
        return [self.parse(text, origin, base) for text in table.texts(key)]

    def add_project(self, path: str) -> None:
        """Add a line that stands for all that a build file requires. The solver expands it."""
        folder = requirement.relative(os.path.dirname(path) or os.curdir, self.root)
        file = posixpath.normpath(posixpath.join(folder, os.path.basename(path)))
        self.requirements.append(Line("", "", path, path=f"./{file}"))

    def add_index(self, index: IndexSetting, base: str = "") -> None:
        """Add an index. A folder's path is made relative to the root, for the lock to record."""
        if not requirement.is_url(index.url):
            path = requirement.relative(requirement.local_path(index.url), self.root, base)
            index = index._replace(url=path)
        self.indexes.append(index._replace(url=escaped(index.url)))
