"""Reading a lock. `cwlock check` runs this on every commit, so it imports little."""

import hashlib
import json
import os
import re
import tomllib
from typing import Any, NamedTuple

from cwlock.errors import InputError
from cwlock.findings import Finding
from cwlock.target.model import Target

FORMAT = 1


class NotOursError(InputError):
    """The file is not a lock that cwlock wrote, or is too damaged to tell."""


class ForeignError(NotOursError):
    """Another tool wrote it."""


class Entry(NamedTuple):
    """A package in a lock. `row` is its whole PEP 751 table.

    `source` is the name of the index that served it, or "url", "git" or "path". `build` is the
    plan of a source build that has a dependency group of its own, and otherwise empty.
    """

    name: str
    version: str
    verdict: str
    action: str
    source: str
    cuda: str
    needs: list[str]
    build: dict[str, Any]
    row: dict[str, Any]

    @property
    def file(self) -> dict[str, Any]:
        """The table of its wheel, sdist or archive; empty for git and for a folder."""
        wheels = self.row.get("wheels") or [self.row.get("sdist") or self.row.get("archive", {})]
        return dict(wheels[0])

    @property
    def sha256(self) -> str:
        return str(self.file.get("hashes", {}).get("sha256", ""))

    @property
    def group(self) -> str:
        return f"build-{self.name}"


class Lock(NamedTuple):
    """`target` is as `Target.to_json` gives it. `environment` names variables for run time."""

    path: str
    document: dict[str, Any]
    entries: list[Entry]
    target: dict[str, Any]
    findings: list[Finding]
    environment: dict[str, str]

    @property
    def tool(self) -> dict[str, Any]:
        return dict(self.document["tool"]["cwlock"])

    @property
    def record(self) -> dict[str, Any]:
        """What lock.record keeps of the inputs."""
        return dict(self.tool.get("inputs", {}))

    @property
    def target_options(self) -> dict[str, str]:
        """The target, spelled as the options that name it."""
        return {**self.target, "sm": ",".join(map(str, self.target["sm"]))}

    @property
    def requested(self) -> set[str]:
        return {re.split(r"[^\w.-]", line)[0] for line in self.record.get("requirements", ())}

    @property
    def is_untouched(self) -> bool:
        return bool(self.tool.get("seal") == seal(self.document))


def path_for(target_name: str) -> str:
    return f"pylock.{target_name}.toml" if target_name else "pylock.toml"


def is_lock_name(filename: str) -> bool:
    """PEP 751's rule, which uv and pip enforce."""
    parts = filename.split(".")
    return len(parts) in (2, 3) and parts[0] == "pylock" and parts[-1] == "toml" and all(parts)


def locks_in(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder) if is_lock_name(name))


def seal(document: dict[str, Any]) -> str:
    """A digest of the lock's meaning: comments, order, quoting and line ends do not count."""
    tool = {key: value for key, value in document["tool"]["cwlock"].items() if key != "seal"}
    packages = sorted(document["packages"], key=lambda row: row["name"])
    content = {**document, "packages": packages, "tool": tool}
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def read(path: str) -> Lock:
    from cwlock.inputs.text import read_text

    if not os.path.exists(path):
        raise InputError(f"there is no lock at {path}", "make one with `cwlock resolve`")
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise NotOursError(
            f"{path} is not valid TOML: {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error
    return from_document(path, document)


def from_document(path: str, document: dict[str, Any]) -> Lock:
    tools = document.get("tool")
    tool = tools.get("cwlock") if isinstance(tools, dict) else None
    if not isinstance(tool, dict):
        raise ForeignError(
            f"{path} was written by {document.get('created-by', 'another tool')}, not by cwlock",
            "judge it with `cwlock audit`, or replace it with `cwlock resolve --force`",
        )
    if isinstance(tool.get("format"), int) and tool["format"] > FORMAT:
        raise InputError(
            f"{path} has lock format {tool['format']}, and this cwlock reads up to format {FORMAT}",
            "upgrade cwlock",
        )
    try:
        Target.from_json(tool["target"])
        dict(tool.get("inputs", {}))
        return Lock(
            path,
            document,
            [_entry(row) for row in document["packages"]],
            dict(tool["target"]),
            [_finding(row) for row in tool.get("findings", [])],
            dict(tool.get("environment", {})),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise NotOursError(
            f"{path} was edited: it lacks or misstates {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error


def _finding(row: dict[str, Any]) -> Finding:
    message, hint = str(row["message"]), str(row.get("hint", ""))
    return Finding(row["code"], row["severity"], row.get("package"), message, hint)


def _entry(row: dict[str, Any]) -> Entry:
    evidence = row["tool"]["cwlock"]
    return Entry(
        row["name"].lower(),
        str(row.get("version") or evidence["version"]),
        evidence["verdict"],
        evidence.get("action", "wheel"),
        evidence["source"],
        evidence.get("cuda", ""),
        list(evidence.get("needs", [])),
        dict(evidence.get("build", {})),
        row,
    )
