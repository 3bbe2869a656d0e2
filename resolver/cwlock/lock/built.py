"""Checking a source build: a compiler that exits 0 may still have made no kernels."""

import glob
import importlib.metadata
import os
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.binary.local import scan_files
from cwlock.compat.kernels import judge
from cwlock.findings import Finding
from cwlock.lock.model import Entry
from cwlock.target import gpus
from cwlock.target.model import Target

_RETRY = "`cwlock sync --rebuild --verbose` builds it again and shows the compiler's output"


class Built(NamedTuple):
    """`images` are the targets that its core kernels hold."""

    name: str
    version: str
    verdict: str
    images: list[str]
    findings: list[Finding]


def check(entry: Entry, venv: str, target: Target) -> Built:
    """Scans the installed files, and holds them to the verdict that the lock promised."""
    name = entry.name
    root = glob.escape(venv)
    sites = glob.glob(f"{root}/lib/python*/site-packages") or [f"{venv}/Lib/site-packages"]
    installed = next(iter(importlib.metadata.distributions(name=name, path=sites)), None)
    if installed is None:
        failure = Finding("no-kernel-image", "error", name, f"{name} is not in {venv}", _RETRY)
        return Built(name, entry.version, "missing", [], [failure])

    site = os.fspath(str(installed.locate_file("")))
    facts = scan_files(site, map(str, installed.files or ()))
    try:
        judgement = judge(name, facts, target, Version(installed.version))
    except InvalidVersion:
        judgement = judge(name, facts, target)
    verdict, images = judgement.verdict, [str(image) for image in judgement.images]

    # A build is made for this machine's glibc, and has no other build to fall back on.
    skipped = ("no-kernel-image", "ptx-only", "cpu-only", "glibc-too-old")
    findings = [finding for finding in judgement.findings if finding.code not in skipped]
    accepted = {"none": ("none", "jit", "native"), "jit": ("jit", "native")}
    if verdict not in accepted.get(entry.verdict, ("native",)):
        holds = f"only {', '.join(images)}" if images else "no GPU code at all"
        message = f"the build of {name} has no machine code for {gpus.label(target.sms)}"
        settings = ", ".join(entry.build.env if entry.build else ())
        hint = f"its build may have ignored {settings}; {_RETRY}"
        findings.append(
            Finding("no-kernel-image", "error", name, f"{message}: it holds {holds}", hint)
        )
    return Built(name, installed.version, verdict, images, findings)
