"""Writes indexes/cwlock_indexes/toolkits.toml: the files of a small toolkit for each CUDA release.

Run it on Linux x86_64, in the project's environment, with g++ on PATH. It downloads each toolkit,
and lists only those that compile and link a kernel.
"""

import asyncio
import datetime
import subprocess
import tempfile
from pathlib import Path

import distlib.index
import httpx
import rattler
from packaging.utils import parse_wheel_filename

from cwlock import data
from cwlock.builds import toolkit_store
from cwlock.builds.toolkit import Toolkit
from cwlock.lock.model import LockedToolkit
from cwlock.target.hardware import SHIPPED

WHEELS = ("cuda-nvcc", "cuda-crt", "cuda-cccl", "cuda-runtime", "nvvm")
CONDA_PACKAGES = ("cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-cudart-dev")
KERNEL = """\
#include <cub/block/block_reduce.cuh>
__global__ void sum(int *x) { *x = cub::BlockReduce<int, 32>().Sum(*x); }
int main() { sum<<<1, 32>>>(nullptr); }
"""
HEADER = '''\
# The smallest toolkit that compiles, for each platform and CUDA release. scripts/toolkits.py
# writes this file, and a lock copies the rows that it needs.
#
# source      pypi for NVIDIA's wheels, or conda-forge. CUDA 12's wheels have no nvcc
# newest-gcc  the newest GCC that its include/crt/host_config.h accepts

source = """PyPI's pages and conda-forge's repodata. Each toolkit for x86_64 has compiled and \\
linked a kernel; those for aarch64 are the same releases of the same wheels."""
checked = {today}
'''


def release_of(version):
    """CCCL's later wheels put its own version after CUDA's major: 13.3.4.2.1 is for CUDA 13.4."""
    numbers = version.release
    return (numbers[0], numbers[2]) if len(numbers) == 5 else numbers[:2]


def wheels(release, machine):
    """The newest wheel of each part of a release, as (name, url, size, sha256)."""
    simple = distlib.index.DEFAULT_INDEX.rpartition("/")[0] + "/simple"
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    files = []
    for name in WHEELS:
        page = httpx.get(f"{simple}/nvidia-{name}/", headers=accept, follow_redirects=True)
        by_version = {
            parse_wheel_filename(file["filename"])[1]: file
            for file in page.raise_for_status().json()["files"]
            if file["filename"].endswith(f"_{machine}.whl") and not file.get("yanked")
        }
        file = by_version[max(each for each in by_version if release_of(each) == release)]
        url = str(page.url.join(file["url"]))
        files.append((file["filename"], url, file["size"], file["hashes"]["sha256"]))
    return files


def conda_packages(release):
    """The CUDA packages of a release. The system's own libgcc serves them."""
    solving = rattler.solve(
        ["conda-forge"],
        [*CONDA_PACKAGES, f"cuda-version={release}"],
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    return sorted(
        (f"{each.subdir}/{each.file_name}", each.url, each.size, each.sha256.hex())
        for each in asyncio.run(solving)
        if each.file_name.startswith("cuda-") and not each.file_name.startswith("cuda-version")
    )


def newest_gcc(release, source, files):
    """Tries the toolkit, and returns the limit in its headers."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, paths = Path(scratch), []
        for name, url, _, _ in files:
            paths.append(folder / Path(name).name)
            paths[-1].write_bytes(httpx.get(url, follow_redirects=True, timeout=120).content)
        home = str(folder / "home")
        toolkit_store.unpack(LockedToolkit(release, source, 0, ()), list(map(str, paths)), home)
        toolkit = Toolkit.of_nvcc(f"{home}/bin/nvcc")
        (folder / "sum.cu").write_text(KERNEL)
        subprocess.run([toolkit.nvcc, "-arch=sm_80", "sum.cu"], cwd=folder, check=True)
        return toolkit.newest_gcc


def row(platform, release, source, gcc, files):
    lines = [
        f'    {{ name = "{name}", size = {size}, sha256 = "{sha256}" }},\n'
        for name, _, size, sha256 in files
    ]
    return (
        f'\n[[{platform}]]\nrelease = "{release}"\nsource = "{source}"\nnewest-gcc = {gcc}\n'
        f"files = [\n{''.join(lines)}]\n"
    )


def main():
    rows, flavours = [], SHIPPED.toolkits.flavours
    newer = [each.cuda for each in SHIPPED.toolkits.all if each.cuda > flavours[-1]]
    for release in (each for each in (*flavours, *newer) if each.major >= 12):
        source = "conda-forge" if release.major == 12 else "pypi"
        files = wheels(release, "x86_64") if source == "pypi" else conda_packages(release)
        gcc = newest_gcc(release, source, files)
        print(f"CUDA {release}: {sum(file[2] for file in files) / 1e6:.0f} MB, up to GCC {gcc}")
        rows.append(row("linux-x86_64", release, source, gcc, files))
        if source == "pypi":
            rows.append(row("linux-aarch64", release, source, gcc, wheels(release, "aarch64")))
    text = HEADER.format(today=datetime.date.today()) + "".join(rows)
    Path(data.path("toolkits.toml")).write_text(text)


if __name__ == "__main__":
    main()
