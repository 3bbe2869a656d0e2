"""Where and how cwlock works, apart from the question that it is asked."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from cwlock.inputs import workspace
from cwlock.inputs.default_input import has_project_file
from cwlock.inputs.settings import Settings, load
from cwlock.lock.document import locks_in

if TYPE_CHECKING:
    from cwlock.api.results import AuditResult
    from cwlock.evidence.services import Services
    from cwlock.index.activity import Activity
    from cwlock.inputs.model import Inputs

StrPath = str | os.PathLike[str]


class Session:
    """A project's folder, the environment, the cache and the use of the network.

    It holds nothing open: each call that is given it closes its own connections. Relative paths in
    a call start from `folder`. `notices` collects what the command line would say on stderr.
    """

    def __init__(
        self,
        folder: StrPath = os.curdir,
        *,
        environ: Mapping[str, str] | None = None,
        cache: StrPath | None = None,
        offline: bool = False,
        scan: bool = True,
    ) -> None:
        self.folder = self._anchored(os.fspath(folder))
        self.environ = dict(os.environ if environ is None else environ)
        if cache or (cache := self.environ.get("CWLOCK_CACHE_DIR")):
            self.environ["CWLOCK_CACHE_DIR"] = os.path.abspath(self.path(cache))
        self.offline = offline
        self.scan = scan
        self.notices: list[str] = []

    def notice(self, message: str, hint: str = "", *, is_warning: bool = False) -> None:
        """Called with each remark that is no finding. A subclass may show it."""
        self.notices.append(f"{message}; {hint}" if hint else message)

    def progress(self, activity: "Activity") -> contextlib.AbstractContextManager[object]:
        """Entered while the network is in use. A subclass may watch `activity` meanwhile."""
        return contextlib.nullcontext()

    def downloading(self, activity: "Activity") -> contextlib.AbstractContextManager[object]:
        """Entered for each group of whole files that an install or a bundle fetches."""
        return contextlib.nullcontext()

    def preview(self, result: "AuditResult") -> None:
        """Called with what an audit has found, before it looks for a remedy."""

    def _anchored(self, folder: str) -> str:
        return os.path.abspath(folder)

    def path(self, path: StrPath) -> str:
        return os.fspath(path) if self.folder == os.curdir else os.path.join(self.folder, path)

    def settings(self, root: str = "") -> Settings:
        return load(root or self.folder)

    def at_workspace_root(self) -> "Session":
        """The session for the folder that holds this folder's locks.

        Inside a uv workspace that is its root, unless the member has locks or settings of its own.
        """
        folder = _folder_of_locks(self.folder)
        if folder == os.curdir:
            return self
        import copy

        moved = copy.copy(self)
        moved.folder = self._anchored(os.path.normpath(self.path(folder)))
        return moved

    @contextlib.contextmanager
    def opened(
        self, inputs: "Inputs", project: Settings, root: str = "", *, refresh: bool = False
    ) -> Iterator["Services"]:
        """Open the network and the cache for the project in `root`, by default the session's."""
        from cwlock.evidence import catalogue_files
        from cwlock.evidence.catalogue import Catalogue
        from cwlock.evidence.imports import ImportReader
        from cwlock.evidence.reader import Reader
        from cwlock.evidence.services import Services
        from cwlock.index.client import Client
        from cwlock.index.plan import IndexPlan
        from cwlock.knowledge.base import Knowledge

        root = root or self.folder
        knowledge = Knowledge(project.table, project.hardware, inputs.options.no_rules)
        with contextlib.closing(
            Client(self.environ, offline=self.offline, refresh=refresh)
        ) as client:
            plan = IndexPlan(inputs, root, client)
            for text in plan.notices:
                self.notice(text)
            catalogue = Catalogue(
                catalogue_files.in_use(inputs.catalogues, root, self.folder, client, self.notice)
            )
            reader = Reader(client, catalogue, knowledge, plan.pypi, scans=self.scan)
            imports, rules_off = ImportReader(reader.files, knowledge), inputs.options.no_rules
            with self.progress(client.activity):
                yield Services(root, project, knowledge, rules_off, plan, reader, imports)
        for message, hint in sorted(client.warnings.items()):
            self.notice(message, hint, is_warning=True)
        if failure := client.cache.write_failure:
            message = f"the cache at {client.cache.folder} cannot be written: {failure}"
            self.notice(message, "free some space, or set CWLOCK_CACHE_DIR", is_warning=True)


def _folder_of_locks(start: str) -> str:
    """The folder whose locks serve `start`, as seen from there."""

    def has_own_locks(folder: str) -> bool:
        path = os.path.join(start, folder)
        return bool(locks_in(path) or load(path).file)

    if not os.path.isdir(start) or has_own_locks(os.curdir):
        return os.curdir
    project = workspace.project_in(os.curdir, start)
    if project is None and not has_project_file(start):
        project = workspace.nearest_above(os.curdir, start)
    if project is None or not (around := workspace.containing(project, start)):
        return os.curdir
    return project.folder if has_own_locks(project.folder) else around.root.folder
