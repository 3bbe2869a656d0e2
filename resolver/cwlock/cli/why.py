"""cwlock why"""

import argparse
import contextlib
import itertools
from collections import deque
from typing import Any

from packaging.version import Version

from cwlock.cli import options, report, session, terminal
from cwlock.cli.locate import add_lock, lock_at
from cwlock.cli.locking import pins_of
from cwlock.errors import InputError
from cwlock.inputs import settings
from cwlock.inputs.collect import collect
from cwlock.lock import record
from cwlock.lock.model import Entry, Lock
from cwlock.solve.choices import passed_over
from cwlock.solve.problem import Problem
from cwlock.solve.requirements import normalise
from cwlock.solve.solver import GaveUp, Impossible
from cwlock.solve.verify import verify
from cwlock.solve.window import Solution

EXAMPLES = """
  cwlock why torch
  cwlock why xformers --target spark
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PKG")
    add_lock(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    lock, name = lock_at(args.lock, args.target), normalise(args.package)
    entry = next((entry for entry in lock.entries if entry.name == name), None)
    if entry is None:
        raise InputError(
            f"{name} is not in {lock.path}", "`cwlock resolve --verbose` lists what is"
        )
    root = lock.root
    project = settings.load(root)
    if reason := record.staleness(lock, project):
        raise InputError(f"{lock.path} is stale: {reason}", "run `cwlock resolve` first")
    invocation = record.continued(lock.record.invocation, options.source_options(args))
    with session.opened(args, collect(invocation, project, root), root) as base:
        problem = Problem(base._replace(pins=pins_of(lock)), lock.target)
        solution = _replayed(problem, entry)
        needs = verify(solution, problem.graph)[name]
        newer = _newer(problem, solution, name)
    file = entry.artifact
    answer = {
        "name": name,
        "version": entry.version,
        "file": file.name or file.url or file.path if file.sha256 else None,
        "index": entry.source,
        "verdict": entry.verdict,
        "action": entry.action,
        "needed_by": [
            {"name": who or None, "requirement": text}
            for who, text in sorted({(w, str(r)) for w, r in needs})
        ],
        "path": _path(lock, name),
        "passed_over": [{"version": str(version), "reason": why} for version, why in newer],
        "findings": [finding._asdict() for finding in lock.findings if finding.package == name],
    }
    if args.json:
        report.emit(answer)
    else:
        _show(answer, entry)
        args.verbose = True
        report.findings(
            (f for f in lock.findings if f.package == name and f.code != "held-back"), args
        )
    return 0


def _replayed(problem: Problem, entry: Entry) -> Solution:
    """Solve as before, then once more with the package let go, to meet the evidence against it."""
    with contextlib.suppress(Impossible, GaveUp):
        solution = problem.solve()
        if entry.name in solution and solution[entry.name].version == Version(entry.version):
            request = problem.request
            others = {name: pin for name, pin in request.pins.items() if name != entry.name}
            problem.request = request._replace(pins=others, upgrade=[entry.name])
            with contextlib.suppress(Impossible, GaveUp):
                problem.solve()
            problem.request = request
            return solution
    raise InputError("the indexes no longer give this lock", "run `cwlock resolve --upgrade`")


def _newer(problem: Problem, solution: Solution, name: str) -> list[tuple[Version, str]]:
    chosen = solution[name]
    releases = {
        candidate.public: candidate
        for candidate in reversed(problem.graph.shelf[name])
        if candidate.public > chosen.public and not candidate.is_last_resort
    }
    return [
        (version, passed_over(problem, solution, releases[version]))
        for version in sorted(releases, reverse=True)
    ]


def _path(lock: Lock, name: str) -> list[str]:
    """A shortest chain of requirements from something that the user asked for."""
    needs = {entry.name: entry.needs for entry in lock.entries}
    paths = deque([root] for root in sorted(lock.requested & set(needs)))
    seen = lock.requested
    while paths:
        path = paths.popleft()
        if path[-1] == name:
            return path
        paths += ([*path, other] for other in needs.get(path[-1], ()) if other not in seen)
        seen.update(needs.get(path[-1], ()))
    return [name]


def _show(answer: dict[str, Any], entry: Entry) -> None:
    def say(text: str) -> None:
        print(terminal.wrapped(text, "  ", "    "))

    print(terminal.paint(terminal.printable(f"{entry.name} {entry.version}"), "heading"))
    say(f"{str(answer['file'] or 'its source').rpartition('/')[2]}, from {entry.source}")
    kernels = entry.kernels
    say(
        f"verdict {entry.verdict}"
        + f", CUDA {entry.cuda}" * bool(entry.cuda)
        + f": {kernels}" * bool(kernels)
    )
    print("\nNeeded by")
    for requirement, rows in itertools.groupby(
        sorted(answer["needed_by"], key=lambda row: row["requirement"], reverse=True),
        key=lambda row: row["requirement"],
    ):
        say(f"{', '.join(row['name'] or 'you' for row in rows)}: {requirement}")
    if len(answer["path"]) > 2:
        say("through " + " > ".join(answer["path"]))
    print("\nNewer releases" if answer["passed_over"] else "\nIt is the newest release.")
    for reason, rows in itertools.groupby(answer["passed_over"], key=lambda row: row["reason"]):
        versions = [row["version"] for row in rows]
        say(f"{versions[-1]}{f' to {versions[0]}' * (len(versions) > 1)}: {reason}")
