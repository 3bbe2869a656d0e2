"""Building a lock's sources as wheels to keep, apart from any environment of the user's."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence

from cwlock.builds.build import python_in
from cwlock.errors import InputError
from cwlock.install.source_wheels import SourceWheels, Wheel, is_built_by_cwlock, is_plain_folder
from cwlock.install.supplies import Supplies
from cwlock.lock.model import Entry
from cwlock.target.detect import host_platform

# It is named like a build's folder, so that `cwlock cache` finds what a killed run leaves.
_ENVIRONMENTS = "environments-0000000000000000"


def obstacle(supplies: Supplies) -> InputError | None:
    """Why nothing can be built for the lock's target on this machine, if that is so."""
    host, path = supplies.lock.target.host, supplies.lock.path
    if host.platform != host_platform():
        message = f"{path} is for {host.platform.name}, and this machine is {host_platform().name}"
        return InputError(message, "build on a machine of that kind; it needs no GPU")
    if supplies.lock.base and not supplies.base:
        return InputError(f"the base of {path} is not here", "build in its image, or give --base")
    if not supplies.uv.has_python(supplies.python):
        message = f"{path} is for Python {host.python_text}, which uv cannot find"
        return InputError(message, f"install it, as with `uv python install {host.python_text}`")
    return None


def wheels_of(
    entries: Sequence[Entry], supplies: Supplies, sources: SourceWheels
) -> Iterator[tuple[Entry, Wheel]]:
    """Yields the wheel of each entry. A temporary environment gets what their builds need."""
    unbuilt = [entry for entry in entries if not sources.stored(entry)]
    if not unbuilt:
        yield from sources.make(entries, "")
        return
    if error := obstacle(supplies):
        raise error
    names = sources.needs_of([entry for entry in unbuilt if not sources.is_isolated(entry)])
    needed = [entry for entry in supplies.lock.entries if entry.name in names]
    all_sources = [*entries, *(e for e in needed if is_built_by_cwlock(e) and e not in entries)]
    supplies.offer_bundled_tools()
    sources.prepare(all_sources)
    with _environment(needed, supplies) as venv:
        for entry, wheel in sources.make(all_sources, venv):
            if entry in needed:
                supplies.install_built(python_in(venv), entry, wheel.path, wheel.checked.version)
            if entry in entries:
                yield entry, wheel


@contextlib.contextmanager
def _environment(entries: Sequence[Entry], supplies: Supplies) -> Iterator[str]:
    """A temporary environment with those of the entries that cwlock does not build itself."""
    # Beside the other caches, uv can most likely link files, and need not copy gigabytes.
    parent = supplies.downloads.client.cache.subfolder("builds", _ENVIRONMENTS)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        venv = os.path.abspath(os.path.join(scratch, "venv"))
        python = python_in(venv)
        supplies.uv.run("venv", "--quiet", "--no-project", "--python", supplies.python, venv)
        if supplies.base:
            supplies.base.lay_under(venv, supplies.lock)
        supplies.install_wheels(python, [entry for entry in entries if entry.action == "wheel"])
        if folders := list(filter(is_plain_folder, entries)):
            supplies.uv.install(python, *supplies.arguments_for(folders, ()))
        yield venv
