"""Verdicts, findings and remedies: what cwlock has to say about a package."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from cwlock.dotted import Dotted

Severity = Literal["error", "warning", "note"]
Verdict = Literal["native", "jit", "missing", "none", "unused", "unknown"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Code(StrEnum):
    """The kind of a finding. A project's rules may bring codes of their own."""

    NO_SOLUTION = "no-solution"
    SEARCH_LIMIT = "search-limit"
    NO_KERNEL_IMAGE = "no-kernel-image"
    PTX_ONLY = "ptx-only"
    SPIRV_ONLY = "spirv-only"
    PTX_TOO_NEW = "ptx-too-new"
    PARTIAL_KERNELS = "partial-kernels"
    SOURCE_BUILD = "source-build"
    DRIVER_TOO_OLD = "driver-too-old"
    CUDA_MISMATCH = "cuda-mismatch"
    RUNTIME_MISMATCH = "runtime-mismatch"
    LEFT_OUT = "left-out"
    CPU_ONLY = "cpu-only"
    NEEDS_GPU = "needs-gpu"
    UNUSED_GPU_CODE = "unused-gpu-code"
    TORCH_ABI = "torch-abi"
    UNDEFINED_SYMBOL = "undefined-symbol"
    MISSING_LIBRARY = "missing-library"
    IMPORT_ERROR = "import-error"
    UNDECLARED_DEPENDENCY = "undeclared-dependency"
    UNMET_REQUIREMENT = "unmet-requirement"
    JIT_TOOLCHAIN = "jit-toolchain"
    FILE_CLASH = "file-clash"
    MISSING_FEATURE = "missing-feature"
    GLIBC_TOO_OLD = "glibc-too-old"
    PLATFORM_MISMATCH = "platform-mismatch"
    HELD_BACK = "held-back"
    PIN_MOVED = "pin-moved"
    MISSING_EXTRA = "missing-extra"
    RULE_APPLIED = "rule-applied"
    NIGHTLY = "nightly"
    INDEX_SKIPPED = "index-skipped"
    UNVERIFIED = "unverified"
    ASSUMED_PYPI = "assumed-pypi"
    ASSUMED_DRIVER = "assumed-driver"
    IGNORED_SETTING = "ignored-setting"
    DIFFERS = "differs"
    STALE_LOCK = "stale-lock"
    INSTALL_FAILED = "install-failed"
    RUN_FAILED = "run-failed"

    @classmethod
    def _missing_(cls, value: object) -> "Code":
        code = str.__new__(cls, value)
        code._name_ = code._value_ = str(value)
        return code


class SetVariable(NamedTuple):
    """The remedy of pointing a variable at a program of a CUDA toolkit."""

    variable: str
    program: str
    release: Dotted

    def __str__(self) -> str:
        return f"set {self.variable} to the {self.program} of CUDA {self.release}"


class SearchPath(NamedTuple):
    """The remedy of having the loader search these folders of site-packages."""

    variable: str
    folders: tuple[str, ...]

    def __str__(self) -> str:
        return f"put {', '.join(self.folders)} (in site-packages) on {self.variable}"


class UpgradeDriver(NamedTuple):
    """The remedy of a newer driver, or else of a build for the CUDA major `or_cuda`."""

    driver: int
    or_cuda: int | None = None

    def __str__(self) -> str:
        otherwise = f", or take a CUDA {self.or_cuda} build" if self.or_cuda else ""
        return f"use driver {self.driver} or newer (--driver {self.driver}){otherwise}"


class OtherCuda(NamedTuple):
    """The remedy of the CUDA release that a wheel was built for."""

    release: Dotted

    def __str__(self) -> str:
        return f"--cuda {self.release}"


class NewPin(NamedTuple):
    """A release to move to: from `index_name` if not from PyPI, or built for `arch`."""

    name: str
    version: str
    index_name: str = ""
    arch: str = ""

    def __str__(self) -> str:
        pin = f"{self.name}=={self.version}"
        if self.arch:
            return f"{pin} built from source for {self.arch}"
        return f"{pin} from the {self.index_name} index" if self.index_name else pin


