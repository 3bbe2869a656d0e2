"""Parsing a module without the bodies of its functions.

Those are nine tenths of most source, and few of them run at import. So they are cut out with a
regular expression, which is many times faster than the parser, and parsed when they are called.
"""

import ast
import re
import warnings
from collections.abc import Iterable
from functools import cached_property
from importlib.util import decode_source

_STRING = "|".join(
    [
        r'"""(?:[^"\\]++|\\.|"(?!""))*+"""',
        r"'''(?:[^'\\]++|\\.|'(?!''))*+'''",
        r'"(?:[^"\\\n]++|\\.)*+"',
        r"'(?:[^'\\\n]++|\\.)*+'",
    ]
)
_COMMENT = r"\#[^\n]*+"
_LINE = rf"""(?:[^"'\#\n\\]++|{_STRING}|{_COMMENT}|\\.)*+\n"""


def _brackets(depth: int) -> str:
    inner = f"|{_brackets(depth - 1)}" if depth else ""
    return rf"""[(\[{{](?:[^"'\#()\[\]{{}}]++|{_STRING}|{_COMMENT}{inner})*+[)\]}}]"""


_SIGNATURE = rf"""(?:async[ ]+)?def[ ](?:[^"'\#:(\[\n]++|{_STRING}|{_brackets(5)})++:"""
# This matches a function with its body, or else one line, which takes in a string of many lines.
_FUNCTION_OR_LINE = re.compile(
    rf"(?P<head>(?P<indent>[ \t]*+){_SIGNATURE})[ \t]*+(?:{_COMMENT})?\n"
    rf"(?P<body>(?:(?=(?P=indent)[ \t]|[ \t]*+[\#\n]){_LINE})++)"
    rf"|(?:(?![ \t]*+(?:async|def)[ ]){_LINE})++|{_LINE}",
    re.DOTALL,
)
_PLACEHOLDER = "__body_at_line_"
_BINDS_BY_TEXT = re.compile(
    r"globals\(\)(\[.*\] *= |\.update|\.setdefault)|= *globals\(\)\n|setattr\(\s*sys\.modules"
)
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_GLOBAL = re.compile(r" global ([\w, ]+)\n")


class Outline:
    """The statements of a module. Those of a function are parsed when they are asked for."""

    def __init__(self, content: bytes) -> None:
        """Raises SyntaxError or ValueError if this Python cannot read the source."""
        self._text = decode_source(content) + "\n"
        self._bodies: dict[str, str] = {}
        self._parsed: dict[ast.FunctionDef, list[ast.stmt] | None] = {}
        self._hooks: set[str] = set()
        self.statements = self._parse(self._text, 1)
        self._top_bodies = [text for key, text in self._bodies.items() if key not in self._hooks]

    @cached_property
    def global_names(self) -> frozenset[str]:
        """The names that its functions can bind at the top level."""
        lists = _GLOBAL.findall(self._text.replace("\t", " "))
        return frozenset(name.strip() for names in lists for name in names.split(","))

    @cached_property
    def binds_by_text(self) -> bool:
        """Whether a function can bind top-level names that it computes, wherever it is called from.

        A `__getattr__` that does so only remembers its own answers.
        """
        return any(_BINDS_BY_TEXT.search(body) for body in self._top_bodies)

    @property
    def adds_import_hook(self) -> bool:
        return "meta_path" in self._text

    def body(self, function: ast.FunctionDef) -> list[ast.stmt] | None:
        """A function's statements. None if they cannot be parsed."""
        if function not in self._parsed:
            self._parsed[function] = self._parse_body(function)
        return self._parsed[function]

    def is_generator(self, function: ast.FunctionDef) -> bool:
        return "yield" in self.text_of(function) and _yields(self.body(function) or [])

    def text_of(self, function: ast.FunctionDef | ast.Lambda) -> str:
        key = _placeholder(function) if isinstance(function, ast.FunctionDef) else ""
        return self._bodies[key] if key else ast.unparse(function)

    def _parse_body(self, function: ast.FunctionDef) -> list[ast.stmt] | None:
        if not (key := _placeholder(function)):
            return function.body
        line = int(key.removeprefix(_PLACEHOLDER))
        try:
            block = self._parse(f"if 1:\n{self._bodies[key]}", line - 1)[0]
        except (SyntaxError, ValueError):
            return None
        assert isinstance(block, ast.If)
        return block.body

    def _parse(self, text: str, first_line: int) -> list[ast.stmt]:
        padding = "\n" * (first_line - 1)
        try:
            return _statements(padding + self._without_bodies(text, first_line))
        except SyntaxError:
            # A body can go on, inside brackets, with a line that is indented less than it is.
            return _statements(padding + text)

    def _without_bodies(self, text: str, line: int) -> str:
        """The text with a placeholder for each function's body. Its lines keep their numbers."""
        pieces, position = [], 0
        while match := _FUNCTION_OR_LINE.match(text, position):
            piece, head, body = match[0], match["head"], match["body"]
            if body:
                key = _PLACEHOLDER + str(line + head.count("\n") + 1)
                self._bodies[key] = body
                if head.startswith("def __getattr__(", len(match["indent"])):
                    self._hooks.add(key)
                piece = f"{head} {key}\n" + "\n" * body.count("\n")
            pieces.append(piece)
            line += piece.count("\n")
            position = match.end()
        return "".join(pieces) + text[position:]


def _statements(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text).body


def _placeholder(function: ast.FunctionDef) -> str:
    match function.body:
        case [ast.Expr(ast.Name(name))] if name.startswith(_PLACEHOLDER):
            return name
    return ""


def _yields(nodes: Iterable[ast.AST]) -> bool:
    own = (node for node in nodes if not isinstance(node, _FUNCTIONS))
    return any(
        isinstance(node, ast.Yield | ast.YieldFrom) or _yields(ast.iter_child_nodes(node))
        for node in own
    )
