"""Reading less than a whole wheel, where its zip directory shows that the rest tells nothing."""

import re
from collections.abc import Callable
from zipfile import ZipInfo

from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts, Library
from cwlock.binary.library import is_build_record
from cwlock.binary.partial_scan import GAP, PartialScan, is_probed
from cwlock.binary.signatures import in_text
from cwlock.compat import torch

NATIVE_ONLY = "only the files that may hold GPU code were read"
SAMPLED = "only its small libraries were read, and its kernels until their groups agreed"
SHORTCUTS = (NATIVE_ONLY, SAMPLED)

# A full read also checks the wheel's hash, so a shortcut must save this share of the wheel.
_MIN_SAVING = 0.1
# A sample leaves out libraries of this compressed size or more, except the core library.
_LARGE_LIBRARY = 1 << 20


def scan_partially(
    archive: Archive,
    core: re.Pattern[str] | None,
    progress: Callable[[int], None],
) -> tuple[Facts, str] | None:
    """Reads a part of a wheel, and returns its facts and which of the SHORTCUTS gave them.

    It returns None if a full read would cost about the same. The facts come from this wheel alone,
    so they do not depend on what was scanned before. `core` matches the name of the framework's
    main library, and allows its kernels to be sampled.
    """
    if len({member.filename for member in archive.members}) < len(archive.members):
        return None
    parts, size = PartialScan(archive, progress), archive.blob.size
    needed = sum(member.compress_size for member in parts.unread if not is_probed(member))
    names = [_name(member) for member in parts.unread]
    may_sample = core and size > 4 * GAP and torch.gpu_builds(names) <= {"cuda"}
    if not may_sample and size - needed < max(_MIN_SAVING * size, 2 * GAP):
        return None
    parts.read(lambda member: is_build_record(member.filename))
    record = parts.builder.facts()
    if core and may_sample and (facts := _sample(parts, core, record)):
        return facts, SAMPLED
    parts.read(lambda _: True)
    return parts.builder.facts(), NATIVE_ONLY


def _name(member: ZipInfo) -> str:
    return member.filename.rpartition("/")[2]


def _sample(parts: PartialScan, core: re.Pattern[str], record: Facts) -> Facts | None:
    """The facts from a sample of the core library's kernels, or None if a sample will not do.

    The other large libraries are not read. They are still listed by name, since other packages link
    to some of them.
    """

    def is_provider(member: ZipInfo) -> bool:
        return bool(in_text("providers").fullmatch(_name(member)))

    parts.sample(lambda member: core.fullmatch(_name(member)))
    has_kernels = parts.builder.facts().has_kernels
    if not parts.builder.sampled and (has_kernels or record.cuda != "cpu"):
        return None
    parts.read(lambda member: is_provider(member) and member.compress_size < _LARGE_LIBRARY)
    facts = parts.builder.facts()
    unread = [Library(member.filename, cut=True) for member in filter(is_provider, parts.unread)]
    if not (unread or facts.sampled):
        return None
    libraries = sorted([*facts.libraries, *unread], key=lambda library: library.path)
    return facts._replace(
        libraries=tuple(libraries), sampled=True, exports=None, headers=None, search_paths=None
    )
