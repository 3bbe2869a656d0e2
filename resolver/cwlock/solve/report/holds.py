"""Notes on the packages that are held back so that another one imports, links or compiles."""

from collections.abc import Iterator

from cwlock.compat import torch
from cwlock.findings import Code, Finding
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.policy.resolver import Solved


def notes(solved: Solved) -> Iterator[Finding]:
    """One note for each package, on the oldest release that is barred."""
    # A link in the solution's own graph is explained with the other requirements there.
    holds = [hold for hold in solved.graph.holds if not hold.is_for_link]
    holds += [
        hold
        for hold in solved.other_holds
        if not hold.is_for_link or hold.name in solved.context.roots.requested
    ]
    # A catalogue rules releases out unread, so for a link only the newest is always known.
    holds.sort(key=lambda hold: hold.barred, reverse=True)
    by_name = {}
    for hold in holds:
        if hold.applies_to(solved.solution) and not (hold.is_for_link and hold.name in by_name):
            by_name[hold.name] = hold
    for name, hold in sorted(by_name.items()):
        message = f"{solved.solution[name]}, not {hold.barred}: {hold.reason}"
        hint = f"`cwlock why {name}` goes through each newer release"
        yield Finding(Code.HELD_BACK, "note", name, message, hint)


def for_old_source(solved: Solved, newest: Solved, source: Candidate) -> Iterator[Finding]:
    """A note for torch, and for each requested package that went back with it."""
    why = f"{source} is built from source, and is from {source.released[:7]}"
    hint = "it may not compile with a much newer torch; `cwlock resolve -P torch` takes one"
    for name in sorted({torch.NAME, *solved.context.roots.requested} & solved.solution.keys()):
        if solved.versions[name] < (best := newest.versions[name]):
            message = f"{solved.solution[name]}, not {best}: {why}"
            yield Finding(Code.HELD_BACK, "note", name, message, hint)
