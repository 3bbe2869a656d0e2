"""Making the lock's document and its text. The same outcome always gives the same bytes."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cwlock import __version__
from cwlock.index.remote import local_path
from cwlock.inputs.digest import invocation_to_json
from cwlock.lock.document import FORMAT, seal
from cwlock.lock.model import Record
from cwlock.solve.outcome import Locked, Outcome

_HEADER = "# Written by cwlock. Change it with `cwlock resolve`; `cwlock check` notices edits."


def document(outcome: Outcome, record: Record, folder: str) -> dict[str, Any]:
    """`folder` is where the lock will lie."""
    target = outcome.target
    groups = [f"build-{package.member.name}" for package in outcome.packages if package.plan]
    tool = {
        "format": FORMAT,
        "version": __version__,
        "seal": "",
        **_filled(
            {
                "overrides": list(outcome.overrides),
                "skipped-indexes": [name for name, _ in outcome.skipped],
                "target": target.to_json(),
                "environment": dict(sorted(outcome.environment.items())),
                "inputs": _record(record),
                "findings": [_filled(finding._asdict()) for finding in outcome.findings],
            }
        ),
    }
    result = {
        "lock-version": "1.0",
        "environments": [target.platform.marker],
        "requires-python": target.requires_python,
        **({"dependency-groups": groups, "default-groups": []} if groups else {}),
        "created-by": "cwlock",
        "tool": {"cwlock": tool},
        "packages": [_package(package, folder) for package in outcome.packages],
    }
    tool["seal"] = seal(result)
    return result


def _record(record: Record) -> dict[str, Any]:
    return _filled(
        {
            "digest": record.digest,
            "requirements": list(record.requirements),
            "command": invocation_to_json(record.invocation),
            "target": dict(sorted(record.typed.items())),
            "configured": dict(sorted(record.configured.items())),
            "target-name": record.name,
            "root": "" if record.root == os.curdir else record.root,
            "watched": dict(record.watched),
            "indexes": list(record.indexes),
        }
    )


def _filled(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value}


def _relative(path: str, folder: str) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")


def _package(package: Locked, folder: str) -> dict[str, Any]:
    choice, member = package.choice, package.member
    candidate, file, direct = choice.candidate, choice.file, choice.direct
    row: dict[str, Any] = {"name": member.name}
    # A build may stamp a version of its own, which installers then refuse.
    if file and not package.plan and (file.is_wheel or not direct):
        row["version"] = str(member.version)
    if package.plan:
        row["marker"] = f"'build-{member.name}' in dependency_groups"
    if file:
        path = local_path(file.url)
        place = {"path": _relative(path, folder)} if path else {"url": file.url}
        stored = _filled({**place, "size": file.size, "hashes": {"sha256": package.sha256}})
        if direct or package.plan:
            row["archive"] = stored
        else:
            index = candidate.index
            # vLLM's pages move on or are made per release, so only the file's URL lasts.
            lasting = index and not (path or index.commit_url or index.release_page)
            if index and lasting and index.role not in ("default", "flat"):
                row["index"] = (candidate.page.url or file.url).rstrip("/").rpartition("/")[0]
            named = {"name": file.filename, **stored}
            row |= {"wheels": [named]} if file.is_wheel else {"sdist": named}
    elif direct and direct.vcs:
        row["vcs"] = dict(direct.vcs)
    elif direct:
        row["directory"] = _filled(
            {"path": _relative(direct.folder, folder), "editable": direct.editable}
        )
    judgement = member.judgement
    evidence = {
        "version": None if "version" in row else str(member.version),
        "source": direct.source if direct else candidate.source,
        "verdict": judgement.verdict,
        "action": None if choice.is_wheel else "build",
        "cuda": judgement.cuda,
        "kernels": " ".join(map(str, judgement.images)),
        "needs": package.needs,
        "build": package.plan and package.plan.to_json(),
    }
    return {**row, "tool": {"cwlock": _filled(evidence)}}


def text(document: Mapping[str, Any]) -> str:
    """tomlkit would do, at ten times the cost of the search itself for 200 packages."""
    return "\n".join([_HEADER, *_table("", document), ""])


def _table(path: str, table: Mapping[str, Any]) -> Iterator[str]:
    nested = {}
    for key, value in table.items():
        if key == "tool":
            nested[f"{path}tool.cwlock"] = value["cwlock"]
        elif value and (key == "packages" or (path == "tool.cwlock." and _is_table(value))):
            nested[path + key] = value
        elif isinstance(value, list) and len(value) > 3 and path.startswith("tool."):
            yield from (f"{_key(key)} = [", *(f"    {_value(item)}," for item in value), "]")
        else:
            yield f"{_key(key)} = {_value(value)}"
    for name, value in nested.items():
        for row in value if isinstance(value, list) else [value]:
            blank = "" if name.startswith("packages.") else "\n"
            yield f"{blank}[[{name}]]" if isinstance(value, list) else f"{blank}[{name}]"
            yield from _table(f"{name}.", row)


def _is_table(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) else value, dict)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # JSON's strings, numbers and booleans are TOML's too, but for an unescaped DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
