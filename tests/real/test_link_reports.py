"""Failures between packages, on the PyPI wheels that public reports name.

What a report leaves out (the GPU, the driver, some versions) and each expectation are
model-labelled.
"""

import json

import pytest

import cwlock
from cwlock.compat.links import undefined
from support.answers import ask, resolve

pytestmark = [pytest.mark.pypi, pytest.mark.heavy]
# The report, its pins and flags, and the package that must get an error or a warning.
FAILURES = {
    "casper-hansen/AutoAWQ#466": ("autoawq-kernels==0.0.6 torch==2.3.0", "", "autoawq-kernels"),
    "casper-hansen/AutoAWQ#298": ("autoawq==0.1.8 torch==2.2.0", "", "autoawq"),
    "neuml/txtai#660": ("autoawq==0.1.5 torch==2.2.0+cu118", "", "autoawq"),
    "pytorch/FBGEMM#2715": ("fbgemm-gpu==0.7.0 torch==2.4.0", "", "fbgemm-gpu"),
    "pytorch/pytorch#119072": ("torch==2.2.0 nvidia-nccl-cu12==2.18.1", "", "torch"),
    "microsoft/onnxruntime#25609": (
        "onnxruntime-gpu==1.22.0 nvidia-cudnn-cu12==9.10.2.21",
        "",
        "onnxruntime-gpu",
    ),
    "stepfun-ai/Step-Audio-EditX#3": (
        "onnxruntime-gpu==1.17.0 torch==2.8.0 numpy==1.26.4",
        "",
        "onnxruntime-gpu",
    ),
    "hacksider/Deep-Live-Cam#412": (
        "onnxruntime-gpu==1.18.0 numpy==2.1.0",
        "--platform windows-x86_64",
        "onnxruntime-gpu",
    ),
    "NVIDIA/cuvs#1794": (
        "nvidia-cusparse-cu12==12.5.10.65 nvidia-nvjitlink-cu12==12.8.93",
        "",
        "nvidia-cusparse-cu12",
    ),
    "RangiLyu/nanodet#547": ("torch==1.13.1 torchaudio==2.1.0", "", "torchaudio"),
    "Comfy-Org/ComfyUI#5289": ("opencv-python==4.8.1.78 numpy==2.1.2", "", "opencv-python"),
}


@pytest.mark.parametrize("report", FAILURES)
def test_a_public_failure(real_pypi, report):
    pins, flags, culprit = FAILURES[report]
    machine = f"--sm 80 --driver 570 --python 3.10 {flags}".split()
    answer = ask(real_pypi, "audit", "-", *machine, stdin=pins.replace(" ", "\n"))
    assert culprit in {package for code, package in answer.codes() if code != "unverified"}


def test_missing_symbols_agree_with_nm(shared):
    """An import that a library of the same wheel defines is no concern of torch's."""
    machine = {"platform": "linux-x86_64", "python": "3.12", "indexes": "pypi"}
    for wheel, libraries in json.loads((shared / "torch-links.json").read_text()).items():
        found = {each.path: each for each in cwlock.inspect(wheel, **machine).facts.libraries}
        for path, cells in libraries.items():
            torches = {v: cwlock.inspect(f"torch=={v}", **machine).facts for v in cells}
            assert {v: len(undefined(found[path], torches[v])) for v in cells} == cells, path


@pytest.mark.parametrize(
    ("asked", "flags", "name", "version"),
    [
        ("sgl-kernel==0.3.21 torch", "--cuda 12.8 --sm 90", "torch", "2.9.1"),
        ("torchtext", "--driver 580 --sm 90", "torch", "2.3.1"),
        ("jax[cuda12]", "--sm 61", "nvidia-cudnn-cu12", "9.10.2.21"),
        ("torch torchaudio==2.11.0", "--sm 90", "torch", "2.14.1"),
    ],
)
def test_links_steer_a_lock(real_pypi, asked, flags, name, version):
    answer = resolve(real_pypi, *asked.split(), *flags.split(), cuda=None, sm=None)
    assert (answer.status, answer.versions[name]) == (0, version)
