"""What the functions of the standard library do, for those that decide what gets imported."""

import contextlib
import importlib.util
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock.imports import attributes, concrete
from cwlock.imports.frame import Frame
from cwlock.imports.model import Interpreter
from cwlock.imports.site import Kind
from cwlock.imports.values import (
    NOT_INSTALLED,
    SITE,
    UNKNOWN,
    Decorated,
    Function,
    Harmless,
    Names,
    Namespace,
    Opaque,
    OpenFile,
    Partial,
    Raised,
    Standard,
    Suppressor,
    Thing,
    Undecided,
    Value,
    VersionText,
    kinds_of,
)

# A model takes the frame and the call's arguments. It raises Undecided where it cannot tell.
Model = Callable[..., Value]

# These names of other packages are taken for the modelled ones.
STAND_INS = {
    "packaging.version.Version": "packaging.version.Version",
    "packaging.version.parse": "packaging.version.Version",
    "importlib_metadata.version": "importlib.metadata.version",
    "importlib_metadata.PackageNotFoundError": NOT_INSTALLED,
}
# A variable is taken to be unset, unless systems, schedulers or GPU images often set it.
_OFTEN_SET = re.compile(
    r"(.*_)?(PATH|HOME|DIR|ROOT|RANK|DEVICES|VERSION|TOKEN|KEY|PREFIX|ENV)"
    r"|(CUDA|NVIDIA|ROCM|HIP|SLURM|XDG|LC|LD|CONDA|PYTHON|COLAB|KAGGLE).*"
    r"|USER.*|LANG|SHELL|TERM|DISPLAY|PWD|TE?MP|CI|.*APPDATA|WORLD_SIZE",
    re.IGNORECASE,
)
_TYPES = {f"builtins.{kind.__name__}": kind for kind in (str, list, tuple, dict, set, int, bool)}
_MAIN_PROCESS = "multiprocessing.current_process()"
_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "Darwin"}


def constants(interpreter: Interpreter) -> Names:
    """The values in the standard library that the target decides."""
    return {
        "sys.version_info": (*interpreter.version, UNKNOWN, UNKNOWN, UNKNOWN),
        "sys.platform": interpreter.sys_platform,
        "sys.implementation.name": "cpython",
        "os.name": "nt" if interpreter.sys_platform == "win32" else "posix",
        "typing.TYPE_CHECKING": False,
        f"{_MAIN_PROCESS}.name": "MainProcess",
    }


def _text(value: Value) -> str:
    if isinstance(value, str | PurePosixPath):
        return str(value)
    raise Undecided


def _items(value: Value) -> list[Value]:
    found = concrete.items(value)
    if found is None:
        raise Undecided
    return found


def _pure(function: Callable[..., Any]) -> Model:
    """The model of a function that only computes."""

    def model(frame: Frame, *args: Value) -> Value:
        if any(isinstance(arg, Opaque) for arg in args):
            return frame.state.doubt()
        listed = [concrete.items(arg) if isinstance(arg, set | frozenset) else arg for arg in args]
        return concrete.computed(frame.state, function, *listed)

    return model


# Importing


def _import_module(frame: Frame, name: Value, package: Value = None) -> Value:
    name = _text(name)
    if name.startswith("."):
        with contextlib.suppress(ImportError):
            name = importlib.util.resolve_name(name, _text(package))
    if not all(name.split(".")):
        raise Undecided
    return frame.walk.importer.imported(frame, name)


def _dunder_import(
    frame: Frame,
    name: Value,
    globals: Value = None,
    locals: Value = None,
    fromlist: Value = (),
    level: Value = 0,
) -> Value:
    if level != 0:
        raise Undecided
    module = _import_module(frame, name)
    return module if fromlist else _import_module(frame, name.partition(".")[0])


def _find_spec(frame: Frame, name: Value, package: Value = None) -> Value:
    parent = _text(name).rpartition(".")[0]
    if name.startswith(".") or (parent and not frame.walk.importer.exists(frame, parent)):
        raise Undecided
    exists = frame.walk.importer.exists(frame, name)
    if exists is None:
        return UNKNOWN
    return Thing() if exists else None


def _installed_version(frame: Frame, distribution_name: Value) -> Value:
    walk, name = frame.walk, canonicalize_name(_text(distribution_name))
    if distribution := walk.site.distributions.get(name):
        return distribution.version if distribution.is_built else Partial("")
    if not walk.question.is_whole:
        raise Undecided
    raise Raised(kinds_of(Standard(NOT_INSTALLED)))


