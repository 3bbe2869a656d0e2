"""Whether native code links with torch, and with the C interfaces of other packages."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from packaging.version import Version

from cwlock.binary.facts import Facts, Library
from cwlock.binary.signatures import in_text
from cwlock.binary.symbols import readable
from cwlock.compat import torch
from cwlock.compat.model import Bound, Fault, Inferred, Member, Stack
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.libraries import Interface
from cwlock.target.names import normalise


class _Failure(NamedTuple):
    """The libraries of an extension that do not link with torch, and the symbols that each lacks.

    The `broken` ones are those, and the libraries that link them. It `is_fatal` if the import fails
    at one of them, or if the extension is for torch and all its libraries that call torch are.
    """

    lacking: dict[Library, list[str]]
    broken: set[Library]
    is_fatal: bool


def undefined(library: Library, torch_facts: Facts) -> list[str]:
    """Return the symbols that a library needs from torch, and that this torch does not export."""
    exports = torch_facts.exports
    if not exports:
        return []
    wanted = filter(in_text("framework-symbols").match, library.imports)
    return [symbol for symbol in wanted if not exports.supplies(symbol)]


def _users(member: Member, version: Version, torch_facts: Facts) -> list[Library]:
    """Return the libraries of an extension that would be linked with this torch.

    A library for a kind of GPU that this torch lacks is left out, since another finding covers it.
    """
    kinds = torch.gpu_builds(library.name for library in torch_facts.libraries)
    return [
        library
        for library in torch.libraries_for(version, member.libraries)
        if torch.gpu_builds(library.needs) <= kinds
    ]


def _failure(member: Member, version: Version, torch_facts: Facts) -> _Failure:
    users = _users(member, version, torch_facts)
    lacking = {library: found for library in users if (found := undefined(library, torch_facts))}
    # A library that links a broken one does not load either.
    broken, newly_broken = set(lacking), set(lacking)
    while newly_broken:
        names = {library.name for library in newly_broken}
        newly_broken = {library for library in users if names.intersection(library.uses)} - broken
        broken |= newly_broken
    # A stub that only loads its neighbours calls nothing in torch, so its loading proves nothing.
    are_all_broken = all(library in broken for library in users if library.abi)
    is_for_torch = torch.declared_requirement(member) or torch.NAME in member.reach.imports
    stops_import = any(member.reach.fails_at(library.path) for library in broken)
    is_fatal = stops_import or bool(lacking and are_all_broken and is_for_torch)
    return _Failure(lacking, broken, is_fatal)


def torch_faults(stack: Stack, knowledge: Knowledge) -> Iterator[Fault]:
    """Find the extensions that need symbols which the stack's torch does not export."""
    torch_member = stack.get(torch.NAME)
    if not torch_member:
        return
    version, facts = torch_member.version, torch_member.facts
    if (
        facts is None
        and torch.is_flavour(version)
        and torch.flavours_export_alike(version, knowledge)
    ):
        # This build was not scanned, so another flavour of the same release stands in for it.
        facts = torch_member.known_releases.get(Version(version.public))
    if facts is None:
        return
    for member in stack.values():
        is_scanned_extension = member.facts and torch.is_extension(member)
        if is_scanned_extension and (fault := _torch_fault(member, torch_member, facts, knowledge)):
            yield fault


def needs_torch_exports(stack: Stack, knowledge: Knowledge) -> bool:
    """Say whether an extension can be checked only against the exports of this very torch."""
    torch_member = stack[torch.NAME]
    others = (member for member in stack.values() if member is not torch_member)
    return not all(_is_known_to_link(member, torch_member, knowledge) for member in others)


def _is_known_to_link(member: Member, torch_member: Member, knowledge: Knowledge) -> bool:
    """Say whether a package links with this torch, judging only by other builds of torch."""
    users = torch.libraries_for(torch_member.version, member.libraries)
    if not any(library.imports for library in users):
        return True
    release, known = Version(torch_member.version.public), torch_member.known_releases
    is_alike = torch.flavours_export_alike(torch_member.version, knowledge)
    if is_alike and member.name in knowledge.framework.family and torch.pins(member, release):
        return True
    if all(library.abi != "c++" for library in users):
        # The stable ABI never loses a symbol, so an earlier release can stand in for this one.
        stand_in = max((each for each in known if each <= release), default=release)
    elif is_alike:
        stand_in = release
    else:
        return False
    return stand_in in known and not any(undefined(each, known[stand_in]) for each in users)


