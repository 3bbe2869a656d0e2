"""Public projects, locked by cwlock and by uv: `python benchmarks/survey.py FOLDER [NAME...]`.

It needs Linux, PyPI, the dev extra and Python 3.8 to 3.12. uv runs the projects' sdists' code.
Each project's locks and output stay under FOLDER, and what is there already is not run again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from measure import CWLOCK

PROJECTS = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())


def kept(path, command):
    """The command's exit status and output."""
    if not path.exists():
        env = os.environ | {"CWLOCK_INDEXES": "pypi"}
        done = subprocess.run(command, cwd=path.parent, env=env, capture_output=True, text=True)
        path.write_text(json.dumps([done.returncode, done.stdout, done.stderr]))
    return json.loads(path.read_text())


def by_uv(folder, project):
    command = [sys.executable, "-m", "uv", "pip", "compile", "requirements.in", "--system-certs"]
    command += ["--python", project["python"], "--python-platform", "x86_64-manylinux_2_35"]
    command += [f"--only-binary={name}" for name in project.get("stubs", ())]
    status, pins, reason = kept(folder / "uv.json", command)
    if not status:
        return str(len(re.findall(r"(?m)^\S+==", pins)))
    if "stubs" in project:
        return "not tried: stubs"
    built = re.search(r"Failed to (?:download and )?build\s+`([\w.-]+)", reason)
    return f"cannot build {built[1]}" if built else "no solution"


def by_cwlock(folder, project):
    command = [*CWLOCK, "resolve", "--json", "--gpu", project["gpu"], "--python", project["python"]]
    status, text, reason = kept(folder / "cwlock.json", [*command, "--glibc", "2.35"])
    if status > 1:
        return f"exit {status}", "", reason.strip().splitlines()[-2]
    answer = json.loads(text)
    worst = "error" if status else "warning"
    found = {}
    for finding in answer["findings"]:
        if finding["severity"] == worst:
            found.setdefault(finding["code"], {})[finding["package"] or "the target"] = None
    said = "; ".join(f"{code}: {', '.join(names)}" for code, names in sorted(found.items()))
    return "refused" if status else str(len(answer["packages"])), answer["target"]["cuda"], said


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(PROJECTS))
    options = parser.parse_args()
    print("| Project | Field | GPU, Python | uv | cwlock | CUDA | Warnings, or errors if refused |")
    print("|---" * 7 + "|")
    for name in options.names:
        project, folder = PROJECTS[name], options.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "requirements.in").write_text("\n".join(project["requires"].split()))
        cells = [name, project["field"], f"{project['gpu']}, {project['python']}"]
        cells += [by_uv(folder, project), *by_cwlock(folder, project)]
        print(f"| {' | '.join(cells)} |", flush=True)
