"""Digests of the inputs, by which `cwlock check` tells a change from a mere rewording.

Everything is put in a canonical spelling first. Locks store the digests, so that spelling is fixed.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cwlock.errors import InputError
from cwlock.inputs import requirement
from cwlock.inputs.model import IndexSetting, Inputs, Invocation, Line
from cwlock.inputs.requirement import RequirementParts
from cwlock.logins import without_credentials
from cwlock.target.names import normalise

_MARKER_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[\w.]+|[<>=!~]+|\S""")


def digest(inputs: Inputs, target_meaning: Mapping[str, str]) -> str:
    """Return a sha256 of all that can change the lock. Catalogues cannot, so they are left out."""
    options = inputs.options
    # Other extras are expanded into the requirements, but those of a build file cannot be.
    has_build_file = any(line.project_folder for line in inputs.requirements)
    meaning = {
        "target": dict(target_meaning),
        "requirements": canonical_lines(inputs),
        "constraints": _lines(inputs.constraints),
        "overrides": _lines(inputs.overrides),
        "exclusions": sorted({(x.name, x.parent, x.parent_version) for x in inputs.exclusions}),
        "unlocked-members": inputs.unlocked_members,
        "hashes": sorted(
            {
                (_line(line), *sorted(line.hashes))
                for line in inputs.requirements + inputs.constraints + inputs.overrides
                if line.hashes
            }
        ),
        "extras": _names(options.extras) if has_build_file else [],
        "local-projects": {path: canonical_texts(needs) for path, needs in inputs.local_projects},
        "requires-python": _specifier(inputs.requires_python),
        "build": _names(options.build),
        "no-build": _names(options.no_build),
        "nightly": _names(options.nightly),
        "run-setup": _names(options.run_setup),
        "no-rules": sorted(set(options.no_rules)),
        "imports": sorted(set(options.imports)),
        "exclude-newer": options.exclude_newer,
        "built-in-indexes": list(dict.fromkeys(options.indexes)),
        "indexes": _indexes(inputs.indexes),
        "no-index": inputs.no_index,
        "bindings": inputs.bindings,
        "definitions": [
            (name, _canonical_json(row.written)) for name, row in inputs.definitions.items()
        ],
        "rules": sorted(set(map(_canonical_json, inputs.rules))),
        "metadata": {
            name: sorted(
                _canonical_json({**row, "requires-dist": canonical_texts(row["requires-dist"])})
                for row in rows
            )
            for name, rows in inputs.metadata.items()
        },
        "rows": _canonical_json(inputs.rows) if inputs.rows else "",
        "solver": options.solver,
        "conda": [*_lines(inputs.conda_bounds), *filter(None, [inputs.conda_cuda])],
        "base": [options.base, inputs.base_digest] if options.base else [],
        "accepted": sorted(set(inputs.accepted)),
    }
    # Without the empty keys, a setting that a later release adds leaves old locks current.
    text = json.dumps({key: value for key, value in meaning.items() if value}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def canonical_lines(inputs: Inputs) -> list[str]:
    return _lines(inputs.requirements)


def parts(inputs: Inputs) -> str:
    """Return a digest that changes when a requirement moves to another extra or group."""
    meaning = {str(part): _lines(lines) for part, lines in inputs.parts.items()}
    text = json.dumps([meaning, inputs.defaults], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16] if meaning else ""


def _lines(lines: Iterable[Line]) -> list[str]:
    return sorted(set(map(_line, lines)))


def canonical_texts(texts: Iterable[str]) -> list[str]:
    return _lines(Line("", text, "") for text in texts)


def _line(line: Line) -> str:
    parts = requirement.split(line.text)
    text = str(
        RequirementParts(
            normalise(parts.name),
            tuple(_names(parts.extras)),
            _specifier(parts.specifier),
            line.path or _without_login(parts.url),
            _marker(parts.marker),
        )
    ).removeprefix("@ ")
    text = f"-e {text}" if line.editable else text
    return f"{text} (from {line.index})" if line.index else text


def from_canonical(line: str) -> RequirementParts:
    """Split one of the `canonical_lines`. Its -e and its index are dropped."""
    text = re.sub(r"^-e | \(from [^()]*\)$", "", line)
    bare = " @ " not in text and not re.fullmatch(r"\w[\w-]*([\[<>=!~].*| ; .*)?", text)
    return requirement.split(f"@ {text}" if bare else text)


def _names(names: Iterable[str]) -> list[str]:
    return sorted(set(map(normalise, names)))


def _specifier(text: str) -> str:
    return ",".join(sorted(set("".join(text.lower().split()).split(",")) - {""}))


def _marker(text: str) -> str:
    if not text:
        return ""
    tokens = [
        f"'{token[1:-1]}'" if token[0] == '"' and "'" not in token else token
        for token in _MARKER_TOKEN.findall(text)
    ]
    text = " ".join(tokens).replace("( ", "(").replace(" )", ")")
    # Brackets around one comparison, or around everything, say nothing.
    text = re.sub(r"\(((?:(?! and | or )[^()])*)\)", r"\1", text)
    return re.sub(r"^\(([^()]*)\)$", r"\1", text)


def _without_login(text: str) -> str:
    """Remove the credentials from URLs, even where they are only the names of variables."""
    if "@" not in text:
        return text
    return re.sub(r'://[^/@\s"]*\}:?@', "://", without_credentials(text))


def _canonical_json(row: Mapping[str, Any]) -> str:
    return _without_login(json.dumps(row, sort_keys=True, default=str))


def _indexes(indexes: Iterable[IndexSetting]) -> list[tuple[str, str, str]]:
    """Sort the indexes by kind. Their order within a kind is kept, except for explicit ones."""
    rows = dict.fromkeys((i.kind, _without_login(i.url).rstrip("/"), i.name) for i in indexes)
    return sorted(rows, key=lambda row: (row[0], row[2] if row[0] == "explicit" else ""))


def invocation_to_json(invocation: Invocation) -> dict[str, Any]:
    return {
        field.replace("_", "-"): (
            without_credentials(value)
            if isinstance(value, str)
            else list(map(without_credentials, value))
        )
        for field, value in invocation._asdict().items()
        if value
    }


def invocation_from_json(document: Mapping[str, Any]) -> Invocation:
    values: dict[str, Any] = {}
    for key, value in document.items():
        field = key.replace("-", "_")
        default = Invocation._field_defaults.get(field)
        if default == "" and isinstance(value, str):
            values[field] = value
        elif default == () and isinstance(value, list) and all(isinstance(v, str) for v in value):
            values[field] = tuple(value)
        else:
            raise InputError(
                f"the lock records an input, {key!r}, that this cwlock cannot read",
                "upgrade cwlock, or restore the lock from git",
            )
    return Invocation(**values)
