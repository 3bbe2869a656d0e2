"""Which of two clashing packages has its files on the disk, by the hashes in their RECORDs."""

import base64
import csv
import hashlib
from collections.abc import Iterator

from cwlock.auditing.subject import Subject
from cwlock.binary.headers import is_shared_library
from cwlock.compat import clashes
from cwlock.compat.model import Stack
from cwlock.evidence.installed import Installed
from cwlock.findings import Finding
from cwlock.knowledge.base import Knowledge


def clash_findings(
    subjects: dict[str, Subject], members: Stack, knowledge: Knowledge
) -> Iterator[Finding]:
    """A finding for each clash, which is settled by the installed files if they can tell."""
    undecided = {finding.package: finding for finding in clashes.findings(members, knowledge)}
    for clash in clashes.pairs(members, knowledge):
        unwanted, kept = (subjects[name].installed for name in clash)
        settled = _from_disk(clash, unwanted, kept) if unwanted and kept else None
        yield settled or undecided[clash.unwanted]


def _from_disk(clash: clashes.Clash, unwanted: Installed, kept: Installed) -> Finding | None:
    theirs, ours = _code_in(unwanted), _code_in(kept)
    site = kept.distribution.locate_file("")
    if not (theirs and ours) or unwanted.distribution.locate_file("") != site:
        return None
    contested = sorted(path for path in ours if theirs.get(path, ours[path]) != ours[path])
    if not contested:
        return clash.harmless()
    is_intact = True
    for path in contested:
        found = _hash_of(str(kept.distribution.locate_file(path)))
        if found == theirs[path]:
            return clash.finding("error", f"install the same files, and {path} is now the former's")
        is_intact = is_intact and found == ours[path]
    if not is_intact:
        return None
    return clash.finding("note", "install the same files, and the latter's are in place")


def _code_in(package: Installed) -> dict[str, str]:
    """The recorded hash of each of its libraries and modules."""
    try:
        rows = package.record()
    except (csv.Error, ValueError):
        return {}
    return {
        row[0]: row[1]
        for row in rows
        if len(row) > 1 and row[1] and (row[0].endswith(".py") or is_shared_library(row[0]))
    }


def _hash_of(path: str) -> str:
    """A file's hash as a RECORD writes it, or "" if it cannot be read."""
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return ""
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")