def _distribution(frame: Frame, distribution_name: Value) -> Value:
    _installed_version(frame, distribution_name)
    return Thing()


def _iter_modules(frame: Frame, path: Value, prefix: Value = "") -> Value:
    return list(_modules_in(frame, path, _text(prefix), is_recursive=False))


def _walk_packages(frame: Frame, path: Value, prefix: Value = "", onerror: Value = None) -> Value:
    return list(_modules_in(frame, path, _text(prefix), is_recursive=bool(prefix)))


def _modules_in(frame: Frame, path: Value, prefix: str, *, is_recursive: bool) -> Iterator[Value]:
    for folder in map(_text, _items(path)):
        package = folder.removeprefix(SITE).replace("/", ".")
        if not frame.walk.site.find(package):
            raise Undecided
        for name, location in frame.walk.site.children(package).items():
            last = name.rpartition(".")[2]
            if location.kind != Kind.NAMESPACE:
                yield UNKNOWN, prefix + last, location.is_package
                if location.is_package and is_recursive:
                    inner = [f"{folder}/{last}"]
                    yield from _modules_in(frame, inner, f"{prefix}{last}.", is_recursive=True)


def _listdir(frame: Frame, path: Value) -> Value:
    """Only the modules in a package's folder are known, and those are what code looks for there."""
    folder = _same_path(frame, path).removeprefix(SITE)
    if not (owner := frame.walk.site.owner(f"{folder}/__init__.py")):
        raise Undecided
    inner = (each for each in owner.paths() or () if each.startswith(f"{folder}/"))
    return sorted({each[len(folder) + 1 :].partition("/")[0] for each in inner})


def _scandir(frame: Frame, path: Value) -> Value:
    return [concrete.DirEntry(name, f"{path}/{name}") for name in _listdir(frame, path)]


def _relpath(frame: Frame, path: Value, start: Value) -> Value:
    return posixpath.relpath(_same_path(frame, path), _same_path(frame, start))


def _reroute(frame: Frame, *args: Value) -> Value:
    frame.walk.importer.reroute(frame)
    return None


def _register(frame: Frame, name: Value, module: Value) -> Value:
    frame.walk.importer.register(frame, name, module)
    return UNKNOWN


def _register_all(frame: Frame, modules: Value) -> Value:
    for name in modules if isinstance(modules, dict) else [UNKNOWN]:
        frame.walk.importer.register(frame, name, UNKNOWN)
    return None


# Names


def _getattr(frame: Frame, owner: Value, name: Value, *default: Value) -> Value:
    if not isinstance(name, str):
        return frame.state.doubt()
    if not default:
        return attributes.get(frame, owner, name)
    has, value = _looked_for(frame, owner, name)
    if has is None:
        return UNKNOWN
    return value if has else default[0]


def _hasattr(frame: Frame, owner: Value, name: Value) -> Value:
    has = _looked_for(frame, owner, name)[0] if isinstance(name, str) else None
    return UNKNOWN if has is None else has


def _looked_for(frame: Frame, owner: Value, name: str) -> tuple[bool | None, Value]:
    """Whether the attribute is there, and its value."""
    state = frame.state
    doubts = state.doubts
    state.guards += 1
    try:
        value = attributes.get(frame, owner, name)
        return (True if state.doubts == doubts else None), value
    except Raised as raised:
        if raised.is_a(AttributeError):
            return False, UNKNOWN
        raise
    finally:
        state.guards -= 1
        state.doubts = doubts


def _setattr(frame: Frame, owner: Value, name: Value, value: Value) -> Value:
    attributes.put(frame, owner, name, value)
    return None


def _vars(frame: Frame, *owner: Value) -> Value:
    if owner:
        return attributes.get(frame, owner[0], "__dict__")
    return UNKNOWN if frame.scope else Namespace(frame.module)


def _exec(frame: Frame, source: Value, *scopes: Value) -> Value:
    if not scopes and not frame.scope:
        frame.module.open()
    raise Undecided


def _global_enum(frame: Frame, *args: Value) -> Value:
    frame.module.open()
    raise Undecided


