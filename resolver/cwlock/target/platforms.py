"""Wheel tags and environment markers of a target, whatever the host is."""

import functools
from typing import NamedTuple

from cwlock.errors import InputError
from cwlock.target.cuda import Dotted

_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Platform(NamedTuple):
    name: str
    sys_platform: str
    machine: str

    @property
    def is_windows(self) -> bool:
        return self.sys_platform == "win32"

    @property
    def marker(self) -> str:
        return f"sys_platform == '{self.sys_platform}' and platform_machine == '{self.machine}'"


LINUX_X86 = Platform("linux-x86_64", "linux", "x86_64")
LINUX_ARM = Platform("linux-aarch64", "linux", "aarch64")
WINDOWS = Platform("windows-x86_64", "win32", "AMD64")
PLATFORMS = {platform.name: platform for platform in (LINUX_X86, LINUX_ARM, WINDOWS)}


def parse_platform(text: str) -> Platform:
    name = text.lower().replace("amd64", "x86_64").replace("arm64", "aarch64")
    name = name.replace("linux_", "linux-").replace("win_", "windows-")
    if name not in PLATFORMS:
        raise InputError(f"unknown platform {text!r}", f"choose one of {', '.join(PLATFORMS)}")
    return PLATFORMS[name]


@functools.cache
def tag_ranks(platform: Platform, glibc: Dotted, python: tuple[int, ...]) -> dict[str, int]:
    """Each wheel tag that installs on the target, with 0 for the best."""
    from packaging import tags

    names = ["win_amd64"]
    if not platform.is_windows:
        names = []
        for minor in range(glibc.minor, 4, -1):
            names.append(f"manylinux_2_{minor}_{platform.machine}")
            if minor in _LEGACY_MANYLINUX:
                names.append(f"{_LEGACY_MANYLINUX[minor]}_{platform.machine}")
        names.append(f"linux_{platform.machine}")
    interpreter = f"cp{python[0]}{python[1]}"
    ordered = [
        *tags.cpython_tags(python[:2], [interpreter], names),
        *tags.compatible_tags(python[:2], interpreter, names),
    ]
    return {str(tag): rank for rank, tag in enumerate(ordered)}


def marker_environment(platform: Platform, python: tuple[int, ...]) -> dict[str, str]:
    full = ".".join(map(str, (*python, 0)[:3]))
    return {
        "implementation_name": "cpython",
        "implementation_version": full,
        "os_name": "nt" if platform.is_windows else "posix",
        "platform_machine": platform.machine,
        "platform_python_implementation": "CPython",
        "platform_release": "0",
        "platform_system": "Windows" if platform.is_windows else "Linux",
        "platform_version": "0",
        "python_full_version": full,
        "python_version": f"{python[0]}.{python[1]}",
        "sys_platform": platform.sys_platform,
    }
