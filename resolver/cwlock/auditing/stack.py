"""Judging a stack that someone else chose."""

from typing import NamedTuple

from cwlock.auditing import assumptions, declared, imports, leftovers, overwritten, unverified
from cwlock.auditing.inference import audited_target
from cwlock.auditing.subject import Subject, Surroundings
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Stack
from cwlock.evidence.services import Services
from cwlock.findings import Code, Finding, SearchPath, SetVariable, in_order
from cwlock.inputs.acceptance import unknown_accepted_codes, with_acceptances
from cwlock.inputs.model import Inputs
from cwlock.target.markers import Environment
from cwlock.target.model import Target
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec


class Audit(NamedTuple):
    """A stack that someone else chose, judged."""

    # The target, with the CUDA release that the stack really uses.
    target: Target
    subjects: dict[str, Subject]
    members: dict[str, Member]
    findings: tuple[Finding, ...]
    # The packages of which those with errors need more than their metadata says.
    providers: set[str]
    # The code and package of each error that the pinned packages have among themselves.
    errors_of_pins: set[tuple[Code, str | None]]
    # The warnings that would be errors, if what the audit had to assume were known.
    unsure: tuple[Finding, ...] = ()


def audit(
    subjects: list[Subject],
    spec: TargetSpec,
    services: Services,
    inputs: Inputs,
    surroundings: Surroundings,
) -> Audit:
    unjudged, knowledge = _members(subjects, Environment(spec.host())), services.knowledge
    judge = Judge(audited_target(unjudged, spec, knowledge), knowledge)
    judged = {member.name: services.reader.judged(member, judge) for member in unjudged}
    unused = leftovers.leftovers(judged, judge)
    in_use = {name: member for name, member in judged.items() if name not in unused}
    in_use = services.reader.rescan_uncertain(in_use, judge, is_whole=surroundings.is_whole)
    by_name = {subject.name: subject for subject in subjects}
    checked = imports.check(by_name, in_use, judge, services, inputs, surroundings)
    in_use = judge.with_reach(in_use, checked.report)
    members = in_use | {name: _as_unused(judged[name]) for name in sorted(unused)}
    added = {subject.name for subject in subjects if subject.bounds is not None}

    def review(stack: Stack) -> list[Finding]:
        found = judge.review(stack.values(), is_whole=surroundings.is_whole)
        found += declared.unmet(stack, judge, surroundings.overridden, added)
        return [_unless_cured(each, surroundings) for each in found if each.code != Code.FILE_CLASH]

    as_assumed = review(in_use)
    doubts = assumptions.doubts(by_name, members, knowledge)
    findings = assumptions.softened(as_assumed, in_use, doubts, judge, review)
    findings = [assumptions.on_assumed_machine(finding, spec) for finding in findings]
    unsure = [now for before, now in zip(as_assumed, findings, strict=True) if now != before]
    findings += checked.findings
    findings += overwritten.clash_findings(by_name, members, knowledge)
    findings += [leftovers.note(unused)] if unused else []
    findings += unverified.unverified_findings(subjects, members, services, inputs)
    findings += assumptions.notes(by_name, members, knowledge)
    findings += unknown_accepted_codes(inputs, knowledge)
    findings = [imports.for_purpose(finding, checked, members) for finding in findings]
    pinned = {name: member for name, member in in_use.items() if name not in added}
    of_pins = judge.review(pinned.values(), is_whole=False) if pinned != in_use else findings
    errors_of_pins = {(each.code, each.package) for each in of_pins if each.severity == "error"}
    return Audit(
        judge.target,
        by_name,
        members,
        in_order(with_acceptances(findings, inputs)),
        _providers(in_use, as_assumed, judge) | checked.providers,
        errors_of_pins | {(Code.IMPORT_ERROR, name) for name in checked.of_pins},
        tuple(unsure),
    )


def _as_unused(member: Member) -> Member:
    return member._replace(judgement=member.judgement._replace(verdict="unused", findings=()))


def _providers(members: dict[str, Member], review: list[Finding], judge: Judge) -> set[str]:
    faulty = [members[f.package] for f in review if f.severity == "error" and f.package in members]
    if not faulty:
        return set()
    bounds = (bound for fault in judge.faults(members, is_whole=False) for bound in fault.bounds)
    rules = (rule for m in faulty for rule in judge.rules.applying_to(m.name, m.version))
    by_links = {bound.provider for bound in bounds if bound.certain}
    return by_links | {normalise(rule.constrains.name) for rule in rules if rule.constrains}


def _members(subjects: list[Subject], environment: Environment) -> list[Member]:
    members = [
        Member(
            subject.name,
            subject.version,
            subject.evidence,
            environment.readable(subject.requires),
            uploaded=subject.uploaded,
            size=subject.size,
            is_pure=subject.is_pure,
            lines=subject.requires,
        )
        for subject in subjects
        if subject.version
    ]
    needed = {name for member in members for name in member.needs}
    return [member._replace(requested=member.name not in needed) for member in members]


def _unless_cured(finding: Finding, surroundings: Surroundings) -> Finding:
    """A lock can carry the setting that cures a compiler. A bare stack fails until it is set."""
    if isinstance(path := finding.remedy, SearchPath):
        given = [folder.replace("\\", "/").rstrip("/") for folder in surroundings.folders]
        if all(any(each.endswith(folder) for each in given) for folder in path.folders):
            return finding.accepted(f"{path.variable} has these folders")
    if not isinstance(finding.remedy, SetVariable):
        return finding
    if finding.remedy.variable in surroundings.variables:
        return finding.accepted(f"{finding.remedy.variable} is set")
    return finding._replace(severity="error")
