"""cwlock resolve"""

import argparse
import os
import shlex
from typing import Any, NamedTuple

from cwlock.cli import options, report, terminal
from cwlock.cli.report import Row
from cwlock.cli.tasks import Task, tasks
from cwlock.compat.toolkit import brings_compiler, is_nvidias
from cwlock.findings import Finding, fails
from cwlock.inputs import settings
from cwlock.lock import changes
from cwlock.lock.model import Entry, Lock
from cwlock.target.model import Target

EXAMPLES = """
  cwlock resolve --cuda 12.8 --sm 121          this folder's requirements
  cwlock resolve --stack vllm --gpu dgx-spark  a named stack, for an Arm machine
  cwlock resolve torch flash-attn --gpu auto   for this machine
  cwlock resolve                               again, as the lock was made
  cwlock resolve -P vllm                       move one pin
"""
_CHANGES_SHOWN = 12
# Of a longer list of requirements, only those with GPU code are shown.
_ASKED_SHOWN = 8


class Result(NamedTuple):
    """`lock` is None when there is no solution. `state` says what became of the file."""

    task: Task
    target: Target
    lock: Lock | None
    findings: list[Finding]
    state: str


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("requirements", nargs="*", metavar="REQUIREMENT")
    inputs = parser.add_argument_group("inputs")

    def repeated(*flags: str, metavar: str, help: str) -> None:
        inputs.add_argument(*flags, action="append", metavar=metavar, help=help)

    repeated(
        "-r", "--requirement", metavar="FILE", help="requirements, pyproject or conda; - is stdin"
    )
    inputs.add_argument("--stack", metavar="NAME", help="unsloth, vllm or torch")
    repeated("-c", "--constraint", metavar="FILE", help="bounds that bring in no package")
    repeated("--override", metavar="REQ", help="replace every requirement on that package")
    repeated("--extra", metavar="X", help="an extra of the project")
    repeated("--group", metavar="G", help="a dependency group of the project")
    repeated("--build", metavar="PKG", help="build it from source")
    repeated("--no-build", metavar="PKG", help="never build it")
    repeated("--nightly", metavar="PKG", help="take its nightly; vllm=COMMIT names one")
    repeated("--run-setup", metavar="PKG", help="run its build to learn its requirements")
    repeated("--no-rule", metavar="ID", help="switch a rule off")
    lock = parser.add_argument_group("the lock")
    lock.add_argument("-U", "--upgrade", action="store_true", help="move every pin")
    lock.add_argument(
        "-P", "--upgrade-package", action="append", metavar="PKG", help="move one pin"
    )
    lock.add_argument(
        "--target", action="append", metavar="NAME", help="write pylock.NAME.toml only"
    )
    lock.add_argument("-o", "--output", metavar="LOCK", help="default: pylock.toml")
    lock.add_argument("--reset", action="store_true", help="forget the options that it recorded")
    lock.add_argument("--force", action="store_true", help="replace one that cwlock did not write")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    todo = tasks(args, settings.load(os.curdir))
    report.notices(args, *dict.fromkeys(text for task in todo for text in task.inputs.notices))
    moving = args.upgrade or args.upgrade_package
    if not moving and all(task.is_current(not args.no_scan) for task in todo):
        results = [
            Result(task, old.target, old, list(old.findings), "current")
            for task in todo
            if (old := task.old)
        ]
    else:
        from cwlock.cli.locking import relock

        results = [Result(*row) for row in relock(args, todo)]
    findings = [finding for result in results for finding in result.findings]
    if args.json:
        each = [_to_json(result) for result in results]
        whole = {"findings": [finding._asdict() for finding in findings], "locks": each}
        report.emit(each[0] if len(each) == 1 else {**each[0], **whole})
    else:
        for number, result in enumerate(results):
            print("\n" * bool(number and not args.quiet), end="")
            _show(result, args)
    return int(fails(findings, args.strict))


def _rows(lock: Lock | None) -> list[Row]:
    entries = lock.entries if lock else ()
    asked = lock.requested if lock and len(lock.requested) <= _ASKED_SHOWN else set()

    def is_shown(entry: Entry) -> bool:
        for_gpu = entry.verdict != "none" or entry.action == "build" or brings_compiler(entry.name)
        return entry.name in asked or (for_gpu and not is_nvidias(entry.name))

    return [
        Row(
            e.name,
            e.version,
            e.verdict,
            e.action,
            e.source,
            e.cuda,
            e.build.arch if e.build else "",
            is_shown(e),
        )
        for e in entries
    ]


def _changes(result: Result) -> list[str]:
    old = result.task.old
    return changes.between(old, result.lock) if old and result.lock else []


def _to_json(result: Result) -> dict[str, Any]:
    return {
        **report.to_json(result.target.to_json(), _rows(result.lock), result.findings),
        "lock": result.task.path,
        "written": result.state == "written",
        "changes": _changes(result),
    }


def _show(result: Result, args: argparse.Namespace) -> None:
    if args.quiet:
        report.findings(result.findings, args)
        return
    if not result.lock:
        report.findings(result.findings, args)
        print(terminal.wrapped(f"No lock for {result.target}."))
        return
    print(terminal.paint(terminal.wrapped(str(result.target)), "heading"), end="\n\n")
    report.packages(_rows(result.lock), args.verbose)
    if changed := _changes(result):
        shown = changed if args.verbose else changed[:_CHANGES_SHOWN]
        print("", *map(terminal.wrapped, shown), sep="\n")
        if len(changed) > len(shown):
            print(f"and {len(changed) - len(shown)} more changes (--verbose lists them)")
    if result.findings:
        print()
        report.findings(result.findings, args)
    path, count = result.task.path, len(result.lock.entries)
    if result.state == "refused":
        print(f"\n{path} was not written. Mend the errors, or accept them in the settings.")
        return
    verb = f"Wrote {path}" if result.state == "written" else f"{path} is current"
    which = "" if path == "pylock.toml" else f" {shlex.quote(path)}"
    what = f"{count} package{'s' * (count != 1)}, from {result.task.inputs.described}"
    print("\n" + terminal.wrapped(f"{verb}: {what}."))
    print(
        terminal.wrapped(
            f"Next: `cwlock sync{which}` installs it; `cwlock commands{which}` shows how."
        )
    )
