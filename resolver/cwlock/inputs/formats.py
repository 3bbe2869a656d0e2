"""Telling which reader a file needs."""

import os
import re
from collections.abc import Collection

from cwlock.errors import error_at
from cwlock.inputs import pip_file, requirement, script
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.text import label, parse_toml
from cwlock.logins import without_credentials
from cwlock.table import Table

_UNSUPPORTED = {
    "Pipfile": "write it out with `pipenv requirements`",
    "Pipfile.lock": "write it out with `pipenv requirements`",
}
# Standard input has no name, and people name their files freely.
_TOML = r"(?m)^(\[\[?(project|tool|build-system|dependency-groups|package)s?[\].]|lock-version *=)"


def is_toml(path: str, text: str) -> bool:
    return path.endswith(".toml") or bool(re.search(_TOML, text))


def _is_conda(path: str, text: str) -> bool:
    return path.endswith((".yml", ".yaml")) or "\ndependencies:" in "\n" + text


def is_editable(path: str, text: str) -> bool:
    """Whether it is a pyproject.toml or a requirements file, which `cwlock add` can edit."""
    if path.endswith(".toml"):
        return True
    is_other = os.path.basename(path) in ("setup.py", "setup.cfg", *_UNSUPPORTED)
    return not (
        is_other or script.is_script(path, text) or is_toml(path, text) or _is_conda(path, text)
    )


def refuse_other_kinds(path: str, text: str) -> None:
    """Name a file that holds something else, rather than complain of its first line."""
    name, hint = os.path.basename(path).lower(), "list its packages in a requirements file"
    if name.endswith(".ipynb") or (text.lstrip().startswith("{") and '"nbformat"' in text):
        raise error_at(label(path), "this is a notebook, and cwlock does not read those", hint)
    if re.fullmatch(r"(.+\.)?(docker|container)file", name):
        raise error_at(label(path), "this is a Dockerfile, and cwlock does not read those", hint)
    if name.endswith((".sh", ".bash", ".ps1", ".bat")):
        raise error_at(label(path), "this is a shell script, and cwlock does not read those", hint)


def is_lock(document: Table) -> bool:
    return "lock-version" in document or "package" in document


def read(
    found: InputsBuilder,
    path: str,
    text: str,
    extras: Collection[str] = (),
    groups: Collection[str] = (),
) -> None:
    """Add a file of requirements, in whichever form."""
    if hint := _UNSUPPORTED.get(os.path.basename(path)):
        raise error_at(path, "cwlock does not read this kind of file", hint)
    refuse_other_kinds(path, text)
    if os.path.basename(path) in ("setup.py", "setup.cfg"):
        found.add_project(path)
    elif script.is_script(path, text):
        from cwlock.inputs import projects

        projects.read_script(found, path, script.as_pyproject(text, label(path)))
    elif is_toml(path, text):
        from cwlock.inputs import projects

        document = parse_toml(text, label(path))
        if is_lock(document):
            hint = "check it with `cwlock audit`, or resolve the file that it was made from"
            raise error_at(label(path), "this is a lock, not a list of requirements", hint)
        projects.read(found, path, document, extras, groups)
    elif _is_conda(path, text):
        from cwlock.inputs import conda

        conda.read(found, path, text)
    else:
        pip_file.RequirementsFileReader(found).read(path, text)


def read_constraints(found: InputsBuilder, path: str, text: str) -> None:
    """Add a list of bounds, or a lock's pins."""
    if is_toml(path, text) and is_lock(document := parse_toml(text, label(path))):
        from cwlock.inputs import lock_bounds

        lock_bounds.read(found, path, document)
    else:
        pip_file.RequirementsFileReader(found).read(path, text, constraining=True)


def to_record(text: str, root: str) -> tuple[str, ...]:
    """Return piped text as a lock records it: without comments, logins or absolute paths."""
    lines = text.rstrip().split("\n")
    if script.is_script("", text):
        return tuple(map(without_credentials, script.block(text, label("-"))[1]))
    if not (is_toml("", text) or _is_conda("", text)):
        lines = []
        for _, line, comment in pip_file.logical_lines(text):
            # `pip freeze` names an editable folder in the comment above it.
            if comment.startswith("# Editable"):
                lines.append(comment)
            lines.append(line)

    def relative(match: re.Match[str]) -> str:
        path = requirement.local_path(match[0])
        return f"./{requirement.relative(path, root)}" if os.path.exists(path) else match[0]

    absolute = r"""(?<![^\s="'])(?:file://)?/[^\s"';#\[]+"""
    return tuple(re.sub(absolute, relative, without_credentials(line)) for line in lines)
