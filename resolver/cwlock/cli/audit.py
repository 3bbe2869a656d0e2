"""cwlock audit"""

import argparse
import contextlib
import os
from collections.abc import Iterator

from cwlock.cli import options, report, session, terminal
from cwlock.cli.report import Row
from cwlock.compat import toolkit
from cwlock.errors import InputError
from cwlock.findings import Finding, fails, in_order
from cwlock.index.definitions import implied_cuda
from cwlock.inputs import settings
from cwlock.inputs.pins import Pin, PinFile, read_pins
from cwlock.lock import document, record
from cwlock.lock.model import Lock
from cwlock.solve import installed, pinned
from cwlock.solve.audit import Audit, Subject, audit
from cwlock.solve.mend import with_remedies
from cwlock.target import request
from cwlock.target.detect import host_glibc
from cwlock.target.model import Target

EXAMPLES = """
  cwlock audit requirements.txt --gpu rtx-5090
  pip freeze | cwlock audit - --sm 121 --driver 580
  cwlock audit --env .venv                          on this machine's GPU
  cwlock audit --env .venv --against pylock.toml
"""
# For pins that do not tell theirs. The catalogue is fullest for it.
_USUAL_PYTHON = "3.12"
_DEFAULT_FILES = ("pylock.toml", "uv.lock", "poetry.lock", "requirements.txt")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="pins, pip list output or a lock")
    parser.add_argument("--env", metavar="DIR", help="read the packages installed there")
    parser.add_argument("--against", metavar="FILE", help="list how they differ from this file")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    if args.env and args.files:
        raise InputError("give FILE or --env, not both", "--against FILE compares the two")
    paths = args.files or [name for name in _DEFAULT_FILES if os.path.exists(name)][:1]
    if not (args.env or paths):
        raise InputError("there is nothing to audit", "name a file of pins, or --env DIR")
    installation = installed.find(args.env) if args.env else None
    files = [] if installation else [read_pins(path) for path in paths]
    report.notices(args, *(notice for file in files for notice in file.notices))
    python = (
        installation.python if installation else next((f.python for f in files if f.python), "")
    )
    typed = _target_options(args, [args.against] if installation else paths, python)
    other = read_pins(args.against) if args.against else None
    try:
        settled = request.settle({"python": _USUAL_PYTHON, **typed})
    except InputError:
        if not (installation and other) or request.names_gpu(typed):
            raise
        return _compare_only(args, installed.subjects(installation, scan=False), other, typed)

    inputs = session.source_inputs(args)
    inputs = inputs._replace(
        indexes=(*inputs.indexes, *(i for file in files for i in file.indexes))
    )
    with session.opened(args, inputs) as base:
        if installation:
            subjects = installed.subjects(installation, scan=base.scan)
            skipped = []
        else:
            picking = _for_picking(settled, files)
            reader = pinned.PinReader(base, picking, "python" not in typed)
            subjects = reader.read(
                pinned.active([pin for file in files for pin in file.pins], picking)
            )
            skipped = reader.lookup.skipped
        if not subjects:
            raise InputError(f"{', '.join(paths)} names no package", "give pins, or a lock")
        found = audit(subjects, settled, inputs, os.environ if installation else _cured_by(paths))
        findings = with_remedies(found, base, settled)
    findings += [
        Finding("index-skipped", "warning", None, f"the {name} index could not be reached")
        for name in skipped
    ]
    if other:
        findings += _differences(subjects, pinned.active(other.pins, found.target), args.against)
    return _conclude(args, found.target, _rows(found), in_order(findings))


def _own_lock(path: str | None) -> Lock | None:
    if path and document.is_lock_name(os.path.basename(path)):
        with contextlib.suppress(document.NotOursError):
            return document.read(path)
    return None


def _cured_by(paths: list[str]) -> list[str]:
    return [name for path in paths if (lock := _own_lock(path)) for name in lock.environment]


