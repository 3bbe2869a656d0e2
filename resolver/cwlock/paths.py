"""Paths in the form that a lock records, which means the same on every system."""

import os
import re

_DATA_FOLDER = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


def relative_path(path: str, start: str) -> str:
    """Return `path` relative to the folder `start`, with forward slashes.

    On Windows no relative path leads to another drive or server, so the absolute one is given.
    """
    try:
        path = os.path.relpath(path, start or os.curdir)
    except ValueError:
        path = os.path.abspath(path)
    return path.replace(os.sep, "/")


def installed_path(member: str) -> str:
    """Where in site-packages a wheel's member goes."""
    return _DATA_FOLDER.sub("", member, count=1) if ".data/" in member else member
