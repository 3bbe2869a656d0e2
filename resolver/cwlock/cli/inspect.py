"""cwlock inspect"""

import argparse
import os
import re
from collections import Counter
from typing import Any

from packaging.version import Version

from cwlock.binary.facts import Facts, Library
from cwlock.cli import options, report, session, terminal
from cwlock.compat import kernels, stack
from cwlock.compat.rules import Rules
from cwlock.errors import InputError
from cwlock.findings import Finding, fails, in_order
from cwlock.index.lookup import Lookup
from cwlock.index.page import File
from cwlock.solve.direct import Locator, url_of
from cwlock.solve.problem import Request
from cwlock.solve.requirements import normalise, parse_typed
from cwlock.solve.wants import cutoff
from cwlock.target import platforms, request
from cwlock.target.model import Target

EXAMPLES = """
  cwlock inspect xformers==0.0.35 --cuda 12.8 --sm 121
  cwlock inspect dist/my_ext-1.0-cp312-cp312-linux_x86_64.whl
"""
_GROUPS_SHOWN = 6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", metavar="WHEEL|URL|NAME==VERSION")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    typed = options.target_options(args)
    has_gpu = request.names_gpu(typed)
    # Choosing a file needs a platform and a Python, and no GPU.
    settled = request.settle(typed if has_gpu else {**typed, "sm": "90"})
    inputs = session.source_inputs(args)
    with session.opened(args, inputs) as base:
        name, version, file = _find(args.wheel, base, settled, "python" not in typed)
        scan = base.whole_scan(file)
    facts = scan.facts if scan else None
    target, verdict, findings = None, None, []
    if has_gpu:
        target = _target(settled, facts, file, "platform" in typed)
        member = stack.member_of(name, version, facts, target)
        rules = Rules(target, inputs.rules, inputs.options.no_rules)
        verdict = member.judgement.verdict
        findings = in_order(
            [*stack.review([member], target, rules).findings, *_beside_torch(member, target)]
        )
    if facts is None:
        findings.append(
            Finding("unverified", "warning", name, f"{name} was not read", "drop --no-scan")
        )
    sha256 = scan.sha256 if scan else file.sha256
    if args.json:
        report.emit(
            {
                "filename": file.filename,
                "sha256": sha256 or None,
                "target": target and target.to_json(),
                "verdict": verdict,
                "findings": [finding._asdict() for finding in findings],
                **_facts_json(facts or Facts()),
            }
        )
    else:
        if not args.quiet:
            _show(file, sha256, facts, args.verbose)
            if target and verdict:
                print("\n" + terminal.paint(verdict, verdict), terminal.wrapped(f"on {target}"))
        report.findings(findings, args)
    return int(fails(findings, args.strict))


def _find(
    text: str, base: Request, settled: dict[str, str], any_python: bool
) -> tuple[str, Version, File]:
    if "://" in text or text.endswith(".whl") or os.path.isfile(text):
        url = text if "://" in text else url_of(text, os.curdir)
        if not re.search(r"\.whl([?#]|$)", url):
            raise InputError("that is not a wheel", "give a .whl file, its URL, or NAME==VERSION")
        direct = Locator(base.store, (), {}).locate("", url, "the command line")
        assert direct.file is not None
        return direct.name, direct.version, direct.file
    requirement = parse_typed(text)
    name, target = normalise(requirement.name), request.possible_targets(settled)[0]
    lookup = Lookup(base.store.client, base.plan.indexes, base.inputs.bindings)
    until = cutoff(base.inputs.options.exclude_newer)
    if labelled := re.search(r"==\s*([\w.]+\+[\w.]+)", text):
        found = lookup.exactly(name, Version(labelled[1]), target.flavour)
    else:
        listed = list(lookup.releases(name, target.flavour, until))
        matching = set(requirement.specifier.filter(r.version for r in listed))
        found = [release for release in listed if release.version in matching]
    for release in found:
        if file := release.wheel(target, any_python=any_python):
            return name, release.version, file
    unreached = f" ({', '.join(lookup.skipped)} could not be reached)" if lookup.skipped else ""
    raise InputError(
        f"no index has a wheel of {text} for {target.platform.name}{unreached}",
        "check the name and version, or try another --platform or --python",
    )


def _target(
    settled: dict[str, str], facts: Facts | None, file: File, platform_given: bool
) -> Target:
    """Without --cuda, the wheel is judged beside the CUDA that it was built with."""
    for platform, tag in ((platforms.LINUX_ARM, "aarch64"), (platforms.WINDOWS, "win_amd64")):
        if tag in file.filename and not platform_given:
            settled = {**settled, "platform": platform.name}
    own = facts.release if facts and "cuda" not in settled else None
    return request.with_cuda(settled, own) if own else request.possible_targets(settled)[0]


def _beside_torch(member: stack.Member, target: Target) -> list[Finding]:
    majors = member.judgement.majors
    if not member.extends_torch or not majors or max(majors) >= target.cuda.major:
        return []
    message = f"{member} is built for CUDA {max(majors)}, and torch would be CUDA {target.flavour}"
    finding = Finding("cuda-mismatch", "error", member.name, message, "take another build")
    return [kernels.weighed(finding)]


def _groups(library: Library) -> Counter[tuple[str, ...]]:
    counts: Counter[tuple[str, ...]] = Counter()
    for group in library.groups:
        counts[tuple(map(str, group.images))] += group.containers
    return counts


def _ptx(library: Library) -> list[str]:
    return [str(isa) for isa in sorted({g.ptx_isa for g in library.groups if g.ptx_isa})]


def _facts_json(facts: Facts) -> dict[str, Any]:
    rows = [
        {
            "path": library.path,
            "groups": [{"targets": list(t), "count": n} for t, n in _groups(library).most_common()],
            "ptx_isa": _ptx(library),
            "needs": list(library.needs),
            "torch_abi": library.torch_abi or None,
        }
        for library in facts.libraries
    ]
    return {
        "cuda": facts.cuda or None,
        "torch": facts.torch or None,
        "compilers": {name: str(release) for name, release in facts.compilers},
        "libraries": [row for row in rows if row["groups"]],
        "linked": [row for row in rows if not row["groups"]],
    }


def _show(file: File, sha256: str, facts: Facts | None, verbose: bool) -> None:
    print(terminal.paint(terminal.printable(file.filename), "heading"))
    print(f"sha256 {sha256 or 'unknown'}")
    if facts is None:
        return
    said = [f"CUDA {facts.cuda}" * bool(facts.cuda), f"torch {facts.torch}" * bool(facts.torch)]
    if any(said):
        print("built with", ", ".join(filter(None, said)).replace("CUDA cpu", "no CUDA"))
    for name, release in facts.compilers:
        print(terminal.printable(f"brings {name} {release}"))
    if not facts.has_kernels:
        print("no GPU code")
    for library in (lib for lib in facts.libraries if lib.groups or verbose):
        print("\n" + terminal.printable(library.path))
        groups = _groups(library).most_common()
        for targets, count in groups if verbose else groups[:_GROUPS_SHOWN]:
            print(terminal.wrapped(" ".join(targets), f"  {count:>4} x ", " " * 9))
        if not verbose and len(groups) > _GROUPS_SHOWN:
            print(f"         and {len(groups) - _GROUPS_SHOWN} more kinds (--verbose lists them)")
        details = [f"PTX {isa}" for isa in _ptx(library)]
        details += [f"torch's {library.torch_abi} ABI"] * bool(library.torch_abi)
        details += [name for name in library.needs if verbose or "cudart" in name]
        if details:
            print(terminal.wrapped(", ".join(details), "  uses "))
