"""Access to the files in `cwlock_indexes`."""

import functools
import os

import tomli

import cwlock_indexes
from cwlock.table import Table


def path(name: str) -> str:
    return os.path.join(os.path.dirname(cwlock_indexes.__file__), name)


@functools.cache
def table(name: str) -> Table:
    with open(path(f"{name}.toml"), "rb") as file:
        return Table(tomli.load(file), f"{name}.toml")
