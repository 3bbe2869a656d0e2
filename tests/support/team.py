"""A uv project with a console script and a dev group, and indexes with a torch for each target."""

import re
import sys
import tomllib

from support.answers import pin_runtime, publish
from support.locks import PYTHON, git, run
from support.wheels import torch, wheel

# In the tree, so that the indexes need no build tools.
BACKEND = """\
import os, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    import tomllib

    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    extras = project.get("optional-dependencies", {})
    lines = ["Metadata-Version: 2.1", "Name: demo", "Version: 1"]
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    files = {
        "demo.pth": os.getcwd(),
        "demo-1.dist-info/METADATA": "\\n".join(lines),
        "demo-1.dist-info/entry_points.txt": "[console_scripts]\\ntrain = demo:main",
        "demo-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any",
    }
    files["demo-1.dist-info/RECORD"] = "".join(f"{path},,\\n" for path in files)
    with zipfile.ZipFile(os.path.join(folder, name := "demo-1-py3-none-any.whl"), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name
"""
PROJECT = f"""\
[project]
name = "demo"
version = "1"
requires-python = ">={PYTHON}"
dependencies = [
    "numpy",
    "torch",
    "tqdm",
]
scripts = {{ train = "demo:main" }}

[dependency-groups]
dev = ["pytest"]

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
SETTINGS = f"""
[tool.cwlock]
python = "{PYTHON}"
platform = "linux-x86_64"
groups = ["dev"]

[tool.cwlock.targets]
h100 = {{ gpu = "h100", driver = 570 }}
rtx = {{ gpu = "rtx-5090", driver = 580 }}
cpu = {{ gpu = "none" }}
mac = {{ platform = "macos-arm64" }}
"""
TARGETS = ("h100", "rtx", "cpu", "mac")
LINUX = "; sys_platform == 'linux'"
PLAIN = ("numpy", "tqdm", "pytest", "rich", "scipy")


def release(server, version, number, uploaded, flavours=("12.8", "13.0")):
    """A torch on both indexes, and release `number` of everything else."""
    mac = "py3-none-macosx_14_0_arm64"
    on_pypi = [pin_runtime("13.0") + LINUX]
    dists = [torch(version, "13.0", requires=on_pypi), torch(version, None, (), on_pypi, mac)]
    publish(server, *dists, *(wheel(name, number) for name in PLAIN), uploaded=uploaded)
    server.add_pytorch(torch(f"{version}+cpu", None), "cpu")
    for cuda in flavours:
        server.add(wheel(*pin_runtime(cuda).split("==")))
        label = f"cu{cuda.replace('.', '')}"
        build = torch(f"{version}+{label}", cuda, requires=[pin_runtime(cuda) + LINUX])
        server.add_pytorch(build, label)


def uv_project(cwlock, server):
    """Locked by uv and committed. The indexes have had a release of everything since."""
    cwlock.env["CWLOCK_INDEXES"] = "pypi,pytorch"
    cwlock.env["UV_PYTHON"] = sys._base_executable
    cwlock.env |= {f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")}
    cwlock.env |= {f"GIT_{who}_EMAIL": "test@example.org" for who in ("AUTHOR", "COMMITTER")}
    release(server, "2.13.0", "1", "2026-01-01")
    cwlock.write("pyproject.toml", PROJECT)
    cwlock.write("backend.py", BACKEND)
    cwlock.write(
        "demo.py", "def main():\n    import torch\n    print('trained on', torch.__version__)\n"
    )
    cwlock.write(".gitignore", "__pycache__\n")
    succeed(cwlock, "uv lock")
    git(cwlock.folder, "init", "--quiet", "--initial-branch=main")
    succeed(cwlock, "git add . && git commit -qm start")
    release(server, "2.16.0", "2", "2026-06-01")


def succeed(cwlock, script, **env):
    done = run(cwlock, "sh", "-ec", script, env=env)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def edit(cwlock, name, old, new):
    text = (cwlock.folder / name).read_text()
    assert old in text
    cwlock.write(name, text.replace(old, new))


def with_gpu(cwlock, answer):
    """Puts an nvidia-smi on the runner's PATH. `answer` is as in "9.0, 570.86"."""
    smi = cwlock.folder.parent / "bin" / "nvidia-smi"
    smi.parent.mkdir(exist_ok=True)
    smi.write_text(f"#!/bin/sh\necho '{answer}'\n")
    smi.chmod(0o755)
    cwlock.env["PATH"] = f"{smi.parent}:{cwlock.env['PATH']}"


def uv_versions(cwlock, *options, platform="x86_64-manylinux_2_35"):
    """What `uv sync` would put in an empty environment."""
    command = ["uv", "sync", "--locked", "--dry-run", f"--python-platform={platform}", *options]
    done = run(cwlock, *command, env={"UV_PROJECT_ENVIRONMENT": cwlock.folder.parent / "empty"})
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"(?m)^ \+ (\S+)==(\S+)", done.stderr))


def project_file(cwlock):
    return tomllib.loads((cwlock.folder / "pyproject.toml").read_text())
