"""Compares an environment with the lock. The environment's own Python runs this, from 3.8 on."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import pathlib
import re
import sys
import sysconfig
import urllib.parse
from importlib import metadata
from typing import Any, NoReturn

PIP_LIKE = ("pip", "uv", "poetry", "pdm")
TOOLS = ("cwlock", "pip", "uv")
PROJECT_FILES = ("pyproject.toml", "setup.py", "requirements.txt", "pylock.toml", ".git")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
STRING = r"""\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*')"""


def read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
    return ""


def write(path: str, text: str) -> None:
    if read(path) != text:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)


def stop(status: int, cause: str, hint: str) -> NoReturn:
    print(f"error: {cause}", f"hint: {hint}", sep="\n", file=sys.stderr)
    sys.exit(status)


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def value(key: str, entry: str) -> str:
    """The string under a key in an entry of the lock. An old Python has no TOML parser."""
    match = re.search(r"(?<![\w-])" + key + STRING, entry)
    if not match:
        return ""
    return str(json.loads(match[1])) if match[1].startswith('"') else match[1][1:-1]


def without_marker(name: str, entry: str) -> str:
    """The entry without its marker, since the extras and groups are chosen already.

    A source build keeps its marker, so that uv installs it only in a step of its own.
    """
    if f"'build-{name}' in" in value("marker", entry):
        return entry
    return re.sub(r"(?m)^\s*marker" + STRING, "", entry)


def uri(folder: str) -> str:
    return pathlib.Path(os.path.realpath(folder)).as_uri()


