"""Finding a module among the files of a stack, as Python's path finder would."""

import difflib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from cwlock.imports.model import Distribution, Hints

_MODULE_FILE = re.compile(r"([^./]+)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)|\.pyc)")
# A .pth file with such code can make any module importable.
_IMPORT_HOOK = re.compile(r"meta_path|sys\.path|addsitedir|finder", re.IGNORECASE)
# Careless builds ship these folders, and nobody imports them.
_STRAYS = re.compile(r"_.*|(test|example|doc|script|tool|benchmark|demo|sample)s?|setup|conftest")


class Kind(Enum):
    SOURCE = "a .py file"
    OPAQUE = "a compiled module, or a file that several packages write"
    NAMESPACE = "a folder without an __init__.py"


class Location(NamedTuple):
    """Where a module is. A namespace package that several packages share has no distribution."""

    kind: Kind
    distribution: Distribution | None
    path: str
    is_package: bool


class Site:
    """The files of a stack's packages, as one site-packages folder."""

    def __init__(self, distributions: Iterable[Distribution], hints: Hints) -> None:
        self.distributions = {each.name: each for each in distributions}
        self._hints = hints
        # The packages that may bring modules of which nothing is known.
        self._unlisted: set[str] = set()
        # The files under each top-level name, by package, with the folder that imports start from.
        self._files: dict[str, list[tuple[Distribution, str, list[str]]]] = defaultdict(list)
        self._modules: dict[str, dict[str, Location]] = {}
        self._texts: dict[str, dict[str, bytes | None]] = {}
        for distribution in self.distributions.values():
            self._add(distribution)

    def find(self, module: str) -> Location | None:
        return self._under(module.partition(".")[0]).get(module)

    def children(self, package: str) -> dict[str, Location]:
        """The modules that lie directly in a package, by their full names."""
        modules = self._under(package.partition(".")[0])
        return {n: modules[n] for n in sorted(modules) if n.rpartition(".")[0] == package}

    def may_be_elsewhere(self, module: str) -> bool:
        """Whether a package whose files do not show the module may supply it all the same."""
        top = module.partition(".")[0]
        project = self._hints.projects.get(top)
        if top in self._hints.hooked and project in self.distributions:
            return True
        if project:
            return any(project in name for name in self._unlisted)
        return bool(self._unlisted)

    def owner(self, path: str) -> Distribution | None:
        """The package that has this file."""
        holders = self._files.get(_top(path), ())
        return next((holder for holder, _, paths in holders if path in paths), None)

    def texts(self, distribution: Distribution) -> Mapping[str, bytes | None]:
        """All of a package's source, by path. Reading it takes a download of most of the wheel."""
        if distribution.name not in self._texts:
            paths = sorted(path for path in distribution.paths() or () if path.endswith(".py"))
            self._texts[distribution.name] = {path: distribution.read(path) for path in paths}
        return self._texts[distribution.name]

    def close(self) -> None:
        """Let go of the source at once. The rest of a walk waits for the cycle collector."""
        self._texts.clear()

    def main_modules(self, package: str) -> list[str]:
        """The modules that someone who asks for this package would import."""
        distribution = self.distributions[package]
        tops = [top for top, rows in self._files.items() if any(r[0] is distribution for r in rows)]
        found = [
            module
            for top in sorted(tops)
            if top.isidentifier() and (top == package or not _STRAYS.fullmatch(top))
            for module in self._first_real_modules(top, distribution)
        ]
        letters = _letters(package)
        namesakes = [module for module in found if _letters(module) == letters]
        tops = [module for module in found if "." not in module]
        similar = [top for top in tops if _letters(top) in letters or letters in _letters(top)]
        if len(found) == 1:
            return found
        return namesakes or similar or difflib.get_close_matches(package, tops, n=1)

    def _first_real_modules(self, module: str, distribution: Distribution) -> Iterator[str]:
        """The module itself, or the packages in it if it is only a namespace, as `google` is."""
        location = self.find(module)
        if location and location.kind != Kind.NAMESPACE and location.distribution is distribution:
            yield module
        elif location and location.is_package and module.count(".") < 2:
            for name, child in self.children(module).items():
                if child.is_package and not _STRAYS.fullmatch(name.rpartition(".")[2]):
                    yield from self._first_real_modules(name, distribution)

    def _add(self, distribution: Distribution) -> None:
        paths = distribution.paths()
        if paths is None or distribution.is_compiled_later:
            self._unlisted.add(distribution.name)
        folders = [""]
        for path in paths or ():
            if path.endswith(".pth") and "/" not in path:
                folders += self._folders_in_pth(distribution, path)
        for folder in folders:
            by_top = defaultdict(list)
            for path in paths or ():
                if path.startswith(folder):
                    by_top[_top(path[len(folder) :])].append(path)
            for top, files in by_top.items():
                self._files[top].append((distribution, folder, files))

    def _folders_in_pth(self, distribution: Distribution, path: str) -> Iterator[str]:
        for line in (distribution.read(path) or b"").decode(errors="replace").splitlines():
            if line.startswith(("import ", "import\t")):
                if _IMPORT_HOOK.search(line) and not path.endswith("-nspkg.pth"):
                    self._unlisted.add(distribution.name)
            elif line.strip() and not line.startswith("#"):
                folder = posixpath.normpath(line.strip().replace("\\", "/"))
                if folder.startswith(("/", "..")) or ":" in folder:
                    self._unlisted.add(distribution.name)
                yield f"{folder}/"

    def _under(self, top: str) -> Mapping[str, Location]:
        if top not in self._modules:
            modules = self._modules.setdefault(top, {})
            for distribution, folder, paths in self._files.get(top, ()):
                for module, location in _modules_in(distribution, folder, paths).items():
                    known = modules.get(module)
                    modules[module] = _shared(known, location) if known else location
        return self._modules[top]


def _top(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _precedence(location: Location) -> tuple[bool, bool, bool]:
    """A package comes before a module, and a compiled module before its source."""
    is_compiled = location.path.endswith((".so", ".pyd"))
    return location.kind != Kind.NAMESPACE, location.is_package, is_compiled


def _modules_in(distribution: Distribution, folder: str, paths: list[str]) -> dict[str, Location]:
    modules: dict[str, Location] = {}
    with_stubs: dict[str, Location] = {}
    folders: set[str] = set()
    for path in paths:
        parent, _, filename = path[len(folder) :].rpartition("/")
        package = parent.replace("/", ".")
        if match := _MODULE_FILE.fullmatch(filename):
            kind = Kind.SOURCE if filename.endswith(".py") else Kind.OPAQUE
            is_package = match[1] == "__init__"
            name = package if is_package else f"{package}.{match[1]}".lstrip(".")
            location = Location(kind, distribution, path, is_package)
            modules[name] = max(modules.get(name, location), location, key=_precedence)
        if filename == "__init__.pyi":
            with_stubs[package] = Location(Kind.OPAQUE, distribution, path, True)
        while parent and parent not in folders:
            folders.add(parent)
            parent = parent.rpartition("/")[0]
    namespaces = {
        each.replace("/", "."): Location(Kind.NAMESPACE, distribution, folder + each, True)
        for each in folders
    }
    # A folder with nothing but a stub describes a module that compiled code makes.
    return namespaces | with_stubs | modules


def _shared(first: Location, second: Location) -> Location:
    """The module that two packages both have. Either one's file may have been installed last."""
    if _precedence(first) != _precedence(second):
        return max(first, second, key=_precedence)
    kind = Kind.NAMESPACE if first.kind == Kind.NAMESPACE else Kind.OPAQUE
    return first._replace(kind=kind, distribution=None)
