"""TOML tables whose values are checked as they are read, and whose errors name the key."""

import tomllib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

from cwlock.errors import InputError
from cwlock.inputs.text import error_at, quoted
from cwlock.lock.export_mark import without_exported

_Word = TypeVar("_Word", bound=str)


def suggestion(word: str, choices: Collection[str]) -> str:
    """A hint that names the nearest choice, or else all of them."""
    import difflib

    near = difflib.get_close_matches(word.lower().replace("_", "-"), list(choices), n=1)
    if near:
        return f"did you mean {near[0]!r}?"
    return f"choose from: {', '.join(sorted(choices))}" if choices else "there are none to choose"


def check_keys(table: Iterable[str], allowed: Collection[str], where: str) -> None:
    for key in table:
        if key not in allowed:
            raise error_at(where, f"unknown key {quoted(key)}", suggestion(key, allowed))


class Table:
    """A missing key reads as the empty value of the type that was asked for."""

    def __init__(self, data: dict[str, Any], file: str, path: str = "") -> None:
        self.data = data
        self.file = file
        self.path = path

    @classmethod
    def parse(cls, text: str, file: str) -> "Table":
        try:
            return cls(tomllib.loads(without_exported(text)), file)
        except (ValueError, RecursionError) as error:
            raise error_at(file, f"not valid TOML: {error}", "mend that line") from None

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def _path_to(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))

    def where(self, key: str = "") -> str:
        return ": ".join(filter(None, (self.file, self._path_to(key))))

    def wrong(self, key: str, expected: str, example: str) -> InputError:
        return error_at(self.where(key), f"expected {expected}", f"write it as {example}")

    def allow(self, keys: Collection[str]) -> None:
        check_keys(self.data, keys, self.where())

    def text(self, key: str) -> str:
        value = self.data.get(key, "")
        if not isinstance(value, str):
            raise self.wrong(key, "a string", f'{key} = "..."')
        return value.strip()

    def required(self, key: str) -> str:
        if not (value := self.text(key)):
            raise error_at(self.where(), f"{key!r} is missing", f'add {key} = "..."')
        return value

    def flag(self, key: str) -> bool:
        value = self.data.get(key, False)
        if not isinstance(value, bool):
            raise self.wrong(key, "true or false", f"{key} = true")
        return value

    def items(self, key: str) -> list[Any]:
        value = self.data.get(key, [])
        if not isinstance(value, list):
            raise self.wrong(key, "a list", f'{key} = ["..."]')
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.items(key)
        if not all(isinstance(value, str) for value in values):
            raise self.wrong(key, "a list of strings", f'{key} = ["..."]')
        return tuple(value.strip() for value in values)

    def number(self, key: str) -> int | None:
        value = self.data.get(key)
        if value is not None and type(value) is not int:
            raise self.wrong(key, "a whole number", f"{key} = 1")
        return value

    def numbers(self, key: str) -> tuple[int, ...]:
        if any(type(value) is not int for value in self.items(key)):
            raise self.wrong(key, "a list of whole numbers", f"{key} = [1, 2]")
        return tuple(self.items(key))

    def choice(self, key: str, choices: Collection[_Word], default: _Word | None = None) -> _Word:
        value = self.text(key) or default or self.required(key)
        if (found := next((choice for choice in choices if choice == value), None)) is None:
            message = f"{quoted(value)} is not one of its values"
            raise error_at(self.where(key), message, suggestion(value, choices))
        return found

    def mapping(self, key: str) -> dict[str, str]:
        """A table of strings."""
        table = self.table(key)
        for name in table:
            table.text(name)
        return dict(table.data)

    def one_or_more(self, key: str) -> tuple[str, ...]:
        return (self.text(key),) if isinstance(self.data.get(key), str) else self.texts(key)

    def table(self, key: str) -> "Table":
        value = self.data.get(key, {})
        if not isinstance(value, dict):
            raise self.wrong(key, "a table", f"[{self._path_to(key)}]")
        return Table(value, self.file, self._path_to(key))

    def tables(self, key: str) -> list["Table"]:
        """An array of tables. A lone table counts as an array of one."""
        values, path = self.data.get(key, []), self._path_to(key)
        if isinstance(values, dict):
            return [Table(values, self.file, path)]
        if not isinstance(values, list) or not all(isinstance(row, dict) for row in values):
            raise self.wrong(key, "tables", f"[[{path}]]")
        return [Table(row, self.file, f"{path}[{at}]") for at, row in enumerate(values)]
