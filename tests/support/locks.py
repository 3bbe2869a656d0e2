"""Locks written by hand, and a CUDA extension small enough to build in a test."""

import json
import re
import shutil
import subprocess
import sys

import tomlkit
from packaging.version import Version

from cwlock.compat.judge import Judge
from cwlock.dotted import Dotted
from cwlock.knowledge.base import Knowledge
from cwlock.lock import document
from cwlock.target.model import Nvidia, Target
from cwlock.target.spec import TargetSpec
from support.wheels import sdist, torch, wheel

KNOWLEDGE = Knowledge()
PYTHON = "{}.{}".format(*sys.version_info)

# An in-tree backend that stands for torch's: it imports torch, and obeys TORCH_CUDA_ARCH_LIST.
BACKEND = """\
import json, os, subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    import torch

    with open(os.environ["BUILD_LOG"], "a") as log:
        print(json.dumps({**os.environ, "torch": torch.__version__}), file=log)
    print("compiling the kernel")
    arches = os.environ.get("FORCED_ARCH") or os.environ["TORCH_CUDA_ARCH_LIST"]
    name = "ext-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        if arches != "none":
            sms = [arch.replace(".", "") for arch in arches.split(";")]
            flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
            nvcc = os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc")
            common = ["-shared", "-Xcompiler=-fPIC", "-o", "_C.so", "kernel.cu"]
            subprocess.run([nvcc, *flags, *common], check=True)
            wheel.write("_C.so", "ext/_C.so")
        wheel.writestr("ext/__init__.py", "")
        wheel.write("PKG-INFO", "ext-1.0.dist-info/METADATA")
        tags = "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n"
        wheel.writestr("ext-1.0.dist-info/WHEEL", tags)
        paths = [*wheel.namelist(), "ext-1.0.dist-info/RECORD"]
        wheel.writestr(paths[-1], "".join(f"{path},,\\n" for path in paths))
    return name
"""
FILES = {
    "pyproject.toml": '[build-system]\nrequires = ["torch"]\n'
    'build-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "kernel.cu": "#include <cublas_stub.h>\n__global__ void fill(float *x) { *x = ONE; }\n",
    "setup.py": None,
}
EXT = sdist("ext", "1.0", ["torch"], FILES)
# Like the real extensions, the kernel needs a header that only one of NVIDIA's wheels has.
HEADERS = wheel("headers", "1.0", files={"nvidia/cublas/include/cublas_stub.h": "#define ONE 1\n"})


def nvcc_release():
    if nvcc := shutil.which("nvcc"):
        banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
        return re.search(r"release (\d+\.\d+)", banner)[1]
    return None


def fake_torch(version="2.9.0", cuda="12.8"):
    return torch(version, cuda, requires=["headers"], tag="py3-none-any")


def target(sm=120, cuda="12.8", platform="linux-x86_64"):
    sms = sm if isinstance(sm, tuple) else (sm,)
    host = TargetSpec.parse({"platform": platform, "glibc": "2.35", "python": PYTHON}).host()
    return Target(host, Nvidia(sms, Dotted.parse(cuda), 580))


def _file(dist, url):
    return {"url": url, "hashes": {"sha256": dist.sha256}}


def wheel_row(dist, url, source="pypi", needs=(), **fields):
    return {
        "name": dist.project,
        "version": dist.version,
        **fields,
        "wheels": [{"name": dist.filename, **_file(dist, url)}],
        "tool": {"cwlock": {"verdict": "none", "source": source, "needs": list(needs)}},
    }


def build_row(target, url=None, vcs=None):
    recipe = KNOWLEDGE.recipes.general(is_extension=True, has_cuda=True)._replace(is_general=False)
    build = Judge(target, KNOWLEDGE).device.plan(recipe, Version("2.9"))
    env = {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": build.arch}
    plan = {"arch": build.arch, "sms": list(build.sms), "requires": ["torch"], "env": env}
    plan |= {"jobs": "MAX_JOBS", "job-gb": 4}
    evidence = {"version": "1.0", "verdict": build.verdict, "action": "build", "needs": ["torch"]}
    source = "git" if vcs else "pypi"
    return {
        "name": "ext",
        "marker": "'build-ext' in dependency_groups",
        **({"vcs": vcs} if vcs else {"archive": _file(EXT, url)}),
        "tool": {"cwlock": {**evidence, "source": source, "build": plan}},
    }


def stack(server, target, torch_version="2.9.0"):
    """The rows of torch, the wheel that it needs, and the extension to build."""
    framework = fake_torch(torch_version, str(target.device.cuda))
    return [
        build_row(target, server.add(EXT)),
        wheel_row(HEADERS, server.add(HEADERS)),
        wheel_row(framework, server.add(framework), needs=["headers"]),
    ]


def write_lock(runner, rows, target, name="pylock.toml", **tool):
    content = {
        "lock-version": "1.0",
        "created-by": "cwlock",
        "dependency-groups": [f"build-{row['name']}" for row in rows if "marker" in row],
        "default-groups": [],
        "packages": rows,
        "tool": {"cwlock": {"format": 1, "target": target.to_json(), **tool}},
    }
    return document.read(str(runner.write(name, tomlkit.dumps(content))))


def run(runner, *command, stdin="", env=None):
    """Any program, in the runner's project and environment."""
    merged = {**runner.env, "BUILD_LOG": runner.folder / "builds.log", **(env or {})}
    return subprocess.run(
        list(map(str, command)),
        cwd=runner.folder,
        env={key: str(value) for key, value in merged.items() if value is not None},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=runner.timeout,
    )


def builds(runner):
    """What each run of the extension's backend saw."""
    log = runner.folder / "builds.log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def installed(venv):
    stems = (path.stem for path in venv.glob("lib/*/site-packages/*.dist-info"))
    return dict(stem.split("-") for stem in stems)


def snapshot(venv):
    return {path: path.lstat().st_mtime_ns for path in venv.rglob("*") if path.is_file()}


def commit(folder, files):
    """Commits the files to a repository in `folder`, on branch main, and returns the commit."""
    for path, text in files.items():
        if text is not None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message=files")
    return git(folder, "rev-parse", "HEAD")


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", f"--git-dir={folder}/.git", f"--work-tree={folder}", *identity, *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()
