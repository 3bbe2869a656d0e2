"""The whole unsloth stack, with the real xformers built for sm_120.

It downloads about 5 GB and compiles for minutes. It needs Python 3.12, and a CUDA 12.8 toolkit
in CUDA_HOME or on PATH: `pytest -m heavy tests/builds`.
"""

import os
import shutil
import subprocess

import pytest

from support.locks import run, snapshot

pytestmark = pytest.mark.heavy


def test_the_printed_commands_install_the_stack_and_build_xformers(real_pypi):
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=home and os.path.join(home, "bin"))
    if not nvcc or "release 12.8" not in subprocess.check_output([nvcc, "--version"], text=True):
        pytest.skip("there is no CUDA 12.8 toolkit in CUDA_HOME or on PATH")
    real_pypi.env.pop("VIRTUAL_ENV", None)

    options = "--stack unsloth --cuda 12.8 --sm 121 --python 3.12 --exclude-newer 2026-12-01"
    resolved = real_pypi("resolve", *options.split())
    assert resolved.status == 0, resolved
    done = run(real_pypi, "sh", stdin=real_pypi("commands").out)
    assert done.returncode == 0, done.stderr

    venv = real_pypi.folder / ".venv"
    before = snapshot(venv)
    again = real_pypi("sync", "--json")
    assert again.status == 0, again
    [build] = again.json["builds"]
    assert (build["name"], build["verdict"], build["images"]) == ("xformers", "native", ["sm_120"])
    assert snapshot(venv) == before

    program = "import torch, vllm, xformers, xformers.ops; assert xformers._has_cpp_library"
    imported = run(real_pypi, venv / "bin" / "python", "-c", program)
    assert imported.returncode == 0, imported.stderr
