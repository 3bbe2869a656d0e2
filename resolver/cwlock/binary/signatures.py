"""The patterns of signatures.toml."""

import functools
import re

from cwlock import data


@functools.cache
def in_text(key: str) -> re.Pattern[str]:
    return re.compile(data.table("signatures").required(key))


@functools.cache
def in_bytes(key: str) -> re.Pattern[bytes]:
    return re.compile(data.table("signatures").required(key).encode())
