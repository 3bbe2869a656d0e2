"""A lockfile resolver that reads the GPU code inside CUDA wheels.

The names in `__all__` are its Python API. Each is imported when it is first used.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cwlock.api.audit import audit
    from cwlock.api.check import check
    from cwlock.api.inspect import inspect
    from cwlock.api.resolve import resolve
    from cwlock.api.results import (
        AuditResult,
        CheckResult,
        Inspection,
        LockResult,
        Package,
        Resolution,
    )
    from cwlock.errors import CwlockError, FetchError, InputError, MalformedError, OfflineError
    from cwlock.findings import (
        Accepted,
        ChangePins,
        Code,
        Finding,
        LeaveOut,
        SearchPath,
        SetVariable,
        UpgradeDriver,
    )
    from cwlock.project.session import Session
    from cwlock.target.model import Target

__version__ = "0.5.0"
__all__ = [
    "Accepted",
    "AuditResult",
    "ChangePins",
    "CheckResult",
    "Code",
    "CwlockError",
    "FetchError",
    "Finding",
    "InputError",
    "Inspection",
    "LeaveOut",
    "LockResult",
    "MalformedError",
    "OfflineError",
    "Package",
    "Resolution",
    "SearchPath",
    "Session",
    "SetVariable",
    "Target",
    "UpgradeDriver",
    "audit",
    "check",
    "inspect",
    "resolve",
]

_HOMES = ("errors", "findings", "project.session", "target.model", "api.results")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'cwlock' has no attribute {name!r}")
    homes = [f"api.{name}"] if name.islower() else _HOMES
    modules = (importlib.import_module(f"cwlock.{home}") for home in homes)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
