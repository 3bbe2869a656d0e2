"""Reading and setting the attributes and the items of any value."""

import operator
from dataclasses import replace

from cwlock.imports import concrete
from cwlock.imports.frame import Frame
from cwlock.imports.values import (
    MISSING,
    UNKNOWN,
    Class,
    Decorated,
    Function,
    Harmless,
    Instance,
    Method,
    Module,
    Namespace,
    Opaque,
    Partial,
    Progress,
    Standard,
    Value,
    VersionText,
    settled,
)

MODULES = "sys.modules"
# These lead to the names of a module that is not known, usually that of a caller.
_FOREIGN_GLOBALS = ("f_globals", "f_locals", "__globals__")
_VERSION_FIELDS = ("major", "minor")


class SomeModule(Opaque):
    """A module that was taken from `sys.modules` by a name that is not known."""


def get(frame: Frame, owner: Value, name: str) -> Value:
    owner = frame.resolved(owner)
    if isinstance(owner, Module):
        return frame.walk.lookup.attribute(frame, owner, name)
    if isinstance(owner, Standard):
        return frame.walk.lookup.in_standard_library(frame, f"{owner.name}.{name}", AttributeError)
    if isinstance(owner, Harmless):
        return owner
    if name in _FOREIGN_GLOBALS or (isinstance(owner, SomeModule) and name == "__dict__"):
        frame.open_callers()
    if isinstance(owner, Function | Class) and name in ("__name__", "__module__"):
        return _own_name(owner) if name == "__name__" else owner.module.name
    if isinstance(owner, Class | Instance):
        return _member(frame, owner, name)
    if isinstance(owner, Opaque) and not isinstance(owner, Namespace | VersionText):
        return frame.state.doubt()
    if owner is frame.walk.constants["sys.version_info"] and name in _VERSION_FIELDS:
        return owner[_VERSION_FIELDS.index(name)]
    plain = concrete.attribute(owner, name)
    if plain is not None:
        return plain
    if isinstance(owner, Namespace | VersionText) or callable(getattr(owner, name, None)):
        return Method(owner, name)
    return frame.state.doubt()


def put(frame: Frame, owner: Value, name: Value, value: Value) -> None:
    """Follow `owner.name = value`, or its deletion if the value is MISSING."""
    owner, state = frame.resolved(owner), frame.state
    if isinstance(owner, Module):
        _put_in_module(frame, owner, name, value)
    elif isinstance(owner, Instance | Class) and isinstance(name, str):
        state.bind(owner.names, name, value)
    elif isinstance(owner, Standard) and f"{owner.name}" == "sys" and _is_search_path(name):
        frame.walk.importer.reroute(frame)
    elif not isinstance(owner, Function):
        state.forget(owner)
        state.forget(value)
        if isinstance(name, str):
            frame.walk.patches.names.add(name)
        if isinstance(owner, SomeModule):
            frame.open_callers()


def get_item(frame: Frame, owner: Value, key: Value) -> Value:
    if isinstance(owner, Standard) and owner.name == MODULES:
        return loaded_module(frame, key)
    if isinstance(owner, Namespace) and isinstance(key, str) and key in owner.module.names:
        return settled(owner.module.names[key])
    if isinstance(owner, Opaque) or isinstance(key, Opaque):
        # The item may be changed through the result, as in `table[key].append(name)`.
        if isinstance(owner, dict | list):
            frame.state.forget_items(owner)
        return frame.state.doubt()
    return concrete.computed(frame.state, operator.getitem, owner, key)


def put_item(frame: Frame, owner: Value, key: Value, value: Value) -> None:
    """Follow `owner[key] = value`, or its deletion if the value is MISSING."""
    if isinstance(owner, Namespace):
        _put_in_module(frame, owner.module, key, value)
    elif isinstance(owner, Standard) and owner.name == MODULES:
        frame.state.forget(value)
        frame.walk.importer.register(frame, key, value)
    elif isinstance(owner, Standard) and _is_search_path(owner.name.removeprefix("sys.")):
        frame.walk.importer.reroute(frame)
    elif isinstance(owner, dict | list) and value is MISSING:
        concrete.changed(frame.state, owner, operator.delitem, key)
    elif isinstance(owner, dict | list):
        concrete.changed(frame.state, owner, operator.setitem, key, value)
    else:
        frame.state.forget(value)
        frame.state.doubt()


def has_item(frame: Frame, container: Value, key: Value) -> Value:
    """Decide `key in container` for `sys.modules` and for a module's dictionary."""
    if not isinstance(key, str):
        return UNKNOWN
    if isinstance(container, Namespace):
        value = container.module.names.get(key, UNKNOWN)
        return True if value is not UNKNOWN and value is settled(value) else UNKNOWN
    importer = frame.walk.importer
    if importer.exists(frame, key) is False:
        return False
    module = importer.module(key)
    if module and not module.is_shallow and module.package == frame.module.package:
        return module.progress != Progress.NOT_STARTED
    return UNKNOWN


def loaded_module(frame: Frame, name: Value) -> Value:
    """The value of `sys.modules[name]`."""
    module = frame.walk.importer.module(name) if isinstance(name, str) else None
    if not (module and module.progress == Progress.RUNNING):
        frame.state.doubt()
    if module and module.progress != Progress.NOT_STARTED:
        return module
    return UNKNOWN if isinstance(name, str) else SomeModule()


def _is_search_path(name: Value) -> bool:
    return isinstance(name, str) and name in ("path", "meta_path", "path_hooks")


def _own_name(owner: Function | Class) -> Value:
    if isinstance(owner, Class):
        return owner.name.rpartition(".")[2]
    return getattr(owner.node, "name", "<lambda>")


def _put_in_module(frame: Frame, module: Module, name: Value, value: Value) -> None:
    if not isinstance(name, str):
        frame.state.forget(value)
        module.open(name.prefix if isinstance(name, Partial) else "")
    elif name == "__class__":
        module.open()
    elif module.progress == Progress.NOT_STARTED:
        frame.walk.patches.names.add(name)
    else:
        module.has_own_path |= name == "__path__"
        frame.state.bind(module.names, name, value)


def _member(frame: Frame, owner: Class | Instance, name: str) -> Value:
    """An attribute of a class or of an instance. It is never said to be absent."""
    if isinstance(owner, Instance) and name in owner.names:
        return settled(owner.names[name])
    of = owner.of if isinstance(owner, Instance) else owner
    value = settled(of.find(name)) if of.is_plain else MISSING
    if isinstance(value, Decorated):
        return replace(value.function, bound=(of,) if value.takes_class else ())
    if isinstance(value, Function) and isinstance(owner, Instance):
        return replace(value, bound=(owner,))
    if value is MISSING or value is UNKNOWN or isinstance(value, Instance):
        # This may be a property or a wrapped method, and either can change the object.
        frame.state.forget(owner if isinstance(owner, Instance) else None)
        return frame.state.doubt()
    return value