def _target_options(args: argparse.Namespace, paths: list[str], python: str) -> dict[str, str]:
    """The flags, over a cwlock lock's own target, over the settings, over this machine."""
    known = dict(settings.load(os.curdir).target)
    typed = options.target_options(args)
    if lock := _own_lock(paths[0]):
        stated = lock.target_options
        if request.names_gpu(typed):
            del stated["cuda"]
        known = record.layered(known, stated)
    if python:
        known["python"] = python
    if args.env and "glibc" not in known:
        known |= {"glibc": str(glibc)} if (glibc := host_glibc()) else {}
    return record.layered(known, typed)


def _for_picking(settled: dict[str, str], files: list[PinFile]) -> Target:
    """A PyTorch index named in the input says which flavour its unlabelled files are."""
    implied = implied_cuda([index for file in files for index in file.indexes])
    return (
        request.with_cuda(settled, min(implied))
        if implied
        else request.possible_targets(settled)[0]
    )


def _rows(found: Audit) -> list[Row]:
    blamed = {finding.package for finding in found.findings}
    rows = []
    for name, subject in sorted(found.subjects.items()):
        judgement = found.members[name].judgement if name in found.members else None
        verdict = judgement.verdict if judgement else "unknown" if subject.doubt else "none"
        shown = name in blamed or (verdict != "none" and not toolkit.is_nvidias(name))
        action, cuda = "build" if subject.built else "wheel", judgement.cuda if judgement else ""
        rows.append(
            Row(
                name,
                str(subject.version or "?"),
                verdict,
                action,
                subject.source or "-",
                cuda,
                "",
                shown,
            )
        )
    return rows


def _differences(subjects: list[Subject], pins: list[Pin], path: str) -> Iterator[Finding]:
    have = {subject.name: subject for subject in subjects}
    for pin in pins:
        subject, wanted = have.pop(pin.name, None), pinned.version_of(pin.version)
        if subject is None:
            message = f"{pin.name} {pin.version} is in {path}, and not here"
            yield Finding("differs", "warning", pin.name, message)
        elif wanted and subject.version:
            # A source build may stamp a label of its own.
            same = (
                subject.version.public == wanted.public if pin.built else subject.version == wanted
            )
            if not same:
                message = f"{pin.name} is {subject.version} here, and {wanted} in {path}"
                yield Finding("differs", "warning", pin.name, message)
    for name, subject in have.items():
        yield Finding(
            "differs", "note", name, f"{name} {subject.version} is here, and not in {path}"
        )


def _compare_only(
    args: argparse.Namespace, subjects: list[Subject], other: PinFile, typed: dict[str, str]
) -> int:
    report.notices(args, "no GPU was found or named, so only versions are compared")
    settled = request.settle({**typed, "sm": "90"})
    pins = pinned.active(other.pins, request.for_files(settled["platform"], settled["python"]))
    rows = [
        Row(s.name, str(s.version), "unknown", "wheel", s.source, "", "", False) for s in subjects
    ]
    return _conclude(args, None, rows, in_order(_differences(subjects, pins, args.against)))


def _conclude(
    args: argparse.Namespace, target: Target | None, rows: list[Row], findings: list[Finding]
) -> int:
    if args.json:
        report.emit(report.to_json(target.to_json() if target else None, rows, findings))
        return int(fails(findings, args.strict))
    if target and not args.quiet:
        print(terminal.paint(terminal.wrapped(str(target)), "heading"), end="\n\n")
        report.packages(rows, args.verbose)
        print()
    report.findings(findings, args)
    if not args.quiet:
        print("\n" * bool(findings) + _answer(target, findings))
    return int(fails(findings, args.strict))


def _answer(target: Target | None, findings: list[Finding]) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'s' * (number != 1)}"

    if target is None:
        return f"{count(len(findings), 'difference')}."
    if errors := sum(finding.severity == "error" for finding in findings):
        return f"This will not run: {count(errors, 'error')}."
    if doubts := sum(finding.code == "unverified" for finding in findings):
        return f"No error was found, but {count(doubts, 'package')} could not be verified."
    warnings = sum(finding.severity == "warning" for finding in findings)
    return (
        f"No error was found, but read the {count(warnings, 'warning')}."
        if warnings
        else "The GPU code fits."
    )
