"""NVIDIA's wheels that an earlier install left behind, and that nothing in the stack loads."""

from collections.abc import Iterator

from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Stack
from cwlock.compat.nvidia.supply import Supply
from cwlock.findings import Code, Finding, some_of
from cwlock.target.model import Nvidia


def leftovers(stack: Stack, judge: Judge) -> set[str]:
    """The wheels of a CUDA major that no other package is built for, requires or links.

    There are none unless some package shows which CUDA the stack does use.
    """
    device, is_nvidias = judge.target.device, judge.knowledge.toolkit.is_nvidias
    users = [member for member in stack.values() if not is_nvidias(member.name)]
    majors = {major for member in users for major in _majors_used_by(member)}
    if not (majors and isinstance(device, Nvidia)):
        return set()
    supply = Supply(stack, judge.target.host, device, judge.knowledge)
    unused = {
        name
        for name, member in stack.items()
        if is_nvidias(name)
        and member.judgement.majors
        and majors.isdisjoint(member.judgement.majors)
    }
    # The list grows, since a wheel that is in use may need others.
    for member in users:
        taken = unused.intersection(_wheels_used_by(member, supply))
        unused -= taken
        users += [stack[name] for name in sorted(taken)]
    return unused


def _majors_used_by(member: Member) -> frozenset[int]:
    """Bindings that hold no kernels open a library only for the package that calls them."""
    return frozenset() if member.judgement.verdict == "none" else member.judgement.majors


def _wheels_used_by(member: Member, supply: Supply) -> Iterator[str]:
    yield from supply.declared(member)
    filenames = [
        name
        for library in member.judgement.loaded
        for name in (*library.needs, *(library.opens if library.groups else ()))
    ]
    for file in supply.files_among(filenames):
        wheels = supply.wheels_with(file)
        # Where two CUDA majors have a file of one name, the one for the package's own will do.
        own = [each for each in wheels if each.judgement.majors & member.judgement.majors]
        yield from (wheel.name for wheel in own or wheels)


def note(names: set[str]) -> Finding:
    message = f"nothing in this stack loads {some_of(sorted(names))}"
    hint = "they can go; then reinstall NVIDIA's other wheels, with which they may share files"
    return Finding(Code.UNUSED_GPU_CODE, "note", None, message, hint)
