"""Write stdlib.toml from real interpreters: `python scripts/stdlib_names.py PYTHON...`.

Give the newest patch release of each minor version, on Linux, the oldest first.
"""

import itertools
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

TABLE = Path(__file__).parents[1] / "indexes/cwlock_indexes/stdlib.toml"

# Importing these has effects, or nobody does it.
SKIPPED = r"antigravity|this|idlelib|turtle.*|test|_.*|.*\._.*|.*\.tests?|encodings\..*|xx.*"
# The names in these depend on the system and on how Python was built.
BY_SYSTEM = (
    r"os|posix|socket|ssl|signal|errno|fcntl|mmap|resource|select|selectors|termios|time|tty|stat"
    r"|curses.*|readline|sqlite3.*|hashlib|zlib|locale|syslog|tkinter.*|ctypes.*|dbm.*|sys|site"
    r"|.*expat.*|faulthandler|multiprocessing.*|compression\.zstd|builtins|distutils\..*"
)
# Windows lacks these, or a build of Python may.
NOT_EVERYWHERE = "crypt curses fcntl grp nis ossaudiodev posix pty pwd readline resource spwd"
NOT_EVERYWHERE += " syslog termios tkinter tty turtle test"

LIST_NAMES = r"""
import importlib, json, pkgutil, re, sys, types, warnings
warnings.simplefilter("ignore")
tops = set(getattr(sys, "stdlib_module_names", ())) | set(sys.builtin_module_names)
tops |= {each.name for each in pkgutil.iter_modules() if each.name.isidentifier()}
pending, names = sorted(tops), {}
for name in pending:
    try:
        module = None if re.fullmatch(sys.argv[1], name) else importlib.import_module(name)
    except Exception:
        continue
    if module:
        folders = getattr(module, "__path__", [])
        pending += [each.name for each in pkgutil.iter_modules(folders, name + ".")]
        values = {key: getattr(module, key, None) for key in dir(module) if key[0] != "_"}
        names[name] = [k for k, value in values.items() if not isinstance(value, types.ModuleType)]
print(json.dumps({"version": sys.version_info[:3], "tops": sorted(tops), "names": names}))
"""
# A module's __getattr__ may serve a name that dir() does not list, so each is tried.
TRY_NAMES = r"""
import importlib, importlib.util, json, sys, warnings
warnings.simplefilter("ignore")
def exists(dotted):
    module, _, name = dotted.rpartition(".")
    try:
        if module and hasattr(importlib.import_module(module), name):
            return True
        return bool(importlib.util.find_spec(dotted))
    except (ImportError, AttributeError):
        return False
print(json.dumps([dotted for dotted in json.load(sys.stdin) if exists(dotted)]))
"""


def ask(python, code, given=None):
    command = [python, "-I", "-S", "-c", code, SKIPPED]
    return json.loads(subprocess.check_output(command, input=json.dumps(given), text=True))


def block(names):
    return '"""\n' + textwrap.fill(" ".join(sorted(names)), 100) + '"""'


def main(pythons):
    listings = [ask(python, LIST_NAMES) for python in pythons]
    tops = {top for each in listings for top in each["tops"]}
    tops = {top for top in tops if not re.match("_test|_sysconfigdata|xx|__[ph]|_xx", top)}
    modules = {module for each in listings for module in each["names"]}
    names = {
        f"{module}.{name}"
        for each in listings
        for module, own in each["names"].items()
        if not re.fullmatch(BY_SYSTEM, module)
        for name in own
    }
    # Until 3.10, collections served these without listing them.
    names |= {f"collections.{name}" for name in listings[0]["names"]["collections.abc"]}
    compared = sorted(
        names | {m for m in modules if "." not in m or not re.fullmatch(BY_SYSTEM, m)}
    )
    present = [set(ask(python, TRY_NAMES, compared)) for python in pythons]
    versions = ["{}.{}".format(*each["version"]) for each in listings]
    added, removed = {}, {}
    for dotted in compared:
        has = [dotted in each for each in present]
        if len([key for key, _ in itertools.groupby(has) if key]) != 1:
            continue
        parent = dotted.rpartition(".")[0]
        first, end = has.index(True), len(has) - has[::-1].index(True)
        if first and (not parent or parent in present[first - 1]):
            added.setdefault(versions[first], []).append(dotted)
        if end < len(has) and (not parent or parent in present[end]):
            removed.setdefault(versions[end], []).append(dotted)
    optional = (tops - modules - {"__future__", "_thread"}) | set(NOT_EVERYWHERE.split())
    releases = ", ".join("{}.{}.{}".format(*each["version"]) for each in listings)
    lines = [
        "# The standard library of each Python. scripts/stdlib_names.py writes this file.\n",
        f'source = "CPython {releases}, on Linux"',
        f"versions = {json.dumps(versions)}",
        f"modules = {block(tops)}",
        "# Some systems and some builds lack these.",
        f"optional = {block(optional)}",
    ]
    for title, table in (("added", added), ("removed", removed)):
        lines.append(f"\n[{title}]")
        lines += [
            f'"{version}" = {block(table[version])}' for version in versions if version in table
        ]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
