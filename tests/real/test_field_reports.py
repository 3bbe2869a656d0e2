"""Public bug reports and working set-ups, audited on the PyPI wheels that they name."""

import json

import pytest

from support.answers import ask

pytestmark = [pytest.mark.pypi, pytest.mark.heavy]
ARM = "--platform linux-aarch64"
# What each report leaves to be inferred, and the finding that it calls for (model-labelled).
CASES = {
    "torch270-jax0429-b200": ("--sm 100", "jit-toolchain", "jaxlib"),
    "xformers0030-rtx5090": ("--sm 120", "ptx-only", "xformers"),
    "vllm0120-nvfp4-gb10": (f"--sm 121 {ARM}", "partial-kernels", "vllm"),
    "torch280-gtx1050": ("--sm 61 --driver 550", "no-kernel-image", "torch"),
    "vllm091-gtx1080ti": ("--sm 61", "no-kernel-image", "vllm"),
    "vllm0112-fa2-h100": ("--sm 90 --driver 550", "ptx-too-new", "vllm"),
    "vllm0130-h20": ("--sm 90 --driver 560", "ptx-too-new", "vllm"),
    "vllm0160-aarch64-cudart12": (f"--sm 121 {ARM}", "cpu-only", "torch"),
    "torch2121-t4": ("--sm 75 --driver 550", "driver-too-old", "torch"),
    "torch291-gb10-cpu": (f"--sm 121 {ARM}", "cpu-only", "torch"),
    "whisperx332-windows-cpu": ("--sm 89 --platform windows-x86_64", "cpu-only", "torch"),
    "flashattn280-torch260": ("--sm 90", "unverified", "flash-attn"),
    "torchaudio2110-torch280": ("--sm 90", "torch-abi", "torchaudio"),
    "torchcodec0110-torch2100": ("--sm 90", "torch-abi", "torchcodec"),
    "triton350-gb10": (f"--sm 121 {ARM}", "jit-toolchain", "pytorch-triton"),
    "jax0426-rtx5070ti": ("--sm 120", "jit-toolchain", "jaxlib"),
    "uv-vllm013": ("--sm 90", "unverified", "vllm"),
    "torch-nightly-20250311": ("--sm 120", "nightly", "torch"),
    "nccl-cu12-cu13": ("--sm 90", "file-clash", "nvidia-nccl-cu12"),
    "bnb0461-jetson-orin": (f"--sm 87 --cuda 12.6 {ARM}", "platform-mismatch", "bitsandbytes"),
    "ok-bnb0453-rtx50": ("--sm 120 --cuda 12.8 --platform windows-x86_64",),
    "ok-jax062-a100": ("--sm 80 --driver 550",),
    "ok-torch2100-v100": ("--sm 70 --driver 570",),
    "ok-torch241-gtx1050": ("--sm 61 --driver 550",),
    "ok-torch211-tilelang-gb10": (f"--sm 121 --cuda 13.0 {ARM}",),
    "ok-vllm0280-cu129-a100": ("--sm 80 --driver 570",),
}


@pytest.mark.parametrize("name", CASES)
def test_report(real_pypi, shared, name):
    reports = map(json.loads, (shared / "field-reports.jsonl").read_text().splitlines())
    pins = next(report["pins"] for report in reports if report["id"] == name)
    flags, *blame = CASES[name]
    text = "".join(f"{package}=={version}\n" for package, version in pins.items())
    answer = ask(real_pypi, "audit", "-", *flags.split(), stdin=text)
    assert tuple(blame) in answer.codes() if blame else not answer.codes("error"), answer.findings
