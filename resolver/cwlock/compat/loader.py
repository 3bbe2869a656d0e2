"""Whether the target's dynamic loader accepts a package's native files."""

from collections.abc import Iterator

from cwlock.binary.facts import Facts, Library
from cwlock.binary.headers import Headers, is_module
from cwlock.binary.signatures import in_text
from cwlock.compat.model import Judgement, Member, Scanned
from cwlock.dotted import Dotted
from cwlock.findings import Code, Finding, Severity
from cwlock.target.host import Host

# From this release on, dlopen fails for a library that asks for an executable stack.
_STRICT_GLIBC = Dotted(2, 41)


def refuses_executable_stack(host: Host) -> bool:
    return host.platform.sys_platform == "linux" and host.system >= _STRICT_GLIBC


def _fits(path: str, headers: Headers, host: Host) -> bool:
    return headers.platform_of(path) in ("", host.platform.name)


def loadable(facts: Facts, host: Host) -> Facts:
    """Return the facts without the libraries that are for another system or processor."""
    if not facts.headers:
        return facts
    fitting = (each for each in facts.libraries if _fits(each.path, facts.headers, host))
    return facts._replace(libraries=tuple(fitting))


def other_platform(member: Member, host: Host, severity: Severity = "error") -> Finding | None:
    """Report a package none of whose GPU libraries is for this system and processor.

    A wheel's tag does not always tell: some that hold Linux's libraries are tagged `any`.
    """
    facts = member.facts
    if not (facts and facts.headers and facts.libraries) or loadable(facts, host).libraries:
        return None
    platforms = sorted({facts.headers.platform_of(each.path) for each in facts.libraries})
    text = f"{{its}} libraries are for {' and '.join(platforms)}, "
    text += f"and cannot be loaded on {host.platform.name}"
    hint = f"use a release that has a wheel for {host.platform.name}"
    return Finding.about(member.name, Code.PLATFORM_MISMATCH, severity, text, hint)


def findings(member: Member, judgement: Judgement, host: Host) -> Iterator[Finding]:
    # A wheel's symbols can need a newer glibc than its manylinux tag says, and a `linux_*` tag
    # says nothing about glibc.
    glibc = host.system
    needed = max((each.glibc for each in judgement.loaded if each.glibc), default=glibc)
    if needed > glibc:
        text = f"{{it}} needs glibc {needed}, and the target has {glibc}"
        hint = f"use a newer system (--glibc {needed}), or another build"
        yield Finding.about(member.name, Code.GLIBC_TOO_OLD, "error", text, hint)
    if isinstance(member.evidence, Scanned):
        yield from _header_findings(member, member.evidence.facts, judgement, host)


def refused(member: Member, host: Host) -> list[str]:
    """Return the paths of the libraries that ask for an executable stack, if glibc refuses one."""
    headers = member.facts.headers if member.facts else None
    if not (headers and refuses_executable_stack(host)):
        return []
    return [path for path in headers.executable_stack if _fits(path, headers, host)]


def _header_findings(
    member: Member, facts: Facts, judgement: Judgement, host: Host
) -> Iterator[Finding]:
    headers, is_strict = facts.headers, refuses_executable_stack(host)
    if headers is None:
        if is_strict or (member.is_pure and facts.libraries):
            text = "{its} headers were not read, so the loader may refuse its libraries"
            hint = "run once without --offline, or make its catalogue again"
            yield Finding.about(member.name, Code.UNVERIFIED, "warning", text, hint)
        return
    if not (paths := refused(member, host)):
        return
    essential = [
        path
        for path in paths
        if member.reach.fails_at(path) or _is_essential(path, headers, judgement.loaded)
    ]
    name = (essential or paths)[0].rpartition("/")[2]
    text = f"{{its}} {name} asks for an executable stack, which glibc {host.system} refuses"
    hint = "use another release, or clear the flag with `patchelf --clear-execstack`"
    severity: Severity = "error" if essential else "warning"
    yield Finding.about(member.name, Code.PLATFORM_MISMATCH, severity, text, hint)


def _is_essential(path: str, headers: Headers, loaded: tuple[Library, ...]) -> bool:
    """Say whether the package is of no use without this library, which wants such a stack."""
    if is_module(path):
        return sum(map(is_module, headers.executable_stack)) == headers.modules
    # auditwheel copies only what a module links.
    if ".libs/" in path and headers.modules == 1:
        return True
    is_torchs = bool(in_text("providers").fullmatch(path.rpartition("/")[2]))
    return is_torchs or [each.path for each in loaded if each.groups] == [path]
