"""Whether the target's dynamic loader accepts a package's native files."""

from collections.abc import Iterator

from cwlock.compat.model import Judgement, Member
from cwlock.findings import Code, Finding
from cwlock.target.host import Host


def findings(member: Member, judgement: Judgement, host: Host) -> Iterator[Finding]:
    # A wheel's symbols can need a newer glibc than its manylinux tag says, and a `linux_*` tag
    # says nothing about glibc.
    glibc = host.system
    needed = max((each.glibc for each in judgement.loaded if each.glibc), default=glibc)
    if needed > glibc:
        text = f"{{it}} needs glibc {needed}, and the target has {glibc}"
        hint = f"use a newer system (--glibc {needed}), or another build"
        yield Finding.about(member.name, Code.GLIBC_TOO_OLD, "error", text, hint)
