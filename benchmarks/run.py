"""Every benchmark: `python benchmarks/run.py [PART...]`.

It needs Linux, PyPI and the dev extra. docs/benchmarks.md has the current figures.
"""

import argparse
import compileall
import contextlib
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from measure import CWLOCK, megabytes, once, row, side_by_side, uv_compile

# The loopback index and the random graphs are the tests' own.
sys.path += [str(Path(__file__).parents[1] / name) for name in ("tests", "tests/solve")]

AS_OF = "2026-12-01"
HEADLINE = f"--stack unsloth --cuda 12.8 --sm 121 --python 3.12 --exclude-newer {AS_OF}".split()
# The bounds that lead uv to cwlock's torch, vllm, unsloth and xformers.
UV_STACK = ["unsloth", "unsloth_zoo", "vllm", "bitsandbytes", "xformers<0.0.36", "torch>=2.8,<2.11"]
UV_TARGET = f"--python-version 3.12 --python-platform x86_64-manylinux_2_35 --exclude-newer {AS_OF}"
UV = [*uv_compile("stack.in"), "-q", *UV_TARGET.split()]
SCANNED = {
    "torch==2.8.0": "manylinux_2_28_x86_64",
    "vllm==0.11.0": "manylinux1_x86_64",
    "tensorflow==2.21.0": "manylinux_2_27_x86_64",
    "nvidia-cudnn-cu12==9.10.2.21": "manylinux_2_27_x86_64",
}
SAVED_ON = "--exclude-newer=2026-03-15"
TORCH_PROJECT = """
[project]
name = "trainer"
version = "1"
requires-python = ">={}"
dependencies = ["torch", "torchvision", "torchaudio", "transformers", "accelerate"]
"""
BOUND_TO_INDEX = """
[[tool.uv.index]]
name = "cu128"
url = "{}/cu128"
explicit = true
exclude-newer = false

[tool.uv.sources]
torch.index = "cu128"
torchvision.index = "cu128"
torchaudio.index = "cu128"
"""
UNKNOWN = [("torch==2.6.0", 75), ("torch==2.10.0", 121), ("torch==2.16.0", 90)]
MODULE = """
import functools
try:
    import optional
except ImportError:
    optional = None

@functools.cache
def setting(name: str, default: int = 0) -> int:
    return default

class Model:
    size = setting("size")

    def forward(self, batch):
        return batch
"""
INFLATE = """
import hashlib, struct, sys, zipfile
from isal import isal_zlib
with open(sys.argv[1], "rb") as file:
    hashlib.file_digest(file, "sha256")
    for member in zipfile.ZipFile(file).infolist():
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        inflater = isal_zlib.decompressobj(-15)
        left = member.compress_size if member.compress_type else 0
        while left:
            left -= len(piece := file.read(min(left, 1 << 18)))
            inflater.decompress(piece)
"""


def cwlock(folder, *args, cache="cache", expected=0, **env):
    env = {"CWLOCK_CACHE_DIR": str(folder / cache), "CWLOCK_INDEXES": "pypi", **env}
    return once([*CWLOCK, *args, "--quiet"], folder, env, expected)


def resolve(folder, runs):
    (folder / "stack.in").write_text("\n".join(UV_STACK))

    def uv(*args):
        return once([*UV, *args], folder, {"UV_CACHE_DIR": str(folder / "uv")})

    def cold(**env):
        shutil.rmtree(folder / "cache", ignore_errors=True)
        (folder / "pylock.toml").unlink(missing_ok=True)
        return cwlock(folder, "resolve", *HEADLINE, **env)

    def uv_cold():
        shutil.rmtree(folder / "uv", ignore_errors=True)
        return uv()

    def with_imports_again():
        shutil.rmtree(folder / "cache" / "imports")
        return cwlock(folder, "resolve", "--upgrade", "--offline")

    by_default = partial(cold, SSL_CERT_FILE=None, SSL_CERT_DIR=None)
    first, with_system_certificates, uv_first = side_by_side(runs, cold, by_default, uv_cold)
    row("Cold resolve", first, uv_first, 1.0)
    row("The same, with SSL_CERT_FILE unset", with_system_certificates, uv_first, 1.0)
    again = side_by_side(runs, with_imports_again, partial(uv, "--offline"))
    row("Warm, but with imports to follow", *again, "-")
    warm, current, offline = side_by_side(
        3 * runs,
        partial(cwlock, folder, "resolve", "--upgrade", "--offline"),
        partial(cwlock, folder, "resolve"),
        partial(uv, "--offline"),
    )
    row("Warm, `--upgrade --offline`", warm, offline, 4)
    row("Resolve with a current lock", current, offline, "-")
    second = partial(cwlock, folder, "resolve", "--upgrade", CWLOCK_SOLVER="resolvelib")
    second()
    offline_too = partial(second, "--offline")
    row("Warm, by resolvelib", *side_by_side(runs, offline_too), warm, "-")
    imports = [sys.executable, "-c", "import argparse,tomllib,hashlib,json"]
    check = side_by_side(
        7 * runs, partial(cwlock, folder, "check"), partial(once, imports, folder, {})
    )
    row("`cwlock check`", *check, 1.7)


