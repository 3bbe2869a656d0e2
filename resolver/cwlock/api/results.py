"""What the use cases return. Every result is frozen."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cwlock.findings import Finding, Outlook, Verdict, fails
from cwlock.target.model import Target

if TYPE_CHECKING:
    from cwlock.binary.facts import Facts

State = Literal["written", "current", "refused", "unsolved"]


class Package(NamedTuple):
    """A package with its verdict.

    `action` is "wheel", "build" or "base", and `arch` names the GPU architectures of a build.
    `notable` is false for NVIDIA's libraries, and for packages that have nothing to do with GPUs.
    """

    name: str
    version: str
    verdict: Verdict
    action: str
    index_name: str
    cuda: str = ""
    arch: str = ""
    notable: bool = True

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            "verdict": self.verdict,
            "action": self.action,
            "index": self.index_name,
            "cuda": self.cuda or None,
            "arch": self.arch or None,
        }


def findings_json(findings: Iterable[Finding]) -> list[dict[str, str | None]]:
    return [finding.to_json() for finding in findings]


class Examined(NamedTuple):
    """How many packages an audit examined, and how.

    It `read` some, knew `by_origin` that others hold no GPU code, and left the rest `unread`.
    `chose` counts the unpinned packages among them, for which the audit assumed a version.
    """

    read: int = 0
    by_origin: int = 0
    unread: int = 0
    chose: int = 0


class AuditResult(NamedTuple):
    """The answer of `audit`. `target` is None when only versions were compared."""

    target: Target | None
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...]
    examined: Examined | None = None
    outlook: Outlook = Outlook()

    @property
    def ok(self) -> bool:
        return not fails(self.findings)

    def to_json(self) -> dict[str, Any]:
        answer = {
            "target": self.target and self.target.to_json(),
            "packages": [package.to_json() for package in self.packages],
            "findings": findings_json(self.findings),
        }
        if self.examined:
            outlook = {key: list(names) for key, names in self.outlook._asdict().items()}
            return answer | {"examined": self.examined._asdict(), "outlook": outlook}
        return answer


class LockResult(NamedTuple):
    """The answer for one target. `state` says what became of the file at `path`.

    `changes` compare it with the previous lock, and `inputs` names the source of the requirements.
    """

    path: str
    target: Target
    state: State
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...]
    changes: tuple[str, ...]
    inputs: str

    def to_json(self) -> dict[str, Any]:
        stack = AuditResult(self.target, self.packages, self.findings).to_json()
        return stack | {
            "lock": self.path,
            "written": self.state == "written",
            "changes": list(self.changes),
        }


class Resolution(NamedTuple):
    """The answer of `resolve`. `target` and `packages` are those of its first lock."""

    locks: tuple[LockResult, ...]

    @property
    def target(self) -> Target:
        return self.locks[0].target

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.locks[0].packages

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for lock in self.locks for finding in lock.findings)

    @property
    def ok(self) -> bool:
        return not fails(self.findings)

    def to_json(self) -> dict[str, Any]:
        each = [lock.to_json() for lock in self.locks]
        whole = {"findings": findings_json(self.findings), "locks": each}
        return each[0] if len(each) == 1 else each[0] | whole


class CheckResult(NamedTuple):
    """The answer of `check`: the paths of the `locks` that it read, and of the `stale` ones."""

    locks: tuple[str, ...]
    stale: tuple[str, ...]
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not self.stale

    def to_json(self) -> dict[str, Any]:
        locks = [{"lock": path, "current": path not in self.stale} for path in self.locks]
        return {"locks": locks, "findings": findings_json(self.findings)}


class Inspection(NamedTuple):
    """The answer of `inspect`. It has a `verdict` if a device was named, and `facts` if read."""

    filename: str
    sha256: str
    target: Target | None
    verdict: Verdict | None
    findings: tuple[Finding, ...]
    facts: "Facts | None"

    @property
    def ok(self) -> bool:
        return not fails(self.findings)

    def to_json(self) -> dict[str, Any]:
        facts = self.facts
        rows = [
            {
                "path": library.path,
                "groups": [{"targets": list(t), "count": n} for t, n in library.kinds],
                "ptx_isa": list(map(str, library.ptx_isas)),
                "needs": list(library.needs),
                "torch_abi": library.abi or None,
                "split": library.split,
            }
            for library in (facts.libraries if facts else ())
        ]
        return {
            "filename": self.filename,
            "sha256": self.sha256 or None,
            "target": self.target and self.target.to_json(),
            "verdict": self.verdict,
            "findings": findings_json(self.findings),
            "cuda": (facts and facts.cuda) or None,
            "torch": (facts and facts.framework) or None,
            "compilers": {
                name: str(release) for name, release in (facts.compilers if facts else ())
            },
            "code_objects": dict(facts.loose if facts else ()),
            "libraries": [row for row in rows if row["groups"]],
            "linked": [row for row in rows if not row["groups"]],
        }
