"""A solution made ready for the lock, with every finding about it."""

from collections.abc import Iterator

from cwlock.compat import torch
from cwlock.errors import InputError
from cwlock.findings import Code, Finding, SearchPath, SetVariable, in_order
from cwlock.inputs.acceptance import unknown_accepted_codes, with_acceptances
from cwlock.inputs.digest import canonical_texts
from cwlock.inputs.model import Exclusion
from cwlock.lock.model import NOWHERE
from cwlock.solve.candidates.metadata import NEEDS_ITS_BUILD, run_setup_hint
from cwlock.solve.policy.resolver import Solved
from cwlock.solve.policy.validation import NeededBy, parts_needing, validate
from cwlock.solve.report import entries, held_back, holds, indexes, provenance, rules
from cwlock.solve.results import Outcome, ResolvedPackage
from cwlock.target.names import normalise


def report_solution(solved: Solved) -> Outcome:
    context, inputs = solved.context, solved.context.problem.inputs
    _refuse_unknown_requirements(solved)
    needed_by = validate(solved.solution, solved.graph)
    builds = {name: entries.forecast(solved, name) for name in sorted(solved.solution)}
    packages = [entries.resolved_package(solved, name, build) for name, build in builds.items()]
    review = solved.review(package.member for package in packages)
    excluded = _exclusions_that_applied(solved)

    findings = [*review, *_about_the_request(solved), *map(_exclusion_note, excluded)]
    for name, build in builds.items():
        findings += provenance.provenance(solved, name, build)
    nightlies = [name for name in builds if solved.solution[name].is_nightly]
    stored = findings + [provenance.nightly(solved, name) for name in nightlies]
    # These compare the solution with what the indexes have today, so the lock does not keep them.
    shown = findings + _about_newer_releases(solved, needed_by)
    shown += [provenance.nightly_today(solved, name) for name in nightlies]

    remedies = [finding.remedy for finding in review]
    variables = {each.variable: each for each in remedies if isinstance(each, SetVariable)}
    folders = {f for each in remedies if isinstance(each, SearchPath) for f in each.folders}
    return Outcome(
        context.target,
        _with_relations(solved, packages, needed_by),
        findings=in_order(with_acceptances(shown, inputs)),
        stored_findings=in_order(with_acceptances(stored, inputs)),
        skipped_indexes=indexes.skipped(context),
        environment=tuple(sorted(variables.values())),
        libraries=tuple(sorted(folders)),
        overrides=_overrides(solved, needed_by, excluded),
        declared=tuple(canonical_texts(line.text for line in context.roots.from_build_files)),
        parts=tuple(filter(None, context.roots.by_part())),
    )


def _refuse_unknown_requirements(solved: Solved) -> None:
    """Running a stranger's build takes the user's consent."""
    names = [n for n in sorted(solved.solution) if solved.choice(n).has_unknown_requirements]
    if names:
        releases = ", ".join(str(solved.solution[name]) for name in names)
        whose = "its" if len(names) == 1 else "each one's"
        raise InputError(f"{releases}: {whose} {NEEDS_ITS_BUILD}", run_setup_hint(names))


def _with_relations(
    solved: Solved, packages: list[ResolvedPackage], needed_by: NeededBy
) -> tuple[ResolvedPackage, ...]:
    """The packages, each with what it needs, and with the extras and groups that need it."""
    needs: dict[str, set[str]] = {name: set() for name in ("", *solved.solution)}
    for name, parents in needed_by.items():
        for parent, _ in parents:
            needs[parent].add(name)
    parts, result = parts_needing(solved.solution, solved.graph), []
    for package in packages:
        name = package.entry.name
        own_needs = tuple(sorted(needs[name] - {name}))
        entry = package.entry._replace(needs=own_needs, parts=parts.get(name, ()))
        result.append(package._replace(entry=entry))
    return tuple(result)


