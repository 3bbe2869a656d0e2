"""Finding uv, which does all installing."""

import importlib
import shutil
from collections.abc import Mapping

from cwlock.errors import InputError


def find_uv(environ: Mapping[str, str]) -> str:
    """The uv on PATH, else the one that the `uv` package installed beside cwlock."""
    if found := shutil.which("uv", path=environ.get("PATH")):
        return found
    try:
        return str(importlib.import_module("uv").find_uv_bin())
    except (ImportError, FileNotFoundError) as error:
        raise InputError(
            "this needs uv, which is not on PATH", "install it with `pip install uv`"
        ) from error
