"""Resolution for one target: search, read the winners, and search again."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.compat import stack
from cwlock.compat.rules import Rules
from cwlock.index.definitions import Plan
from cwlock.index.page import File
from cwlock.index.registry import Registry, Reliance
from cwlock.index.store import Scan, Store
from cwlock.inputs.model import Inputs
from cwlock.lock.model import Entry, Lock
from cwlock.solve.candidates import Shelf
from cwlock.solve.direct import Locator
from cwlock.solve.evidence import Budget, Examiner
from cwlock.solve.graph import Graph
from cwlock.solve.prefetch import Prefetcher
from cwlock.solve.requirements import Environment, normalise
from cwlock.solve.selection import Selector
from cwlock.solve.solver import ABSENT
from cwlock.solve.wants import Wants
from cwlock.solve.window import Solution, Window
from cwlock.target.model import Target

_NEIGHBOURS = 40


class Request(NamedTuple):
    """`pins` are the entries of the `previous` lock that stay, and `upgrade` those let go by name.

    `shared` are the versions of other targets, which count after the pins. With `nearest`, one of
    those that must move goes to a neighbouring release and not to the newest.
    """

    inputs: Inputs
    store: Store
    plan: Plan
    root: str = os.curdir
    pins: Mapping[str, Entry] = {}
    upgrade: Sequence[str] = ()
    shared: Mapping[str, Version] = {}
    scan: bool = True
    nearest: bool = False
    previous: Lock | None = None

    def whole_scan(self, file: File) -> Scan | None:
        """None when the wheel is not known in full, and may not be scanned."""
        scan = self.store.scan(file) if self.scan else self.store.known(file)
        return scan if scan and not scan.facts.partial else None


def _reliance(lock: Lock | None, target: Target) -> Reliance:
    if lock is None:
        return Reliance()
    sources = {entry.name: entry.source for entry in lock.entries}
    same_flavour = lock.target.flavour == target.flavour
    return Reliance(frozenset(sources.values()), sources if same_flavour else {})


class Problem:
    window: Window

    def __init__(self, request: Request, target: Target, budget: Budget | None = None) -> None:
        inputs, store = request.inputs, request.store
        self.request = request
        self.target = target
        environment = Environment(target)
        locator = Locator(store, set(map(normalise, inputs.options.run_setup)), request.pins)
        wants = Wants(inputs, request.root, environment, locator)
        wants.bindings = {
            k: v for k, v in wants.bindings.items() if v not in request.plan.switched_off
        }
        rules = Rules(target, inputs.rules, inputs.options.no_rules)
        self.registry = Registry(
            store.client,
            request.plan.indexes,
            target.flavour,
            wants.bindings,
            _reliance(request.previous, target),
            {name: commit for name, commit in wants.nightly.items() if commit},
        )
        shelf = Shelf(self.registry, wants, target)
        self._prefetcher = Prefetcher(self.registry, store, wants, target, environment)
        selector = Selector(shelf, store, wants, target, environment, rules)
        self.graph = Graph(shelf, selector, self._prefetcher, wants, environment, rules)
        self.examiner = Examiner(self.graph, store, target, budget or Budget())

    def sketch(self) -> Solution:
        """The best that the evidence so far allows. Raises Impossible or GaveUp."""
        self.window = Window(self.graph)
        best = self.window.best_requested_first if self._is_new_stack() else self.window.best
        return best(self._preferences(), self.request.upgrade)

    def _is_new_stack(self) -> bool:
        """On another CUDA or platform, an old triton pin would pick an arbitrary vllm."""
        previous = self.request.previous
        if previous is None or not self.request.pins:
            return False
        before = previous.target
        same_builds = (before.flavour, before.platform) == (
            self.target.flavour,
            self.target.platform,
        )
        return not same_builds or previous.requested.isdisjoint(self.graph.wants.requested)

    def solve(self) -> Solution:
        """A solution whose every wheel has been judged. Raises Impossible or GaveUp."""
        while True:
            solution = self.sketch()
            separated = [
                self.graph.keep_apart(first, other)
                for first, *others in stack.clashes(solution)
                for other in others
            ]
            if not any(separated) and self.examiner.approves(solution, scan=self.request.scan):
                return solution

    def _preferences(self) -> list[tuple[str, int]]:
        """Releases first, those asked for before the rest; only then which build of each."""
        pins, shelf = self.request.pins, self.graph.shelf
        requested = set(self.graph.wants.requested)
        releases = {name: Version(entry.version) for name, entry in sorted(pins.items())}
        self._prefetcher.pinned([*releases, *self.request.shared])
        preferences = []
        for versions in (releases, self.request.shared):
            for name in sorted(versions, key=lambda name: name not in requested):
                public = Version(versions[name].public)
                if mask := shelf.mask_of(name, [c for c in shelf[name] if c.public == public]):
                    preferences.append((name, mask | ABSENT))
        for name, version in sorted(self.request.shared.items()) if self.request.nearest else ():
            stable = sorted({c.public for c in shelf[name] if not c.is_last_resort})
            for public in [public for public in stable if public > version][:_NEIGHBOURS]:
                mask = shelf.mask_of(name, [c for c in shelf[name] if c.public == public])
                preferences.append((name, mask | ABSENT))
        for name, entry in sorted(pins.items()):
            same = [
                c for c in shelf[name] if (c.source, c.version) == (entry.source, releases[name])
            ]
            if same and len(shelf.twins(same[0])) >= len(same):
                preferences.append((name, shelf.mask_of(name, same) | ABSENT))
        return preferences