class ChangePins(NamedTuple):
    """The remedy of other versions, which may need a newer `driver` and some `settings`."""

    pins: tuple[NewPin, ...]
    driver: int | None = None
    settings: tuple[SetVariable, ...] = ()

    def __str__(self) -> str:
        driver = f" (driver {self.driver})" if self.driver else ""
        settings = "".join(f", and {setting}" for setting in self.settings)
        return f"change to {', '.join(map(str, self.pins))}{driver}{settings}"


class LeaveOut(NamedTuple):
    """The remedy of not asking for a package on this target, by a `marker` where one can say so."""

    package: str
    marker: str = ""

    def __str__(self) -> str:
        if self.marker:
            return f"leave it out here with a marker: `{self.package}; {self.marker}`"
        return f"move {self.package} to an extra, and name that under the GPU targets' `extras`"


class Accepted(NamedTuple):
    """Stands in place of a remedy when the project has chosen to live with a finding."""

    reason: str

    def __str__(self) -> str:
        return f"accepted: {self.reason}"


# Plain text is advice for a person. No decision rests on it.
Remedy = (
    SetVariable | SearchPath | UpgradeDriver | OtherCuda | ChangePins | LeaveOut | Accepted | str
)


class Finding(NamedTuple):
    """One thing to know about a stack. `package` is None if it concerns the target or an index.

    `reason` is the message with "it" in place of the package's name, for use in a longer sentence.
    """

    code: Code
    severity: Severity
    package: str | None
    message: str
    remedy: Remedy = ""
    reason: str = ""

    @classmethod
    def about(
        cls, name: str, code: Code, severity: Severity, text: str, remedy: Remedy = ""
    ) -> "Finding":
        """Make a finding from a `text` in which {it} and {its} stand for the package."""
        message = text.replace("{it}", name).replace("{its}", f"{name}'s")
        reason = text.replace("{it}", "it").replace("{its}", "its")
        return cls(code, severity, name, message, remedy, reason)

    @property
    def hint(self) -> str:
        return str(self.remedy)

    def accepted(self, reason: str) -> "Finding":
        """Return the finding as a note if the project gives a reason to accept it."""
        return self._replace(severity="note", remedy=Accepted(reason)) if reason else self

    def to_json(self) -> dict[str, str | None]:
        return {
            "code": self.code.value,
            "severity": self.severity,
            "package": self.package,
            "message": self.message,
            "hint": self.hint,
        }


class Outlook(NamedTuple):
    """What a stack's errors mean for its packages.

    The `failing` ones have an error, and the `affected` ones may use one of those. A `fitting` one
    has GPU code for the target, and neither it nor what it uses has an error or a warning.
    """

    failing: tuple[str, ...] = ()
    affected: tuple[str, ...] = ()
    fitting: tuple[str, ...] = ()


def some_of(names: Sequence[str], most: int = 6) -> str:
    """List the names for a message. Of a long list, only the start is given."""
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


IMPORTS_NOT_CHECKED = Finding(
    Code.UNVERIFIED,
    "note",
    None,
    "imports were not checked, because of --no-scan",
    "run once without --no-scan",
)


IMPORTS_NOT_CACHED = IMPORTS_NOT_CHECKED._replace(
    message="imports were not checked, because the cache lacks some of the packages' source",
    remedy="run once without --offline",
)


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings with errors first, and drop duplicates. The input's order does not matter."""

    def key(f: Finding) -> tuple[int | str, ...]:
        return SEVERITIES.index(f.severity), f.package or "", f.code, f.message, f.hint

    return tuple(sorted(set(findings), key=key))


def fails(findings: Iterable[Finding], strict: bool = False) -> bool:
    fatal = ("error", "warning") if strict else ("error",)
    return any(finding.severity in fatal for finding in findings)
