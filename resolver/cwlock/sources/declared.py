"""What a source tree declares about itself, read without running any of it."""

import ast
import configparser
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import tomli

from cwlock.compat import torch
from cwlock.errors import MalformedError
from cwlock.logins import without_credentials

# What PEP 517 front ends assume of a project with no [build-system].
DEFAULT_BUILD_REQUIRES = ("setuptools>=40.8.0",)
_UNKNOWN = object()
MAX_FILE = 8 << 20

ReadFile = Callable[[str], str | None]


class SourceInfo(NamedTuple):
    """What a source tree is and needs.

    `requires` is None, and `name` or `version` empty, when only running the build can tell.
    An extra's requirements carry an `extra == ...` marker, as in a wheel's metadata.
    `stand_in` is the Python that its backend ran under, if the target's was not installed.

    `script` is its setup.py, and `top_names` are the modules and folders beside that.
    `cxx_standard` is the newest C++ that it compiles torch's headers as, or 0 if it does not say.
    """

    name: str
    version: str
    requires: tuple[str, ...] | None
    requires_python: str
    build_requires: tuple[str, ...]
    has_cuda: bool
    is_extension: bool
    extras: tuple[str, ...] = ()
    stand_in: str = ""
    script: str = ""
    top_names: tuple[str, ...] = ()
    cxx_standard: int = 0


