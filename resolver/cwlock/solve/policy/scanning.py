"""Reading the wheels that a search chose, and telling the graph what they hold."""

import contextlib
import functools
from collections import Counter

from cwlock.compat import torch
from cwlock.compat.model import Bound, Evidence, Member, Stack, Unread
from cwlock.evidence.reader import NOT_SCANNED
from cwlock.findings import Code, Finding, fails
from cwlock.imports.model import Report
from cwlock.index.page import File
from cwlock.index.workers import Workers
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate, Choice, Solution
from cwlock.solve.candidates.causes import Dependency, Hold, Rejection, SoftConstraint, SoftKind
from cwlock.solve.engine.search import GaveUp
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.solve.policy.providers import ProviderFacts
from cwlock.solve.policy.soft_constraints import SoftConstraints

_SCANS_AT_ONCE = 3
# A neighbouring release often links, so bisection starts only when this many have not.
_TRIES_BEFORE_BISECTION = 2
_MAX_TRIES = 8
_ONLY_LISTED = Unread("only its version in the base is known")


class Scanner:
    """Reads the wheels that a search chose, and rejects those that do not fit.

    It asks the same questions in the same order, wherever the answers come from: that is why a
    lock is the same with the catalogue, the cache or neither.

    Each method whose name begins with `_learn` returns True if it found something against the
    solution, so that the search must run again.
    """

    def __init__(self, graph: DependencyGraph, soft: SoftConstraints, budget: SearchBudget) -> None:
        self._graph = graph
        self._soft = soft
        self._budget = budget
        self._selector = graph.selector
        self._context = graph.context
        self._judge = graph.context.judge
        self._reader = graph.context.reader
        self._providers = ProviderFacts(graph.selector, budget)
        self._rejections: Counter[str] = Counter()
        self._link_failures: Counter[tuple[Candidate | str, str]] = Counter()
        # Each candidate that has been read and not rejected, with its judgement.
        self.members: dict[Candidate, Member] = {}

    def approves(self, solution: Solution) -> bool:
        """True if every wheel of the solution has been judged, and none calls for a change."""
        for choices in self._unread_in_waves(solution):
            if self._learn_from_wave(choices, solution):
                return False
            if self._learn_from_rest_of_torch(solution) or self._learn_from_links(solution):
                return False
        self._budget.check_downloads()
        stack = self._reader.rescan_uncertain(self.stack(solution), self._judge, is_whole=True)
        rescanned = [m for name, m in stack.items() if m is not self.members[solution[name]]]
        learned = [self._learn(solution[member.name], member, solution) for member in rescanned]
        return not (any(learned) or self._learn_from_links(solution))

    def approves_with_reach(self, solution: Solution, report: Report) -> bool:
        """As `approves`, now that it is known which packages and libraries an import loads."""
        before, learned = self.stack(solution), []
        for name, member in self._judge.with_reach(before, report).items():
            if member.judgement == before[name].judgement:
                self.members[solution[name]] = member
            else:
                learned.append(self._learn(solution[name], member, solution))
        if any(learned) or self._learn_from_links(solution, with_preferences=True):
            return False
        members = self.stack(solution).values()
        return not self._soft.drop_links_if(lambda: fails(self._judge.review(members)))

    def stack(self, solution: Solution) -> Stack:
        """The members of a solution that have been read so far."""
        return {n: self.members[c] for n, c in sorted(solution.items()) if c in self.members}

    def _unread_in_waves(self, solution: Solution) -> list[list[Choice]]:
        """The likeliest to fail go first, since their failure changes what else is needed."""
        knowledge, requested = self._context.knowledge, self._context.roots.requested
        frameworks: list[Choice] = []
        notable: list[Choice] = []
        others: list[Choice] = []
        for name, candidate in sorted(solution.items()):
            if candidate in self.members:
                continue
            self._budget.check_rejections(name)
            if knowledge.traits(name).framework:
                frameworks.append(self._selector.chosen(candidate))
            elif name in requested or knowledge.has_traits_or_recipe(name):
                notable.append(self._selector.chosen(candidate))
            else:
                others.append(self._selector.chosen(candidate))
        return [wave for wave in (frameworks, notable, others) if wave]

    def _learn_from_wave(self, choices: list[Choice], solution: Solution) -> bool:
        is_parallel = self._reader.scans and self._context.services.client.workers.has_threads
        jobs = {choice.candidate: functools.partial(self._read, choice) for choice in choices}
        with contextlib.closing(Workers(_SCANS_AT_ONCE - 1 if is_parallel else 0)) as workers:
            for candidate, job in jobs.items():
                workers.start(candidate, job)
            learned = [
                self._learn(candidate, workers.result(candidate, job), solution)
                for candidate, job in jobs.items()
            ]
        return any(learned)

    def _read(self, choice: Choice) -> Member:
        self._budget.check_downloads()
        candidate, file, source = choice.candidate, choice.file, choice.source
        requires = tuple(self._context.environment.applying(choice.requires))

        def member(evidence: Evidence) -> Member:
            return Member(
                candidate.name,
                candidate.version,
                evidence,
                requires,
                requested=candidate.name in self._context.roots.requested,
                uploaded=candidate.released,
                size=(file.size or 0) if file else 0,
                is_pure=bool(file and file.is_pure),
                lines=choice.requires,
            )

        if candidate.provided and not file:
            files = candidate.provided.files
            evidence = self._reader.installed(files) if files else _ONLY_LISTED
            return self._reader.judged(member(evidence), self._judge)
        if source is not None:
            unbuilt = member(self._reader.source(candidate.name, lambda: source))
            # A build's judgement comes from its plan, which waits for the framework's release.
            return unbuilt if choice.recipe else self._reader.judged(unbuilt, self._judge)
        assert file is not None
        evidence = self._reader.wheel(file, requires)
        if evidence is NOT_SCANNED and (
            other := self._reader.for_other_python(file, candidate.files)
        ):
            # The same release for another Python may reject a wheel, and never accepts one.
            stand_in = self._judge.judged(member(other))
            if self._selector.after_scan(candidate, stand_in):
                return stand_in
        return self._reader.judged(member(evidence), self._judge)

    def _learn(self, candidate: Candidate, member: Member, solution: Solution) -> bool:
        choice = self._selector.chosen(candidate)
        if not (choice.file and choice.is_wheel):
            self.members[candidate] = member
            return False
        if rejection := self._selector.after_scan(candidate, member):
            self._reject(rejection, choice.file)
            return True
        self.members[candidate] = member
        if self._context.roots.accepts(Code.TORCH_ABI, candidate.name):
            return False
        constraints = self._judge.torch_constraints(member)
        self._graph.add_torch_constraints(candidate, constraints)
        framework = solution.get(torch.NAME)
        return bool(framework and not all(each.allows(framework.version) for each in constraints))

    def _reject(self, rejection: Rejection, file: File) -> None:
        name = rejection.candidate.name
        self._selector.rejected_by_scan[rejection.candidate] = rejection
        self._rejections[name] += 1
        if rejection.soft:
            self._soft.drop_if_costly(rejection.soft, self._rejections[name])
        # A framework's scan stops early, so its size is not what it costs.
        size = 0 if self._context.knowledge.traits(name).framework else file.size or 0
        self._budget.count_rejected(rejection, file.url, size)

    def _learn_from_rest_of_torch(self, solution: Solution) -> bool:
        """Read all of a sampled torch as soon as the wheels read so far call for that."""
        stack = self.stack(solution)
        if not self._judge.full_scan_reason(stack, is_whole=False):
            return False
        member = self._reader.rescan(stack[torch.NAME], self._judge)
        return self._learn(solution[torch.NAME], member, solution)

    def _learn_from_links(self, solution: Solution, *, with_preferences: bool = False) -> bool:
        """A mere preference waits for the imports, which may show it to be a need."""
        roots, learned = self._context.roots, False
        for finding, bounds, _ in self._judge.faults(self.stack(solution), is_whole=False):
            if roots.accepts(finding.code, finding.package):
                continue
            for bound in bounds:
                pair = (solution[bound.consumer], solution[bound.provider])
                # A soft constraint does not move two packages that the old lock has together.
                is_preferred = with_preferences and not all(map(roots.is_pinned, pair))
                if bound.certain or is_preferred:
                    learned |= self._learn_link(bound, finding, *pair)
        return learned

    def _learn_link(
        self, bound: Bound, finding: Finding, consumer: Candidate, provider: Candidate
    ) -> bool:
        """Keep the consumer away from the releases of the provider that it does not link with."""
        key = (consumer if bound.certain else consumer.name, provider.name)
        self._link_failures[key] += 1
        tries, soft = self._link_failures[key], None
        if not bound.certain:
            names = (consumer.name, provider.name)
            soft = SoftConstraint(SoftKind.LINK, " ".join(names), frozenset(names))
            if self._soft.is_dropped(soft):
                return False
            self._soft.add_link(soft)
            self._soft.drop_if_costly(soft, wheels_rejected=tries - 1)
        elif tries > _MAX_TRIES:
            raise GaveUp(f"{consumer} links with none of {tries} releases tried ({bound.why})")
        options = self._providers.that_may_suit(bound, provider)
        if bound.certain and tries == _TRIES_BEFORE_BISECTION:
            options = self._providers.after_bisection(bound, consumer, provider, options)
        link = Dependency(
            consumer,
            provider.name,
            bound.text,
            self._graph.candidates.mask_of(provider.name, options),
            bound.why,
            is_constraint=True,
            is_link=True,
            soft=soft,
            remedy=finding.remedy,
        )
        self._graph.add_link(consumer, link)
        if bound.certain and provider.released > consumer.released:
            self._limit_older_releases(link, consumer, provider, options)
            reason = f"{consumer} does not link with it, as {bound.why}"
            self._graph.holds.append(Hold(provider.name, provider.public, consumer, reason, True))
        return True

    def _limit_older_releases(
        self, link: Dependency, consumer: Candidate, provider: Candidate, options: list[Candidate]
    ) -> None:
        """If a release needs an older provider, its own older releases are taken to need one too.

        Otherwise the search would keep the provider, and download each of them in turn.
        """
        candidates = self._graph.candidates
        allowed = set(candidates.allowed_by_user(provider.name))
        newest = max((each.public for each in options if each in allowed), default=provider.public)
        if newest >= provider.public:
            return
        mask = candidates.mask_of(
            provider.name, [each for each in candidates[provider.name] if each.public <= newest]
        )
        for older in candidates[consumer.name]:
            if older.public < consumer.public and not older.build:
                why = f"the newer {consumer} does not link with {provider}"
                self._graph.add_link(older, link._replace(parent=older, allowed=mask, why=why))
