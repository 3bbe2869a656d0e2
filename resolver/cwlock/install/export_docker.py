"""A lock as a Dockerfile: one stage that installs and builds, one that only runs."""

import json
import os
import re
from collections.abc import Sequence

from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.findings import Code, SetVariable
from cwlock.install import script
from cwlock.install.export import Export, local_path
from cwlock.install.logins import Login
from cwlock.install.stamp import site_packages
from cwlock.install.steps import steps_for
from cwlock.lock.model import Lock
from cwlock.target.model import Amd, Intel, Nvidia, Target

_UBUNTU = {Dotted(2, 35): "22.04", Dotted(2, 39): "24.04"}
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
# Docker expands variables, globs and quotes in these places, whatever surrounds them.
_PLAIN = re.compile(r"\w[\w./+@ -]*|\.")

_TEMPLATE = """\
# syntax=docker/dockerfile:1
# Exported by cwlock for {target}.
# Build it in the lock's folder: docker build --platform {platform} .
ARG BUILD_IMAGE={build_image}
ARG RUN_IMAGE={run_image}

FROM ${{BUILD_IMAGE}} AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git
COPY --from=ghcr.io/astral-sh/uv:0.13 /uv /usr/local/bin/uv
ENV UV_MANAGED_PYTHON=1 UV_PYTHON_INSTALL_DIR=/opt/python UV_LINK_MODE=copy
WORKDIR /app
{copies}
RUN --mount=type=cache,target=/root/.cache {secrets}<<'CWLOCK'
{script}CWLOCK

FROM ${{RUN_IMAGE}}
# Triton and torch.compile need a C and C++ compiler at run time.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates g++ \\
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/python /opt/python
COPY --from=build /opt/venv /opt/venv
{run_time}ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
WORKDIR /app
CMD ["python"]
"""


def dockerfile(lock: Lock, logins: Sequence[Login] = ()) -> Export:
    steps = steps_for(lock)
    target = steps.target
    if target.host.platform.sys_platform != "linux":
        raise InputError(
            f"{lock.path} is for {target.host.platform.name}, and Docker's images are Linux",
            "resolve again with --platform linux-x86_64",
        )
    folder, filename = os.path.split(lock.path)
    paths = [local_path(lock, entry, folder or os.curdir) for entry in lock.entries]
    copies = [_copy(path) for path in sorted({filename, *filter(None, paths)})]

    run_time = [line for setting in lock.environment for line in _program(lock, setting)]
    if lock.libraries:
        site = site_packages("/opt/venv", lock).replace(os.sep, "/")
        folders = ":".join(f"{site}/{folder}" for folder in lock.libraries)
        run_time.append(f"ENV LD_LIBRARY_PATH={folders}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}")
    if isinstance(target.device, Nvidia):
        run_time.append("ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    if any(entry.artifact.editable for entry in lock.entries):
        run_time.append("COPY --from=build /app /app")
    secrets = [name for login in logins for name in login.needs]
    text = _TEMPLATE.format(
        target=target,
        platform=_PLATFORMS[target.host.platform.machine],
        build_image=_image(target, "devel") if steps.sms else f"buildpack-deps:{_ubuntu(target)}",
        run_image=_run_image(lock),
        copies="\n".join(copies),
        script=script.render(lock._replace(path=filename), "sh", "/opt/venv", logins),
        secrets="".join(f"--mount=type=secret,id={name},env={name} " for name in secrets),
        run_time="".join(f"{line}\n" for line in run_time),
    )
    options = " ".join(f"--secret id={name}" for name in secrets)
    notes = [f"the build needs a login: docker build {options} ."] if secrets else []
    lacks_rocm = any(finding.code == Code.MISSING_LIBRARY for finding in lock.findings)
    if isinstance(target.device, Amd) and (steps.builds or lacks_rocm):
        notes.append(f"give images with ROCm {target.device.release} as BUILD_IMAGE and RUN_IMAGE")
    if isinstance(target.device, Intel):
        notes.append("give an image with Intel's GPU driver libraries as RUN_IMAGE")
    return Export(text, notes)


def _run_image(lock: Lock) -> str:
    """Wheels bring CUDA's libraries. Where a toolkit is needed, its image must not be newer than
    the driver, which its NVIDIA_REQUIRE_CUDA would refuse on a GeForce card.
    """
    target, device = lock.target, lock.target.device
    builds = [entry for entry in lock.entries if entry.build and entry.build.sms]
    has_libraries = any(entry.name.startswith("nvidia-cublas") for entry in lock.entries)
    lacking = (f for f in lock.findings if f.code == Code.MISSING_LIBRARY and f.severity != "note")
    kind = ""
    if any(entry.verdict == "none" for entry in builds):
        kind = "devel"  # It compiles its kernels when it runs.
    elif any(lacking) or (builds and not has_libraries):
        kind = "runtime"
    if not (kind and isinstance(device, Nvidia)):
        return f"ubuntu:{_ubuntu(target)}"
    kits = (kit.cuda for kit in device.hardware.toolkits.all if kit.driver <= device.driver)
    release = max((cuda for cuda in kits if cuda <= device.flavour), default=device.flavour)
    return _image(target, kind, release)


def _ubuntu(target: Target) -> str:
    return next((name for glibc, name in _UBUNTU.items() if glibc >= target.host.system), "24.04")


def _image(target: Target, kind: str, release: Dotted | None = None) -> str:
    assert isinstance(target.device, Nvidia), "only a GPU's lock has a build or a program of CUDA's"
    return f"nvidia/cuda:{release or target.device.flavour}.0-{kind}-ubuntu{_ubuntu(target)}"


def _copy(path: str) -> str:
    if not _PLAIN.fullmatch(path):
        raise InputError(
            f"a Dockerfile cannot copy {path!r}",
            "keep local packages under the lock's folder, with plain names",
        )
    return f"COPY {json.dumps([path, path], ensure_ascii=False)}"


def _program(lock: Lock, setting: SetVariable) -> list[str]:
    """Brings in one program from another toolkit, and points at it."""
    variable, program, release = setting
    if not re.fullmatch(r"\w[\w-]*", program):
        raise InputError(f"{lock.path} sets {variable} to {program!r}, which is no program's name")
    path = f"/opt/cuda-{release}/{program}"
    return [
        f"COPY --from={_image(lock.target, 'devel', release)} /usr/local/cuda/bin/{program} {path}",
        f"ENV {variable}={path}",
    ]