def _super(frame: Frame, *args: Value) -> Value:
    """A base's method is not followed, and may change the object."""
    frame.state.forget(next(iter(frame.names.values()), None))
    raise Undecided


def _isinstance(frame: Frame, value: Value, classes: Value) -> Value:
    classes = classes if isinstance(classes, tuple) else (classes,)
    if isinstance(value, Opaque) or not all(isinstance(each, Standard) for each in classes):
        return UNKNOWN
    if not all(each.name in _TYPES for each in classes):
        return UNKNOWN
    return isinstance(value, tuple(_TYPES[each.name] for each in classes))


def _method_decorator(*, takes_class: bool) -> Model:
    def model(frame: Frame, function: Value) -> Value:
        return Decorated(function, takes_class) if isinstance(function, Function) else UNKNOWN

    return model


def _cache(frame: Frame, *args: Value, **options: Value) -> Value:
    """A cached function does what the function does."""
    if args and isinstance(args[0], Opaque):
        return args[0]
    return Standard("functools.cache")


# Deciding


def _any_or_all(*, decisive: bool) -> Model:
    def model(frame: Frame, values: Value) -> Value:
        answers = [concrete.truth(frame.resolved(value)) for value in _items(values)]
        if decisive in answers:
            return decisive
        return UNKNOWN if None in answers else not decisive

    return model


def _bool(frame: Frame, value: Value = False) -> Value:
    answer = concrete.truth(value)
    return UNKNOWN if answer is None else answer


def _map(frame: Frame, function: Value, values: Value) -> Value:
    if not (isinstance(function, Standard) and function.name in ("builtins.int", "builtins.str")):
        raise Undecided
    return [MODELS[function.name](frame, value) for value in _items(values)]


def _range(*bounds: int) -> list[int]:
    if len(range(*bounds)) > concrete.MAX_ITEMS:
        raise Undecided
    return list(range(*bounds))


def _version(frame: Frame, version: Value) -> Value:
    text = version.text if isinstance(version, VersionText) else _text(version)
    return concrete.computed(frame.state, Version, text)


def _getenv(frame: Frame, key: Value, default: Value = None) -> Value:
    if _OFTEN_SET.fullmatch(_text(key)) or key in frame.walk.variables:
        return UNKNOWN
    return default


def _setenv(frame: Frame, key: Value, value: Value) -> Value:
    frame.walk.variables.add(_text(key))
    return UNKNOWN


def _path_exists(frame: Frame, path: Value) -> Value:
    inner = posixpath.normpath(_text(path)).removeprefix(SITE)
    return True if frame.walk.site.owner(inner) else UNKNOWN


def _open(frame: Frame, path: Value, mode: Value = "r", encoding: Value = None) -> Value:
    """Only a package's own .py files can be read. Some keep JSON in them, to have it installed."""
    inner, own = _same_path(frame, path).removeprefix(SITE), frame.module.location.distribution
    if mode != "r" or not (inner.endswith(".py") and own and own.is_built):
        raise Undecided
    if not (owner := frame.walk.site.owner(inner)):
        raise Raised.of(FileNotFoundError)
    if (content := owner.read(inner)) is None:
        raise Undecided
    return OpenFile(content)


def _json_load(frame: Frame, file: Value) -> Value:
    if not isinstance(file, OpenFile):
        raise Undecided
    return concrete.computed(frame.state, json.loads, file.content)


def _only_reads(frame: Frame, *args: Value) -> Value:
    """The result is not known, but the arguments stay as they are."""
    return frame.state.doubt()


def _matcher(search: Callable[[str, str], object]) -> Model:
    def model(frame: Frame, pattern: Value, string: Value) -> Value:
        # A repeated group, or many repeats, could take exponential time.
        is_slow = re.search(r"\)[*+{]|([*+{][^|]*){4}", _text(pattern))
        if is_slow or len(pattern) > 500 or len(_text(string)) > 200:
            raise Undecided
        try:
            return Thing() if search(pattern, string) else None
        except re.error:
            raise Undecided from None

    return model


def _harmless(frame: Frame, *args: Value, **named: Value) -> Value:
    return Harmless()


def _nothing(frame: Frame, *args: Value, **named: Value) -> Value:
    return None


def _same_path(frame: Frame, path: Value) -> Value:
    if not _text(path).startswith(SITE):
        raise Undecided
    return posixpath.normpath(path)


