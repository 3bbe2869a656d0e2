"""Writes usual_imports.toml from the public projects: `python benchmarks/usual_imports.py`.

It resolves each project that is not held out, and notes which files the check of imports reads.
"""

import datetime
import gc
import os
import shutil
import tempfile
import textwrap
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from survey import PROJECTS

from cwlock import Session, data, resolve
from cwlock.evidence.imports import ImportReader
from cwlock.evidence.wheel_modules import WheelModules
from cwlock.index.cache import default_folder
from cwlock.knowledge.imports import hints

HEADER = """\
# The source that the check of imports reads in most stacks that have the package. cwlock fetches
# it ahead of need. It changes no result. benchmarks/usual_imports.py writes this file.
"""
# A project is fetched whole if its source is this small, or if a tenth of its files are read.
SMALL_PROJECT = 60


def files_read(project):
    """For each wheel in a project's stack, the files that are read, and how many it has."""
    found = {}
    read, walk = WheelModules.read, ImportReader._walk

    def noting_walk(reader, stack, question, host):
        for each in stack if question.packages else ():
            found.setdefault(each.name, (set(), len(each.paths() or ())))
        return walk(reader, stack, question, host)

    def noting_read(wheel, path):
        if wheel.name in found:
            found[wheel.name][0].add(path)
        return read(wheel, path)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(ImportReader, "_walk", noting_walk),
        mock.patch.object(WheelModules, "read", noting_read),
    ):
        target = {"gpu": project["gpu"], "python": project["python"], "glibc": "2.35"}
        resolve(project["requires"].split(), session=Session(folder), **target)
    return found


def as_text(words):
    lines = textwrap.wrap(
        " ".join(sorted(words)), 100, break_on_hyphens=False, break_long_words=False
    )
    return '"""\n' + "\n".join(lines) + '\n"""'


if __name__ == "__main__":
    stacks, mostly_read, readers = Counter(), Counter(), defaultdict(Counter)
    projects = {name: row for name, row in PROJECTS.items() if "held-out" not in row}
    # A result in the cache would leave nothing to read.
    shutil.rmtree(Path(default_folder(os.environ), "imports"), ignore_errors=True)
    with ProcessPoolExecutor(initializer=gc.disable, max_tasks_per_child=1) as pool:
        readings = list(pool.map(files_read, projects.values()))
    for reading in readings:
        for name, (paths, count) in reading.items():
            stacks[name] += 1
            readers[name].update(paths)
            mostly_read[name] += bool(paths) and (count <= SMALL_PROJECT or len(paths) > count / 10)
    whole = {name for name in stacks if mostly_read[name] > stacks[name] / 2} - hints().foundations
    lines = [HEADER, f"checked = {datetime.date.today()}"]
    lines += [f'source = "{len(projects)} projects in benchmarks/projects.toml"']
    lines += ["", f"whole = {as_text(whole)}", "", "[files]"]
    for name in sorted(stacks.keys() - whole):
        if usual := [path for path, count in readers[name].items() if count > stacks[name] / 2]:
            lines.append(f"{name} = {as_text(usual)}")
    Path(data.path("usual_imports.toml")).write_text("\n".join(lines) + "\n")
