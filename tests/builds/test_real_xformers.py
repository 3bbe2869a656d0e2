"""The whole unsloth stack, with the real xformers built for sm_120.

It downloads about 5 GB and compiles for minutes. It needs Python 3.12, g++ and conda-forge:
`pytest -m heavy tests/builds`.
"""

import pytest

from support.locks import run, snapshot

pytestmark = pytest.mark.heavy


def test_sync_installs_the_stack_and_builds_xformers_with_the_locks_toolkit(real_pypi):
    real_pypi.env.pop("VIRTUAL_ENV", None)
    real_pypi.env["CUDA_HOME"] = "/nowhere"

    options = "--stack unsloth --cuda 12.8 --sm 121 --python 3.12 --exclude-newer 2026-12-01"
    resolved = real_pypi("resolve", *options.split())
    assert resolved.status == 0, resolved
    done = real_pypi("sync")
    assert (done.status, "Fetching the lock's CUDA 12.8 toolkit" in done.text) == (0, True), done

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
