"""A lock as a Dockerfile: one stage that installs and builds, one that only runs."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.findings import Code, SetVariable
from cwlock.install import plain
from cwlock.install.export import Export, local_path
from cwlock.install.images import CudaImages, common_ubuntu, glibc_of
from cwlock.install.logins import Login
from cwlock.install.script import refuse_base
from cwlock.install.stamp import site_packages
from cwlock.install.steps import steps_for
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock
from cwlock.paths import relative_path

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
{install}{project}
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


class _Images(NamedTuple):
    """The images of the two stages, the Ubuntu release that they share, and notes for the user.

    The run image `outruns_driver` if its CUDA release is newer than that of the target's driver.
    """

    build: str
    run: str
    ubuntu: str
    notes: list[str]
    outruns_driver: bool


def dockerfile(
    lock: Lock, logins: Sequence[Login] = (), index_url: str = "", projects: Sequence[str] = ()
) -> Export:
    """The Dockerfile for a lock. Its builds take their tools from `index_url`, if that is given.

    `projects` are the folders of the user's own projects, which are installed after the lock.
    """
    refuse_base(lock)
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

    images = _images(lock, compiles=bool(steps.sms))
    commands = plain.Commands(lock._replace(path=filename), "sh", "/opt/venv")
    access = list(commands.access(logins, index_url))
    secrets = [name for login in logins for name in login.needs]
    mounts = ["--mount=type=cache,target=/root/.cache"]
    mounts += [f"--mount=type=secret,id={name},env={name}" for name in secrets]
    own = [relative_path(project, folder) for project in projects]
    inside = [path for path in own if not path.startswith(os.pardir)]
    installs = [commands.project(path, editable=False) for path in inside]
    project = _run(mounts, [*access, ". /opt/venv/bin/activate", *installs])
    text = _TEMPLATE.format(
        target=target,
        platform=_PLATFORMS[target.host.platform.machine],
        build_image=images.build,
        run_image=images.run,
        copies="\n".join(copies),
        install=_run(mounts, [*access, *commands.install()]),
        project=f"# An edit to the project repeats only these steps.\nCOPY . .\n{project}"
        if inside
        else "",
        run_time="".join(f"{line}\n" for line in _run_stage_lines(lock, images)),
    )
    options = " ".join(f"--secret id={name}" for name in secrets)
    notes = [f"the build needs a login: docker build {options} ."] if secrets else []
    notes += [
        f"the project in {path} is not installed, since it lies outside the lock's folder"
        for path in own
        if path not in inside
    ]
    return Export(text, notes + images.notes + _amd_and_intel_notes(lock, bool(steps.builds)))


def _run(mounts: Sequence[str], commands: Sequence[str]) -> str:
    return "\n".join([f"RUN {' '.join(mounts)} <<'CWLOCK'", "set -e", *commands, "CWLOCK", ""])


def _run_stage_lines(lock: Lock, images: _Images) -> list[str]:
    """The variables and files that the lock's packages need when they run."""
    ubuntu = images.ubuntu
    lines = [line for each in lock.environment for line in _program_lines(lock, each, ubuntu)]
    if images.outruns_driver:
        lines.append(
            "# The image's check would refuse the driver, which runs all of its CUDA major."
        )
        lines.append("ENV NVIDIA_DISABLE_REQUIRE=1")
    if lock.libraries:
        site = site_packages("/opt/venv", lock).replace(os.sep, "/")
        folders = ":".join(f"{site}/{folder}" for folder in lock.libraries)
        lines.append(f"ENV LD_LIBRARY_PATH={folders}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}")
    if lock.target.device.has_cuda:
        lines.append("ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    if any(entry.artifact.editable for entry in lock.entries):
        lines.append("COPY --from=build /app /app")
    return lines


def _amd_and_intel_notes(lock: Lock, has_builds: bool) -> list[str]:
    device = lock.target.device
    lacks_rocm = any(finding.code == Code.MISSING_LIBRARY for finding in lock.findings)
    if device.rocm_release and (has_builds or lacks_rocm):
        return [f"give images with ROCm {device.rocm_release} as BUILD_IMAGE and RUN_IMAGE"]
    if device.kind == "intel":
        return ["give an image with Intel's GPU driver libraries as RUN_IMAGE"]
    return []


def _images(lock: Lock, *, compiles: bool) -> _Images:
    device, glibc, run_kind = lock.target.device, lock.target.host.system, _run_kind(lock)
    build = run = None
    if device.cuda_toolkit and compiles:
        build = CudaImages.of(device.cuda_toolkit)
    if device.cuda_toolkit and device.driver_cuda and run_kind:
        # Its NVIDIA_REQUIRE_CUDA would refuse an older driver on a GeForce card.
        run = CudaImages.of(min(device.cuda_toolkit, device.driver_cuda))
    notes = []
    for name, release, cudnn in _needing_system_cuda(lock):
        if images := CudaImages.with_cudnn(release, cudnn):
            # It also compiles with the toolkit's ptxas and libdevice when it runs.
            run, run_kind = images, "devel"
        else:
            notes.append(
                f"{name} needs an image with CUDA {release} and cuDNN {cudnn} as RUN_IMAGE"
            )
    stages = list(dict.fromkeys(filter(None, (build, run))))
    ubuntu = common_ubuntu(glibc, stages)
    return _Images(
        build.name("devel", ubuntu) if build else f"buildpack-deps:{ubuntu}",
        run.name(run_kind, ubuntu) if run else f"ubuntu:{ubuntu}",
        ubuntu,
        [*notes, *_notes_on_images(stages, ubuntu, glibc)],
        bool(run and device.driver_cuda and run.release > device.driver_cuda),
    )


def _notes_on_images(stages: list[CudaImages], ubuntu: str, glibc: Dotted) -> Iterator[str]:
    for stage in stages:
        if not stage.is_known:
            yield (
                f"cwlock knows no nvidia/cuda image of CUDA {stage.version}: if Docker finds none, "
                "give others as BUILD_IMAGE and RUN_IMAGE"
            )
    if glibc_of(ubuntu) < glibc:
        yield (
            f"the lock is for glibc {glibc}, but cwlock knows these images only up to "
            f"Ubuntu {ubuntu}: resolve again with --glibc {glibc_of(ubuntu)}, or give others as "
            "BUILD_IMAGE and RUN_IMAGE"
        )


def _needing_system_cuda(lock: Lock) -> Iterator[tuple[str, Dotted, Dotted]]:
    """Each package, such as TensorFlow, that uses a GPU only given this CUDA and this cuDNN."""
    without = {finding.package for finding in lock.findings if finding.code == Code.CPU_ONLY}
    for entry in lock.entries:
        if entry.name not in without or entry.verdict not in ("native", "jit") or not entry.cuda:
            continue
        if opened := Knowledge().traits(entry.name).opened_by(Version(entry.version)):
            major, _, minor = entry.cuda.partition("/")[0].partition(".")
            yield entry.name, Dotted(int(major), int(minor or 0)), opened.cudnn


def _run_kind(lock: Lock) -> str:
    """The kind of NVIDIA's image to run in; empty where the wheels bring CUDA's libraries."""
    builds = [entry for entry in lock.entries if entry.build and entry.build.sms]
    has_libraries = any(entry.name.startswith("nvidia-cublas") for entry in lock.entries)
    lacking = (f for f in lock.findings if f.code == Code.MISSING_LIBRARY and f.severity != "note")
    if any(entry.verdict == "none" for entry in builds):
        return "devel"  # It compiles its kernels when it runs.
    if any(lacking) or (builds and not has_libraries):
        return "runtime"
    return ""


def _copy(path: str) -> str:
    if not _PLAIN.fullmatch(path):
        raise InputError(
            f"a Dockerfile cannot copy {path!r}",
            "keep local packages under the lock's folder, with plain names",
        )
    return f"COPY {json.dumps([path, path], ensure_ascii=False)}"


def _program_lines(lock: Lock, setting: SetVariable, ubuntu: str) -> list[str]:
    """The lines that copy one program from another CUDA toolkit's image, and set its variable."""
    variable, program, release = setting
    if not re.fullmatch(r"\w[\w-]*", program):
        raise InputError(f"{lock.path} sets {variable} to {program!r}, which is not a program name")
    path = f"/opt/cuda-{release}/{program}"
    image = CudaImages.of(release).name("devel", ubuntu)
    return [
        f"COPY --from={image} /usr/local/cuda/bin/{program} {path}",
        f"ENV {variable}={path}",
    ]
