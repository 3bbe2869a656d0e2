"""What an import reaches, and how much that makes a fault in native code matter."""

from cwlock.binary.facts import Image
from cwlock.compat.model import Member, Reach
from cwlock.findings import Code
from cwlock.imports.model import Report
from cwlock.knowledge import imports as facts
from cwlock.target.model import Device


def with_reach(member: Member, report: Report) -> Member:
    own = (absence for absence in report.absences if absence.provider == member.name)
    return member._replace(
        reach=Reach(
            is_imported=member.name in report.imported,
            imports=report.imported.get(member.name, ()),
            failed_libraries=frozenset(absence.library for absence in own if absence.library),
        )
    )


def is_made_for_other_gpus(member: Member, device: Device) -> bool:
    """Whether its kernels are written for particular GPUs, and not for GPUs in general.

    They then use the instructions of one generation, or cover several from a recent one on.
    Kernels that merely end before the target's generation are out of date.
    """
    images = [image for image in member.judgement.images if isinstance(image, Image)]
    if not images or member.name in facts.reach().loaded_later:
        return False
    if len({image.sm // 10 for image in images}) == 1:
        return any(image.suffix for image in images)
    first = min(image.sm for image in images)
    return first >= facts.reach().recent_sm and any(gpu.sm < first for gpu in device.nvidia_gpus)


def spared(member: Member, device: Device) -> Member:
    """Lower the error of a dependency that is there for other GPUs, and that nothing imports."""
    judgement = member.judgement
    is_wanted = member.requested or member.reach.is_imported
    if is_wanted or judgement.verdict != "missing" or not is_made_for_other_gpus(member, device):
        return member
    remark = "it is a dependency for those GPUs, and nothing loads it at import"
    findings = tuple(
        finding._replace(severity="note", message=f"{finding.message}; {remark}", remedy="")
        if finding.code == Code.NO_KERNEL_IMAGE
        else finding
        for finding in judgement.findings
    )
    return member._replace(judgement=judgement._replace(verdict="unused", findings=findings))
