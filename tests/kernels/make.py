"""Compile the fatbins that the tests are built from.

    python tests/kernels/make.py [NVCC]...

Give the nvcc of CUDA 12.8 and of 13.0; with no argument, every nvcc on PATH is used. Each target
comes from the oldest toolkit that knows it, and PTX also from the newest (`.cuda13`). The outputs
are checked in, so the tests need no toolkit.
"""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from os import get_exec_path
from pathlib import Path

HERE = Path(__file__).parent
SMS = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121]
SUFFIXED = ["90a", "101a", *(f"{sm}{kind}" for sm in (100, 103, 110, 120, 121) for kind in "af")]
PLAIN = ["--no-compress"]
ZSTD = ["-Xfatbin=-compress-all", "--compress-mode=size"]
LZ4 = ["-Xfatbin=-compress-all", "--compress-mode=speed"]


def gencode(targets):
    return [f"-gencode=arch=compute_{t.partition('_')[2]},code={t}" for t in targets.split()]


def jobs(compilers):
    """Each output's name, the compilers to try in turn, and their options."""
    newest = compilers[-1:]
    for sm in SMS + SUFFIXED:
        yield f"sm_{sm}", compilers, PLAIN + gencode(f"sm_{sm}")
        yield f"compute_{sm}", compilers, PLAIN + gencode(f"compute_{sm}")
    for target in ("compute_75", "compute_80", "compute_90", "compute_120"):
        yield f"{target}.cuda13", newest, PLAIN + gencode(target)
    for target in ("sm_80", "sm_90", "sm_120", "compute_80"):
        yield f"{target}.zstd", compilers, ZSTD + gencode(target)
    yield "lto_80", compilers, [*PLAIN, "-dc", *gencode("lto_80")]
    yield "multi-lz4", compilers, LZ4 + gencode("sm_75 sm_80 sm_90a compute_80")
    yield "multi-zstd", newest, ZSTD + gencode("sm_80 sm_90 sm_100f sm_120a compute_120")
    yield "multi-shorthand", newest, ["-arch=sm_120a"]


def compile_first(job):
    name, compilers, options = job
    for nvcc in compilers:
        command = [nvcc, "-fatbin", *options, "-o", f"{name}.fatbin", "fill.cu"]
        result = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
        if result.returncode == 0:
            return ""
    return f"{name}: {result.stderr}"


def release(nvcc):
    banner = subprocess.check_output([nvcc, "--version"], text=True)
    return tuple(map(int, re.search(r"release (\d+)\.(\d+)", banner).groups()))


def main():
    on_path = (shutil.which("nvcc", path=folder) for folder in get_exec_path())
    compilers = sorted(set(sys.argv[1:] or filter(None, on_path)), key=release)
    if [release(nvcc)[0] for nvcc in compilers[:1] + compilers[-1:]] != [12, 13]:
        return "give the nvcc of a CUDA 12 toolkit and of a CUDA 13 one"
    with ThreadPoolExecutor(2) as pool:
        return "".join(pool.map(compile_first, jobs(compilers))) or None


if __name__ == "__main__":
    sys.exit(main())
