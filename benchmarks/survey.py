"""Public projects, locked by cwlock and by uv: `python benchmarks/survey.py FOLDER [NAME...]`.

It needs Linux, PyPI, the dev extra and Python 3.8 to 3.12. uv runs the projects' sdists' code.
Each project's locks and output stay under FOLDER, and what is there already is not run again.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from measure import CWLOCK, megabytes, timed, uv_compile
from uv import find_uv_bin

PROJECTS = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())


class Run(NamedTuple):
    status: int
    out: str
    err: str
    seconds: float
    lock: str
    warm_seconds: float


def kept(path, command, when_warm, **env):
    """With no lock, and with empty caches unless `env` names one.

    If that succeeds, the command is timed three times more, with the arguments `when_warm`.
    """
    lock = path.with_name("pylock.toml")
    if not path.exists():
        lock.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as cache:
            caches = {"CWLOCK_CACHE_DIR": cache, "UV_CACHE_DIR": cache}
            env = os.environ | {"CWLOCK_INDEXES": "pypi"} | caches | env
            done, seconds = timed(command, path.parent, env)
            text = lock.read_text() if lock.exists() else ""
            warm = 0
            if when_warm and not done.returncode:
                again = (timed([*command, *when_warm], path.parent, env) for _ in range(3))
                warm = statistics.median(each for _, each in again)
        path.write_text(
            json.dumps([done.returncode, done.stdout, done.stderr, seconds, text, warm])
        )
    return Run(*json.loads(path.read_text()))


def python_path(version):
    """Found before the clock starts."""
    find = [find_uv_bin(), "python", "find", "--no-python-downloads", "--no-project", version]
    return subprocess.check_output(find, text=True).strip()


def by_uv(folder, project):
    command = uv_compile("requirements.in", python_path(project["python"]))
    command += ["--python-platform", "x86_64-manylinux_2_35"]
    command += [f"--only-binary={name}" for name in project.get("stubs", ())]
    return kept(folder / "uv.json", command, ["--offline"])


def by_cwlock(path, project, when_warm=(), **env):
    command = [*CWLOCK, "resolve", "--json", "--verbose", "--glibc", "2.35"]
    command += ["--gpu", project["gpu"], "--python", project["python"]]
    return kept(path, command, when_warm, **env)


def uvs_cell(run, project):
    if not run.status:
        return str(len(re.findall(r"(?m)^\S+==", run.out)))
    if "stubs" in project:
        return "not tried: stubs"
    built = re.search(r"Failed to (?:download and )?build\s+`([\w.-]+)", run.err)
    return f"cannot build {built[1]}" if built else "no solution"


def cwlocks_cells(run):
    if run.status > 1:
        return f"exit {run.status}", "", run.err.strip().splitlines()[-2]
    answer = json.loads(run.out)
    worst = "error" if run.status else "warning"
    found = {}
    for finding in answer["findings"]:
        if finding["severity"] == worst:
            found.setdefault(finding["code"], {})[finding["package"] or "the target"] = None
    said = "; ".join(f"{code}: {', '.join(names)}" for code, names in sorted(found.items()))
    return "refused" if run.status else str(len(answer["packages"])), answer["target"]["cuda"], said


def summarise(title, pairs):
    sizes = [megabytes(ours.err) for ours, _ in pairs]
    print(f"{title}: a median of {statistics.median(sizes):.0f} MB, at worst {max(sizes):.0f} MB")
    if both := [(ours, uv) for ours, uv in pairs if not (ours.status or uv.status)]:
        cold = [ours.seconds / uv.seconds for ours, uv in both]
        warm = [ours.warm_seconds / uv.warm_seconds for ours, uv in both]
        for what, ratios in (("cold", cold), ("warm", warm)):
            middle, worst = statistics.median(ratios), max(ratios)
            print(f"  {what}, over {len(both)}: {middle:.1f} times uv's time, at worst {worst:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(PROJECTS))
    parser.add_argument("--bare", action="store_true", help="lock each without the catalogue too")
    options = parser.parse_args()
    print(
        "| Project | Field | GPU, Python | uv | cwlock | CUDA | Warnings, or errors if refused ",
        end="",
    )
    print("| MB | Cold | Warm |\n" + "|---" * 10 + "|")
    groups, differing = {}, []
    for name in options.names:
        project, folder = PROJECTS[name], options.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "requirements.in").write_text("\n".join(project["requires"].split()))
        uv = by_uv(folder, project)
        ours = by_cwlock(folder / "cwlock.json", project, ["--upgrade", "--offline"])
        groups.setdefault("Held out" if "held-out" in project else "Catalogued", []).append(
            (ours, uv)
        )
        cells = [name, project["field"], f"{project['gpu']}, {project['python']}"]
        cells += [uvs_cell(uv, project), *cwlocks_cells(ours), f"{megabytes(ours.err):.0f}"]
        cells += [f"{ours.seconds:.1f} : {uv.seconds:.1f}"]
        cells += [f"{ours.warm_seconds:.2f} : {uv.warm_seconds:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        if options.bare:
            env = {
                "CWLOCK_CATALOGUE": "none",
                "CWLOCK_CACHE_DIR": str(options.folder.resolve() / ".cache"),
            }
            bare = by_cwlock(folder / "bare.json", project, **env)
            differing += [name] if (bare.status, bare.lock) != (ours.status, ours.lock) else []
    for title, pairs in groups.items():
        summarise(title, pairs)
    if options.bare:
        print(f"Without the catalogue, another lock: {', '.join(differing) or 'none'}")