def running(folder, runs):
    project = folder / "running"
    project.mkdir()
    cwlock(project, "resolve", "flask", "requests", "rich", "--gpu=none")
    cwlock(project, "sync", UV_SYSTEM_CERTS="1")
    command = partial(once, [*CWLOCK, "run", "true"], project, {})
    row("`cwlock run`", *side_by_side(7 * runs, command, partial(cwlock, project, "check")), 1.5)


def scan(folder, runs):
    caches = (f"cache{number}" for number in itertools.count())

    def ours(wheel):
        return cwlock(folder, "inspect", wheel, cache=next(caches), CWLOCK_CATALOGUE="none")

    download = "-m pip download -q --no-deps --only-binary :all: --python-version 3.12"
    for pin, platform in SCANNED.items():
        once([sys.executable, *download.split(), pin, "--platform", platform], folder, {})
        (wheel,) = map(str, folder.glob("*.whl"))
        baseline = partial(once, [sys.executable, "-c", INFLATE, wheel], folder, {})
        row(f"Scan of {pin}", *side_by_side(runs, partial(ours, wheel), baseline), 1.3)
        os.remove(wheel)


def pytorch(folder, runs):
    """Cold runs with PyTorch's index on. The baseline is uv, with torch bound to that index."""
    import replica

    if not (pages := os.environ.get("PYTORCH_PAGES")):
        print("| PyTorch's index | not run: PYTORCH_PAGES names no saved pages | | | |")
        return

    def project(index, python, is_bound):
        made = Path(tempfile.mkdtemp(dir=folder))
        binding = BOUND_TO_INDEX.format(index.url) if is_bound else ""
        (made / "pyproject.toml").write_text(TORCH_PROJECT.format(python) + binding)
        return made

    def ours(index, python, is_bound):
        index.requests.clear()
        target = ["--gpu=rtx-4090", "--driver=570", f"--python={python}", SAVED_ON]
        env = {"CWLOCK_INDEXES": "pypi,pytorch", "CWLOCK_PYTORCH_URL": index.url}
        return cwlock(project(index, python, is_bound), "resolve", *target, **env)

    def uv(index, python):
        made = project(index, python, is_bound=True)
        target = [f"--python-version={python}", "--python-platform=x86_64-manylinux_2_35", SAVED_ON]
        command = [*uv_compile("pyproject.toml"), "-q", *target]
        return once(command, made, {"UV_CACHE_DIR": str(made / "uv")})

    # The catalogue has no wheels for Python 3.14, just as it has none of the real index's.
    cases = [("index on", "3.12", False), ("torch bound to the index", "3.14", True)]
    with replica.serving(Path(pages)) as index:
        for what, python, is_bound in cases:
            commands = partial(uv, index, python), partial(ours, index, python, is_bound)
            side_by_side(1, *commands)  # This fills the replica's own cache.
            baseline, cost = side_by_side(runs, *commands)
            row(f"PyTorch: {what}, {len(index.requests)} requests", cost, baseline, 2)


def unknown(folder, runs):
    """Wheel data, which is the same in every run. A resolve also reads torch's dependencies."""
    for pin, sm in UNKNOWN:
        sizes = []
        for command in ("matrix", "resolve"):
            project = tempfile.mkdtemp(dir=folder)
            env = {
                "CWLOCK_CATALOGUE": "none",
                "CWLOCK_CACHE_DIR": project,
                "CWLOCK_INDEXES": "pypi",
            }
            done = subprocess.run(
                [*CWLOCK, command, pin, f"--sm={sm}", "--python=3.12", "--verbose"],
                cwd=project,
                env=os.environ | env,
                capture_output=True,
                text=True,
                check=True,
            )
            sizes.append(f"{megabytes(done.stderr):.0f} MB")
        print(f"| {pin}, uncatalogued | {sizes[0]}; {sizes[1]} with its stack | | | 100 MB |")


def serve(shape, size, pipe):
    from support import shapes
    from support.server import Server

    wheels, asked = getattr(shapes, shape)(size)
    with Server() as server:
        for wheel in wheels:
            server.add(wheel)
        pipe.send((f"--index-url={server.url}/simple", asked))
        pipe.recv()


