"""Which of NVIDIA's wheels to scan. They are gigabytes, so a large one needs a reason."""

from collections.abc import Iterator

from cwlock.compat import torch
from cwlock.compat.model import Member
from cwlock.compat.nvidia import libraries
from cwlock.compat.nvidia.supply import Supply
from cwlock.dotted import Dotted
from cwlock.knowledge.base import without_cuda
from cwlock.knowledge.versions import version_range

_SMALL = 8 << 20


def needing_scan(supply: Supply) -> set[str]:
    """Name those of NVIDIA's wheels that must be scanned to judge this stack."""
    # A wheel with a `core` trait has dropped old GPUs within a CUDA major, so its name misleads.
    has_old_gpu = any(gpu.last for gpu in supply.device.gpus)
    names = {
        wheel.name
        for wheel in supply.wheels
        if 0 < wheel.size <= _SMALL or (has_old_gpu and supply.knowledge.traits(wheel.name).core)
    }
    bounds = [supply.declared(m) for m in supply.stack.values() if m.judgement.verdict != "none"]
    suspects = {wheel.name for wheel in supply.wheels if _breaks_bounds(wheel, bounds)}
    names.update(_uncertain_suppliers(supply, suspects))
    for supplier, client in _untried_pairs(supply):
        names.update((supplier.name, client.name))
    return {name for name in names if supply.stack[name].judgement.verdict != "missing"}


def _uncertain_suppliers(supply: Supply, suspects: set[str]) -> Iterator[str]:
    """Name the suppliers that may be too old to have the symbols which a package takes from them.

    A supplier is trusted if the package bounds its version, or was built with no newer a toolkit.
    """
    for member, users in supply.consumers():
        declared = supply.declared(member)
        is_no_newer = _is_no_newer(supply, member, _runtime(supply, member))
        for _, _, suppliers in supply.imports(member, users):
            name = suppliers[0].name
            if name in suspects or not (declared.get(name) or is_no_newer):
                yield name


def full_scan_reason(supply: Supply, is_whole: bool) -> str:
    """Say what a partial scan of torch cannot show for this stack, or return "".

    Such a scan misses the kernels for single GPUs, and what torch's large libraries link or export.
    """
    torch_member = supply.stack[torch.NAME]
    for specific in supply.knowledge.framework.specific_sms:
        if any(specific // 10 == sm // 10 and specific < sm for sm in supply.device.sms):
            return "its kernels for specific GPUs"
    if _may_lack_libraries(supply, torch_member, is_whole):
        return "the libraries that it links"
    if _may_lack_symbols(supply, torch_member):
        return "the symbols of the libraries that it includes"
    return ""


def _may_lack_libraries(supply: Supply, torch_member: Member, is_whole: bool) -> bool:
    """Say whether the stack differs from what torch declares, or lacks a library that it links."""
    declared = supply.declared(torch_member)
    if any(_breaks_bounds(wheel, [declared]) for wheel in supply.wheels if wheel.name in declared):
        return True
    if not is_whole:
        return False
    if any(without_cuda(name) in supply.rows and name not in supply.stack for name in declared):
        return True
    return any(fault.finding.package == torch.NAME for fault in libraries.faults(supply, is_whole))


def _may_lack_symbols(supply: Supply, torch_member: Member) -> bool:
    """Say whether a package for a newer CUDA takes symbols from torch's copies of the libraries."""
    release = torch_member.judgement.release
    for member, users in supply.consumers():
        if member is torch_member or _is_no_newer(supply, member, release):
            continue
        for _, _, suppliers in supply.imports(member, users):
            if any(supplier is torch_member for supplier in suppliers):
                return True
    return False


def _breaks_bounds(wheel: Member, bounds: list[dict[str, list[str]]]) -> bool:
    specifiers = (each for declared in bounds for each in declared.get(wheel.name, ()))
    return not version_range(",".join(specifiers)).contains(wheel.version)


def _untried_pairs(supply: Supply) -> Iterator[tuple[Member, Member]]:
    """Give each of NVIDIA's wheels with another that links it, unless they are known to belong.

    They belong together if they came out on the same day, or if one package pins the second and
    bounds the first. Their versions do not tell, since each library has numbers of its own.
    """
    declared = [supply.declared(member) for member in supply.stack.values()]

    def vouches(bounds: dict[str, list[str]], supplier: Member, client: Member) -> bool:
        is_pinned = any(each.startswith("==") for each in bounds.get(client.name, ()))
        is_met = not any(_breaks_bounds(wheel, [bounds]) for wheel in (supplier, client))
        return is_pinned and bool(bounds.get(supplier.name)) and is_met

    for supplier in supply.wheels:
        names = supply.rows[without_cuda(supplier.name)].clients
        for client in (client for name in names for client in supply.wheels_of(name)):
            if client.judgement.majors.isdisjoint(supplier.judgement.majors):
                continue
            if supplier.uploaded and supplier.uploaded[:10] == client.uploaded[:10]:
                continue
            if not any(vouches(each, supplier, client) for each in declared):
                yield supplier, client


def _release(member: Member) -> Dotted:
    return Dotted(member.version.major, member.version.minor)


def _runtime(supply: Supply, member: Member) -> Dotted | None:
    """Return the release of the stack's CUDA runtime for the member's CUDA major."""
    names = filter(supply.knowledge.toolkit.versioned_as_cuda.fullmatch, supply.stack)
    releases = (_release(supply.stack[name]) for name in names)
    return min((each for each in releases if each.major in member.judgement.majors), default=None)


def _is_no_newer(supply: Supply, member: Member, runtime: Dotted | None) -> bool:
    """Say whether the member is known to be built with this CUDA release or an older one."""
    if supply.knowledge.traits(member.name).library_per_cuda:
        return True
    if not runtime:
        return False
    if release := member.judgement.release:
        return release <= runtime
    isas = [isa for library in member.judgement.loaded for isa in library.ptx_isas]
    kits = (kit for kit in supply.device.hardware.toolkits.all if kit.cuda <= runtime)
    return bool(isas) and any(max(isas) <= kit.ptx for kit in kits)
