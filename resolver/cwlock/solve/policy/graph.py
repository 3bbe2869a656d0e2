"""The dependency graph that the engine searches: requirements, constraints, rules and evidence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement

from cwlock.compat import torch
from cwlock.compat.model import Member, Unread
from cwlock.knowledge.rules import Rule
from cwlock.solve.candidates.build_bounds import soft_bounds
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.causes import (
    NO_FILE,
    Dependency,
    Hold,
    Rejection,
    SoftConstraint,
    SoftKind,
    soft_part,
)
from cwlock.solve.candidates.selector import Selector
from cwlock.solve.engine.search import Edge, first_index
from cwlock.solve.policy.soft_constraints import SoftConstraints
from cwlock.target.names import normalise

# The mask of the one candidate that the node of an extra has.
_THE_EXTRA = 2


class DependencyGraph:
    """The edges of each candidate. Scans add further edges between one search and the next."""

    def __init__(self, selector: Selector, soft: SoftConstraints) -> None:
        self.selector = selector
        self.context = selector.context
        self.candidates = selector.candidates
        self._roots = self.context.roots
        self._rules = self.context.judge.rules
        self._environment = self.context.environment
        self._soft = soft
        self._declared: dict[tuple[Candidate, str], list[Edge]] = {}
        self._from_scans: dict[Candidate, list[Edge]] = {}
        self._undeclared: dict[Candidate, list[tuple[Requirement, SoftConstraint]]] = {}
        # Why imports and links keep packages back. The report tells the user.
        self.holds: list[Hold] = []
        self._clashes: dict[str, list[str]] = defaultdict(list)

    def root_edges(self) -> list[Edge]:
        roots = self._roots.requirements
        self.selector.prefetcher.requirements((root.requirement for root in roots), deep=False)
        return [e for root in roots for e in self._require(None, root.requirement, root.origin)]

    # What the engine asks

    def size(self, node: str) -> int:
        return len(self.candidates[node])

    def is_one_release(self, node: str, domain: int) -> bool:
        candidates = self.candidates[node]
        return candidates[first_index(domain)].public == candidates[domain.bit_length() - 2].public

    def edges(self, node: str, index: int, extra: str) -> Iterator[Edge]:
        candidate = self.candidates[node][index]
        if need := self._recipes_need_of_torch(candidate):
            yield need
        yield from self.edges_of(candidate, extra)

    def edges_of(self, candidate: Candidate, extra: str = "") -> Sequence[Edge]:
        need = self._recipes_need_of_torch(candidate)
        if need and not self._has_usable_torch(need):
            return [need]
        choice = self.selector.choice(candidate)
        if isinstance(choice, Rejection):
            return [_ruling_out(choice)]
        if (candidate, extra) not in self._declared:
            self._declared[candidate, extra] = list(self._declared_edges(choice, extra))
        edges = self._declared[candidate, extra]
        if not extra:
            edges = [*edges, *self._from_scans.get(candidate, ()), *self._clash_edges(candidate)]
        if self._soft.any_dropped:
            return [edge for edge in edges if not self._soft.is_dropped(soft_part(edge.cause))]
        return edges

    # What scans add

    def add_torch_constraints(
        self, candidate: Candidate, constraints: Iterable[torch.TorchConstraint]
    ) -> None:
        self._from_scans.setdefault(candidate, []).extend(self._torch_edges(candidate, constraints))

    def add_link(self, candidate: Candidate, link: Dependency) -> None:
        self._from_scans.setdefault(candidate, []).append(link.edge())

    def rule_out(self, rejection: Rejection) -> None:
        self._from_scans.setdefault(rejection.candidate, []).append(_ruling_out(rejection))

    def add_undeclared(
        self, candidate: Candidate, requirement: Requirement, why: str, soft: SoftConstraint
    ) -> None:
        """Make a release need a package that it imports, and does not declare."""
        self._undeclared.setdefault(candidate, []).append((requirement, soft))
        for edge in self._require(candidate, requirement, why):
            assert isinstance(edge.cause, Dependency | Rejection)
            cause = edge.cause._replace(soft=soft)
            self._from_scans.setdefault(candidate, []).append(edge._replace(cause=cause))

    def undeclared(self, candidate: Candidate) -> list[Requirement]:
        added = self._undeclared.get(candidate, ())
        return [requirement for requirement, soft in added if not self._soft.is_dropped(soft)]

    def keep_apart(self, first: str, second: str) -> bool:
        """Prefer not to have both packages. False if that has been tried already."""
        if second in self._clashes[first]:
            return False
        self._clashes[first].append(second)
        return True

    # What a package requires, after the user's overrides and exclusions

    def overriding(
        self, candidate: Candidate | None, name: str
    ) -> tuple[list[Requirement], Rule | None]:
        """The requirements that replace a declared one on `name`, and the rule behind them."""
        if overrides := self._roots.overrides.get(name):
            return [override.requirement for override in overrides], None
        if candidate:
            for rule in self._rules.applying_to(candidate.name, candidate.version):
                if rule.overrides and normalise(rule.overrides.name) == name:
                    return [rule.overrides], rule
        return [], None

    def not_excluded(self, parent: Candidate, requirements: list[Requirement]) -> list[Requirement]:
        if not self._roots.exclusions:
            return requirements
        return [r for r in requirements if not self._roots.exclusion(parent, normalise(r.name))]

    def provides(self, choice: Choice, extra: str) -> bool:
        return extra in choice.extras or bool(self._environment.applying(choice.requires, extra))

    # The edges

    def _declared_edges(self, choice: Choice, extra: str) -> Iterator[Edge]:
        candidate = choice.candidate
        try:
            requirements = self._environment.applying(choice.requires, extra)
        except ValueError:
            yield _ruling_out(Rejection(candidate, NO_FILE, f"its extra {extra} cannot be read"))
            return
        if extra and self._predates_extra(choice, extra):
            yield _ruling_out(Rejection(candidate, NO_FILE, f"it has no extra {extra}"))
        requirements = self.not_excluded(candidate, requirements)
        tools = [] if extra else self._environment.applying(choice.build_requires)
        tools = self.not_excluded(candidate, tools)
        self.selector.prefetcher.requirements(requirements + tools, deep=True)
        why = f"for its extra {extra}" if extra else ""
        for requirement in requirements:
            yield from self._require(candidate, requirement, why)
        for bound in self._environment.readable(choice.bounds, extra):
            yield self._constraint(candidate, bound).edge()
        for tool in tools:
            why = choice.recipe.why_bounds if choice.recipe and tool.specifier else ""
            yield from self._require(candidate, tool, why or "to be built")
        if not extra:
            yield from self._rule_edges(candidate)
            yield from (each.edge() for each in soft_bounds(choice, self.context, self.candidates))
        if not extra and candidate.is_prebuilt:
            # Its label is believed at once, or else a wheel for each torch would be downloaded.
            member = Member(candidate.name, candidate.version, Unread(""))
            yield from self._torch_edges(candidate, self.context.judge.torch_constraints(member))

    def _require(
        self, parent: Candidate | None, requirement: Requirement, why: str
    ) -> Iterator[Edge]:
        name, installed = normalise(requirement.name), self.context.attempt.installed
        if parent and name in installed:
            version = installed[name]
            if version and not requirement.specifier.contains(version, prereleases=True):
                yield _ruling_out(Rejection(parent, NO_FILE, f"it needs {requirement}"))
            return
        overrides, rule = self.overriding(parent, name)
        if parent and requirement.url and not overrides and name not in self._roots.direct:
            hint = f"add `{name} @ {requirement.url}` to your own requirements"
            yield _ruling_out(Rejection(parent, NO_FILE, f"it needs {name} from a URL", hint))
            return
        if overrides:
            why = rule.reason if rule else "by an override"
        for effective in overrides or [requirement]:
            text, mask = f"{name}{effective.specifier}", self._mask(name, effective)
            dependency = Dependency(parent, name, text, mask, why, rule=rule)
            yield dependency.edge()
            for extra in sorted(requirement.extras | effective.extras):
                yield Edge(f"{name}[{normalise(extra)}]", _THE_EXTRA, dependency)
        # A constraint comes with each edge to its package, so that unused ones fetch nothing.
        for root in self._roots.constraints.get(name, ()):
            yield self._constraint(None, root.requirement, root.origin).edge()

    def _mask(self, name: str, requirement: Requirement) -> int:
        return self.candidates.mask(name, requirement.specifier)

    def _constraint(
        self, parent: Candidate | None, bound: Requirement, why: str = ""
    ) -> Dependency:
        name = normalise(bound.name)
        mask = self._mask(name, bound)
        return Dependency(parent, name, str(bound), mask, why, is_constraint=True)

    def _rule_edges(self, candidate: Candidate) -> Iterator[Edge]:
        for rule in self._rules.applying_to(candidate.name, candidate.version):
            if not rule.constrains or self._roots.accepts(rule.code, candidate.name):
                continue
            if normalise(rule.constrains.name) in self._roots.overrides:
                continue
            soft = None
            if rule.severity != "error":
                soft = SoftConstraint(SoftKind.RULE, rule.id, frozenset([candidate.name]))
            constraint = self._constraint(candidate, rule.constrains, rule.reason)
            yield constraint._replace(rule=rule, soft=soft).edge()

    def _torch_edges(
        self, candidate: Candidate, constraints: Iterable[torch.TorchConstraint]
    ) -> Iterator[Edge]:
        name = torch.NAME
        for constraint in constraints:
            fitting = [other for other in self.candidates[name] if constraint.allows(other.version)]
            text, mask = f"{name}{constraint.releases}", self.candidates.mask_of(name, fitting)
            why = f"it {constraint.reason}"
            yield Dependency(candidate, name, text, mask, why, is_constraint=True).edge()

    def _clash_edges(self, candidate: Candidate) -> Iterator[Edge]:
        for other in self._clashes.get(candidate.name, ()):
            soft = SoftConstraint(SoftKind.NO_FILE_CLASH, f"{candidate.name} {other}")
            text, why = f"no {other}", "they install the same files"
            yield Dependency(candidate, other, text, 0, why, is_constraint=True, soft=soft).edge()

    def _predates_extra(self, choice: Choice, extra: str) -> bool:
        """Whether the release lacks an extra that the user asked for, and that newer ones have.

        A release from before jax[cuda13] existed would meet that request, and run on the CPU.
        """
        candidate = choice.candidate
        if (candidate.name, extra) not in self._roots.extras or self.provides(choice, extra):
            return False
        newer = (c for c in self.candidates[candidate.name] if c.public > candidate.public)
        choices = map(self.selector.by_metadata, newer)
        newest = next((other for other in choices if isinstance(other, Choice)), None)
        return newest is not None and self.provides(newest, extra)

    def _recipes_need_of_torch(self, candidate: Candidate) -> Edge | None:
        """A need that the recipe tells. Where it cannot be met, the sdist is not downloaded.

        The first build is read all the same, since it may fail for a more telling reason.
        """
        if not candidate.build:
            return None
        recipe = self.context.knowledge.recipes.find(candidate.name, candidate.version)
        if not recipe or recipe.isolated:
            return None
        if self.selector.has_seen(candidate) or not self.selector.opened[candidate.name]:
            return None
        if torch.NAME in self.context.attempt.installed:
            return None
        for tool in self.not_excluded(candidate, self._environment.applying(recipe.requires)):
            if normalise(tool.name) == torch.NAME:
                why = recipe.why_bounds if tool.specifier else ""
                return next(self._require(candidate, tool, why or "to be built"))
        return None

    def _has_usable_torch(self, need: Edge) -> bool:
        allowed = need.allowed & self.candidates.users_bounds(torch.NAME)
        return bool(self.selector.first_choice(torch.NAME, allowed))


def _ruling_out(rejection: Rejection) -> Edge:
    return Edge("", 0, rejection)
