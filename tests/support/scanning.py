"""Scanning bytes, in this process or in one with little memory."""

import subprocess
import sys

from packaging.version import Version

from cwlock.binary.archive import Archive
from cwlock.binary.library import FactsBuilder
from cwlock.binary.wheel import scan
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Scanned
from cwlock.knowledge.base import Knowledge

_CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (120 << 20, 120 << 20))
from cwlock.binary import archive, local, wheel
from cwlock.errors import MalformedError
try:
    facts, _ = wheel.scan(archive.Archive(local.FileBlob(open(sys.argv[1], "rb"))))
    print(sum(group.containers for lib in facts.libraries for group in lib.groups), "groups")
except MalformedError as error:
    print(error.message)
"""


def chunked(content, size):
    for start in range(0, len(content), size):
        yield content[start : start + size]


class Bytes:
    """A blob that streams in chunks of a chosen size."""

    def __init__(self, content, chunk=1 << 20):
        self.content, self.chunk, self.size = content, chunk, len(content)

    def read(self, start, end):
        return self.content[start:end]

    def stream(self, start=0, end=None):
        return chunked(self.content[start:end], self.chunk)


def wheel_facts(content, chunk=1 << 20):
    return scan(Archive(Bytes(content, chunk)))[0]


def file_facts(content, chunk=1 << 20, path="pkg/_C.so"):
    builder = FactsBuilder()
    builder.add(path, len(content), chunked(content, chunk))
    return builder.facts()


def groups(facts):
    """Counts by targets, as in {"sm_80 compute_80": 2}, of the only library."""
    (library,) = facts.libraries
    return {" ".join(map(str, group.images)): group.containers for group in library.groups}


def scan_in_120_mb(path):
    """The number of groups, or why the wheel was refused."""
    result = subprocess.run([sys.executable, "-c", _CAPPED, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def judged(name, facts, target):
    return Judge(target, Knowledge()).judged(Member(name, Version("0"), Scanned(facts))).judgement