class Claim(NamedTuple):
    """The metadata that one build file gives. A field that it does not give is empty."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] | None = None
    requires_python: str = ""
    extras: tuple[str, ...] = ()


def decoded(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def describe(read: ReadFile, label: str, *, egg_info: str | None) -> SourceInfo:
    """Read a source tree's build files. `read` returns a file's text by its path in the tree.

    `egg_info` is an sdist's .egg-info folder, or empty if it has none. It is None for a working
    tree, where any metadata is left over from an earlier build.
    """
    script = read("setup.py")
    try:
        pyproject = tomli.loads(read("pyproject.toml") or "")
        arguments = _setup_arguments(script or "")
        setup = _from_setuptools(script, arguments, read)
        metadata = from_metadata(read("PKG-INFO") or "", complete=script is None and not egg_info)
        project = _from_pyproject(pyproject, read)
        if egg_info is None:
            claims = [project, setup, Claim(metadata.name, metadata.version)]
        else:
            listed = _from_egg_info(read(f"{egg_info}/requires.txt")) if egg_info else None
            claims = [metadata, project, Claim(requires=listed), setup]
        build = _build_requires(pyproject, arguments or {})
    except (AttributeError, TypeError, ValueError, RecursionError, configparser.Error) as error:
        raise MalformedError(f"{label} has build files that cannot be read: {error}") from error
    combined = _combined(claims)
    return SourceInfo(
        name=combined.name,
        version=combined.version,
        requires=combined.requires,
        requires_python=combined.requires_python,
        build_requires=tuple(dict.fromkeys(build)),
        has_cuda=False,
        is_extension=torch.builds_against(script or "", build),
        extras=combined.extras,
        script=without_credentials(script or ""),
        cxx_standard=torch.cxx_standard(script or ""),
    )


def importable(names: Iterable[str]) -> tuple[str, ...]:
    """The names under which a script could import these files and folders."""
    return tuple(sorted(filter(str.isidentifier, {name.removesuffix(".py") for name in names})))


def _combined(claims: list[Claim]) -> Claim:
    """Take each field from the first claim that has it, and the extras from all."""
    return Claim(
        name=next((claim.name for claim in claims if claim.name), ""),
        version=next((claim.version for claim in claims if claim.version), ""),
        requires=next((claim.requires for claim in claims if claim.requires is not None), None),
        requires_python=next((c.requires_python for c in claims if c.requires_python), ""),
        extras=tuple(sorted({extra for claim in claims for extra in claim.extras if extra})),
    )


def _from_setuptools(script: str | None, arguments: dict[str, Any] | None, read: ReadFile) -> Claim:
    """Combine setup.cfg with the `arguments` that the `script`, setup.py, passes to setup()."""
    options = _setup_options(read("setup.cfg") or "", read)
    claim = _from_setup({**options, **(arguments or {})})
    if script and "distutils" in script and not re.search("setuptools|_requires", script):
        # distutils has no way to require anything.
        return claim._replace(requires=())
    if arguments is None or (script is None and "install_requires" not in options):
        return claim._replace(requires=None)
    return claim


def _build_requires(pyproject: Mapping[str, Any], arguments: Mapping[str, Any]) -> tuple[str, ...]:
    requires = _lines(pyproject.get("build-system", {}).get("requires", DEFAULT_BUILD_REQUIRES))
    if _is_text(arguments.get("setup_requires")):
        requires += _lines(arguments["setup_requires"])
    return requires


def from_metadata(text: str, *, complete: bool) -> Claim:
    """Read core metadata, as in PKG-INFO.

    Before version 2.2, setuptools left the dependencies out of an sdist's metadata. There, no
    Requires-Dist means that they are unknown, unless the caller knows the text to be `complete`.
    A list marked Dynamic is still taken: it is what the build gave on its maintainer's machine.
    """
    if not text:
        return Claim()
    import email.parser

    message = email.parser.HeaderParser().parsestr(text)
    requires = _lines(" ".join(str(line).split()) for line in message.get_all("Requires-Dist", ()))
    dynamic = "requires-dist" in (str(field).lower() for field in message.get_all("Dynamic", ()))
    modern = message.get("Metadata-Version") not in (None, "1.0", "1.1", "1.2", "2.0", "2.1")
    return Claim(
        str(message.get("Name", "")).strip(),
        str(message.get("Version", "")).strip(),
        requires if requires or ((modern or complete) and not dynamic) else None,
        str(message.get("Requires-Python", "")).strip(),
        tuple(str(extra).strip() for extra in message.get_all("Provides-Extra", ())),
    )


def _from_pyproject(document: Mapping[str, Any], read: ReadFile) -> Claim:
    project = document.get("project")
    if not project:
        return Claim()
    tools = document.get("tool", {})
    pointers = tools.get("setuptools", {}).get("dynamic", {})
    base = project.get("dependencies", ())
    if "dependencies" in project.get("dynamic", ()):
        base = _from_files(pointers.get("dependencies", {}).get("file"), read)
    extras = project.get("optional-dependencies") or {
        extra: _from_files(pointer.get("file"), read) or ()
        for extra, pointer in pointers.get("optional-dependencies", {}).items()
    }
    version = (
        project.get("version")
        or _attribute(pointers.get("version", {}).get("attr", ""), read)
        or _assigned(read(tools.get("hatch", {}).get("version", {}).get("path", "")), "__version__")
    )
    return Claim(
        str(project.get("name", "")),
        str(version),
        None if base is None else _with_extras(base, extras),
        str(project.get("requires-python", "")),
        tuple(extras),
    )


def _from_egg_info(text: str | None) -> tuple[str, ...]:
    """Read requires.txt. setuptools writes none for a project that needs nothing."""
    sections: dict[str, list[str]] = {"": []}
    current = sections[""]
    for line in _lines(text or ""):
        if line.startswith("["):
            current = sections.setdefault(line.strip("[]"), [])
        else:
            current.append(line)
    return _with_extras(sections.pop(""), sections)


def _from_setup(options: Mapping[str, Any]) -> Claim:
    base, extras = options.get("install_requires", ()), options.get("extras_require", {})
    known = _is_text(base) and isinstance(extras, dict) and all(map(_is_text, extras.values()))
    name, version, python = (
        value if isinstance(value := options.get(key), str) else ""
        for key in ("name", "version", "python_requires")
    )
    if not known:
        return Claim(name, version, None, python)
    named = tuple(key.partition(":")[0] for key in extras)
    return Claim(name, version, _with_extras(base, extras), python, named)


def _setup_options(text: str, read: ReadFile) -> dict[str, Any]:
    """Return the contents of setup.cfg as arguments of setup()."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    options: dict[str, Any] = {}
    for section in filter(parser.has_section, ("metadata", "options")):
        options |= {key.replace("-", "_"): value for key, value in parser[section].items()}
    if parser.has_section("options.extras_require"):
        options["extras_require"] = dict(parser["options.extras_require"])
    if options.get("version", "").startswith("attr:"):
        options["version"] = _attribute(options["version"][5:].strip(), read)
    for key in ("version", "install_requires"):
        if options.get(key, "").startswith("file:"):
            lines = _from_files([path.strip() for path in options[key][5:].split(",")], read)
            options[key] = _UNKNOWN if lines is None else "\n".join(lines)
    return options


