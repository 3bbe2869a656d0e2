"""Choosing the compilers for some builds. This runs before anything large is downloaded."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cwlock.builds import toolkit as toolkits
from cwlock.builds import toolkit_store
from cwlock.builds.toolkit import Toolkit, output_of
from cwlock.errors import CwlockError, FetchError, InputError
from cwlock.lock.model import Entry, Lock, LockedToolkit

# With any of these, the user has chosen the compiler that nvcc runs. The first one counts most.
_HOST_VARIABLES = ("NVCC_CCBIN", "CUDAHOSTCXX", "CC", "CXX")
_NUMBERED_GCCS = range(30, 6, -1)


class Compilers(NamedTuple):
    """The toolkit, and the `variables` that select the host compiler.

    `lacking` says why there is no toolkit, or why it may not work, for builds that may never call
    nvcc.
    """

    toolkit: Toolkit | None = None
    variables: Mapping[str, str] = {}
    lacking: CwlockError | None = None


def choose(
    entries: Sequence[Entry],
    lock: Lock,
    environ: Mapping[str, str],
    fetch: Callable[[LockedToolkit], str],
) -> Compilers:
    """Raises InputError if a build is sure to need a compiler that cannot be had.

    `fetch` makes one of the lock's toolkits ready, and returns its folder.
    """
    plans = [(entry, entry.build) for entry in entries if entry.build]
    if lock.target.device.rocm_release and any(entry.verdict == "native" for entry, _ in plans):
        _check_hipcc(environ)
    floor = max(((plan.gcc, entry.name) for entry, plan in plans), default=(0, ""))
    if not any(plan.sms for _, plan in plans):
        return Compilers(variables=_host_compiler(environ, floor, None))
    try:
        return _with_toolkit(entries, lock, environ, floor, fetch)
    except InputError as error:
        # A build without a recipe of its own may never call nvcc.
        if any(plan.sms and entry.verdict != "unknown" for entry, plan in plans):
            raise
        return Compilers(None, _host_compiler(environ, floor, None), error)


def _with_toolkit(
    entries: Sequence[Entry],
    lock: Lock,
    environ: Mapping[str, str],
    floor: tuple[int, str],
    fetch: Callable[[LockedToolkit], str],
) -> Compilers:
    release = lock.target.device.cuda_toolkit
    assert release, "only a build for NVIDIA's GPUs needs a toolkit"
    plans = [entry.build for entry in entries if entry.build]
    try:
        own = toolkits.installed(environ, release, {sm for plan in plans for sm in plan.sms})
        return Compilers(own, _host_compiler(environ, floor, (own.newest_gcc, own.version)))
    except InputError as error:
        unfit = error
    locked = toolkit_store.serving(release, lock.toolkits)
    if not locked or any(plan.full_toolkit for plan in plans):
        raise unfit
    variables = _host_compiler(environ, floor, (locked.newest_gcc, str(locked.release)))
    try:
        return Compilers(Toolkit.of_nvcc(os.path.join(fetch(locked), "bin", "nvcc")), variables)
    except FetchError as error:
        cause = f"{unfit.message}, and the lock's toolkit cannot be fetched: {error.message}"
        raise InputError(cause, unfit.hint) from error


def _host_compiler(
    environ: Mapping[str, str], floor: tuple[int, str], nvcc: tuple[int, str] | None
) -> dict[str, str]:
    """The variables that select a GCC within both limits. They are empty if the usual one fits.

    `floor` is the oldest GCC that works, with the package that says so. `nvcc` is the newest that
    the toolkit accepts, with the toolkit's version, or None if no toolkit is used.
    """
    if os.name == "nt" or not (floor[0] or nvcc):
        return {}
    named = [environ[name] for name in _HOST_VARIABLES if environ.get(name)]
    usual = environ.get("CXX") or "c++"
    flags = environ.get("NVCC_PREPEND_FLAGS", "") + environ.get("NVCC_APPEND_FLAGS", "")
    if nvcc and re.search("allow-unsupported-compiler|-ccbin|--compiler-bindir", flags):
        nvcc = (0, nvcc[1])
    fault = _fault(usual, next(iter(named), usual), environ, floor, nvcc)
    if not fault:
        return {}
    for major in () if named else _NUMBERED_GCCS:
        cxx, cc = (shutil.which(f"{n}-{major}", path=environ.get("PATH")) for n in ("g++", "gcc"))
        if cxx and cc and not _fault(cxx, cxx, environ, floor, nvcc):
            return {"CC": cc, "CXX": cxx, "CUDAHOSTCXX": cxx, "NVCC_CCBIN": cxx}
    raise fault


def _fault(
    cxx: str,
    for_nvcc: str,
    environ: Mapping[str, str],
    floor: tuple[int, str],
    nvcc: tuple[int, str] | None,
) -> InputError | None:
    (oldest, package), (newest, version) = floor, nvcc or (0, "")
    limits = [f"{oldest} or newer" if oldest else "", f"{newest} or older" if newest else ""]
    wanted = f"GCC {' and '.join(filter(None, limits))}".strip()
    hint = f"install {wanted}; if it is not on PATH as g++-N, name it in CC, CXX and CUDAHOSTCXX"
    if oldest > newest > 0:
        message = (
            f"{package} needs GCC {oldest} or newer, and nvcc {version} accepts up to {newest}"
        )
        return InputError(message, f"lock a newer --cuda, or another release of {package}")
    found = _gcc_major(cxx, environ)
    if found is None:
        return InputError(f"{package} needs a C++ compiler, and {cxx} does not run", hint)
    if 0 < found < oldest:
        return InputError(f"{package} needs GCC {oldest} or newer, and {cxx} is GCC {found}", hint)
    if newest and (found := _gcc_major(for_nvcc, environ) or 0) > newest:
        message = f"nvcc {version} accepts GCC up to {newest}, and {for_nvcc} is GCC {found}"
        return InputError(message, hint)
    return None


def _gcc_major(compiler: str, environ: Mapping[str, str]) -> int | None:
    """Its major release, 0 if it is not GCC, or None if it does not run."""
    program, *arguments = shlex.split(compiler) or [""]
    path = shutil.which(program, path=environ.get("PATH"))
    macros = output_of(path, *arguments, "-dM", "-E", "-x", "c++", "-") if path else ""
    if "#define" not in macros:
        return None
    major = re.search(r"(?m)^#define __GNUC__ (\d+)", macros)
    return int(major[1]) if major and "__clang__" not in macros else 0


def _check_hipcc(environ: Mapping[str, str]) -> None:
    """torch looks in these places, in this order."""
    if home := environ.get("ROCM_HOME") or environ.get("ROCM_PATH"):
        if not shutil.which("hipcc", path=os.path.join(home, "bin")):
            hint = "point ROCM_HOME or ROCM_PATH at an installed ROCm"
            raise InputError(f"{home} has no bin/hipcc", hint)
    elif not shutil.which("hipcc", path=f"{environ.get('PATH', '')}{os.pathsep}/opt/rocm/bin"):
        raise InputError(
            "the source builds need hipcc, which is not on PATH", "install ROCm, or set ROCM_PATH"
        )