def _torch_fault(
    member: Member, torch_member: Member, facts: Facts, knowledge: Knowledge
) -> Fault | None:
    name = member.name
    lacking, broken, is_fatal = _failure(member, torch_member.version, facts)
    if cause := _why_unverified(member, torch_member.version, facts, is_failing=bool(lacking)):
        message = f"whether {member} links with {torch_member} is not verified: {cause}"
        return Fault(
            Finding(Code.UNVERIFIED, "warning", name, message, "test it with `cwlock verify`")
        )
    if not lacking:
        return None
    library = max(lacking, key=lambda library: (bool(library.groups), len(lacking[library])))
    why = f"{library.name} needs {readable(lacking[library][0])}, which {torch_member} lacks"
    # If torch itself was not scanned, the symbols were those of another flavour.
    is_sure = torch_member.facts is not None
    severity: Severity = "error" if is_fatal and is_sure else "warning"
    doubt = "" if is_sure else "probably "
    part = "" if is_fatal else f" in {len(lacking)} of its libraries"
    message = f"{member} {doubt}does not link with this {torch.NAME}{part}: {why}"
    finding = Finding(Code.TORCH_ABI, severity, name, message, _remedy(member, torch_member))
    if knowledge.traits(name).optional_kernels:
        return Fault(finding)
    # The solver prefers a torch with which every library links, and needs one with which some do.
    text = f"a {torch.NAME} that it links with"
    preferred = Bound(name, torch.NAME, text, why, partial(_links_fully, member), certain=False)
    if not is_fatal:
        return Fault(finding, (preferred,), frozenset(broken))
    required = preferred._replace(suits=partial(_links_in_part, member), certain=True)
    return Fault(finding, (required, preferred), frozenset(broken))


def _why_unverified(member: Member, version: Version, facts: Facts, *, is_failing: bool) -> str:
    """Say why the symbols cannot show whether an extension links with torch, or return ""."""
    if facts.unlinked or (member.facts and member.facts.unlinked):
        return "the catalogue has no symbols for one of them"
    libraries = _users(member, version, facts)
    if is_failing:
        # The symbol that seems to be lacking may lie in a part of torch that was not read.
        libraries += facts.libraries
    if any(library.cut for library in libraries):
        return "a symbol table could not be read in full"
    return ""


def _links_fully(member: Member, version: Version, torch_facts: Facts | None) -> bool:
    """Say whether every library links with this torch. Without its facts, that is assumed."""
    return torch_facts is None or not _failure(member, version, torch_facts).lacking


def _links_in_part(member: Member, version: Version, torch_facts: Facts | None) -> bool:
    """Say whether the extension is of any use with this torch. Without facts, that is assumed."""
    return torch_facts is None or not _failure(member, version, torch_facts).is_fatal


def _remedy(member: Member, torch_member: Member) -> str:
    known = torch_member.known_releases
    fitting = _ranges([(each, _links_fully(member, each, known[each])) for each in sorted(known)])
    advice = f"use a release built for this {torch.NAME}, or build it (--build {member.name})"
    return f"use {torch.NAME} {fitting}, or {advice}" if fitting else advice


def _ranges(verdicts: list[tuple[Version, bool]]) -> str:
    """Describe the versions that fit, as in "2.4.0 to 2.5.1 or 2.7.0". They come in order."""
    runs = (list(run) for fits, run in itertools.groupby(verdicts, lambda pair: pair[1]) if fits)
    return " or ".join(
        f"{run[0][0]} to {run[-1][0]}" if len(run) > 1 else str(run[0][0]) for run in runs
    )


def _dropped_interfaces(stack: Stack, knowledge: Knowledge) -> Iterator[tuple[Interface, Member]]:
    """Give each C interface that the stack's release of its provider no longer has."""
    for interface in knowledge.interfaces:
        provider = stack.get(normalise(interface.needs.name))
        if provider and not interface.needs.specifier.contains(provider.version.base_version):
            yield interface, provider


def interface_faults(stack: Stack, knowledge: Knowledge) -> Iterator[Fault]:
    """Find the packages that were compiled against a C interface which its provider has dropped."""
    for interface, provider in _dropped_interfaces(stack, knowledge):
        for member in stack.values():
            if member is provider or not member.facts:
                continue
            if interface.mark in member.facts.marks and interface.unless not in member.facts.marks:
                yield _interface_fault(member, interface, provider)


def _interface_fault(member: Member, interface: Interface, provider: Member) -> Fault:
    def suits(version: Version, _: Facts | None) -> bool:
        return interface.needs.specifier.contains(version.base_version)

    is_required = provider.name in member.needs or provider.name in member.reach.imports
    finding = Finding(
        Code.TORCH_ABI,
        "error" if is_required else "warning",
        member.name,
        f"{member} {interface.reason}, and cannot use {provider}",
        f"use {interface.needs}, or a newer {member.name}",
    )
    text, why = str(interface.needs), f"it {interface.reason}"
    return Fault(finding, (Bound(member.name, provider.name, text, why, suits, is_required),))


def needing_scan(stack: Stack, knowledge: Knowledge) -> set[str]:
    """Name the unscanned wheels that are old enough to use a dropped C interface."""
    return {
        member.name
        for interface, provider in _dropped_interfaces(stack, knowledge)
        for member in stack.values()
        if isinstance(member.evidence, Inferred)
        and not member.is_pure
        and member.uploaded < interface.until
        and provider.name in member.needs
    }
