"""Compiles the bundles in this folder: `python make.py OLD_BUNDLER`.

It needs no ROCm: only clang-22 and lld-22, and for the first compressed formats the
clang-offload-bundler of LLVM 18, which is OLD_BUNDLER. Libraries are kept gzipped, since most of
one is padding.
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);
extern "C" __attribute__((global)) void fill(int *out) { *out = 1; }
"""
CLANG = ["clang-22", "-x", "hip", "-nogpuinc", "-nogpulib", "-O2", "-c", "fill.hip"]
TWO = ["gfx942", "gfx1100"]
LIBRARIES = {
    "plain": (TWO, []),
    "ccob3": (TWO, ["--offload-compress"]),
    "ccob2": (TWO, ["--offload-compress"]),
    "features": (["gfx90a:xnack+", "gfx942:sramecc+:xnack-", "gfx950:sramecc-"], []),
    "generic": (["gfx11-generic", "gfx9-4-generic"], []),
    "spirv": (["gfx942", "amdgcnspirv"], ["-use-spirv-backend"]),
}


def run(*command, **env):
    subprocess.run(command, check=True, env=os.environ | env)


def keep(name, path):
    (HERE / f"{name}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), mtime=0))


def arches(targets):
    return [f"--offload-arch={target}" for target in targets]


def main(old_bundler):
    Path("fill.hip").write_text(SOURCE)
    for name, (targets, options) in LIBRARIES.items():
        env = {"COMPRESSED_BUNDLE_FORMAT_VERSION": "2"} if name == "ccob2" else {}
        run(*CLANG, "-fPIC", *arches(targets), *options, "-o", "fill.o", **env)
        run("clang-22", "-shared", "-nostdlib", "-fuse-ld=lld", "-s", "fill.o", "-o", "fill.so")
        keep(f"{name}.so", "fill.so")
    for name, options in (("plain", []), ("ccob3", ["--offload-compress"])):
        run(*CLANG, "--target=x86_64-pc-windows-msvc", *arches(TWO), *options, "-o", "fill.obj")
        run("lld-link-22", "/dll", "/noentry", "/force:unresolved", "/Brepro", "fill.obj")
        keep(f"{name}.dll", "fill.dll")
    loose = ["--offload-device-only", "--no-gpu-bundle-output"]
    for target in (*TWO, "gfx90a:xnack+", "gfx11-generic"):
        run(*CLANG, *loose, *arches([target]), "-o", f"{target}.co")
        keep(f"{target.replace(':', '-').replace('+', '-on')}.co", f"{target}.co")
    Path("host").touch()
    ids = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{each}" for each in TWO)]
    inputs = [f"--input={name}" for name in ("host", *(f"{each}.co" for each in TWO))]
    run(old_bundler, "--type=o", f"--targets={','.join(ids)}", *inputs, "--compress", "--output=1")
    keep("ccob1.co", "1")


if __name__ == "__main__":
    bundler = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(bundler)
