"""The reader of imports, compared with the real interpreter on generated packages."""

import json
import subprocess
import sys

import pytest
from generated import case

from cwlock.dotted import Dotted
from cwlock.evidence import installed
from cwlock.evidence.source_modules import InstalledModules
from cwlock.imports.model import Question
from cwlock.imports.walk import walk_imports
from cwlock.knowledge import imports as facts
from cwlock.target.host import LINUX_X86, Host

CASES = 3000
HOST = Host(LINUX_X86, Dotted(2, 35), sys.version_info[:2])
IMPORT_EACH = """
import importlib, json, sys
sys.path.insert(0, sys.argv[1])
errors = {}
for name in json.load(sys.stdin):
    try:
        importlib.import_module(name)
    except Exception as error:
        errors[name] = f"{error!r} {error.__context__!r}"
print(json.dumps(errors))
"""


def install(site, package, files):
    files = {path: text for path, text in files.items() if path.startswith(package)}
    record = f"{package}-2.0.dist-info"
    files[f"{record}/METADATA"] = f"Name: {package}\nVersion: 2.0\n"
    files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in files)
    for path, text in files.items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Each case, with the interpreter's error and the reader's absences."""
    site, cases = tmp_path_factory.mktemp("site"), list(map(case, range(CASES)))
    for each in cases:
        install(site, each.consumer, each.files)
        install(site, each.provider, each.files)
    command = [sys.executable, "-I", "-S", "-B", "-c", IMPORT_EACH, site]
    names = json.dumps([each.consumer for each in cases])
    errors = json.loads(subprocess.check_output(command, input=names, text=True))
    packages, interpreter = installed.find(str(site)).packages, facts.interpreter(HOST)

    def absences(each):
        stack = [InstalledModules(packages[name]) for name in (each.consumer, each.provider)]
        question = Question(packages=(each.consumer,))
        return walk_imports(stack, question, interpreter, facts.hints(), {}).absences

    return [(each, errors.get(each.consumer, ""), absences(each)) for each in cases]


def shown(each, error, absences):
    files = "".join(f"--- {path}\n{text}" for path, text in each.files.items())
    return f"{files}--- Python: {error or 'it imports'}\n--- cwlock: {absences}\n"


def test_the_reader_and_the_interpreter_agree(outcomes):
    false_alarms, misses = [], []
    for each, error, absences in outcomes:
        if absences and not error:
            false_alarms.append(shown(each, error, absences))
        elif error and not absences and each.is_followable:
            misses.append(shown(each, error, absences))
    assert not false_alarms, f"{len(false_alarms)} false alarms, such as:\n{false_alarms[0]}"
    assert not misses, f"{len(misses)} misses, such as:\n{misses[0]}"

    found = [(error, absences[0]) for each, error, absences in outcomes if absences]
    assert CASES / 10 < len(found) < CASES / 2
    # JAX's way of removing a name raises an error that does not repeat the name.
    named = [(e, a) for e, a in found if "it is gone" not in e]
    assert not [(e, a) for e, a in named if (a.name or a.module) not in e]
