"""Putting the causes of a dead end into a few lines, the deepest cause first."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cwlock.findings import Code, OtherCuda, Remedy
from cwlock.solve.candidates import Candidate
from cwlock.solve.causes import HYPOTHETICAL, NO_FILE, YANKED, Limit, Need, Rejection
from cwlock.solve.graph import Graph

_REASONS_PER_PACKAGE = 3


class Line(NamedTuple):
    """A step of an explanation: `text`, said of `subjects`, or a sentence if there are none."""

    subjects: list[Candidate]
    text: str
    is_requirement: bool = False

    def is_about(self, candidate: Candidate) -> bool:
        releases = {(subject.name, subject.public) for subject in self.subjects}
        return releases == {(candidate.name, candidate.public)}

    def without_subject(self) -> str:
        return f"it {self.text}" if self.is_requirement else self.text

    def __str__(self) -> str:
        subject = releases(self.subjects) if self.subjects else ""
        if self.is_requirement:
            return f"{subject} {self.text}"
        # A rule's reason may begin with its own subject.
        return self.text if self.text.startswith(subject) else f"{subject}: {self.text}"


class Explanation(NamedTuple):
    """A dead end in parts: the facts at its `roots`, the requirements that lead to them, and the
    user's own that take part.
    """

    roots: list[Line]
    links: list[Line]
    asked: list[Need]
    remedies: list[Remedy]
    package: str | None


def as_asked(needs: Iterable[Need]) -> list[str]:
    texts = (f"{need.text} as a constraint" if need.optional else need.text for need in needs)
    return list(dict.fromkeys(texts))


def releases(candidates: Iterable[Candidate]) -> str:
    ordered = sorted(candidates, key=lambda candidate: candidate.version)
    first, last = ordered[0], ordered[-1]
    return (
        str(last)
        if first.public == last.public
        else f"{first.name} {first.public} to {last.public}"
    )


def focused(
    causes: list[object], graph: Graph, locked: Mapping[str, Candidate] = {}
) -> tuple[list[object], list[str]]:
    """The part of a proof that concerns the newest releases, and the packages with older ones.

    The whole proof also goes through every ancient release, each failing for a dull reason. Where
    it goes through a `locked` release, that one is followed and not the newest.
    """
    rejections = {
        c.candidate: c for c in causes if isinstance(c, Rejection) and c.code != HYPOTHETICAL
    }
    needs: dict[Candidate | None, list[Need]] = {}
    for cause in causes:
        if isinstance(cause, Need):
            needs.setdefault(cause.parent, []).append(cause)
    kept: dict[object, None] = {}
    shortened = set()
    limits = {cause.name: cause.allowed for cause in causes if isinstance(cause, Limit)}
    bounds = [Need(None, name, name, allowed) for name, allowed in limits.items()]
    pending = [*needs.get(None, ()), *bounds]
    while pending:
        need = pending.pop()
        if need in kept:
            continue
        kept[need] = None
        options = (
            []
            if need.optional
            else graph.candidates.within(need.name, need.allowed & limits.get(need.name, -1))
        )
        usable = [candidate for candidate in options if candidate in needs]
        newest = [candidate for candidate in usable if candidate.public == usable[0].public]
        if locked.get(need.name) in usable:
            newest = options = [locked[need.name]]
        pending += [onward for candidate in newest for onward in needs[candidate]]
        for candidate in options:
            rejection = rejections.get(candidate)
            is_older = newest and candidate.public < newest[0].public
            if rejection and (not is_older or rejection.code == Code.NO_KERNEL_IMAGE):
                kept[rejection] = None
        if len(usable) > len(newest) and not need.parent:
            shortened.add(need.name)
    return [cause for cause in kept if cause not in bounds], sorted(shortened)


def explain(causes: Iterable[object], graph: Graph) -> Explanation:
    causes = list(causes)
    rejections = [c for c in causes if isinstance(c, Rejection) and c.code != HYPOTHETICAL]
    needs = [cause for cause in causes if isinstance(cause, Need)]
    rejections.sort(key=lambda r: r.candidate.version, reverse=True)
    rejections.sort(
        key=lambda r: (
            r.code in (NO_FILE, YANKED),
            r.candidate.is_last_resort,
            r.code != Code.NO_KERNEL_IMAGE,
        )
    )
    roots = _rejection_lines(rejections) + _unmet_lines(needs, graph)
    own = sorted({need for need in needs if not need.parent}, key=lambda n: (n.name, n.text, n.why))
    # Another CUDA is offered only after a search has shown that the whole stack resolves with it.
    hints: list[Remedy] = [r.remedy for r in rejections[:1] if not isinstance(r.remedy, OtherCuda)]
    hints += [need.remedy for need in needs if need.remedy][:1]
    hints += [f"--no-rule {n.rule.id} switches that rule off" for n in needs if n.rule][:1]
    if bounded := [need for need in own if need.text != need.name]:
        blamed = max(bounded, key=lambda need: sum(other.name == need.name for other in needs))
        hints.append(f"loosen {blamed.text} ({blamed.why})")
    elif any(not graph.candidates[need.name] for need in needs):
        hints.append("check the name, or add the index that has it with --extra-index-url")
    names = [r.candidate.name for r in rejections] + [need.name for need in own]
    return Explanation(
        roots, _need_lines(needs), own, list(filter(None, hints)), next(iter(names), None)
    )


def _rejection_lines(rejections: list[Rejection]) -> list[Line]:
    grouped: dict[str, dict[str, list[Candidate]]] = {}
    for rejection in rejections:
        reasons = grouped.setdefault(rejection.candidate.name, {})
        if not reasons or rejection.reason in reasons or rejection.code not in (NO_FILE, YANKED):
            reasons.setdefault(rejection.reason, []).append(rejection.candidate)
    return [
        Line(candidates, reason)
        for reasons in grouped.values()
        for reason, candidates in list(reasons.items())[:_REASONS_PER_PACKAGE]
    ]


def _unmet_lines(needs: list[Need], graph: Graph) -> list[Line]:
    as_of = f" as of {graph.asked.cutoff[:10]}" if graph.asked.cutoff else ""
    lines = {}
    for need in sorted(
        (n for n in needs if not (n.allowed or n.preference or n.remedy)),
        key=lambda need: need.text,
    ):
        candidates = [c for c in graph.candidates[need.name] if not c.variant]
        if candidates:
            lines[need.name] = (
                f"no release matches {need.text}{as_of}; the newest is {candidates[0].version}"
            )
        else:
            lines[need.name] = f"no index has {need.name}{as_of}"
    return [Line([], text) for text in lines.values()]


def _short(requirement: str) -> str:
    """A long list of single exclusions hides the bounds, which are what matters."""
    if requirement.count("!=") > 2 and re.search("[<>]", requirement):
        return re.sub(r"!=[^,]+,?", "", requirement).rstrip(",")
    return requirement


def _need_lines(needs: list[Need]) -> list[Line]:
    """One line for each pair of packages, told through the newest releases, deepest first."""
    pairs: dict[tuple[str, str], list[tuple[Candidate, Need]]] = {}
    for need in needs:
        if need.parent:
            pairs.setdefault((need.parent.name, need.name), []).append((need.parent, need))
    lines = []
    for rows in reversed(pairs.values()):
        _, newest = max(rows, key=lambda row: (not row[0].is_last_resort, row[0].version))
        alike = [parent for parent, need in rows if need.text == newest.text]
        line = f"needs {_short(newest.text)}" + (f" ({newest.why})" if newest.why else "")
        if others := len({parent.public for parent, _ in rows} - {p.public for p in alike}):
            line += f"; {others} other release{'s' * (others > 1)} fare no better"
        lines.append(Line(alike, line, is_requirement=True))
    return lines