@contextlib.contextmanager
def served(shape, size):
    """From a process of its own: a child's peak memory counts that of the parent it forked from."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(shape, size, theirs), daemon=True).start()
    yield ours.recv()
    ours.send(None)


def growth(folder, runs):
    """Cold runs against an index on loopback, which has `.metadata` files."""

    def ours(*args, settings="", expected=0):
        project = Path(tempfile.mkdtemp(dir=folder))
        (project / "cwlock.toml").write_text(settings)
        return cwlock(project, "resolve", *args, expected=expected)

    def uv(index, asked):
        (folder / "asked.in").write_text("\n".join(asked))
        command = [*uv_compile("asked.in"), "-q", index]
        return once(command, folder, {"UV_CACHE_DIR": tempfile.mkdtemp(dir=folder)})

    for shape, size in itertools.product(("backtracking", "pinned_below"), (300, 3000)):
        with served(shape, size) as (index, asked):
            walk = partial(ours, *asked, "--sm=90", "--cuda=12.8", index)
            row(
                f"{shape}, {size} releases", *side_by_side(runs, walk, partial(uv, index, asked)), 4
            )
    costs = []
    for size in (5, 50):
        with served("disagreeing", size) as (index, settings):
            costs += side_by_side(runs, partial(ours, index, settings=settings))
    row("50 targets that disagree, to 5", *reversed(costs), 10)
    with served("pigeonholes", 13) as (index, asked):
        for solver in ("learning", "resolvelib"):
            cost = ours(*asked, "--sm=90", index, f"--solver={solver}", expected=1)
            print(f"| A hopeless search, by {solver} | {cost.seconds:.1f} s | | | 30 s |")


def lock_a_tree(project, packages, releases):
    """Every tenth package must be walked back through half of its releases."""
    from support.server import Server
    from support.wheels import wheel

    with Server() as server:
        server.add(wheel("base", "1"))
        for number, release in itertools.product(range(packages), range(releases)):
            needs = [f"p{n}>=0" for n in (2 * number + 1, 2 * number + 2) if n < packages]
            late = number % 10 == 9 and release >= releases // 2
            server.add(wheel(f"p{number}", str(release), [*needs, "base>1" if late else "base"]))
        cwlock(
            project, "resolve", "p0", "--sm=90", "--cuda=12.8", f"--index-url={server.url}/simple"
        )


def scale(folder, runs):
    def prepared(packages, releases):
        project = folder / f"{packages}x{releases}"
        project.mkdir()
        # In a process of its own: a child's peak memory counts that of the parent it forked from.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(lock_a_tree, project, packages, releases).result()
        return partial(cwlock, project, "resolve", "--upgrade", "--offline")

    usual, wide, deep = side_by_side(
        runs, prepared(200, 20), prepared(2000, 20), prepared(200, 200)
    )
    row("Ten times the packages", wide, usual, 10)
    row("Ten times the releases", deep, usual, 10)


def lock_modules(project, count):
    """Ten packages, in which each module takes names from two others and from the next package."""
    from support.server import Server
    from support.wheels import wheel

    size = count // 10
    with Server() as server:
        for number in range(10):
            files = {f"p{number}/__init__.py": f"from p{number}.m0 import Model\n"}
            for module in range(size):
                children = [n for n in (2 * module + 1, 2 * module + 2) if n < size]
                lines = [f"from p{number}.m{n} import Model as Base{n}" for n in children]
                lines += [f"from p{number + 1}.m{module} import Model"] if number < 9 else []
                files[f"p{number}/m{module}.py"] = "\n".join([*lines, MODULE])
            needs = [f"p{number + 1}"] if number < 9 else []
            server.add(wheel(f"p{number}", "1", needs, files=files))
        cwlock(project, "resolve", "p0", "--gpu=none", f"--index-url={server.url}/simple")


def modules(folder, runs):
    def prepared(count):
        project = folder / str(count)
        project.mkdir()
        with ProcessPoolExecutor(1) as pool:
            pool.submit(lock_modules, project, count).result()
        return partial(following_imports, project)

    def following_imports(project):
        shutil.rmtree(project / "cache" / "imports")
        return cwlock(project, "resolve", "--upgrade", "--offline")

    usual, large = side_by_side(runs, prepared(3000), prepared(30000))
    row("Imports of 30,000 modules, to 3,000", large, usual, 10)


def solvers(folder, runs):
    import against_resolvelib

    against_resolvelib.report()


if __name__ == "__main__":
    every = (resolve, running, scan, pytorch, unknown, growth, scale, modules, solvers)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    # As an installer would; PYTHONDONTWRITEBYTECODE would leave it to every run.
    compileall.compile_dir(Path(__file__).parents[1] / "resolver", quiet=1)
    print("| What | cwlock | Baseline | Ratio | Goal |\n|---|---|---|---|---|")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), options.runs)
