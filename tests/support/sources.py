"""Sources whose builds take no time, and toolkits whose nvcc only notes how it was called."""

import hashlib
import io
import json
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

from support.answers import publish
from support.locks import HEADERS, fake_torch
from support.wheels import extension, sdist, torch, wheel, zipped

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# It hands out the wheel that lies beside it, once it has called nvcc as an old project would.
BACKEND = """\
import glob, json, os, shutil, subprocess

def build_wheel(folder, config_settings=None, metadata_directory=None):
    [name] = glob.glob("*.whl")
    with open(os.environ["BUILD_LOG"], "a") as log:
        seen = {**os.environ, "wheel": name, "config_settings": config_settings}
        print(json.dumps(seen), file=log)
    if os.path.exists("kernel.cu"):
        nvcc = os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc")
        fixed = ["-gencode", "arch=compute_70,code=sm_70", "-gencode=arch=compute_80,code=sm_80"]
        subprocess.run([nvcc, "-c", "kernel.cu", *fixed], check=True)
    if os.path.exists("before.py"):
        exec(open("before.py").read())
    shutil.copy(name, folder)
    return name
"""
NVCC = """\
#!/bin/sh
case $1 in
--version) echo 'Cuda compilation tools, release {release}, V{release}.1' ;;
--list-gpu-code) printf '%s\\n' sm_80 sm_90 sm_120 ;;
--dryrun) ;;
*) echo "{release} $*" >>"$BUILD_LOG.nvcc" ;;
esac
"""
RECIPE = """
[recipe.{name}]
source-only = true
requires = ["torch"]
syntax = "torch"
env = {{ TORCH_CUDA_ARCH_LIST = "{{arch}}" }}
"""


def project_files(result, tools=(), **more):
    system = f'requires = {list(tools)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": f"[build-system]\n{system}", "backend.py": BACKEND, "setup.py": None}
    return files | {result.filename: result.content} | more


def gpu_source(name="ext", version="1.0", kernels="sm_90 sm_120", requires=("torch",), **more):
    result = extension(name, version, kernels, abi="", requires=requires)
    files = project_files(result, ["torch"], **{"kernel.cu": ""}, **more)
    return sdist(name, version, requires, files)


def pure_source(name="pure", version="1.0", tools=(), **more):
    return sdist(name, version, files=project_files(wheel(name, version), tools, **more))


def gpu_project(cwlock, server, *sources):
    """An index with torch and these sources, each with a recipe, and a machine with their nvcc."""
    for_arm = torch("2.9.0", requires=["headers"], tag="py3-none-manylinux_2_17_aarch64")
    publish(server, HEADERS, fake_torch(), for_arm, *sources)
    cwlock.write("cwlock.toml", "".join(RECIPE.format(name=each.project) for each in sources))
    cwlock.env["BUILD_LOG"] = str(cwlock.folder / "builds.log")
    cwlock.env["CUDA_HOME"] = str(installed_toolkit(cwlock.folder.parent / "cuda"))


def toolkit_files(release="12.8", newest_gcc=99):
    nvcc = NVCC.format(release=release)
    limit = f"#if __GNUC__ > {newest_gcc}\n#error unsupported GNU version\n#endif\n"
    return {"bin/nvcc": nvcc, "bin/ptxas": nvcc, "include/crt/host_config.h": limit}


def installed_toolkit(folder, **options):
    for name, text in toolkit_files(**options).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


def locked_toolkit(server, release="12.8", newest_gcc=99):
    """Serves a toolkit as NVIDIA publishes that release, and returns its table for a lock."""
    files = toolkit_files(release, newest_gcc)
    if release.startswith("12"):
        name, source = f"linux-64/cuda-nvcc-tools-{release}.1-0.conda", "conda-forge"
        header = files.pop("include/crt/host_config.h")
        content = _conda_package(files | {"targets/x86_64-linux/include/crt/host_config.h": header})
        server.put(f"/conda-forge/{name}", content)
    else:
        files = {f"nvidia/cu13/{path}": text for path, text in files.items()}
        dist = wheel("nvidia-cuda-nvcc", f"{release}.1", files=files)
        name, content, source = dist.filename, dist.content, "pypi"
        server.add(dist)
    file = {"name": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    return {"release": release, "source": source, "newest-gcc": newest_gcc, "files": [file]}


def _conda_package(files):
    parts = {"metadata.json": b'{"conda_pkg_format_version": 2}'}
    for part, members in (("info", {"info/index.json": "{}"}), ("pkg", files)):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, text in members.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        parts[f"{part}-package.tar.zst"] = zstd.compress(buffer.getvalue())
    return zipped(parts, zipfile.ZIP_STORED)


def bare_path(cwlock):
    """A PATH that has only Python and the project's own tools, such as uv, and so no compiler."""
    folder = cwlock.folder.parent / "bare"
    if not folder.exists():
        folder.mkdir()
        (folder / "python3").symlink_to(Path(sys.executable).resolve())
    return f"{Path(sys.executable).parent}:{folder}"


def forget_caches(cwlock):
    """Makes it another machine, as far as cwlock's cache and uv's go."""
    for folder in (cwlock.cache, cwlock.folder.parent / "home/.cache"):
        shutil.rmtree(folder, ignore_errors=True)


def nvcc_calls(cwlock):
    log = cwlock.folder / "builds.log.nvcc"
    return log.read_text().splitlines() if log.exists() else []


def record_of(folder, name):
    [path] = folder.glob(f"{name}-*/record.json")
    return path, json.loads(path.read_text())
