"""Text from a user, a lock or an index, kept from turning into Markdown."""

import re
from collections.abc import Iterable

from cwlock.printable import one_line


def code(text: str) -> str:
    """Return a code span, so that the text cannot become a link or a mention."""
    text = one_line(text)
    if "`" not in text:
        return f"`{text}`" if text else ""
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def table_row(texts: Iterable[str]) -> str:
    # In a table, a bar ends the cell even within a code span.
    cells = (re.sub(r"\\*\|", r"\\|", code(text)) for text in texts)
    return f"| {' | '.join(cells)} |"
