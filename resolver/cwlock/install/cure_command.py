"""The shell command that adds requirements to a lock, or to an environment that has none."""

import os
import shlex
from collections.abc import Iterator, Sequence

from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.settings import Settings
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.paths import relative_path

# Every other field has the flag of its own name.
_FLAGS = {
    "files": "-r",
    "constraint_files": "-c",
    "overrides": "--override",
    "extras": "--extra",
    "groups": "--group",
    "no_rules": "--no-rule",
    "imports": "--import",
    "extra_index_urls": "--extra-index-url",
}


def words_of(invocation: Invocation) -> Iterator[str]:
    """The arguments of `cwlock resolve` that give this invocation, but for its standard input."""
    yield from invocation.requirements
    fields = invocation._replace(requirements=(), piped=(), indexes=())._asdict()
    fields["indexes"] = ",".join(invocation.indexes)
    for field, given in fields.items():
        for value in filter(None, [given] if isinstance(given, str) else given):
            yield from (_FLAGS.get(field, f"--{field.replace('_', '-')}"), value)


def for_lock(
    lock: Lock, inputs: Inputs, settings: Settings, added: Sequence[str], cuda: str, cwd: str
) -> str:
    """The lock's own command, with more requirements, and for the release `cuda` if that is set.

    A resolve that names requirements forgets the earlier command, though not its target, so all
    the rest is said again. `--override` would be shorter, but it discards what packages declare.
    """
    invocation = lock.record.invocation
    if not (invocation.names_requirements or settings.options.names_requirements):
        # The folder's own file is read only while nothing else is named.
        invocation = invocation._replace(files=inputs.options.files, stack=inputs.options.stack)
    invocation = invocation._replace(requirements=(*invocation.requirements, *added))
    words = ["cwlock", "resolve", *words_of(invocation), *(["--cuda", cuda] if cuda else [])]
    path = relative_path(lock.path, lock.root)
    if path != document.path_for("") or settings.targets:
        words += ["-o", path]
    command = shlex.join(words)
    if invocation.piped:
        command = f"printf '%s\\n' {shlex.join(invocation.piped)} | {command}"
    root = relative_path(lock.root, cwd)
    return command if root == os.curdir else f"(cd {shlex.quote(root)} && {command})"


def for_environment(python: str, requirements: Sequence[str]) -> str:
    return shlex.join(["uv", "pip", "install", "--python", python, *requirements])