def _setup_arguments(script: str) -> dict[str, Any] | None:
    """Return the keyword arguments of the call to setup(), or None if only running it can tell."""
    if not script:
        return {}
    try:
        nodes = list(ast.walk(tree := ast.parse(script)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    calls = [
        node
        for node in nodes
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup"
    ]
    if len(calls) != 1 or any(keyword.arg is None for keyword in calls[0].keywords):
        return None
    names = [node for node in nodes if isinstance(node, ast.Name)]
    constants = {
        target.id: statement.value
        for statement in tree.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }

    def value_of(node: ast.expr) -> Any:
        if not isinstance(node, ast.Name):
            return _literal(node)
        value = _literal(constants[node.id]) if node.id in constants else _UNKNOWN
        uses = [name for name in names if name.id == node.id]
        # Any third mention of a list may be an append.
        stores = sum(not isinstance(name.ctx, ast.Load) for name in uses)
        return value if stores == 1 and (isinstance(value, str) or len(uses) == 2) else _UNKNOWN

    return {str(keyword.arg): value_of(keyword.value) for keyword in calls[0].keywords}


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _UNKNOWN


def _attribute(dotted: str, read: ReadFile) -> str:
    module, _, name = dotted.rpartition(".")
    stem = module.replace(".", "/")
    paths = [f"{root}{stem}{end}" for root in ("", "src/") for end in (".py", "/__init__.py")]
    return next(filter(None, (_assigned(read(path), name) for path in paths)), "") if name else ""


def _assigned(module: str | None, name: str) -> str:
    pattern = rf"""^{re.escape(name)}(?:: *str)? *= *["']([^"'\n]+)["'] *(?:#.*)?$"""
    match = re.search(pattern, module or "", re.MULTILINE)
    return match[1] if match else ""


def _from_files(paths: str | list[str] | None, read: ReadFile) -> tuple[str, ...] | None:
    texts = [read(path) for path in _lines(paths or ())]
    if not texts or None in texts:
        return None
    return _lines(filter(None, texts))


def _with_extras(base: Any, extras: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the base requirements, and then those of each extra with a marker that names it.

    A key of `extras` has the form `name`, `name:marker` or `:marker`.
    """
    found = list(_lines(base))
    for key, lines in extras.items():
        extra, _, condition = key.partition(":")
        for line in _lines(lines):
            # After a URL, only a semicolon that follows a space starts a marker.
            requirement, _, own = line.partition(" ;" if "@" in line else ";")
            markers = [f"({marker.strip()})" for marker in (own, condition) if marker.strip()]
            if extra:
                markers.append(f'extra == "{extra}"')
            found.append(" ; ".join(filter(None, (requirement.strip(), " and ".join(markers)))))
    return tuple(found)


def _is_text(value: Any) -> bool:
    return isinstance(value, str | list | tuple) and all(isinstance(item, str) for item in value)


def _lines(value: str | Iterable[str]) -> tuple[str, ...]:
    lines = (value if isinstance(value, str) else "\n".join(value)).splitlines()
    bare = (re.sub(r"(^|\s)#.*", "", without_credentials(line)).strip() for line in lines)
    return tuple(filter(None, bare))
