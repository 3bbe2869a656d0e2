"""Other releases in temporary folders, which an import sees in place of the environment's own."""

import os
import subprocess
import tempfile
from collections.abc import Sequence

from cwlock.errors import InputError
from cwlock.evidence import installed
from cwlock.index.files import Files
from cwlock.index.page import File
from cwlock.install.trial import Runner
from cwlock.process import run_alone
from cwlock.sources.uv import find_uv

_INSTALL_SECONDS = 600


class Overlays:
    """Installs each wheel once, into a folder of its own under `scratch`.

    cwlock fetches the wheel itself, with the project's logins and a check of its hash.
    """

    def __init__(self, files: Files, runner: Runner, scratch: str) -> None:
        self._files, self._runner, self._scratch = files, runner, scratch
        self._folders: dict[str, str] = {}

    def size(self, wheel: File) -> int:
        if wheel.size:
            return wheel.size
        with self._files.reading(wheel) as blob:
            return blob.size

    def with_wheels(self, wheels: Sequence[File]) -> tuple[Runner, dict[str, installed.Installed]]:
        """A runner that sees these wheels, and the packages in them."""
        for wheel in wheels:
            if wheel.url not in self._folders:
                self._folders[wheel.url] = self._install(wheel)
        folders = [self._folders[wheel.url] for wheel in wheels]
        packages = {n: p for folder in folders for n, p in installed.find(folder).packages.items()}
        return self._runner.with_overlay(folders), packages

    def _install(self, wheel: File) -> str:
        folder = tempfile.mkdtemp(dir=self._scratch)
        path, site = os.path.join(folder, os.path.basename(wheel.filename)), f"{folder}-site"
        with open(path, "wb") as sink:
            self._files.copy(wheel, sink)
        # The user's settings for uv could redirect the install, or ask for hashes.
        environ = {k: v for k, v in self._runner.environ.items() if not k.startswith("UV_")}
        command = [find_uv(environ), "pip", "install", path, "--target", site]
        command += ["--python", self._runner.python, "--quiet"]
        command += ["--no-deps", "--no-index", "--no-config", "--no-cache"]
        with tempfile.TemporaryFile() as log:
            try:
                status = run_alone(command, folder, environ, log, _INSTALL_SECONDS)
            except subprocess.TimeoutExpired as error:
                raise InputError(f"uv took too long to unpack {wheel.filename}") from error
            if status:
                log.seek(0)
                reason = " ".join(log.read().decode(errors="replace").split())[:200]
                raise InputError(f"uv could not install {wheel.filename}: {reason}")
        os.remove(path)
        return site