def _loaded_or_default(frame: Frame, name: Value, default: Value = None) -> Value:
    if isinstance(name, str) and name != frame.running.name:
        return UNKNOWN
    return attributes.loaded_module(frame, name)


MODELS: dict[str, Model] = {
    "builtins.__import__": _dunder_import,
    "importlib.import_module": _import_module,
    "importlib.util.find_spec": _find_spec,
    "importlib.metadata.version": _installed_version,
    "importlib.metadata.distribution": _distribution,
    "importlib.metadata.metadata": _distribution,
    "pkgutil.iter_modules": _iter_modules,
    "pkgutil.walk_packages": _walk_packages,
    "os.listdir": _listdir,
    "os.scandir": _scandir,
    "os.path.relpath": _relpath,
    "site.addsitedir": _reroute,
    **{
        f"sys.{path}.{change}": _reroute
        for path in ("path", "meta_path", "path_hooks")
        for change in ("append", "insert", "extend")
    },
    "sys.modules.get": _loaded_or_default,
    "sys.modules.setdefault": _register,
    "sys.modules.update": _register_all,
    "builtins.getattr": _getattr,
    "builtins.hasattr": _hasattr,
    "builtins.setattr": _setattr,
    "builtins.globals": lambda frame: Namespace(frame.module),
    "builtins.locals": _vars,
    "builtins.vars": _vars,
    "builtins.exec": _exec,
    "enum.global_enum": _global_enum,
    "builtins.super": _super,
    "builtins.isinstance": _isinstance,
    "builtins.staticmethod": _method_decorator(takes_class=False),
    "builtins.classmethod": _method_decorator(takes_class=True),
    "functools.cache": _cache,
    "functools.lru_cache": _cache,
    "functools.wraps": lambda frame, wrapped, **_: Standard("functools.cache"),
    "typing.cast": lambda frame, kind, value: value,
    "contextlib.suppress": lambda frame, *classes: Suppressor(classes),
    "builtins.any": _any_or_all(decisive=True),
    "builtins.all": _any_or_all(decisive=False),
    "builtins.bool": _bool,
    "builtins.str": lambda frame, value="": concrete.text(value),
    "builtins.map": _map,
    "builtins.range": _pure(_range),
    "builtins.zip": _pure(lambda *columns: list(zip(*columns, strict=False))),
    "builtins.enumerate": _pure(lambda *args: list(enumerate(*args))),
    **{
        f"builtins.{function.__name__}": _pure(function)
        for function in (int, len, list, tuple, set, frozenset, dict, sorted, min, max)
    },
    "packaging.version.Version": _version,
    "os.getenv": _getenv,
    "os.environ.get": _getenv,
    "os.environ.setdefault": _setenv,
    "platform.system": lambda frame: _SYSTEMS[frame.walk.interpreter.sys_platform],
    "platform.machine": lambda frame: frame.walk.interpreter.machine,
    "platform.python_implementation": lambda frame: "CPython",
    "multiprocessing.current_process": lambda frame: Standard(_MAIN_PROCESS),
    "pathlib.Path": _pure(PurePosixPath),
    "os.path.join": _pure(posixpath.join),
    "os.path.dirname": _pure(posixpath.dirname),
    "os.path.basename": _pure(posixpath.basename),
    "os.path.splitext": _pure(posixpath.splitext),
    "os.path.abspath": _same_path,
    "os.path.realpath": _same_path,
    "os.path.exists": _path_exists,
    "os.path.isfile": _path_exists,
    "builtins.open": _open,
    "json.load": _json_load,
    **dict.fromkeys(("builtins.iter", "builtins.repr", "builtins.type"), _only_reads),
    "re.match": _matcher(re.match),
    "re.search": _matcher(re.search),
    "logging.getLogger": _harmless,
    "warnings.catch_warnings": _harmless,
    **dict.fromkeys(("builtins.print", "warnings.warn", "warnings.filterwarnings"), _nothing),
    **dict.fromkeys(("logging.debug", "logging.info", "logging.warning"), _nothing),
    **dict.fromkeys(("logging.error", "warnings.simplefilter"), _nothing),
}


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


# Every Python has these, so using one raises nothing.
MODELLED = frozenset(
    each
    for name in (*MODELS, NOT_INSTALLED, "sys.version_info", "sys.platform", "typing.TYPE_CHECKING")
    for each in _with_parents(name)
)
