"""Reading the wheels that a search chose, and telling the graph what they hold."""

import functools
from collections import Counter
from collections.abc import Iterator

from cwlock.binary.facts import Facts
from cwlock.compat import kernels, recipes, stack, toolkit
from cwlock.compat.kernels import Judgement
from cwlock.compat.rules import traits
from cwlock.compat.stack import Member
from cwlock.index.definitions import PYPI
from cwlock.index.page import File
from cwlock.index.store import Scan, Store
from cwlock.index.workers import Workers
from cwlock.solve import screening
from cwlock.solve.candidates import Candidate
from cwlock.solve.causes import Rejection, Soft
from cwlock.solve.graph import Graph
from cwlock.solve.selection import Choice
from cwlock.solve.solver import GaveUp
from cwlock.solve.window import Solution
from cwlock.target import gpus
from cwlock.target.model import Target

# Without a limit, a GPU that no release serves would have every release downloaded.
MAX_REJECTED_WHEELS = 24
MAX_REJECTED_BYTES = 4 << 30
_MAX_FOR_A_WISH = 3
_SCANS_AT_ONCE = 3


class Budget:
    """The unfit wheels of each package, counted alike whether they were scanned or known."""

    def __init__(self) -> None:
        self._sizes: dict[str, dict[str, int]] = {}
        self._last: dict[str, Rejection] = {}

    def spend(self, rejection: Rejection, file: File) -> None:
        name = rejection.candidate.name
        # A framework's scan stops early, so its size is not what it costs.
        self._sizes.setdefault(name, {})[file.url] = (
            0 if traits(name).get("framework") else file.size or 0
        )
        self._last[name] = rejection

    def check(self, name: str) -> None:
        sizes = self._sizes.get(name, {})
        if len(sizes) >= MAX_REJECTED_WHEELS or sum(sizes.values()) >= MAX_REJECTED_BYTES:
            last = self._last[name]
            raise GaveUp(
                f"none of {len(sizes)} wheels of {name} fits ({last.candidate}: {last.reason})"
            )


