"""What an import reaches, and how much that makes a fault in native code matter."""

from cwlock.binary.facts import Image
from cwlock.compat.model import Member, Reach
from cwlock.findings import Code
from cwlock.imports.model import Report, installed_path


def with_reach(member: Member, report: Report) -> Member:
    failed = {each.library for each in report.absences if each.provider == member.name}
    paths = (library.path for library in member.libraries)
    return member._replace(
        reach=Reach(
            is_imported=member.name in report.imported,
            imports=report.imported.get(member.name, ()),
            failed_libraries=frozenset(path for path in paths if installed_path(path) in failed),
        )
    )


def is_for_one_kind_of_gpu(member: Member) -> bool:
    """Whether its kernels are written for one generation, with instructions that no other has.

    A package that is meant for GPUs in general has code for several generations.
    """
    images = [image for image in member.judgement.images if isinstance(image, Image)]
    return len({image.sm // 10 for image in images}) == 1 and any(i.suffix for i in images)


def spared(member: Member) -> Member:
    """Lower the error of a dependency that is there for other GPUs, and that nothing imports."""
    judgement = member.judgement
    is_wanted = member.requested or member.reach.is_imported
    if is_wanted or judgement.verdict != "missing" or not is_for_one_kind_of_gpu(member):
        return member
    remark = "it is a dependency for those GPUs, and nothing loads it at import"
    findings = tuple(
        finding._replace(severity="note", message=f"{finding.message}; {remark}", remedy="")
        if finding.code == Code.NO_KERNEL_IMAGE
        else finding
        for finding in judgement.findings
    )
    return member._replace(judgement=judgement._replace(verdict="unused", findings=findings))
