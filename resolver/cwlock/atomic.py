"""Writing a file so that a reader sees the old content or the new, never a part."""

import contextlib
import os

from cwlock.errors import InputError


def replace(path: str, content: bytes, *, durable: bool = False) -> None:
    path = os.path.realpath(path)
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, os.stat(path).st_mode)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def save(path: str, text: str) -> None:
    """Replace one of the user's files."""
    try:
        replace(path, text.encode(), durable=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}",
            "free some space or choose another place; the old file is untouched",
        ) from error
