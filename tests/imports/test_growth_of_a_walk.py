"""The work of a walk grows in line with the source that it reads."""

import sys
from typing import NamedTuple

import pytest

from cwlock.dotted import Dotted
from cwlock.imports.model import Question
from cwlock.imports.walk import walk_imports
from cwlock.knowledge import imports as facts
from cwlock.target.host import LINUX_X86, Host

HOST = Host(LINUX_X86, Dotted(2, 35), (3, 12))


class Package(NamedTuple):
    name: str
    files: dict
    version: str = "1"
    is_built: bool = True
    is_compiled_later: bool = False

    def paths(self):
        return self.files

    def read(self, path):
        return self.files[path].encode()


def absences(files):
    stack, question = [Package("app", files)], Question(("app",))
    return walk_imports(stack, question, facts.interpreter(HOST), facts.hints(), {}).absences


def calls_to_walk(files):
    """A count of function calls, which does not depend on the machine as a time would."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        assert absences(files)[0].module == "absent"
    finally:
        sys.setprofile(None)
    return calls


def many_modules(size):
    files = {f"app/m{n}.py": f"import os\nclass Model{n}:\n    size = {n}\n" for n in range(size)}
    lines = [f"from app.m{n} import Model{n}\n" for n in range(size)]
    return files | {"app/__init__.py": "".join(lines) + "import absent"}


def a_table_read_by_unknown_keys(size):
    rows = "".join(f"    'row{n}': (1.5, 'unit', {n}),\n" for n in range(size))
    loop = "for name in TABLE:\n    row = TABLE[compiled(name)]\n"
    return {"app/__init__.py": f"TABLE = {{\n{rows}}}\n{loop}import absent"}


@pytest.mark.parametrize("source", [many_modules, a_table_read_by_unknown_keys])
def test_ten_times_the_source_takes_ten_times_the_work(source):
    absences(source(1))  # This loads the tables.
    assert calls_to_walk(source(1000)) < 11 * calls_to_walk(source(100))


def test_an_item_that_is_added_later_may_be_changed_through_an_unknown_key_too():
    code = """
table = {"old": []}
table[compiled()].append(1)
table["new"] = []
table[compiled()].append(1)
if not table["new"]:
    import absent
"""
    assert not absences({"app/__init__.py": code})
    assert absences({"app/__init__.py": code.replace("table[compiled()].append(1)", "")})
