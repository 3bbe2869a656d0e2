"""Do the locks import? `python benchmarks/imports.py FOLDER [NAME...]`.

Each case of imports.toml is locked by uv and by cwlock. The pins are installed, and the case's
module is imported. It needs Linux, PyPI, the dev extra and Python 3.11, and no GPU. It runs the
packages' code. Locks and results stay under FOLDER, and what is there already is not run again.
"""

import argparse
import csv
import fcntl
import functools
import hashlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from measure import CWLOCK, uv_compile
from survey import python_path
from uv import find_uv_bin

PYTHON = "3.11"
TOOLS = ("uv", "cwlock")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "BENTOML_DO_NOT_TRACK": "True",
    "YOLO_OFFLINE": "True",
    "YOLO_AUTOINSTALL": "False",
    "DO_NOT_TRACK": "1",
}
# Leaving at once skips the teardown, which takes seconds with torch loaded.
IMPORT = "import importlib, os, sys; importlib.import_module(sys.argv[1]); os._exit(0)"


class Case(NamedTuple):
    requirements: tuple[str, ...]
    module: str

    def __str__(self):
        return " ".join(self.requirements)

    @property
    def name(self):
        return re.match(r"[\w.-]+", self.requirements[0])[0]

    @property
    def folder_name(self):
        return re.sub(r"[^\w.=+-]", "_", "+".join([*self.requirements, self.module]))


class Lock(NamedTuple):
    """`error` is empty unless the tool refused, or wrote a lock that it calls faulty."""

    pins: list[str]
    error: str
    import_notes: list[str]
    seconds: float


class Outcome(NamedTuple):
    """The state is "imports", "fails", "no lock", "not installed", "timed out" or "not run"."""

    state: str
    error: str = ""


def listed_cases(held_out):
    packages = tomllib.loads(Path(__file__).with_name("imports.toml").read_text())
    return [
        Case((f"{name}=={version}", *package.get("companions", ())), package["module"])
        for name, package in packages.items()
        if package.get("held-out", False) == held_out
        for version in package["releases"].values()
    ]


def cases_in(path):
    return [Case(tuple(c["requirements"]), c["module"]) for c in json.loads(path.read_text())]


