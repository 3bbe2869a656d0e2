"""Asking a build back end what a project requires. Only this runs its code in a resolve."""

import contextlib
import glob
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyproject_hooks

from cwlock.compat import torch
from cwlock.errors import InputError
from cwlock.index.client import Client
from cwlock.index.http import seconds_in
from cwlock.inputs.text import parse_toml, read_text
from cwlock.logins import without_credentials
from cwlock.process import run_alone
from cwlock.sources.declared import DEFAULT_BUILD_REQUIRES, SourceInfo, decoded, from_metadata
from cwlock.sources.direct import BuildSetting
from cwlock.sources.sdist import unpack
from cwlock.sources.tree import read_tree
from cwlock.sources.uv import find_uv
from cwlock.table import Table

_DEFAULT_SECONDS = 600


def run_backend(path: str, setting: BuildSetting, client: Client) -> SourceInfo:
    """Ask the backend of an sdist or a folder for its metadata, in a temporary environment."""
    with _opened(path, setting, client) as backend:
        asked = backend.hooks.get_requires_for_build_wheel()
        backend.needs.extend(asked)
        backend.hooks.prepare_metadata_for_build_wheel(backend.scratch)
        (metadata,) = glob.glob("*.dist-info/METADATA", root_dir=backend.scratch)
        claim = from_metadata(read_text(os.path.join(backend.scratch, metadata)), complete=True)
    return backend.info._replace(
        name=claim.name,
        version=claim.version,
        requires=claim.requires or (),
        requires_python=claim.requires_python,
        extras=claim.extras,
        build_requires=tuple(dict.fromkeys((*backend.info.build_requires, *asked))),
        stand_in="" if backend.python == setting.python else "{}.{}".format(*sys.version_info),
    )


def all_tools(folder: str, setting: BuildSetting, client: Client, *, editable: bool) -> list[str]:
    """Return all that the build of one of the user's folders needs. Its backend may add some."""
    with _opened(folder, setting, client) as backend:
        hooks = backend.hooks
        ask = (
            hooks.get_requires_for_build_editable
            if editable
            else hooks.get_requires_for_build_wheel
        )
        return [*listed_tools(folder), *ask()]


def listed_tools(folder: str) -> tuple[str, ...]:
    system = _build_system(folder)
    return system.texts("requires") if "requires" in system else DEFAULT_BUILD_REQUIRES


def hook_caller(folder: str, run: Callable[..., None]) -> pyproject_hooks.BuildBackendHookCaller:
    system = _build_system(folder)
    backend = system.text("build-backend") or "setuptools.build_meta:__legacy__"
    return pyproject_hooks.BuildBackendHookCaller(
        folder, backend, system.texts("backend-path"), run
    )


def _build_system(folder: str) -> Table:
    project = os.path.join(folder, "pyproject.toml")
    text = read_text(project) if os.path.isfile(project) else ""
    return parse_toml(text, project).table("build-system")


class _Backend(NamedTuple):
    """A backend that is ready to be asked. Each question gets an environment with its `needs`."""

    hooks: pyproject_hooks.BuildBackendHookCaller
    info: SourceInfo
    needs: list[str]
    python: str
    scratch: str


@contextlib.contextmanager
def _opened(path: str, setting: BuildSetting, client: Client) -> Iterator[_Backend]:
    environ = {**client.environ, **_uv_settings(setting, client)}
    seconds = seconds_in(environ, "CWLOCK_BACKEND_TIMEOUT", _DEFAULT_SECONDS)
    deadline = time.monotonic() + seconds

    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        uv = [find_uv(environ), "run", "--quiet", "--no-project", "--isolated"]
        if not environ["UV_DEFAULT_INDEX"]:
            uv.append("--no-index")
        uv += ["--python", python, *(f"--with={need}" for need in needs), "python"]
        _run([*uv, *cmd[1:]], cwd, {**environ, **(extra_environ or {})}, deadline)

    with tempfile.TemporaryDirectory(prefix="cwlock-") as scratch:
        folder = path if os.path.isdir(path) else unpack(path, os.path.join(scratch, "source"))
        info = read_tree(folder)
        python, needs = setting.python, list[str]()
        try:
            run(["python", "-c", ""], scratch)
        except subprocess.SubprocessError:
            python = sys.executable
        needs += info.build_requires
        if info.is_extension:
            needs.append(torch.NAME)
        try:
            yield _Backend(hook_caller(folder, run), info, needs, python, scratch)
        except subprocess.CalledProcessError as error:
            raise _failure(path, without_credentials(decoded(error.output))) from error
        except subprocess.TimeoutExpired as error:
            raise InputError(
                f"the build backend of {_title(path)} was stopped after {seconds:g} s",
                "allow more with CWLOCK_BACKEND_TIMEOUT, or list its requirements in a file",
            ) from error
        except (pyproject_hooks.BackendUnavailable, ValueError) as error:
            raise _failure(path, str(error)) from error


def _uv_settings(setting: BuildSetting, client: Client) -> dict[str, str]:
    """Return the run's index settings as uv's variables. In arguments, `ps` would show logins."""

    def addresses(role: str) -> list[str]:
        ordinary = (index for index in setting.indexes if index.has_lasting_pages)
        return [client.http.with_login(index.url) for index in ordinary if index.role == role]

    optional = {
        "UV_OFFLINE": "1" if client.http.offline else "",
        "UV_EXCLUDE_NEWER": f"{setting.cutoff}Z" if setting.cutoff else "",
        "UV_FIND_LINKS": ",".join(addresses("flat")),
    }
    return {
        "UV_DEFAULT_INDEX": "".join(addresses("default")),
        "UV_INDEX": " ".join(addresses("first")),
        "UV_SYSTEM_CERTS": "1",
        **{name: value for name, value in optional.items() if value},
    }


def _run(command: list[str], cwd: str | None, env: Mapping[str, str], deadline: float) -> None:
    with tempfile.TemporaryFile() as output:
        if status := run_alone(command, cwd, env, output, deadline - time.monotonic()):
            output.seek(0)
            raise subprocess.CalledProcessError(status, command, output.read())


def _title(path: str) -> str:
    return os.path.basename(os.path.abspath(path))


def _failure(path: str, output: str) -> InputError:
    last = "\n".join(output.strip().splitlines()[-6:])
    return InputError(
        f"the build backend of {_title(path)} failed:\n{last}",
        "fix the build, list its requirements in a file, or supply its wheel with --find-links",
    )
