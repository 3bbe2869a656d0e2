"""From a candidate to one file and its requirements, using only evidence that is cheap."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from cwlock.compat.cpu import leave_out
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Unread, Weight
from cwlock.errors import InputError
from cwlock.evidence.reader import Reader
from cwlock.findings import Code, Remedy
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File, Page, Release
from cwlock.knowledge.recipes import Recipe
from cwlock.solve.asked import Asked
from cwlock.solve.candidates import Candidate, CandidateLists
from cwlock.solve.causes import HYPOTHETICAL, NO_FILE, YANKED, Rejection
from cwlock.sources.direct import Direct
from cwlock.target.markers import Environment
from cwlock.target.model import NoGpu

if TYPE_CHECKING:
    from cwlock.sources.declared import SourceInfo


class Choice(NamedTuple):
    """A candidate's file, which git and a folder lack, and the lines of its metadata.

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
    source: "SourceInfo | None" = None

    @property
    def is_wheel(self) -> bool:
        return bool(self.file and self.file.is_wheel)


class _Refused(Exception):
    """The parts of a Rejection, on their way up to `select`."""

    def __init__(self, code: str, reason: str, remedy: Remedy = "") -> None:
        super().__init__(code, reason, remedy)


@functools.cache
def python_allowed(specifiers: str, python: tuple[int, ...]) -> bool:
    """Upper bounds are ignored, as in uv: obeying them leads to old releases that lack one."""
    try:
        floors = [s for s in SpecifierSet(specifiers) if s.operator not in ("<", "<=")]
    except InvalidSpecifier:
        return True
    return all(floor.contains(".".join(map(str, (*python, 0)[:3]))) for floor in floors)


