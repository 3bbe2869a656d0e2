"""cwlock resolve"""

import argparse
import shlex
from collections.abc import Sequence

from cwlock.api.resolve import resolve
from cwlock.api.results import LockResult, Resolution
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.findings import Finding, fails

EXAMPLES = """
  cwlock resolve --cuda 12.8 --sm 121          this folder's requirements
  cwlock resolve --stack vllm --gpu dgx-spark  a named stack, for an Arm machine
  cwlock resolve torch flash-attn --gpu auto   for this machine
  cwlock resolve --gpu none                    for a machine without a GPU
  cwlock resolve                               repeat with the recorded options
  cwlock resolve -P vllm                       upgrade one package
"""
_CHANGES_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "requirements", nargs="*", metavar="REQUIREMENT", help="default: this folder's requirements"
    )
    inputs = parser.add_argument_group("inputs")

    def repeated(flags: str, dest: str, metavar: str, help: str) -> None:
        inputs.add_argument(*flags.split(), dest=dest, action="append", metavar=metavar, help=help)

    repeated(
        "-r --requirement",
        "files",
        "FILE",
        "a requirements, project or conda file, or a script; - reads standard input",
    )
    inputs.add_argument(
        "--stack", metavar="NAME", help="a built-in set of requirements, such as unsloth or vllm"
    )
    repeated(
        "-c --constraint", "constraint_files", "FILE", "a constraints file, or another tool's lock"
    )
    repeated(
        "--override",
        "overrides",
        "REQ",
        "use this in place of every other requirement on its package",
    )
    repeated("--extra", "extras", "NAME", "include this extra of the project")
    inputs.add_argument(
        "--all-extras",
        dest="extras",
        action="append_const",
        const="*",
        help="include every extra of the project",
    )
    repeated("--group", "groups", "NAME", "include this dependency group of the project")
    inputs.add_argument(
        "--base",
        metavar="DIR|FREEZE",
        help="an environment, or a list of its packages, whose torch and GPU packages are kept",
    )
    options.add_imports(inputs)
    repeated("--build", "build", "PKG", "build this package from source")
    repeated("--no-build", "no_build", "PKG", "never build this package from source")
    repeated(
        "--nightly",
        "nightly",
        "PKG",
        "use a nightly build of this package; vllm=COMMIT chooses the commit",
    )
    repeated(
        "--run-setup",
        "run_setup",
        "PKG",
        "allow this package's build backend to run, to get its requirements",
    )
    repeated("--no-rule", "no_rules", "ID", "switch off a compatibility rule")
    inputs.add_argument("--solver", metavar="NAME", help="learning (the default) or resolvelib")
    lock = parser.add_argument_group("the lock")
    lock.add_argument("-U", "--upgrade", action="store_true", help="upgrade every locked package")
    lock.add_argument(
        "-P", "--upgrade-package", action="append", metavar="PKG", help="upgrade this package"
    )
    lock.add_argument(
        "--target", action="append", metavar="NAME", help="write pylock.NAME.toml only"
    )
    lock.add_argument(
        "-o", "--output", metavar="LOCK", help="the file to write (default: pylock.toml)"
    )
    lock.add_argument(
        "--reset", action="store_true", help="ignore the options that the existing lock recorded"
    )
    lock.add_argument(
        "--force", action="store_true", help="replace a lock that is damaged or another tool's"
    )
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    resolution = resolve(
        args.requirements,
        session=TerminalSession(args),
        targets=args.target or (),
        output=args.output or "",
        upgrade=args.upgrade,
        upgrade_packages=args.upgrade_package or (),
        reset=args.reset,
        force=args.force,
        piped=options.read_stdin(*args.files or (), *args.constraint_files or ()),
        **options.api_keywords(args),
    )
    return show(resolution, args)


def show(resolution: Resolution, args: argparse.Namespace) -> int:
    """Prints the result, and returns the exit status."""
    if args.json:
        report.emit(resolution.to_json())
    else:
        _show_all(resolution.locks, args)
        if resolution.ok and not args.quiet:
            print(terminal.wrapped(_next([result.path for result in resolution.locks])))
    return int(fails(resolution.findings, args.strict))


def _show_all(results: Sequence[LockResult], args: argparse.Namespace) -> None:
    """Prints each lock. Without --verbose, a note that several locks share is printed once."""
    printed_notes: set[Finding] = set()
    for number, result in enumerate(results):
        if number and not args.quiet:
            print()
        findings = tuple(finding for finding in result.findings if finding not in printed_notes)
        _show(result._replace(findings=findings), args)
        if not args.verbose:
            printed_notes.update(finding for finding in findings if finding.severity == "note")


def _show(result: LockResult, args: argparse.Namespace) -> None:
    if args.quiet:
        report.findings(result.findings, args)
        return
    if result.state == "unsolved":
        report.findings(result.findings, args)
        print(terminal.wrapped(f"No lock for {result.target}."))
        return
    print(terminal.paint(terminal.wrapped(str(result.target)), "heading"), end="\n\n")
    report.packages(result.packages, args.verbose)
    if changed := result.changes:
        shown = changed if args.verbose else changed[:_CHANGES_SHOWN]
        print("", *map(terminal.wrapped, shown), sep="\n")
        if len(changed) > len(shown):
            print(f"and {len(changed) - len(shown)} more changes (--verbose lists them)")
    if result.findings:
        print()
        report.findings(result.findings, args)
    path = result.path
    if result.state == "refused":
        print(f"\n{path} was not written. Fix the errors, or accept them in the settings.")
        return
    verb = f"Wrote {path}" if result.state == "written" else f"{path} is current"
    in_base = sum(package.action == "base" for package in result.packages)
    what = terminal.counted(len(result.packages) - in_base, "package")
    if in_base:
        what += f" on top of {in_base} in the base"
    print("\n" + terminal.wrapped(f"{verb}: {what}, from {result.inputs}."))


def _next(paths: list[str]) -> str:
    if len(paths) > 1:
        return "Next: `cwlock sync` installs the one that fits this machine."
    which = "" if paths == ["pylock.toml"] else f" {shlex.quote(paths[0])}"
    return f"Next: `cwlock sync{which}` installs it; `cwlock commands{which}` shows how."
