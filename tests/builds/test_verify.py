"""`cwlock verify` in real environments. A stand-in for nvidia-smi plays the GPU."""

import os
import sys

import pytest

from support.answers import Answer, publish, resolve
from support.locks import PYTHON
from support.wheels import extension, wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="installs Linux wheels")
NEW = "sm_80 sm_90 sm_120"


def package(name, code="", sms=NEW):
    return extension(name, "1", sms, abi="", requires=(), files={f"{name}/__init__.py": code})


@pytest.fixture
def synced(cwlock, server):
    def sync(*dists):
        publish(server, *dists)
        assert resolve(cwlock, *(d.name for d in dists), "--python", PYTHON, sm="90").status == 0
        result = cwlock("sync")
        assert (result.status, "`cwlock verify`" in result.out) == (0, True), result

    return sync


@pytest.fixture
def verify(cwlock):
    def run(*args, gpu="9.0"):
        smi = cwlock.write("../bin/nvidia-smi", f"#!/bin/sh\necho '{gpu}, 580.95'\n")
        smi.chmod(0o755)
        env = {"PATH": f"{smi.parent}{os.pathsep}{cwlock.env['PATH']}"}
        answer = Answer(cwlock("verify", *args, "--json", env=env))
        answer.steps = {(r["package"], r["step"]): r["status"] for r in answer.json["checks"]}
        return answer

    return run


def probe(cwlock, code):
    cwlock.write("cwlock.toml", f'[[probe]]\npackage = "ours"\nname = "fill"\ncode = """{code}"""')


def test_gpu_packages_are_imported_and_probed(cwlock, synced, verify):
    synced(package("ours", "def fill(): return 1"), wheel("plain", "1"))
    probe(cwlock, "import ours; assert ours.fill() == 1")
    answer = verify()
    assert list(answer.steps) == [("ours", "import"), ("ours", "fill"), ("plain", "import")]
    assert set(answer.steps.values()) == {"passed"}
    assert (answer.findings, cwlock("check").status) == ([], 0)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise RuntimeError('CUDA error: no kernel image is available')", "no code for this GPU"),
        ("raise ImportError('_C.so: undefined symbol: _ZN3c105ErrorC2ESs')", "c10::Error::Error"),
        ("import ctypes; ctypes.CDLL('libcudnn.so.7')", "libcudnn.so.7 cannot be found"),
        ("import os; os.abort()", "signal 6"),
        ("import time; time.sleep(600)", "did not end in 3 s"),
        ("raise ValueError('odd')", "ValueError: odd"),
    ],
)
def test_a_failure_is_given_its_cause(cwlock, synced, verify, failure, cause):
    synced(package("ours"), package("other"))
    probe(cwlock, failure)
    answer = verify("--timeout", "3")
    message = answer.finding("run-failed", "ours")["message"]
    assert (answer.status, cause in message, "the lock says native" in message) == (1, True, True)
    assert answer.steps["other", "import"] == "passed"


def test_without_a_gpu_it_does_the_imports_and_says_so(cwlock, synced, verify):
    driver = "raise ImportError('libcuda.so.1: cannot open shared object file')"
    broken = "import importlib; importlib.import_module(b'absent'.decode())"
    synced(package("ours"), package("driven", driver), package("broken", broken))
    probe(cwlock, "raise SystemExit(1)")
    answer = verify(gpu="")
    if answer.json["gpu"]:
        pytest.skip("this machine has a GPU")
    assert list(answer.steps.values()) == ["failed", "skipped", "passed"]
    assert "only imports" in answer.finding("unverified")["message"]
    assert answer.codes() == {("import-error", "broken")}


def test_a_package_without_a_probe_is_judged_for_this_gpu(cwlock, synced, verify):
    synced(package("ours", sms="sm_80 sm_90"))
    assert verify(gpu="12.0").codes() == {("no-kernel-image", "ours"), ("differs", None)}
    (cwlock.folder / "pylock.toml").unlink()
    assert verify("--venv", ".venv", gpu="12.0").codes() == {("no-kernel-image", "ours")}


def test_bad_input(cwlock):
    for args, phrase in (
        (["--venv", "."], "no Python in"),
        (["--timeout", "0"], "positive"),
        (["--max-download", "-1"], "cannot be negative"),
    ):
        result = cwlock("verify", *args)
        assert (result.status, phrase in result.err) == (2, True)


def test_the_shipped_probes_are_python():
    from cwlock.knowledge import probes
    from cwlock.table import Table

    assert all(compile(each.code, each.name, "exec") for each in probes.probes(Table({}, "")))
