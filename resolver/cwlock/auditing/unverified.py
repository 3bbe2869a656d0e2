"""What an audit could not examine, with one finding for each cause."""

import re
from collections.abc import Iterator

from cwlock.auditing.subject import INSTALLED, Subject
from cwlock.compat.judge import unverified
from cwlock.compat.model import Member, Unread
from cwlock.evidence.reader import UNBUILT
from cwlock.evidence.services import Services
from cwlock.findings import Code, Finding, some_of
from cwlock.inputs.model import Inputs
from cwlock.knowledge.base import Knowledge

_READ_THEM = "`cwlock audit --env DIR` reads the files that are really installed"
_CHOOSE_THEM = "`cwlock resolve` chooses a version that runs"


def unverified_findings(
    subjects: list[Subject], members: dict[str, Member], services: Services, inputs: Inputs
) -> Iterator[Finding]:
    plain, by_cause = [], dict[str, list[Subject]]()
    for subject in sorted(subjects, key=lambda subject: subject.name):
        evidence = subject.evidence
        if not isinstance(evidence, Unread) or evidence.too_large:
            continue
        is_near = _is_near_gpus(subject, members.get(subject.name), services.knowledge)
        if inputs.reason_to_accept(Code.UNVERIFIED, subject.name):
            yield _about_one(subject, evidence)
        elif not is_near and subject.name in services.reader.catalogue.plain:
            plain.append(subject.name)
        else:
            by_cause.setdefault(_cause(subject, evidence), []).append(subject)
    for cause, group in by_cause.items():
        if len(group) == 1 and isinstance(group[0].evidence, Unread):
            yield _about_one(group[0], group[0].evidence)
        else:
            yield _about_several(cause, group, members, services.knowledge)
    if plain:
        message = f"not read, but on PyPI these projects hold no GPU code: {some_of(plain)}"
        yield Finding(Code.UNVERIFIED, "note", None, message, _READ_THEM)
    yield from _nightlies(subjects)


def _cause(subject: Subject, evidence: Unread) -> str:
    """Why a package was not read, in words that suit several."""
    if subject.lacks_wheel:
        return "no index in use has a wheel of that version for this target"
    if subject.built:
        return "they are built from source, or come from conda"
    if subject.version is None:
        return "no release could be chosen for them"
    return f"for each, {evidence.reason}"


def _hint(subject: Subject) -> str:
    return _CHOOSE_THEM if subject.version is None and not subject.built else _READ_THEM


def _title(subject: Subject) -> str:
    return f"{subject.name} {subject.version}" if subject.version else subject.name


def _about_one(subject: Subject, evidence: Unread) -> Finding:
    return unverified(_title(subject), subject.name, evidence, _hint(subject))


def _about_several(
    cause: str, group: list[Subject], members: dict[str, Member], knowledge: Knowledge
) -> Finding:
    """Those that may hold GPU code are all named, and of the others a few."""
    near = [each for each in group if _is_near_gpus(each, members.get(each.name), knowledge)]
    lists = [", ".join(map(_title, near))] if near else []
    if others := [each.name for each in group if each not in near]:
        lists.append(f"with no sign of GPU code, {some_of(others)}")
    message = f"{len(group)} packages are not verified ({cause}): {'; and '.join(lists)}"
    return Finding(Code.UNVERIFIED, "warning", None, message, _hint(group[0]))


def _is_near_gpus(subject: Subject, member: Member | None, knowledge: Knowledge) -> bool:
    """Whether it might hold GPU code. A local label or a folder of sources may hide anything."""
    names = (subject.name, *(member.needs if member else ()))
    toolkit = knowledge.toolkit
    return bool(
        any(toolkit.near_gpus.fullmatch(n) or toolkit.gpu_packages.fullmatch(n) for n in names)
        or knowledge.has_traits_or_recipe(subject.name)
        or (subject.version and subject.version.local)
        or subject.evidence == UNBUILT
    )


def _nightlies(subjects: list[Subject]) -> Iterator[Finding]:
    for subject in subjects:
        version = subject.version
        is_nightly = version and (
            re.fullmatch(r"20\d{6}", str(version.dev)) or (version.dev and version.local)
        )
        if is_nightly and subject.source != INSTALLED and not subject.built:
            message = f"{_title(subject)} is a nightly, which its index will drop"
            hint = "keep a copy, or move to a release"
            yield Finding(Code.NIGHTLY, "warning", subject.name, message, hint)