class Selector:
    """Picks each candidate's file, and asks the judge about it before anything is downloaded."""

    def __init__(
        self,
        candidates: CandidateLists,
        reader: Reader,
        asked: Asked,
        judge: Judge,
        environment: Environment,
    ) -> None:
        self._candidates = candidates
        self._reader = reader
        self._asked = asked
        self._judge = judge
        self._host = judge.target.host
        self._has_gpu = not isinstance(judge.target.device, NoGpu)
        self._recipes = judge.knowledge.recipes
        self._environment = environment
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
            for rule in self._judge.rules.applying_to(candidate.name, candidate.version)
            if rule.forbid
        )
        try:
            return self._asked.first_unaccepted(forbidden) or self._screened(candidate)
        except _Refused as refusal:
            return Rejection(candidate, *refusal.args)

    def _screened(self, candidate: Candidate) -> Choice | Rejection:
        file = self._file(candidate)
        member = Member(
            candidate.name, candidate.version, Unread(""), is_pure=bool(file and file.is_pure)
        )
        if not candidate.build and (rejection := self._objection(candidate, member)):
            return rejection
        if file and file.is_wheel:
            found = self._reader.files.metadata(file)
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
        member = member._replace(requires=tuple(needs))
        is_framework = self._judge.knowledge.traits(member.name).framework
        if is_framework and self._has_gpu and not self._judge.judged(member).judgement.built_with:
            member = member._replace(evidence=self._reader.glance(file))
        return self._objection(candidate, member) or choice

    def _objection(self, candidate: Candidate, member: Member) -> Rejection | None:
        objections = self._judge.objections(self._judge.judged(member), candidate.origin)
        firm = (each for each in objections if each.weight == Weight.FIRM)
        return self._asked.first_unaccepted(
            Rejection(candidate, o.code, o.reason, o.remedy) for o in firm
        )

    # The file

    def _listing(self, candidate: Candidate) -> tuple[Page, Release]:
        if candidate.release:
            return candidate.page, candidate.release
        assert candidate.index is not None
        page = self._candidates.registry.release_offer(
            candidate.index, candidate.name, str(candidate.public), candidate.variant
        )
        for release in page.releases:
            if Version(release.version) == candidate.version:
                return page, release
        raise _Refused(HYPOTHETICAL, "it was never built")

    def _file(self, candidate: Candidate) -> File | None:
        if candidate.direct or candidate.kept:
            file = candidate.direct.file if candidate.direct else candidate.kept
            if file and file.is_wheel and not best_wheel([file], self._host):
                raise self._no_wheel(candidate.name, [file])
            return file
        page, release = self._listing(candidate)
        files = self._eligible(candidate, page.files(release))
        pin = self._asked.pins.get(candidate.name)
        wheel = best_wheel(files, self._host, pin.artifact.sha256 if pin else "")
        sdist = min((file for file in files if not file.is_wheel), default=None)
        if candidate.build:
            recipe = self._recipes.find(candidate.name, candidate.version)
            if recipe and recipe.git:
                return None
            if not sdist:
                asked = candidate.name in self._asked.build
                raise _Refused(NO_FILE if asked else HYPOTHETICAL, "it has no source archive")
            return page.locate(sdist)
        if candidate.name in self._asked.build:
            raise _Refused(HYPOTHETICAL, "a build was asked for")
        if wheel and candidate.index:
            registry = self._candidates.registry
            return registry.by_commit(candidate.index, page, page.locate(wheel), candidate.name)
        # The sdist of a pure-Python project is as good as a wheel. Any other needs a compiler.
        pure = not page.native and candidate.name not in self._recipes
        if sdist and pure and candidate.name not in self._asked.no_build:
            return page.locate(sdist)
        if not release.has_wheels and any(
            other.build for other in self._candidates.same_release(candidate)
        ):
            raise _Refused(HYPOTHETICAL, "it has no wheels")
        raise self._no_wheel(candidate.name, files)

    def _no_wheel(self, name: str, files: list[File]) -> _Refused:
        host, knowledge = self._host, self._judge.knowledge
        remedy: Remedy = ""
        if not all(file.is_wheel for file in files):
            remedy = f"--build {name} builds it from source"
        if host.platform.is_mac:
            newest = host._replace(system=host.system._replace(major=99))
            is_for_gpus = knowledge.is_special(name) or knowledge.toolkit.near_gpus.fullmatch(name)
            if best_wheel(files, newest):
                remedy = "a newer --macos has one"
            elif is_for_gpus or not remedy:
                remedy = leave_out(name, host)
        reason = f"no wheel for Python {host.python_text} on {host.described}"
        return _Refused(NO_FILE, reason, remedy)

    def _eligible(self, candidate: Candidate, files: list[File]) -> list[File]:
        asked, name = self._asked, candidate.name
        if asked.cutoff and candidate.index and candidate.index.role != "beside":
            files = [file for file in files if file.uploaded <= asked.cutoff]
        pin = asked.pins.get(name)
        if name not in asked.exact and not (pin and Version(pin.version) == candidate.version):
            if files and all(file.yanked for file in files):
                raise _Refused(YANKED, "it was yanked", "pin it with == to take it anyway")
            files = [file for file in files if not file.yanked]
        if (hashes := asked.hashes.get(name)) and files:
            files = [file for file in files if not file.sha256 or file.sha256 in hashes]
            if not files:
                raise _Refused(NO_FILE, "none of its files has one of the given hashes")
        python = self._host.python
        allowed = [file for file in files if python_allowed(file.requires_python, python)]
        if files and not allowed:
            self._check_python(files[0].requires_python)
        return allowed

    def _check_python(self, requires_python: str) -> None:
        if not python_allowed(requires_python, self._host.python):
            raise _Refused(NO_FILE, f"it needs Python {requires_python}", "try another --python")

    # Sources

    def _declared(self, candidate: Candidate) -> dict[str, Any] | None:
        for row in self._asked.declared.get(candidate.name, ()):
            if row.get("version", "") in ("", str(candidate.version), str(candidate.public)):
                return row
        return None

    def _from_source(self, candidate: Candidate, file: File | None) -> Choice:
        name, direct = candidate.name, candidate.direct
        recipe = self._recipes.find(name, candidate.version)
        recipe = recipe and self._usable(recipe, name)
        if recipe and not file and not direct:
            direct = self._asked.locator.locate(name, recipe.git, f"the recipe for {name}")
        if direct and direct.info:
            info = direct.info
        else:
            assert file is not None
            info = self._asked.locator.sdist(name, file)
        asked = name in self._asked.build
        signs = (info.has_cuda, info.is_extension)
        if not recipe and (any(signs) if asked else all(signs)):
            if not direct and not asked:
                raise _Refused(NO_FILE, "it comes only as CUDA source", f"add --build {name}")
            general = self._recipes.general(is_extension=info.is_extension, has_cuda=info.has_cuda)
            recipe = self._usable(general, name)
        requires = self._source_requires(candidate, info.requires)
        tools = (*recipe.requires, *info.build_requires) if recipe else ()
        return Choice(
            candidate, file, requires, info.requires_python, recipe, tools, direct, source=info
        )

    def _usable(self, recipe: Recipe, name: str) -> Recipe:
        if obstacle := self._judge.device.obstacle(recipe):
            remedy = leave_out(name, self._host) if obstacle.code == Code.NEEDS_GPU else ""
            raise _Refused(obstacle.code, obstacle.reason, remedy)
        return recipe if self._has_gpu else recipe.without_cuda()

    def _source_requires(
        self, candidate: Candidate, stated: tuple[str, ...] | None
    ) -> tuple[str, ...]:
        """A wheel's requirements go first: they name the torch that the release was tested with."""
        if candidate.build and (stated is None or candidate.name not in self._asked.build):
            files = candidate.page.files(candidate.release) if candidate.release else []
            if wheel := best_wheel(files, self._host):
                return self._reader.files.metadata(candidate.page.locate(wheel)).requires
        if stated is None and self._declared(candidate) is None and self._asked.given is None:
            reason = "its requirements cannot be read without running its build"
            hint = (
                f"allow that with --run-setup {candidate.name}, or declare them in a "
                "[[tool.cwlock.metadata]] table with name and requires-dist"
            )
            # A search that walks back to the years before wheels should pass them, and go on.
            newer = (
                c.release for c in self._candidates[candidate.name] if c.public > candidate.public
            )
            if any(release and release.has_wheels for release in newer):
                raise _Refused(NO_FILE, reason, hint)
            raise InputError(f"{candidate}: {reason}", hint)
        return stated or ()
