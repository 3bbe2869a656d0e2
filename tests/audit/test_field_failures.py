"""Each kind of failure that people report in public, on small stand-ins for their wheels."""

import pytest

from support.answers import ARM, WINDOWS, ask, publish
from support.native import fatbin, library
from support.wheels import extension, sdist, torch, wheel

NEW, OLD = "sm_75 sm_80 sm_90 sm_100 sm_120", "sm_50 sm_60 sm_70 sm_80 sm_90"
SPARK = "--gpu dgx-spark --platform linux-aarch64 --driver 580"


def needing_glibc(version):
    files = {"vllm/_C.so": library(NEW, glibc=version)}
    return wheel("vllm", "0.20.0", files=files, tag="py3-none-manylinux_2_31_x86_64")


def orin_bitsandbytes():
    files = {
        "bitsandbytes/libbitsandbytes_cuda126.so": library(
            fatbin("sm_80 sm_90 compute_80", "8.5"), abi=""
        )
    }
    return wheel("bitsandbytes", "0.46.1", files=files, tag=ARM)


FAILURES = {
    "no-kernel-new-gpu": ([torch("2.5.1", "12.1", OLD)], "--sm 120", "no-kernel-image", "torch"),
    "no-kernel-old-gpu": ([torch("2.8.0", "12.8", NEW)], "--sm 61", "no-kernel-image", "torch"),
    "no-kernel-some-kernels": (
        [extension("natten", "0.21", NEW, "sm_100a")],
        "--sm 103",
        "partial-kernels",
        "natten",
    ),
    "ptx-toolchain": (
        [torch("2.9.0"), extension("vllm", "0.11.2", NEW, "sm_80 compute_80", abi="stable")],
        "--sm 90 --driver 550",
        "ptx-too-new",
        "vllm",
    ),
    "cudart-major-mix": (
        [torch("2.11.0", "12.9"), extension("vllm", "0.21.0", NEW, cuda=13, abi="stable")],
        "--sm 90 --driver 580",
        "cuda-mismatch",
        "vllm",
    ),
    "driver-too-old": (
        [torch("2.12.1", "13.0", NEW)],
        "--sm 75 --cuda 12.4",
        "driver-too-old",
        "torch",
    ),
    "cpu-only-arm": ([torch("2.9.1", None, tag=ARM)], SPARK, "cpu-only", "torch"),
    "cpu-only-windows": (
        [torch("2.6.0", None, tag=WINDOWS)],
        "--sm 89 --platform windows-x86_64",
        "cpu-only",
        "torch",
    ),
    "torch-abi-rule": (
        [torch("2.8.0"), wheel("torchaudio", "2.11.0")],
        "--sm 90",
        "torch-abi",
        "torchaudio",
    ),
    "torch-abi-pin": (
        [torch("2.12.1"), extension("sglang-kernel", "0.4.4", NEW, requires=["torch==2.11.0"])],
        "--sm 90",
        "torch-abi",
        "sglang-kernel",
    ),
    "torch-abi-cxx11": (
        [
            torch("2.6.0", "12.4"),
            wheel("flash-attn", "2.8.0", files={"f.so": library(NEW, cxx11=True)}),
        ],
        "--sm 90",
        "torch-abi",
        "flash-attn",
    ),
    "jit-unknown-sm-triton": (
        [wheel("pytorch-triton", "3.5.0")],
        SPARK,
        "jit-toolchain",
        "pytorch-triton",
    ),
    "jit-unknown-sm-jax": ([wheel("jaxlib", "0.4.26")], "--sm 120", "jit-toolchain", "jaxlib"),
    "backtracking": ([sdist("vllm", "0.1.3")], "--sm 90", "unverified", "vllm"),
    "nightly-vanished": ([torch("2.7.0.dev20250311+cu128")], "--sm 120", "nightly", "torch"),
    "glibc-tag": ([needing_glibc("2.31")], "--sm 89 --glibc 2.28", "unverified", "vllm"),
    "glibc-symbols": ([needing_glibc("2.34")], "--sm 86 --glibc 2.31", "glibc-too-old", "vllm"),
    "file-clobber-nccl": (
        [wheel("nvidia-nccl-cu12", "2.29.3"), wheel("nvidia-nccl-cu13", "2.29.7")],
        "--sm 90",
        "file-clash",
        "nvidia-nccl-cu12",
    ),
    "file-clobber-cupy": (
        [wheel("cupy-cuda12x", "14"), wheel("cupy-cuda13x", "14")],
        "--sm 90",
        "file-clash",
        "cupy-cuda12x",
    ),
    "file-clobber-triton": (
        [
            torch("2.8.0", requires=["pytorch-triton"]),
            wheel("triton", "3.3.0"),
            wheel("pytorch-triton", "3.4.0"),
        ],
        "--sm 90",
        "file-clash",
        "triton",
    ),
    "jetson-vs-server-arm": (
        [orin_bitsandbytes()],
        "--sm 87 --cuda 12.6 --platform linux-aarch64",
        "platform-mismatch",
        "bitsandbytes",
    ),
    "no-deepgemm": ([wheel("deep-gemm", "2.1")], "--sm 120", "missing-feature", "deep-gemm"),
    "gemma-2": (
        [wheel("unsloth", "2025.7"), wheel("flash-attn", "2.5.8")],
        "--sm 90",
        "missing-feature",
        "unsloth",
    ),
}
WORKING = {
    "sm_60 code on sm_61": ([torch("2.4.1", "12.1", OLD)], "--sm 61 --driver 550"),
    "sm_120 code on sm_121": ([torch("2.11.0", "13.0", NEW, tag=ARM)], SPARK),
    "a newer minor than the driver's": ([torch("2.13.0", "12.9", NEW)], "--sm 80 --cuda 12.8"),
    "an older major than the driver's": ([torch("2.10.0", "12.8", NEW)], "--sm 90 --cuda 13.0"),
    "an old flash-attn": ([wheel("flash-attn", "2.5.8")], "--sm 90"),
    "jax": ([wheel("jaxlib", "0.6.2")], "--sm 80 --driver 550"),
}


def audited(cwlock, server, dists, flags):
    publish(server, *dists, uploaded="2026-12-01")
    pins = "".join(f"{dist.name}=={dist.version}\n" for dist in dists)
    return ask(cwlock, "audit", "-", *flags.split(), stdin=pins)


@pytest.mark.parametrize("kind", FAILURES)
def test_failure(cwlock, server, kind):
    dists, flags, *blame = FAILURES[kind]
    answer = audited(cwlock, server, dists, flags)
    assert tuple(blame) in answer.codes(), answer
    assert {package for _, package in answer.codes("error")} <= {blame[1]}


@pytest.mark.parametrize("kind", WORKING)
def test_working(cwlock, server, kind):
    answer = audited(cwlock, server, *WORKING[kind])
    assert (answer.status, answer.codes()) == (0, set())
