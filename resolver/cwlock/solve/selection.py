"""From a candidate to one file and its requirements, using only evidence that is cheap."""

import functools
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from cwlock.compat import recipes
from cwlock.compat.recipes import Recipe
from cwlock.compat.rules import Rules
from cwlock.errors import InputError
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File, Page, Release
from cwlock.index.store import Store
from cwlock.solve import screening
from cwlock.solve.candidates import Candidate, Shelf
from cwlock.solve.causes import NO_FILE, UNREAL, YANKED, Rejection
from cwlock.solve.direct import Direct
from cwlock.solve.requirements import Environment
from cwlock.solve.wants import Wants
from cwlock.target.model import Target


class Choice(NamedTuple):
    """`file` is None for git and for a folder. `requires` are the lines of the metadata.

    A choice with a `recipe` is built against the locked packages, `build_requires` among them.
    """

    candidate: Candidate
    file: File | None
    requires: tuple[str, ...]
    requires_python: str = ""
    recipe: Recipe | None = None
    build_requires: tuple[str, ...] = ()
    direct: Direct | None = None
    extras: tuple[str, ...] = ()

    @property
    def is_wheel(self) -> bool:
        return bool(self.file and self.file.is_wheel)


class _Refused(Exception):
    def __init__(self, code: str, reason: str, hint: str = "") -> None:
        super().__init__(code, reason, hint)


@functools.cache
def python_allowed(specifiers: str, python: tuple[int, ...]) -> bool:
    """Upper bounds are ignored, as in uv: obeying them leads to old releases that lack one."""
    try:
        floors = [s for s in SpecifierSet(specifiers) if s.operator not in ("<", "<=")]
    except InvalidSpecifier:
        return True
    return all(floor.contains(".".join(map(str, (*python, 0)[:3]))) for floor in floors)


