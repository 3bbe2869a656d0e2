"""Asking a build back end what a project requires. Only this runs any of a package's code."""

import glob
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

import pyproject_hooks

from cwlock.compat import torch
from cwlock.errors import InputError
from cwlock.inputs.text import parse_toml, read_text
from cwlock.sources.declared import SourceInfo, decoded, from_metadata
from cwlock.sources.sdist import unpack
from cwlock.sources.tree import read_tree
from cwlock.sources.uv import find_uv


def run_backend(path: str, environ: Mapping[str, str]) -> SourceInfo:
    """For an sdist or a folder, in an environment that uv throws away."""

    def run(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        uv = [find_uv(environ), "run", "--quiet", "--no-project", "--isolated"]
        uv += ["--python", sys.executable, *(f"--with={need}" for need in needs), "python"]
        env = {**environ, **(extra_environ or {})}
        subprocess.run(
            [*uv, *cmd[1:]], cwd=cwd, env=env, input=b"", capture_output=True, check=True
        )

    with tempfile.TemporaryDirectory(prefix="cwlock-") as scratch:
        folder = path if os.path.isdir(path) else unpack(path, os.path.join(scratch, "source"))
        info = read_tree(folder)
        needs = [*info.build_requires, *([torch.NAME] if info.is_extension else [])]
        project = os.path.join(folder, "pyproject.toml")
        text = read_text(project) if os.path.isfile(project) else ""
        system = parse_toml(text, project).table("build-system")
        try:
            hooks = pyproject_hooks.BuildBackendHookCaller(
                folder,
                system.text("build-backend") or "setuptools.build_meta:__legacy__",
                system.texts("backend-path"),
                run,
            )
            asked = hooks.get_requires_for_build_wheel()
            needs += asked
            hooks.prepare_metadata_for_build_wheel(scratch)
            (metadata,) = glob.glob("*.dist-info/METADATA", root_dir=scratch)
        except subprocess.CalledProcessError as error:
            raise _failure(path, decoded(error.stderr)) from error
        except (pyproject_hooks.BackendUnavailable, ValueError) as error:
            raise _failure(path, str(error)) from error
        claim = from_metadata(read_text(os.path.join(scratch, metadata)), complete=True)
    return info._replace(
        name=claim.name,
        version=claim.version,
        requires=claim.requires or (),
        requires_python=claim.requires_python,
        build_requires=tuple(dict.fromkeys((*info.build_requires, *asked))),
    )


def _failure(path: str, output: str) -> InputError:
    last = "\n".join(output.strip().splitlines()[-6:])
    return InputError(
        f"the build backend of {os.path.basename(path)} failed:\n{last}",
        "build a wheel of it yourself, and offer that with --find-links",
    )