class Examiner:
    """It is asked the same questions in the same order, wherever the answers come from: that is
    why a lock is the same with the catalogue, the cache or neither.
    """

    def __init__(self, graph: Graph, store: Store, target: Target, budget: Budget) -> None:
        self._budget = budget
        self._graph = graph
        self._store = store
        self._target = target
        self._requested = set(graph.wants.requested)
        self._rejections: Counter[str] = Counter()
        self.members: dict[Candidate, Member] = {}
        self.hashes: dict[Candidate, str] = {}

    def approves(self, solution: Solution, *, scan: bool) -> bool:
        """False when the graph has learned something, and the search must run again.

        The likeliest to fail go first, since their failure changes what else is needed.
        """
        waves: dict[int, list[Choice]] = {}
        for _, candidate in sorted(solution.items()):
            choice = self._graph.choice(candidate)
            assert isinstance(choice, Choice)
            if candidate not in self.members:
                self._budget.check(candidate.name)
                waves.setdefault(self._wave(choice), []).append(choice)
        for _, choices in sorted(waves.items()):
            workers = Workers(
                _SCANS_AT_ONCE - 1 if scan and self._store.client.workers.has_threads else 0
            )
            try:
                jobs = {c.candidate: functools.partial(self._facts, c, scan) for c in choices}
                for candidate, job in jobs.items():
                    workers.start(candidate, job)
                learned = [
                    self._learn(c, workers.result(c.candidate, jobs[c.candidate]), solution)
                    for c in choices
                ]
            finally:
                workers.close()
            if any(learned):
                return False
        return True

    def _wave(self, choice: Choice) -> int:
        name = choice.candidate.name
        if traits(name).get("framework"):
            return 0
        return 1 if name in self._requested or traits(name) or recipes.has_recipe(name) else 2

    # Facts

    def _facts(self, choice: Choice, scan: bool) -> Scan | None:
        candidate, file, store = choice.candidate, choice.file, self._store
        if not file or not file.is_wheel or toolkit.is_nvidias(candidate.name):
            return None
        from_pypi = candidate.source == PYPI and not candidate.version.local
        if from_pypi and candidate.name in store.catalogue.plain:
            requirements = self._graph.environment.applying(choice.requires)
            if not toolkit.is_near_gpus(candidate.name, requirements):
                return Scan(Facts(), file.sha256)
        known = store.known(file)
        if known and not known.facts.partial:
            return store.scan(file)
        # Rejecting on the same release for another Python is safe; accepting on it is not.
        for stand_in in (known and known.facts, self._sibling_facts(choice)):
            if stand_in and self._rejection(choice, self._member(choice, stand_in)):
                return Scan(stand_in, "")
        if not scan:
            return Scan(Facts(), file.sha256) if store.listed_as_pure(file) else None
        if self._graph.wants.accepts("no-kernel-image", candidate.name):
            return store.scan(file)
        return store.scan(
            file, lambda lib: kernels.rejects_early(candidate.name, lib, self._target)
        )

    def _sibling_facts(self, choice: Choice) -> Facts | None:
        candidate = choice.candidate
        sha256 = self._store.catalogue.sibling(choice.file.filename) if choice.file else ""
        files = candidate.page.files(candidate.release) if sha256 and candidate.release else []
        if any(file.sha256 == sha256 for file in files):
            return self._store.catalogue.facts(sha256)
        return None

    def _member(self, choice: Choice, facts: Facts | None) -> Member:
        candidate = choice.candidate
        member = stack.member_of(candidate.name, candidate.version, facts, self._target)
        return member._replace(
            judgement=member.judgement if choice.is_wheel else Judgement("none"),
            requires=tuple(self._graph.environment.applying(choice.requires)),
            requested=candidate.name in self._requested,
            uploaded=candidate.released,
        )

    # Conclusions

    def _learn(self, choice: Choice, scan: Scan | None, solution: Solution) -> bool:
        candidate = choice.candidate
        member = self._member(choice, scan.facts if scan else None)
        if rejection := self._rejection(choice, member):
            assert choice.file is not None
            self._reject(rejection, choice.file)
            return True
        self.members[candidate] = member
        if scan and scan.sha256:
            self.hashes[candidate] = scan.sha256
        accepted = self._graph.wants.accepts("torch-abi", candidate.name)
        ties = list(member.torch_ties(self._target)) if choice.is_wheel and not accepted else []
        if not ties:
            return False
        self._graph.tie(candidate, ties)
        return "torch" in solution and not all(
            tie.allows(solution["torch"].version) for tie in ties
        )

    def _reject(self, rejection: Rejection, file: File) -> None:
        name = rejection.candidate.name
        self._graph.reject(rejection)
        self._rejections[name] += 1
        if rejection.soft and self._rejections[name] >= _MAX_FOR_A_WISH:
            self._graph.relaxed.add(rejection.soft.key)
        self._budget.spend(rejection, file)

    def _rejection(self, choice: Choice, member: Member) -> Rejection | None:
        return self._graph.wants.standing(self._objections(choice.candidate, member))

    def _objections(self, candidate: Candidate, member: Member) -> Iterator[Rejection]:
        errors = [f for f in member.judgement.findings if f.severity == "error"]
        for finding in sorted(errors, key=lambda f: f.code != "no-kernel-image"):
            yield screening.from_finding(candidate, finding)
        if traits(candidate.name).get("framework"):
            built_with = member.facts.cuda if member.facts else ""
            yield from screening.by_flavour(candidate, built_with, self._target)
            return
        for reason in (self._for_a_better_twin, self._for_its_major, self._for_a_build):
            rejection = reason(candidate, member)
            if rejection and not (rejection.soft and rejection.soft.key in self._graph.relaxed):
                yield rejection

    def _usable_twins(self, candidate: Candidate) -> list[Candidate]:
        twins = self._graph.shelf.twins(candidate)
        return [twin for twin in twins if self._graph.selector.file_or_none(twin)]

    def _for_a_better_twin(self, candidate: Candidate, member: Member) -> Rejection | None:
        """PyPI's file is preferred only while it is the same flavour as the PyTorch index's."""
        if candidate.source != PYPI or not member.facts or not member.extends_torch:
            return None
        judgement, flavour = member.judgement, self._target.flavour
        if judgement.cuda == str(flavour) or (
            judgement.cuda == str(flavour.major) and judgement.verdict != "jit"
        ):
            return None
        for twin in self._usable_twins(candidate):
            if twin.index and twin.index.role == "beside" and twin.index.is_by_flavour(twin.name):
                reason = f"{twin.index.title} has the build for CUDA {flavour}"
                soft = Soft(f"twin {candidate}", frozenset())
                return Rejection(candidate, "cuda-mismatch", reason, soft=soft)
        return None

    def _for_its_major(self, candidate: Candidate, member: Member) -> Rejection | None:
        name, majors = candidate.name, member.judgement.majors
        if not majors or self._target.cuda.major in majors or traits(name).get("optional-kernels"):
            return None
        rejection = screening.other_major(candidate, min(majors), self._target)
        if member.extends_torch:
            return rejection
        if member.judgement.self_contained or toolkit.named_major(name, candidate.version):
            return None
        # It can run beside any torch or none, so the target's major is only preferred.
        return rejection._replace(soft=Soft(f"major {name}", frozenset([name])))

    def _for_a_build(self, candidate: Candidate, member: Member) -> Rejection | None:
        if member.judgement.verdict != "jit":
            return None
        recipe = recipes.find(candidate.name, candidate.version)
        if not recipe or not recipe.automatic or recipes.obstacle(recipe, self._target):
            return None
        if not any(twin.build for twin in self._usable_twins(candidate)):
            return None
        sms = gpus.label(self._target.sms)
        return Rejection(candidate, "ptx-only", f"its wheel reaches {sms} only through PTX")
