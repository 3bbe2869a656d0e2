"""A plugin for setuptools that compiles in parallel where a torch extension turns ninja off.

setuptools' own `--parallel` is not safe there: torch swaps the compiler object's command for each
CUDA file, and extensions often share an object file. So setuptools still goes through the files
one at a time, and only the finished commands run in the background.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import threading
from typing import Any


class Commands:
    """Runs commands a few at a time. Each waits for the earlier ones that touch the same files."""

    def __init__(self, jobs: int) -> None:
        self._slots = threading.Semaphore(jobs)
        self._started: list[tuple[set[str], str, threading.Thread]] = []
        self._ended: list[str] = []
        self._failed: list[str] = []

    def start(self, command: list[str], env: dict[str, str] | None = None, **_: object) -> None:
        command = list(map(os.fspath, command))
        output = command[len(command) - command[::-1].index("-o")]
        earlier = [t for words, made, t in self._started if made in command or output in words]
        thread = threading.Thread(target=self._run, args=(command, env, output, earlier))
        self._started.append((set(command), output, thread))
        thread.start()

    def _run(
        self,
        command: list[str],
        env: dict[str, str] | None,
        output: str,
        earlier: list[threading.Thread],
    ) -> None:
        for thread in earlier:
            thread.join()
        with self._slots:
            if self._failed:
                return
            try:
                done = subprocess.run(
                    command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
                )
                status, printed = done.returncode, done.stdout.decode(errors="replace")
            except OSError as error:
                status, printed = 1, f"error: {error}\n"
            if status:
                self._failed.append(output)
                printed += "Killed\n" if status == -9 else ""
            self._ended.append(output)
            count = f"[{len(self._ended)}/{len(self._started)}]"
            sys.stdout.write(f"{count} {' '.join(command)}\n{printed}")
            sys.stdout.flush()

    def wait(self) -> None:
        for _, _, thread in self._started:
            thread.join()
        if self._failed:
            raise SystemExit(f"error: command for {self._failed[0]} failed")


def activate(_distribution: object) -> None:
    """setuptools calls this for each project, by its entry point."""
    build_ext = importlib.import_module("setuptools.command.build_ext").build_ext
    serial = build_ext.build_extensions

    def build_extensions(self: Any) -> None:
        # A project's own step, or an optional extension, needs each result at once.
        is_usual = type(self).build_extension is build_ext.build_extension
        is_usual &= not any(extension.optional for extension in self.extensions)
        if getattr(self, "use_ninja", True) or self.parallel or not is_usual:
            serial(self)
            return
        commands = Commands(int(os.environ.get("MAX_JOBS") or 1))
        # setuptools renamed `spawn` to `call`. `force` stops it looking for unmade files.
        self.compiler.spawn = self.compiler.call = commands.start
        self.compiler.force = True
        try:
            serial(self)
        finally:
            del self.compiler.spawn, self.compiler.call
            commands.wait()

    if serial.__module__ != __name__:
        build_ext.build_extensions = build_extensions