def last_error(text):
    """The exception that ends a traceback, or else the last line."""
    lines = [line for line in text.rpartition("Traceback (most")[2].splitlines() if line.strip()]
    raised = [n for n, line in enumerate(lines) if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return " ".join(" ".join(lines[raised[0] :] if raised else lines[-1:]).split())[:300]


def save(path, value):
    """Another run may be reading the folder, so a file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value, indent=1))
    draft.replace(path)


@contextmanager
def exclusive(path, wait=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@functools.cache
def interpreter():
    return python_path(PYTHON)


@functools.cache
def without_network():
    """The prefix of a command that takes its network away, if this machine allows that."""
    for prefix in (["unshare", "-n"], ["unshare", "-rn"]) if shutil.which("unshare") else ():
        if not subprocess.run([*prefix, "true"], capture_output=True).returncode:
            return prefix
    print("unshare is not available, so the imports can reach the network.", file=sys.stderr)
    return []


def lock_command(tool, case):
    if tool == "uv":
        platform = ["--python-platform", "x86_64-manylinux_2_35"]
        return [*uv_compile("requirements.in", interpreter()), *platform, "--no-config"]
    target = ["--gpu", "h100", "--driver", "595", "--python", PYTHON]
    return [*CWLOCK, "resolve", *case.requirements, "--import", case.module, *target, "--json"]


def read_lock(tool, run):
    status, out, err, seconds = run["status"], run["out"], run["err"], run["seconds"]
    if tool == "uv" or not out.startswith("{"):
        error = f"exit {status}: {' '.join(err.split())[-300:]}" if status else ""
        return Lock(sorted(re.findall(r"(?m)^\S+==\S+", out)), error, [], seconds)
    answer = json.loads(out)
    errors, notes = [], []
    for finding in answer["findings"]:
        message = " ".join(finding["message"].split())
        if finding["severity"] == "error":
            errors.append(f"{finding['code']}: {message}")
        elif finding["code"] == "undeclared-dependency" or (
            finding["code"] == "held-back" and re.search(" (uses|imports) ", message)
        ):
            notes.append(message)
    pins = sorted(f"{package['name']}=={package['version']}" for package in answer["packages"])
    return Lock(pins, errors[0] if errors else f"exit {status}" if status else "", notes, seconds)


class Worker:
    """One environment, which is changed from each lock to the next."""

    def __init__(self, folder, bytecode):
        self.folder, self.bytecode = folder, bytecode
        self.python = folder / "venv/bin/python"
        self.site = folder / f"venv/lib/python{PYTHON}/site-packages"

    def files(self):
        for record in sorted(self.site.glob("*.dist-info/RECORD")):
            with record.open(newline="") as rows:
                yield from ((row[0], record.parent.stem) for row in csv.reader(rows) if row)

    def install(self, pins):
        uv, listing = find_uv_bin(), self.folder / "pins.txt"
        options = ["--quiet", "--no-config", "--system-certs", "--no-python-downloads"]
        # Removing one of two packages that share a file, as OpenCV's builds do, breaks the other.
        paths = [path for path, _ in self.files()]
        reusable = self.folder / "installed"
        if not reusable.exists() or len(set(paths)) < len(paths):
            make = [uv, "venv", "--clear", "--no-project", "--python", interpreter(), *options]
            subprocess.run([*make, self.folder / "venv"], check=True)
        reusable.unlink(missing_ok=True)
        listing.write_text("\n".join(pins))
        sync = [uv, "pip", "sync", listing, "--python", self.python, "--link-mode", "hardlink"]
        done = subprocess.run([*sync, *options], capture_output=True, text=True)
        if not done.returncode:
            reusable.touch()
        return done

    def link_bytecode(self):
        """Python keeps bytecode by path. These links give each release its own, for all workers."""
        mirror = self.folder / "pycache" / self.site.relative_to("/")
        shutil.rmtree(mirror, ignore_errors=True)
        mirror.mkdir(parents=True)
        owners = {}
        for path, release in self.files():
            if path.endswith(".py") and "/" in path and not path.startswith(".."):
                owners.setdefault(path.partition("/")[0], set()).add(release)
        for top, releases in owners.items():
            kept = self.bytecode / "+".join(sorted(releases))[:200] / top
            kept.mkdir(parents=True, exist_ok=True)
            (mirror / top).symlink_to(kept)

    def try_import(self, pins, module, timeout):
        """The outcome, and all that was printed on the way to it."""
        installed = self.install(pins)
        if installed.returncode:
            error = " ".join(installed.stderr.split())[:300]
            return Outcome("not installed", error), installed.stderr
        self.link_bytecode()
        home = self.folder / "home"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        env = OFFLINE | {
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PATH": f"{self.python.parent}{os.pathsep}{os.defpath}",
            "PYTHONPYCACHEPREFIX": str(self.folder / "pycache"),
            "NUMBA_CACHE_DIR": str(self.folder / "numba"),
            "OMP_NUM_THREADS": "1",
        }
        command = [*without_network(), self.python, "-c", IMPORT, module]
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
        try:
            done = subprocess.run(command, cwd=home, env=env, timeout=timeout, **streams)
        except subprocess.TimeoutExpired:
            return Outcome("timed out", f"no answer in {timeout} seconds"), ""
        if done.returncode:
            return Outcome(
                "fails", last_error(done.stderr) or f"exit {done.returncode}"
            ), done.stderr
        return Outcome("imports"), done.stderr


class Survey:
    def __init__(self, options):
        self.options, self.folder = options, options.folder.resolve()

    def lock_folder(self, tool, case):
        return self.folder / "locks" / tool / case.folder_name

    def result_path(self, pins, module):
        digest = hashlib.sha256(json.dumps([pins, module]).encode()).hexdigest()
        return self.folder / "results" / f"{module}-{digest[:16]}.json"

    def kept_lock(self, tool, case):
        path = self.lock_folder(tool, case) / "run.json"
        return read_lock(tool, json.loads(path.read_text())) if path.exists() else None

    def outcome(self, tool, case):
        lock = self.kept_lock(tool, case)
        if lock and lock.error:
            return Outcome("no lock", lock.error)
        if not lock or not (path := self.result_path(lock.pins, case.module)).exists():
            return Outcome("not run")
        result = json.loads(path.read_text())
        return Outcome(result["state"], result["error"])

    def lock(self, tool, case):
        folder = self.lock_folder(tool, case)
        with exclusive(self.folder / "busy" / f"{tool}-{case.folder_name}"):
            if not (folder / "run.json").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                if tool == "uv":
                    (folder / "requirements.in").write_text("\n".join(case.requirements))
                began = time.perf_counter()
                command = lock_command(tool, case)
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                run = {"status": done.returncode, "out": done.stdout, "err": done.stderr}
                save(folder / "run.json", run | {"seconds": time.perf_counter() - began})
            return self.kept_lock(tool, case)

    @contextmanager
    def worker(self):
        """The first environment that no other thread or run is using."""
        for number in itertools.count():
            folder = self.folder / "workers" / str(number)
            try:
                with exclusive(folder / "busy", wait=False):
                    yield Worker(folder, self.folder / "bytecode")
                return
            except BlockingIOError:
                continue

    def try_import(self, pins, module):
        path = self.result_path(pins, module)
        with exclusive(self.folder / "busy" / path.stem):
            if path.exists():
                return
            if shutil.disk_usage(self.folder).free < self.options.keep_free * 2**30:
                print(f"Under {self.options.keep_free} GB are free: skipped.", file=sys.stderr)
                return
            began = time.perf_counter()
            with self.worker() as worker:
                outcome, output = worker.try_import(pins, module, self.options.timeout)
            details = {"pins": pins, "output": output[-20_000:]}
            save(path, outcome._asdict() | details | {"seconds": time.perf_counter() - began})

    def forget(self, tool, case):
        """Throws away what the flags ask to have done again."""
        state = self.outcome(tool, case).state
        if self.options.retry and state in ("not installed", "timed out"):
            self.result_path(self.kept_lock(tool, case).pins, case.module).unlink()
        if (self.options.relock and tool == "cwlock") or (
            self.options.retry and state == "no lock"
        ):
            shutil.rmtree(self.lock_folder(tool, case), ignore_errors=True)

    def run(self, tools, case):
        for tool in tools:
            began = time.perf_counter()
            lock = self.lock(tool, case)
            if not (lock.error or self.options.lock_only):
                self.try_import(lock.pins, case.module)
            said = " ".join(self.outcome(tool, case)).strip()
            print(f"{case}, {tool}, {time.perf_counter() - began:.0f} s: {said}", file=sys.stderr)


def section(title, lines):
    print(f"\n### {title}: {len(lines)}")
    if lines:
        print("", *(f"- {line}" for line in lines), sep="\n")


def differences(theirs, ours):
    uv, cwlock = (dict(pin.split("==") for pin in lock.pins) for lock in (theirs, ours))
    return ", ".join(
        f"{name} {uv.get(name, 'absent')} → {cwlock.get(name, 'absent')}"
        for name in sorted(uv | cwlock)
        if uv.get(name) != cwlock.get(name)
    )


def compare(survey, cases):
    """What cwlock did in the cases where uv's lock imports."""
    worse, held, other = [], [], []
    for case in cases:
        if survey.outcome("uv", case).state != "imports":
            continue
        outcome, ours = survey.outcome("cwlock", case), survey.kept_lock("cwlock", case)
        if outcome.state not in ("imports", "not run"):
            worse.append(f"`{case}`: {outcome.state}: {outcome.error}")
        if not ours or ours.error:
            continue
        changes = differences(survey.kept_lock("uv", case), ours)
        if ours.import_notes:
            held.append(f"`{case}`: {'; '.join(ours.import_notes)} ({changes or 'the same pins'})")
        elif changes:
            other.append(f"`{case}`: {changes}")
    section("Imports with uv's pins, and not with cwlock's", worse)
    section("uv's lock imports, yet cwlock held back or added a package for imports' sake", held)
    section("uv's lock imports, and cwlock's pins differ for another reason", other)


def report(survey, title, tools, cases):
    """A release that was the newest on several dates counts once for each."""
    states = ["imports", "fails", "no lock", "not installed", "timed out", "not run"]
    print(f"## {title}\n\n{len(cases)} cases, of which {len(set(cases))} are distinct.\n")
    print(
        f"| Locked by | {' | '.join(map(str.capitalize, states))} |\n{'|---' * (len(states) + 1)}|"
    )
    for tool in tools:
        found = [survey.outcome(tool, case).state for case in cases]
        cells = [str(found.count(state)) for state in states]
        cells[0] += f" ({found.count('imports') / len(cases):.0%})"
        print(f"| {tool} | {' | '.join(cells)} |")
    if tools == TOOLS:
        compare(survey, cases)
    for tool in reversed(tools):
        refused, failing = [], []
        for case in cases:
            state, error = survey.outcome(tool, case)
            if state == "no lock":
                refused.append(f"`{case}`: {error}")
            elif state not in ("imports", "not run"):
                failing.append(f"`{case}`, `import {case.module}`: {state}: {error}")
        section(f"Refused by {tool}, or locked with an error", refused)
        section(f"Locked by {tool}, and does not import", failing)
    print(flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("names", nargs="*", help="only these packages, or these pins such as peft==0.9.0")
    add("--main", action="store_true", help="the main set, which is the default")
    add("--held-out", action="store_true", help="the held-out third")
    add("--cases", type=Path, help='a JSON list of {"requirements": [...], "module": "..."}')
    add("--only", choices=TOOLS, help="leave the other tool out")
    add("--lock-only", action="store_true", help="install and import nothing")
    add("--report-only", action="store_true", help="report what FOLDER holds, and run nothing")
    add("--relock", action="store_true", help="throw away cwlock's locks of these cases first")
    add("--retry", action="store_true", help="repeat failed locks and installs, and time-outs")
    add("--jobs", type=int, default=1, help="cases at a time, each in its own environment")
    add("--timeout", type=int, default=600, metavar="SECONDS", help="the limit for one import")
    add("--keep-free", type=int, default=25, metavar="GB", help="install nothing below this")
    return parser.parse_intermixed_args()


def chosen_sets(options):
    sets = {}
    if options.cases:
        sets[options.cases.name] = cases_in(options.cases)
    if options.main or not (options.cases or options.held_out):
        sets["The main set"] = listed_cases(held_out=False)
    if options.held_out:
        sets["The held-out third"] = listed_cases(held_out=True)
    if not options.names:
        return sets
    known = {n for cases in sets.values() for c in cases for n in (c.name, c.requirements[0])}
    if unknown := set(options.names) - known:
        raise SystemExit(f"The chosen sets have no case for {', '.join(sorted(unknown))}.")
    return {
        title: [case for case in cases if {case.name, case.requirements[0]} & set(options.names)]
        for title, cases in sets.items()
    }


def main():
    options = parse_arguments()
    survey, tools = Survey(options), (options.only,) if options.only else TOOLS
    # Hard links need uv's cache on the same file system as the environments.
    os.environ.setdefault("UV_CACHE_DIR", str(survey.folder / "uv-cache"))
    os.environ.setdefault("CWLOCK_CACHE_DIR", str(survey.folder / "cwlock-cache"))
    os.environ["CWLOCK_INDEXES"] = "pypi"
    for title, cases in chosen_sets(options).items():
        if not options.report_only:
            distinct = list(dict.fromkeys(cases))
            for tool, case in itertools.product(tools, distinct):
                survey.forget(tool, case)
            with ThreadPoolExecutor(options.jobs) as pool:
                list(pool.map(functools.partial(survey.run, tools), distinct))
        if cases:
            report(survey, title, tools, cases)


if __name__ == "__main__":
    main()
