"""Which installed package a file or a module belongs to, according to the RECORD files."""

import functools
import os
import re
from collections.abc import Iterable, Mapping

from cwlock.evidence.installed import Installed
from cwlock.target.names import normalise

_MODULE_FILE = re.compile(r"((?:[A-Za-z_]\w*/)*[A-Za-z_]\w*)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")
# Wheels ship these by accident, beside the modules that they are for.
_STRAYS = re.compile(r"_.*|tests?|testing|docs?|examples?|benchmarks?|scripts|tools|setup|conftest")


def modules_in(paths: Iterable[str]) -> set[str]:
    """The modules that these files of a wheel make. A namespace package is not among them."""
    matches = filter(None, map(_MODULE_FILE.fullmatch, paths))
    return {match[1].removesuffix("/__init__").replace("/", ".") for match in matches}


def provides(modules: Iterable[str], module: str) -> bool:
    """Whether `module` is one of `modules`, or a namespace package that holds one."""
    return any(each == module or each.startswith(f"{module}.") for each in modules)


def _parents(module: str) -> list[str]:
    """The module and the packages around it, innermost first."""
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(len(parts), 0, -1)]


def entry_modules(package: Installed) -> list[str]:
    """The modules that a user of the package imports, such as `yaml` or `orbax.checkpoint`."""
    if package.editable or not (modules := modules_in(package.recorded_paths())):
        return package.modules(())
    outermost = {m for m in modules if modules.isdisjoint(_parents(m)[1:])}
    around = {parent for module in outermost for parent in _parents(module)}
    if namesakes := [module for module in around if normalise(module) == package.name]:
        return sorted(namesakes)
    public = [m for m in outermost if not any(map(_STRAYS.fullmatch, m.split(".")))]
    depth = min((module.count(".") for module in public), default=0)
    return sorted(module for module in public if module.count(".") == depth)


class Owners:
    """Finds the owners among `packages`. Their files are listed only once one is asked for."""

    def __init__(self, packages: Mapping[str, Installed]) -> None:
        self.packages = packages

    @functools.cached_property
    def _by_file(self) -> dict[str, str]:
        owners: dict[str, str] = {}
        for name, package in self.packages.items():
            site = os.path.realpath(str(package.distribution.locate_file("")))
            owners |= {
                os.path.normpath(os.path.join(site, p)): name for p in package.recorded_paths()
            }
        return owners

    @functools.cached_property
    def _by_module(self) -> dict[str, str]:
        owners: dict[str, str] = {}
        for name, package in self.packages.items():
            listed = (
                package.modules(()) if package.editable else modules_in(package.recorded_paths())
            )
            owners |= dict.fromkeys(listed, name)
        return owners

    def of_file(self, path: str) -> str:
        """The package that installed a file, or an empty string."""
        if not os.path.isabs(path):
            return ""
        # The file itself may be a link into an installer's cache.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if owner := self._by_file.get(path):
            return owner
        editable = [
            (len(package.editable), name)
            for name, package in self.packages.items()
            if package.editable and path.startswith(os.path.realpath(package.editable) + os.sep)
        ]
        return max(editable)[1] if editable else ""

    def of_module(self, module: str) -> str:
        """The package that has the module or else its nearest parent, or an empty string."""
        return next(filter(None, map(self._by_module.get, _parents(module))), "")
