"""Access to the files in `cwlock_indexes`."""

import functools
import os
import tomllib
from typing import Any

import cwlock_indexes


def path(name: str) -> str:
    return os.path.join(os.path.dirname(cwlock_indexes.__file__), name)


@functools.cache
def table(name: str) -> dict[str, Any]:
    with open(path(f"{name}.toml"), "rb") as file:
        return tomllib.load(file)