class Selector:
    def __init__(
        self,
        shelf: Shelf,
        store: Store,
        wants: Wants,
        target: Target,
        environment: Environment,
        rules: Rules,
    ) -> None:
        self._shelf = shelf
        self._store = store
        self._wants = wants
        self._target = target
        self._environment = environment
        self._rules = rules
        self._known: dict[Candidate, Choice | Rejection] = {}

    def select(self, candidate: Candidate) -> Choice | Rejection:
        if candidate not in self._known:
            self._known[candidate] = self._select(candidate)
        return self._known[candidate]

    def has_seen(self, candidate: Candidate) -> bool:
        return candidate in self._known

    def file_or_none(self, candidate: Candidate) -> File | None:
        try:
            return self._file(candidate)
        except _Refused:
            return None

    def _select(self, candidate: Candidate) -> Choice | Rejection:
        forbidden = (
            Rejection(candidate, rule.code, rule.reason, rule.hint, rule)
            for rule in self._rules.applying_to(candidate.name, candidate.version)
            if rule.forbid
        )
        try:
            return self._wants.standing(forbidden) or self._screened(candidate)
        except _Refused as refusal:
            return Rejection(candidate, *refusal.args)

    def _screened(self, candidate: Candidate) -> Choice | Rejection:
        file, standing = self._file(candidate), self._wants.standing
        if rejection := standing(screening.by_label(candidate, self._target)):
            return rejection
        if file and file.is_wheel:
            found = self._store.metadata(file)
            choice = Choice(candidate, file, found.requires, found.requires_python)
            choice = choice._replace(direct=candidate.direct, extras=found.extras)
        else:
            choice = self._from_source(candidate, file)
        if (declared := self._declared(candidate)) is not None:
            choice = choice._replace(
                requires=tuple(declared["requires-dist"]),
                requires_python=declared.get("requires-python", choice.requires_python),
            )
        self._check_python(choice.requires_python)
        try:
            needs = self._environment.applying(choice.requires + choice.build_requires)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise _Refused(NO_FILE, f"its requirements cannot be read ({cause})") from None
        if not file or not file.is_wheel:
            return choice
        built_with = self._store.built_with
        return (
            standing(screening.by_metadata(candidate, file, needs, built_with, self._target))
            or choice
        )

    # The file

    def _listing(self, candidate: Candidate) -> tuple[Page, Release]:
        if candidate.release:
            return candidate.page, candidate.release
        assert candidate.index is not None
        page = self._shelf.registry.release_offer(
            candidate.index, candidate.name, str(candidate.public), candidate.variant
        )
        for release in page.releases:
            if Version(release.version) == candidate.version:
                return page, release
        raise _Refused(UNREAL, "it was never built")

    def _file(self, candidate: Candidate) -> File | None:
        if candidate.direct or candidate.kept:
            file = candidate.direct.file if candidate.direct else candidate.kept
            if file and file.is_wheel and not best_wheel([file], self._target):
                raise self._no_wheel()
            return file
        page, release = self._listing(candidate)
        files = self._eligible(candidate, page.files(release))
        pin = self._wants.pins.get(candidate.name)
        wheel = best_wheel(files, self._target, pin.artifact.sha256 if pin else "")
        sdist = min((file for file in files if not file.is_wheel), default=None)
        if candidate.build:
            recipe = recipes.find(candidate.name, candidate.version)
            if recipe and recipe.git:
                return None
            if not sdist:
                asked = candidate.name in self._wants.build
                raise _Refused(NO_FILE if asked else UNREAL, "it has no source archive")
            return page.locate(sdist)
        if candidate.name in self._wants.build:
            raise _Refused(UNREAL, "a build was asked for")
        if wheel and candidate.index:
            registry = self._shelf.registry
            return registry.by_commit(candidate.index, page, page.locate(wheel), candidate.name)
        # The sdist of a pure-Python project is as good as a wheel. Any other needs a compiler.
        pure = not page.native and not recipes.has_recipe(candidate.name)
        if sdist and pure and candidate.name not in self._wants.no_build:
            return page.locate(sdist)
        if not release.has_wheels and any(twin.build for twin in self._shelf.twins(candidate)):
            raise _Refused(UNREAL, "it has no wheels")
        raise self._no_wheel(f"--build {candidate.name} builds it from source" if sdist else "")

    def _no_wheel(self, hint: str = "") -> _Refused:
        target = self._target
        glibc = "" if target.platform.is_windows else f", glibc {target.glibc}"
        reason = f"no wheel for Python {target.python_text} on {target.platform.name}{glibc}"
        return _Refused(NO_FILE, reason, hint)

    def _eligible(self, candidate: Candidate, files: list[File]) -> list[File]:
        wants, name = self._wants, candidate.name
        if wants.cutoff and candidate.index and candidate.index.role != "beside":
            files = [file for file in files if file.uploaded <= wants.cutoff]
        pin = wants.pins.get(name)
        if name not in wants.exact and not (pin and Version(pin.version) == candidate.version):
            if files and all(file.yanked for file in files):
                raise _Refused(YANKED, "it was yanked", "pin it with == to take it anyway")
            files = [file for file in files if not file.yanked]
        if (hashes := wants.hashes.get(name)) and files:
            files = [file for file in files if not file.sha256 or file.sha256 in hashes]
            if not files:
                raise _Refused(NO_FILE, "none of its files has one of the given hashes")
        python = self._target.python
        allowed = [file for file in files if python_allowed(file.requires_python, python)]
        if files and not allowed:
            self._check_python(files[0].requires_python)
        return allowed

    def _check_python(self, requires_python: str) -> None:
        if not python_allowed(requires_python, self._target.python):
            raise _Refused(NO_FILE, f"it needs Python {requires_python}", "try another --python")

    # Sources

    def _declared(self, candidate: Candidate) -> dict[str, Any] | None:
        for row in self._wants.declared.get(candidate.name, ()):
            if row.get("version", "") in ("", str(candidate.version), str(candidate.public)):
                return row
        return None

    def _from_source(self, candidate: Candidate, file: File | None) -> Choice:
        name, direct = candidate.name, candidate.direct
        recipe = recipes.find(name, candidate.version)
        self._check_recipe(recipe)
        if recipe and not file and not direct:
            direct = self._wants.locator.locate(name, recipe.git, f"the recipe for {name}")
        if direct and direct.info:
            info = direct.info
        else:
            assert file is not None
            info = self._store.source_info(file, name in self._wants.locator.run_setup)
        asked = name in self._wants.build
        signs = (info.has_cuda, info.uses_torch)
        if not recipe and (any(signs) if asked else all(signs)):
            if not direct and not asked:
                raise _Refused(NO_FILE, "it comes only as CUDA source", f"add --build {name}")
            recipe = recipes.general(info.uses_torch, info.has_cuda)
            self._check_recipe(recipe)
        requires = self._source_requires(candidate, info.requires)
        tools = (*recipe.requires, *info.build_requires) if recipe else ()
        return Choice(candidate, file, requires, info.requires_python, recipe, tools, direct)

    def _check_recipe(self, recipe: Recipe | None) -> None:
        if recipe and (obstacle := recipes.obstacle(recipe, self._target)):
            raise _Refused("no-kernel-image", f"a source build cannot help: {obstacle}")

    def _source_requires(
        self, candidate: Candidate, stated: tuple[str, ...] | None
    ) -> tuple[str, ...]:
        """A wheel's requirements go first: they name the torch that the release was tested with."""
        if candidate.build and (stated is None or candidate.name not in self._wants.build):
            files = candidate.page.files(candidate.release) if candidate.release else []
            if wheel := best_wheel(files, self._target):
                return self._store.metadata(candidate.page.locate(wheel)).requires
        if stated is None and self._declared(candidate) is None:
            reason = "its requirements cannot be read without running its build"
            hint = (
                f"allow that with --run-setup {candidate.name}, or declare them in a "
                "[[tool.cwlock.metadata]] table with name and requires-dist"
            )
            # A search that walks back to the years before wheels should pass them, and go on.
            newer = (c.release for c in self._shelf[candidate.name] if c.public > candidate.public)
            if any(release and release.has_wheels for release in newer):
                raise _Refused(NO_FILE, reason, hint)
            raise InputError(f"{candidate}: {reason}", hint)
        return stated or ()
