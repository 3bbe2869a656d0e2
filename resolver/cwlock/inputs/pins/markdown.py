"""The Markdown that people put around the rows of a listing in a bug report."""

import re

from cwlock.inputs.requirement import NAME

_EMPHASIS = re.compile(r"(?<![\w*/])(\*{2,3}|`)(?=\S)([^\n`*]*[^\s`*])\1(?![\w*/])")
_QUOTE = re.compile(rf"(?m)^[ \t]*> (?=\[pip3?\] |\[conda\] |{NAME}(?:==| +\d))")
_TABLE_ROW = re.compile(
    rf"(?m)^[ \t]*\| *(?=[A-Za-z])({NAME}) *\| *(Version|\d[\w.+!-]*) *\|[ \t]*$"
)


def without_markup(text: str) -> str:
    """Remove bold, code spans, quotation marks and a table's bars. The lines keep their numbers."""
    text = _QUOTE.sub("", _EMPHASIS.sub(r"\2", text))
    return _TABLE_ROW.sub(r"\1 \2", text)
