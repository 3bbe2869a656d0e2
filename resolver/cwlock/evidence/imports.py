"""Checking a stack's imports, by way of the cache."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from cwlock import __version__
from cwlock.compat.imports import OWN_PROJECT
from cwlock.imports.model import Absence, Distribution, Question, Report
from cwlock.index.files import Files
from cwlock.index.page import File
from cwlock.knowledge import imports as facts
from cwlock.knowledge.base import Knowledge
from cwlock.target.host import Host

if TYPE_CHECKING:
    from cwlock.evidence.installed import Installed
    from cwlock.imports.walk import Outlines


class Modules(Distribution, Protocol):
    """A package's Python files. Equal keys mean equal files, and an empty key means nothing."""

    @property
    def key(self) -> str: ...


def top_modules(modules: Modules) -> set[str]:
    return {path.partition("/")[0].partition(".")[0] for path in modules.paths() or ()}


def _fetch_likely_modules(stack: Collection[Modules], roots: Collection[str]) -> None:
    """Start to fetch what a walk is likely to read, which it would ask for one block at a time."""
    from cwlock.evidence.wheel_modules import WheelModules

    usual = facts.usual_imports()
    whole = usual.whole | set(roots) - facts.hints().foundations
    for wheel in (each for each in stack if isinstance(each, WheelModules)):
        if wheel.name in whole:
            wheel.fetch_ahead(wheel.paths())
        else:
            wheel.fetch_ahead(usual.files.get(wheel.name, ()))


class ImportReader:
    """Finds packages' Python files, and follows the imports through them."""

    def __init__(self, files: Files, knowledge: Knowledge) -> None:
        self._files = files
        self._toolkit = knowledge.toolkit
        self._by_url: dict[str, Modules] = {}
        self._outlines: Outlines = {}

    def of_file(self, name: str, version: str, file: File) -> Modules:
        """The modules of a wheel or an sdist. Nothing is fetched until they are asked for."""
        from cwlock.evidence.source_modules import NvidiaModules, SdistModules
        from cwlock.evidence.wheel_modules import WheelModules

        if file.url not in self._by_url:
            modules: Modules
            if self._toolkit.is_nvidias(name):
                modules = NvidiaModules(name, version)
            elif file.is_wheel:
                is_foundation = name in facts.hints().foundations
                modules = WheelModules(
                    name, version, file, self._files, is_foundation=is_foundation
                )
            else:
                modules = SdistModules(name, version, file, self._files)
            self._by_url[file.url] = modules
        return self._by_url[file.url]

    def of_folder(self, name: str, version: str, folder: str) -> Modules:
        from cwlock.evidence.source_modules import FolderModules

        return FolderModules(name, version, folder)

    def of_installed(self, name: str, version: str, package: "Installed | None") -> Modules:
        """The modules of a package that is installed here, or else on some other machine."""
        from cwlock.evidence.source_modules import InstalledModules, UnknownModules

        return InstalledModules(package) if package else UnknownModules(name, version)

    def of_setup_script(self, source: Modules, script: str, top_names: Collection[str]) -> Modules:
        from cwlock.evidence.source_modules import SetupModules

        return SetupModules(source, script, top_names)

    def of_project(
        self, root: str, wanted: Collection[str], stack: Collection[Modules]
    ) -> Modules | None:
        """The project's own modules, if any of the `wanted` ones is among them and nowhere else."""
        tops = {module.partition(".")[0] for module in wanted}
        own = self.of_folder(OWN_PROJECT, "", root)
        if not tops or not (tops := tops & top_modules(own)):
            return None
        self.list_ahead(stack)
        return own if tops.difference(*map(top_modules, stack)) else None

    def walk(self, stack: Sequence[Modules], question: Question, host: Host) -> Report:
        """What happens when the question's modules are imported from this stack."""
        stack = sorted(stack, key=lambda each: each.name)
        cache, key = self._files.client.cache, ""
        if all(each.key for each in stack):
            contents = [(each.name, each.version, each.key) for each in stack]
            key = repr((__version__, contents, question, host.platform, host.python[:2]))
        if key and (row := cache.get("imports", key)):
            return Report(tuple(Absence(*absence) for absence in row[0]), row[1])
        report = self._walk(stack, question, host)
        if key:
            cache.put("imports", key, (list(map(tuple, report.absences)), dict(report.imported)))
        return report

    def list_ahead(self, stack: Collection[Modules]) -> None:
        """Fetch the packages' lists of files together."""
        workers = self._files.client.workers
        for each in stack:
            workers.start(each.paths, each.paths)
        for each in stack:
            workers.result(each.paths, each.paths)

    def _walk(self, stack: Sequence[Modules], question: Question, host: Host) -> Report:
        # A warm run needs none of these modules.
        from cwlock.imports.walk import walk_imports

        self.list_ahead(stack)
        if question.packages:
            _fetch_likely_modules(stack, question.packages)
        return walk_imports(stack, question, facts.interpreter(host), facts.hints(), self._outlines)
