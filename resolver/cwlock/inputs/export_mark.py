"""The comment on each line that an export adds to a pyproject.toml.

Those lines are a lock's output. Read back as its inputs, they would freeze every version.
"""

import re

MARK = "cwlock export"


def without_exported(text: str) -> str:
    """The file as its owner wrote it, give or take empty tables."""
    if MARK not in text:
        return text
    return re.sub(rf"(?m)^[^\n]*[^\s#][ \t]+# {MARK}[ \t\r]*(\n|\Z)", "", text)
