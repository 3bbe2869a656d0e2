"""Every recent release of the large serving and tuning stacks locks for the common GPUs."""

import os
import subprocess
import sys

import pytest
from packaging.version import Version
from uv import find_uv_bin

from support.answers import ask

pytestmark = pytest.mark.heavy
GPUS = ("h100", "a100", "rtx-4090")


def releases(name, first, *, monthly):
    """The releases from `first` on, or only the last of each series."""
    command = [sys.executable, "-m", "pip", "index", "versions", name, "--python-version", "3.12"]
    listing = subprocess.check_output([*command, "--only-binary", ":all:"], text=True)
    texts = listing.partition("Available versions:")[2].splitlines()[0].split(",")
    found = sorted(each for each in map(Version, texts) if each >= Version(first))
    return list({each.release[:2] if monthly else each.release: each for each in found}.values())


def uv_locks(requirement):
    """Some releases pin a dependency that has been yanked, or that was never published."""
    command = [find_uv_bin(), "pip", "compile", "-", "--python", sys.executable, "--system-certs"]
    command += ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_35"]
    done = subprocess.run(command, input=requirement, text=True, capture_output=True)
    assert done.returncode == 0 or "No solution found" in done.stderr, done.stderr
    return done.returncode == 0


@pytest.mark.parametrize(
    ("name", "first", "monthly"),
    [("vllm", "0.10", False), ("sglang", "0.5.17", False), ("unsloth", "2026.4", True)],
)
def test_every_release_locks(real_pypi, name, first, monthly):
    # The scans take tens of gigabytes, so a cache that the environment names is used.
    cache = {"CWLOCK_CACHE_DIR": os.environ.get("CWLOCK_CACHE_DIR", real_pypi.cache)}
    refused = {}
    found = releases(name, first, monthly=monthly)
    for release in found:
        for gpu in GPUS:
            (real_pypi.folder / "pylock.toml").unlink(missing_ok=True)
            target = ("--gpu", gpu, "--driver", "595")
            answer = ask(real_pypi, "resolve", f"{name}=={release}", *target, env=cache)
            if answer.status and uv_locks(f"{name}=={release}"):
                refused[str(release), gpu] = answer.findings[0]["message"]
    assert len(found) > 5
    assert refused == {}
