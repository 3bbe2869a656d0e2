"""A CUDA toolkit on this machine, and whether it can serve a lock."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cwlock.dotted import Dotted
from cwlock.errors import InputError

_ANSWER_SECONDS = 60


class Toolkit(NamedTuple):
    """`root` is the folder that holds bin/nvcc, and `version` is like 12.8.93."""

    root: str
    version: str

    @classmethod
    def of_nvcc(cls, nvcc: str) -> "Toolkit":
        # The nvcc on PATH may be a wrapper or a link; the program itself knows where it lies.
        real = os.path.realpath(nvcc)
        here = re.search(r"(?m)^#\$ _HERE_=(.*\S)", output_of(real, "--dryrun", "-c", "probe.cu"))
        version = re.search(r"release [\d.]+, V([\d.]+)", output_of(real, "--version"))
        programs = here[1] if here else os.path.dirname(real)
        return cls(os.path.dirname(os.path.abspath(programs)), version[1] if version else "")

    @property
    def nvcc(self) -> str:
        return os.path.join(self.root, "bin", "nvcc.exe" if os.name == "nt" else "nvcc")

    @property
    def home(self) -> str:
        """The folder with its headers and libraries. conda keeps those apart, under targets/."""
        inner = glob.glob(os.path.join(glob.escape(self.root), "targets", "*", "bin", "nvcc"))
        return os.path.dirname(os.path.dirname(min(inner))) if inner else self.root

    @property
    def newest_gcc(self) -> int:
        """The newest major release of GCC that its headers accept, or 0 if they do not say."""
        try:
            with open(os.path.join(self.home, "include", "crt", "host_config.h"), "rb") as header:
                limit = re.search(rb"(?m)^#if __GNUC__ > (\d+)\s*$", header.read())
        except OSError:
            return 0
        return int(limit[1]) if limit else 0


def installed(environ: Mapping[str, str], release: Dotted, sms: Iterable[int]) -> Toolkit:
    """The user's own toolkit. Raises InputError, with the cause, if it cannot serve."""
    hint = install_hint(release)
    variable = "CUDA_PATH" if os.name == "nt" and not environ.get("CUDA_HOME") else "CUDA_HOME"
    if home := environ.get(variable):
        nvcc = shutil.which("nvcc", path=os.path.join(home.partition("/targets/")[0], "bin"))
        if not nvcc:
            raise InputError(f"{variable} is {home}, which has no bin/nvcc", hint)
    elif not (nvcc := shutil.which("nvcc", path=environ.get("PATH"))):
        raise InputError("the source builds need nvcc, which is not on PATH", hint)
    toolkit = Toolkit.of_nvcc(nvcc)
    found = f"{nvcc} is CUDA {toolkit.version or 'of unknown release'}"
    if not toolkit.version.startswith(f"{release.major}."):
        raise InputError(f"{found}, and this lock needs CUDA {release.major}", hint)
    offered = output_of(nvcc, "--list-gpu-code").split()
    for sm in sms:
        if f"sm_{sm}" not in offered:
            raise InputError(f"{found}, which cannot compile for sm_{sm}", hint)
    return toolkit


def install_hint(release: Dotted) -> str:
    return (
        f"install NVIDIA's CUDA {release} toolkit and point CUDA_HOME at it, or take it from "
        "conda-forge: conda create -p DIR -c conda-forge cuda-nvcc-tools cuda-nvcc-impl "
        f"cuda-cudart-dev cuda-version={release}, then set CUDA_HOME to DIR"
    )


def output_of(*command: str) -> str:
    """All that a program prints in answer to a question, or nothing if it does not run."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_ANSWER_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
