"""Bytes to text, and the secrets in URLs."""

import codecs
import functools
import os
import re
import sys

from cwlock.errors import InputError

MAX_BYTES = 64 << 20

# The second branch takes a password with a bare / or ? in it, but not a port.
_USERINFO = re.compile(r"""(ssh)?://([^/?\s"]*|[\w.%-]+:(?!\d+[/?]|[$/\\])[^\s@"]*)@""")
_VARIABLE = r"\$\{(\w+)\}"


def label(path: str) -> str:
    """What a message calls a file."""
    return "standard input" if path == "-" else path


@functools.cache
def _standard_input() -> bytes:
    """Kept, because each target reads the inputs again."""
    return sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""


def read_text(path: str, shown: str = "") -> str:
    """A file's text, with plain line ends. Errors call the file `shown`, if that is given."""
    shown = without_credentials(shown or label(path))
    try:
        if path == "-":
            data = _standard_input()
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {shown}: {cause}", "check the path") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{shown} is larger than {MAX_BYTES >> 20} MB", "check the path")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{shown}:{line}: this is not UTF-8 text", "save it as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{shown} is binary, or in an unknown encoding", "save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_credentials(text: str) -> str:
    """Strip `user:password@` from every URL. An ssh user and a `${VARIABLE}` are no secrets."""

    def replace(match: re.Match[str]) -> str:
        user, colon, password = match[2].partition(":")
        if (match[1] and not colon) or re.fullmatch(_VARIABLE, password or user):
            return match[0]
        return f"ssh://{user}@" if match[1] else "://"

    return _USERINFO.sub(replace, text) if "@" in text else text


def expand(url: str) -> str:
    """Fill in each `${VARIABLE}` from the environment."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(
                f"{without_credentials(url)} needs the variable {match[1]}, which is not set",
                f"export {match[1]}, and run again",
            )
        return os.environ[match[1]]

    return re.sub(_VARIABLE, value, url)


def error_at(origin: str, message: str, hint: str = "") -> InputError:
    """An error that names its place, and is safe to print whatever input it quotes."""
    return InputError(without_credentials(f"{origin}: {message}"), without_credentials(hint))


def quoted(text: str) -> str:
    """Input, fit for a message. Credentials go first: a shortened URL would hide them."""
    text = without_credentials(text)
    return repr(text if len(text) <= 100 else text[:97] + "...")