class Inventory:
    """The packages of an environment and of a lock.

    `notes` record which file each package was installed from, since uv does not. `foreign` are the
    packages that an installer such as conda or apt owns.
    """

    def __init__(self, venv: str, lock: str, copy: str, project: str, omitted: str) -> None:
        self.venv, self.lock, self.project = venv, lock, os.path.realpath(project)
        self.text = read(copy)
        self.head, *entries = re.split(r"(?m)^(?=\[\[packages\]\])", self.text)
        if not entries and not re.search(r"packages\s*=\s*\[\]", self.head):
            stop(1, f"{lock} has no [[packages]] tables", "run `cwlock resolve`")
        self.locked = {normalise(value("name", entry)): entry for entry in entries}
        taken = (item for item in self.locked.items() if item[0] not in omitted.split(","))
        self.wanted = {name: without_marker(name, entry) for name, entry in taken}
        sites = sorted({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
        found = ((d.metadata["Name"], d) for d in metadata.distributions(path=sites))
        self.installed = {normalise(name): dist for name, dist in found if name}
        self.foreign = self.owned_by_others()
        self.path = os.path.join(venv, ".cwlock", "installed.json")
        self.notes: dict[str, Any] = {"files": {}}
        with contextlib.suppress(ValueError):
            self.notes.update(json.loads(read(self.path)))

    def owned_by_others(self) -> set[str]:
        """The packages of other installers. conda's may name any, so its own records count too."""
        conda = "".join(map(read, glob.glob(glob.escape(self.venv) + "/conda-meta/*.json")))
        listed = re.findall(r'site-packages/([^/"-]+)-([^/"-]+)[^/"]*\.(?:dist|egg)-info', conda)
        releases = {(normalise(name), version) for name, version in listed}
        default = "pip" if sys.prefix != sys.base_prefix else "the system"
        return {
            name
            for name, dist in self.installed.items()
            if (name, dist.version) in releases
            or (dist.read_text("INSTALLER") or default).lower().split(" ")[0].strip()
            not in PIP_LIKE
        }

    def fingerprint(self, name: str, source: str) -> str:
        """A digest that changes with the package's file in the lock, and with any reinstall."""
        record = self.installed[name].read_text("RECORD") if name in self.installed else None
        return hashlib.sha256(f"{source} {record}".encode()).hexdigest()[:16]

    def is_current(self, name: str, source: str) -> bool:
        return bool(self.notes["files"].get(name) == self.fingerprint(name, source))

    def hashes(self) -> dict[str, str]:
        """The hash of each package that is not a source build.

        A commit or a folder has an empty one, since uv itself tells those apart.
        """
        ours = (item for item in self.wanted.items() if item[0] not in self.foreign)
        return {n: value("sha256", e) for n, e in ours if not value("marker", e)}

    def build_source(self, build: str) -> tuple[str, str]:
        """The name in NAME=KEY, and a text that stands for all that the build was made from.

        The key is the same in every checkout, so a folder's path is added to it. An editable
        folder's build files are added too, since they declare its console scripts.
        """
        name, source = build.split("=")
        entry = self.wanted[name]
        if re.search(r"(?m)^(directory\s*=|\[packages\.directory\])", entry):
            folder = os.path.join(os.path.dirname(self.lock), value("path", entry))
            source += uri(folder)
            if re.search(r"\beditable\s*=\s*true", entry):
                source += "".join(read(os.path.join(folder, file)) for file in BUILD_FILES)
        return name, source

    def extra_packages(self) -> set[str]:
        """What is installed beside the lock's packages and the project itself."""
        folders = map(urllib.parse.unquote, [uri(self.project), *self.notes.get("projects", ())])
        ours, names = set(folders), set(self.installed) - set(self.wanted) - self.foreign
        for name in sorted(names):
            with contextlib.suppress(ValueError, KeyError):
                url = json.loads(self.installed[name].read_text("direct_url.json") or "")["url"]
                if urllib.parse.unquote(url).rstrip("/") in ours:
                    names.remove(name)
        return names

    def belongs_to_project(self) -> bool:
        """Whether the environment was made for this project, or lies within its folder."""
        if self.notes.get("made-for") == self.project:
            return True
        folder = os.path.dirname(os.path.realpath(self.venv))
        while not any(os.path.exists(os.path.join(folder, name)) for name in PROJECT_FILES):
            if folder in (self.project, os.path.dirname(folder)):
                break
            folder = os.path.dirname(folder)
        everything = (os.path.realpath(os.path.expanduser("~")), os.path.dirname(folder))
        return folder == self.project and folder not in everything

    def holds_tools(self, uv: str) -> bool:
        return "cwlock" in self.installed or uv.startswith(os.path.join(self.venv, ""))

    def tools_and_their_needs(self) -> set[str]:
        names = list(TOOLS)
        for name in names:
            if name not in self.installed:
                continue
            lines = self.installed[name].requires or ()
            needs = (re.split(r"[^\w.-]", line)[0] for line in lines if "extra ==" not in line)
            names += set(map(normalise, needs)) - set(names)
        return set(names)

    def save(self) -> None:
        write(self.path, json.dumps(self.notes, indent=1, sort_keys=True))

    # An install calls the methods below by name, and reads the words that they return.

    def made(self) -> None:
        self.notes["made-for"] = self.project
        self.save()

    def replacement(self, version: str, uv: str) -> list[str]:
        """The option that has uv make the environment anew, if its Python is not the lock's."""
        wanted, found = tuple(map(int, version.split("."))), sys.version_info[:3]
        if found[:2] == wanted[:2] and found >= wanted:
            return []
        cause = f"{self.venv} has Python {'.'.join(map(str, found))}, and the lock needs {version}"
        is_virtual = sys.prefix != sys.base_prefix
        holds_project = any(os.path.exists(os.path.join(self.venv, n)) for n in PROJECT_FILES)
        if not is_virtual or holds_project or self.holds_tools(uv) or not self.belongs_to_project():
            stop(2, cause, f"choose another --venv, or recreate this one with Python {version}")
        print(f"{cause}, so the environment is recreated", file=sys.stderr)
        return ["--clear"]

    def editable(self, folder: str) -> list[str]:
        """Writes the project's requirement, and answers `inside` if uv must run in its folder.

        uv ends the path of a requirement at a `#`, even at one that is escaped.
        """
        is_cut = "#" in os.path.realpath(folder)
        line = f"-e {'.' if is_cut else uri(folder)}\n"
        write(os.path.join(self.venv, ".cwlock", "project.txt"), line)
        self.notes["projects"] = sorted({*self.notes.get("projects", ()), uri(folder)})
        self.save()
        return ["inside"] if is_cut else []

    def prepare(self) -> list[str]:
        """Writes the lock without what another installer owns, and names what to reinstall."""
        for name in sorted(self.foreign & set(self.wanted)):
            if value("verdict", self.wanted[name]) != "none":
                cause = f"another installer owns the {name} in {self.venv}"
                stop(2, cause, "uninstall it with that installer, or choose another --venv")

        def absolute(match: re.Match[str]) -> str:
            path = os.path.join(os.path.dirname(self.lock), value("path", match[0]))
            return "path = " + json.dumps(os.path.abspath(path), ensure_ascii=False)

        ours = "".join(e for name, e in self.wanted.items() if name not in self.foreign)
        head = self.head if ours or not self.locked else "packages = []\n" + self.head
        copy = head + re.sub(r"(?<![\w-])path" + STRING, absolute, ours)
        write(os.path.join(self.venv, ".cwlock", "pylock.toml"), copy)
        stale = (n for n, sha in self.hashes().items() if not self.is_current(n, sha))
        return [f"--reinstall-package={name}" for name in stale if name in self.installed]

    def note(self, *builds: str) -> None:
        """Records the `builds`, each given as NAME=KEY, as installed. With none, records the
        wheels.
        """
        sources = dict(map(self.build_source, builds)) or self.hashes()
        self.notes["files"].update(
            {name: self.fingerprint(name, sha) for name, sha in sources.items()}
        )
        self.save()

    def unbuilt(self, *builds: str) -> list[str]:
        ours = (build for build in builds if build.split("=")[0] not in self.foreign)
        return [build for build in ours if not self.is_current(*self.build_source(build))]

    def unwanted(self, uv: str) -> list[str]:
        """The packages to remove. A wanted one that shares files with them is installed again."""
        is_ours = self.belongs_to_project() and not self.holds_tools(uv)
        if not (is_ours or os.environ.get("CWLOCK_EXACT")):
            return []
        names = sorted(self.extra_packages() - self.tools_and_their_needs())
        if os.environ.get("CWLOCK_KEEP"):
            names = [n for n in names if n in self.notes["files"] and n not in self.locked]
        for name in names:
            self.notes["files"].pop(name, None)
        files = {str(path) for name in names for path in self.installed[name].files or ()}
        if files:
            for name in set(self.wanted) & set(self.installed):
                if not files.isdisjoint(map(str, self.installed[name].files or ())):
                    self.notes["files"].pop(name, None)
        self.save()
        return names

    def report(self) -> None:
        if missing := sorted(set(self.wanted) - set(self.installed)):
            cause = f"uv did not put {', '.join(missing)} in {self.venv}"
            stop(1, cause, "look in your uv settings for a `target` or a `prefix`")
        extra = sorted(self.extra_packages() - set(TOOLS))
        if os.environ.get("CWLOCK_KEEP"):
            extra = [name for name in extra if name not in self.locked]
        locked = {name: value("version", self.wanted[name]) for name in self.wanted}
        other = {n: self.installed[n].version for n in sorted(self.foreign & set(locked))}
        other = {name: version for name, version in other.items() if version != locked[name]}
        self.notes.update(extra=extra, differing=other)
        self.notes["lock-changed"] = read(self.lock) != self.text
        self.save()
        lines = []
        if self.notes["lock-changed"]:
            lines.append(f"warning: {self.lock} changed during the install: install it again")
        elif not other:
            lines.append(f"{self.venv} {'holds' if extra else 'matches'} {self.lock}")
        for name, version in other.items():
            lines.append(f"warning: {name} stays at {version}, not {locked[name]}: another "
                         "installer owns it")  # fmt: skip
        if extra:
            lines.append(f"Not in the lock, and left in place: {', '.join(extra)}")
            lines.append("`cwlock sync --exact` (or CWLOCK_EXACT=1) removes them")
        print(*lines, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    method = getattr(Inventory(*sys.argv[1:6]), sys.argv[6])
    print("\n".join(method(*sys.argv[7:]) or ()), end="")
