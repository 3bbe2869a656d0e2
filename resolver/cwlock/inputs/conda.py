"""conda's environment files. The pip section is read; conda's own packages only bound it."""

import os
import re
from collections.abc import Iterator

import yaml

from cwlock import data
from cwlock.dotted import cuda_in
from cwlock.errors import error_at, quoted
from cwlock.inputs import pip_file
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.model import Line
from cwlock.inputs.text import label
from cwlock.target.names import normalise

_SPEC = re.compile(r"(?:\S+::)?(\w[\w.-]*)\s*(.*)", re.DOTALL)
_SHAPE = "list conda packages under `dependencies:`, and wheels under its `- pip:`"


def read(found: InputsBuilder, path: str, text: str) -> None:
    shown = label(path)
    for node in _dependencies(text, shown):
        origin = f"{shown}:{node.start_mark.line + 1}"
        if isinstance(node, yaml.ScalarNode):
            _conda_package(found, node.value, origin)
        elif isinstance(node, yaml.MappingNode) and [key.value for key, _ in node.value] == ["pip"]:
            # conda runs pip in the folder of the environment file.
            reader = pip_file.RequirementsFileReader(found, os.path.dirname(path))
            reader.read_lines(path, _pip_lines(node.value[0][1], shown))
        else:
            raise error_at(origin, "this is neither a conda package nor a pip section", _SHAPE)


def _dependencies(text: str, shown: str) -> list[yaml.Node]:
    """Return the dependencies as YAML nodes, which keep line numbers and leave 3.10 a string."""
    try:
        top = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The error's own text quotes a cut piece of the line, which may be half a password.
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it cannot be parsed"
        origin = f"{shown}:{mark.line + 1}" if mark else shown
        raise error_at(origin, f"not valid YAML: {cause}", "fix that line") from None
    sections = top.value if isinstance(top, yaml.MappingNode) else []
    for key, _ in sections:
        if key.value == "pip":
            raise error_at(f"{shown}:{key.start_mark.line + 1}", "`pip:` is misplaced", _SHAPE)
    lists = [value for key, value in sections if key.value == "dependencies"]
    if len(lists) != 1 or not isinstance(lists[0], yaml.SequenceNode):
        raise error_at(shown, "expected one list of dependencies", _SHAPE)
    return list(lists[0].value)


def _pip_lines(section: yaml.Node, shown: str) -> Iterator[tuple[int, str, str]]:
    if section.value == "":
        return
    if not isinstance(section, yaml.SequenceNode):
        raise error_at(f"{shown}:{section.start_mark.line + 1}", "`pip:` must be a list", _SHAPE)
    for item in section.value:
        number = item.start_mark.line + 1
        if not isinstance(item, yaml.ScalarNode) or "\0" in item.value:
            raise error_at(f"{shown}:{number}", "expected a requirement", "put it in quotes")
        for _, text, comment in pip_file.logical_lines(item.value):
            yield number, text, comment


def _conda_package(found: InputsBuilder, spec: str, origin: str) -> None:
    match = _SPEC.fullmatch(spec.strip())
    if not match:
        raise error_at(origin, f"{quoted(spec)} is not a conda package", _SHAPE)
    name, bounds = normalise(match[1]), match[2].replace(" ", "")
    exact = re.fullmatch(r"=?=?\s*(\d[\w.]*?)(?:\.?\*)?(?:[= ]\S+)?", match[2])
    if name == "python":
        if exact and (minor := re.match(r"\d+\.\d+", exact[1])):
            found.python = minor[0]
            found.requires_python.append(f"=={minor[0]}.*")
        elif re.fullmatch(r"([<>]=?\d+(\.\d+)*(,|$))+", bounds):
            found.requires_python.append(bounds)
        elif bounds:
            found.notice(origin, f"the Python version {quoted(bounds)} is ignored")
    elif name != "pip":
        found.conda.append(Line(name, name, origin))
        if exact:
            found.versions[origin] = exact[1]
        _note_bounds(found, name, match[2], exact[1] if exact else "", origin)


def _note_bounds(found: InputsBuilder, name: str, spec: str, version: str, origin: str) -> None:
    """Wheels must be made for the framework, and for the CUDA, that conda is asked to install."""
    table = data.table("conda")
    if name in table.texts("cuda") and (release := re.match(r"\d+\.\d+", version)):
        found.conda_cuda = release[0]
    if name not in table.texts("frameworks"):
        return
    if built := cuda_in(re.sub(r".*?(cuda|cu)_?", "cu", spec, count=1)) if "cu" in spec else None:
        found.conda_cuda = found.conda_cuda or str(built)
    # conda reads =2.5 as any 2.5.x.
    bounds = f"=={version}.*" if re.fullmatch(r"[\d.]+", version) else spec.replace(" ", "")
    if re.fullmatch(r"==[\d.]+\*|([<>]=?\d+(\.\d+)*(,|$))+", bounds):
        project = table.table("names").text(name) or name
        found.conda_bounds.append(Line(project, project + bounds, origin))
