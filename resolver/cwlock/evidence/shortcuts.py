"""Reading less than a whole wheel, where its zip directory shows that the rest tells nothing."""

import re
from collections.abc import Callable, Iterable
from zipfile import ZipInfo

from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts, Library
from cwlock.binary.library import TELLING_SIZE, is_build_record
from cwlock.binary.parts import GAP, Parts, is_probed
from cwlock.binary.signatures import in_text
from cwlock.binary.twin import Twin
from cwlock.compat import torch

NATIVE_ONLY = "only the files that may hold GPU code were read"
SAME_BUILD = "its large files have the sizes of a build that was scanned, and were not read"
SAMPLED = "only its small libraries were read, and its kernels until their groups agreed"

# A full read checks the wheel's hash, which is worth a tenth of its size.
_WORTH = 0.1
# Unless a twin spares this share, a sample costs less.
_BEATS_A_SAMPLE = 0.8


def abridged(
    archive: Archive,
    relatives: Iterable[Facts],
    core: re.Pattern[str] | None,
    progress: Callable[[int], None],
) -> tuple[Facts, str] | None:
    """The wheel's facts and the shortcut that gave them; None where a full read is as good.

    `relatives` are the other wheels of its release. The framework's `core` allows a sample.
    """
    if len({member.filename for member in archive.members}) < len(archive.members):
        return None
    parts, size = Parts(archive, progress), archive.blob.size
    twin = Twin.among(relatives, parts.unread)
    needed = sum(member.compress_size for member in parts.unread if not is_probed(member))
    names = [_name(member) for member in parts.unread]
    may_sample = core and size > 4 * GAP and torch.gpu_builds(names) <= {"cuda"}
    saved = size - needed + (twin.spared if twin else 0)
    if not may_sample and saved < max(_WORTH * size, 2 * GAP):
        return None
    parts.read(lambda member: is_build_record(member.filename))
    record = parts.builder.facts()
    is_cheapest = twin and (not may_sample or twin.spared > _BEATS_A_SAMPLE * needed)
    if twin and is_cheapest and twin.has_record_of(record):
        parts.read(lambda member: member not in twin.alike)
        if facts := twin.completing(parts.builder.facts()):
            return facts, SAME_BUILD
    if core and may_sample and (facts := _sample(parts, core, record)):
        return facts, SAMPLED
    parts.read(lambda _: True)
    return parts.builder.facts(), NATIVE_ONLY


def _name(member: ZipInfo) -> str:
    return member.filename.rpartition("/")[2]


def _sample(parts: Parts, core: re.Pattern[str], record: Facts) -> Facts | None:
    """The large libraries are listed by name alone, since some supply other packages."""

    def is_provider(member: ZipInfo) -> bool:
        return bool(in_text("providers").fullmatch(_name(member)))

    parts.sample(lambda member: core.fullmatch(_name(member)))
    has_kernels = parts.builder.facts().has_kernels
    if not parts.builder.sampled and (has_kernels or record.cuda != "cpu"):
        return None
    parts.read(lambda member: is_provider(member) and member.compress_size < TELLING_SIZE)
    facts = parts.builder.facts()
    unread = [Library(member.filename, cut=True) for member in filter(is_provider, parts.unread)]
    if not (unread or facts.sampled):
        return None
    libraries = sorted([*facts.libraries, *unread], key=lambda library: library.path)
    return facts._replace(libraries=tuple(libraries), sampled=True, exports=None)
