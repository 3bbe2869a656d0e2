"""cwlock's verdicts against the real driver's loader. Skipped without an NVIDIA GPU."""

import ctypes
import sys

import pytest

from cwlock.binary.library import FactsBuilder
from cwlock.target.hardware import SHIPPED
from cwlock.target.spec import TargetSpec
from support import scanning
from support.native import KERNELS, compiled, fatbin

NO_BINARY_FOR_GPU, UNSUPPORTED_PTX_VERSION = 209, 222

# Every output of nvcc as it stands: native, same major, a, f, PTX, zstd, LTO, other GPUs.
CASES = {path.stem: compiled(path.stem) for path in sorted(KERNELS.glob("*.fatbin"))}
CASES |= {
    targets: fatbin(targets, ptx=None)
    for targets in ("sm_50 compute_50", "sm_80 compute_80", "sm_100 sm_120", "sm_90a compute_75")
}
TOO_NEW = fatbin("compute_75", ptx="9.9")
CASES["ptx-too-new"] = TOO_NEW
CASES["native-beside-ptx-too-new"] = fatbin("sm_75 sm_80 sm_90 sm_100 sm_120 compute_75", ptx="9.9")


@pytest.fixture(scope="module")
def driver():
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        pytest.skip("no NVIDIA driver")
    context = ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        pytest.skip("no NVIDIA GPU")
    assert cuda.cuCtxSetCurrent(context) == 0
    yield cuda
    cuda.cuDevicePrimaryCtxRelease_v2(0)


@pytest.fixture(scope="module")
def sm(driver):
    major, minor = ctypes.c_int(), ctypes.c_int()
    assert driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0) == 0
    assert driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0) == 0
    return major.value * 10 + minor.value


@pytest.fixture(scope="module")
def target(sm):
    return TargetSpec(auto=True).detected(SHIPPED)._replace(sms=(sm,)).targets()[0]


def load(driver, content):
    """The driver's status. Asking for the kernel defeats lazy loading."""
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    status = driver.cuModuleLoadData(ctypes.byref(module), content)
    if status == 0:
        status = driver.cuModuleGetFunction(ctypes.byref(function), module, b"fill")
        driver.cuModuleUnload(module)
    return status


def judged(content, target):
    builder = FactsBuilder()
    builder.add("probe/kernels.fatbin", len(content), iter([content]))
    return scanning.judged("probe", builder.facts(), target)


@pytest.mark.parametrize("name", CASES)
def test_what_cwlock_accepts_is_what_the_driver_loads(driver, target, name):
    verdict = judged(CASES[name], target).verdict
    expected = [0] if verdict in ("native", "jit") else [NO_BINARY_FOR_GPU, UNSUPPORTED_PTX_VERSION]
    assert load(driver, CASES[name]) in expected, verdict
    if name.startswith("compute_"):
        assert verdict != "native"
    elif "compute_" not in name and name.startswith("sm_"):
        assert verdict != "jit"


def test_ptx_from_the_future_is_refused_for_that_reason(driver, target):
    if target.device.sms[0] < 75:
        pytest.skip("this GPU is older than the PTX")
    assert load(driver, TOO_NEW) == UNSUPPORTED_PTX_VERSION
    assert "ptx-too-new" in [finding.code for finding in judged(TOO_NEW, target).findings]


def test_gpu_auto_sees_this_gpu(sm):
    assert sm in TargetSpec(auto=True).detected(SHIPPED).sms