def _about_the_request(solved: Solved) -> Iterator[Finding]:
    """Findings on what was asked for and could not be done as asked."""
    context, device = solved.context, solved.context.target.device
    yield from solved.remarks
    yield from _assumed_driver(solved)
    yield from context.substitutes.findings()
    yield from rules.overriding_rules(solved)
    yield from indexes.skipped_findings(context)
    yield from indexes.undated_findings(context, solved.solution)
    yield from unknown_accepted_codes(context.problem.inputs, context.knowledge)
    for name, limit in solved.uncompilable().items():
        message = f"the build of {solved.solution[name]} will probably fail: {limit.why}"
        hint = f"allow {torch.NAME}<{limit.first_bad}, or use a newer {name}"
        yield Finding(Code.SOURCE_BUILD, "warning", name, message, hint)
    for name in context.roots.build - set(solved.solution):
        message = f"{name} is to be built, but nothing needs it"
        yield Finding(Code.SOURCE_BUILD, "warning", name, message, "ask for it too")
    if torch.NAME in solved.solution and device.cuda_toolkit != device.cuda_release:
        cuda = device.cuda_release
        message = f"no fitting build for CUDA {cuda} was found, so {device.tag} is used"
        yield Finding(Code.RULE_APPLIED, "note", torch.NAME, message)


def _assumed_driver(solved: Solved) -> Iterator[Finding]:
    """With neither a driver nor a CUDA release to go by, the newest CUDA may outrun the machine."""
    device, has_gpu_code = solved.context.target.device, torch.NAME in solved.solution
    has_gpu_code |= any(member.judgement.majors for member in solved.members.values())
    if (
        solved.context.problem.may_raise_driver
        and device.has_cuda
        and has_gpu_code
        and not solved.remarks
    ):
        message = (
            f"no driver was given, so this lock is for driver {device.driver_branch} or newer; "
            "if `nvidia-smi` shows an older one, name it with --driver"
        )
        yield Finding(Code.ASSUMED_DRIVER, "note", None, message)


def _about_newer_releases(solved: Solved, needed_by: NeededBy) -> list[Finding]:
    if (newest := solved.newest) and solved.old_source:
        # The bounds that led to this solution are cwlock's own, and must not pass for the user's.
        notes = list(holds.for_old_source(solved, newest, solved.old_source))
        before = _about_newer_releases(newest, validate(newest.solution, newest.graph))
        alike = {name for name, _ in solved.versions.items() & newest.versions.items()}
        return notes + [finding for finding in before if finding.package in alike]
    moved = list(held_back.adopted_pins_moved(solved, needed_by))
    explained = {finding.package for finding in moved}
    for_imports = {finding.package: finding for finding in holds.notes(solved)}
    others = (f for f in held_back.held_back(solved, needed_by) if f.package not in for_imports)
    held = [
        finding
        for finding in (*for_imports.values(), *others)
        if finding.package not in explained or finding.severity != "note"
    ]
    return [*moved, *held, *rules.barring_rules(solved, needed_by)]


def _overrides(solved: Solved, needed_by: NeededBy, excluded: list[Exclusion]) -> tuple[str, ...]:
    overrides = {
        str(requirement)
        for name, parents in needed_by.items()
        for parent, _ in parents
        for requirement in solved.graph.overriding(solved.solution.get(parent), name)[0]
    }
    absent = solved.context.substitutes.absent(solved.solution)
    absent += [exclusion.name for exclusion in excluded if not exclusion.parent]
    return tuple(sorted(overrides | {f"{name} ; {NOWHERE}" for name in absent}))


def _exclusions_that_applied(solved: Solved) -> list[Exclusion]:
    """The user's exclusions that keep a package out of this solution."""
    context, roots = solved.context, solved.context.roots
    if not roots.exclusions:
        return []
    found = {roots.exclusion(None, line.name) for line in context.problem.inputs.requirements}
    for name, candidate in solved.solution.items():
        choice = solved.choice(name)
        needs = context.environment.applying(choice.requires + choice.build_requires)
        found |= {roots.exclusion(candidate, normalise(need.name)) for need in needs}
    # A workspace member that is no package in the lock has no origin: the user excluded nothing.
    return sorted(e for e in found if e and e.origin and e.name not in solved.solution)


def _exclusion_note(exclusion: Exclusion) -> Finding:
    message = f"{exclusion.name} is left out, as your exclusions or overrides ask"
    hint = "whatever needs it runs only if you install it yourself"
    return Finding(Code.LEFT_OUT, "note", exclusion.name, message, hint)
