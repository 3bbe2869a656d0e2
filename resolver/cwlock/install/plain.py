"""The few uv commands that a person would type to install a lock into a new environment.

Unlike the script, they check nothing, and assume that the environment does not exist yet.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from cwlock.install.logins import Login
from cwlock.install.script import checked_path, quote_powershell, quote_sh
from cwlock.install.steps import BuildStep, steps_for
from cwlock.lock.model import Lock
from cwlock.logins import VARIABLE
from cwlock.printable import one_line

_NEEDS_NO_QUOTES = re.compile(r"[\w./=+-]+", re.ASCII)
# The commands cannot see the machine's memory. This many jobs fit in 16 GB for most projects.
_MEMORY_GB = 16


class Commands:
    """Writes the commands for one lock in one shell."""

    def __init__(self, lock: Lock, shell: str, venv: str) -> None:
        self._lock, self._steps = lock, steps_for(lock)
        self._steps.check_scriptable()
        self._is_sh = shell == "sh"
        self._path, self._venv = checked_path(lock.path, is_lock=True), checked_path(venv)

    def access(self, logins: Sequence[Login], index_url: str) -> Iterator[str]:
        """The variables through which uv and git reach the user's own hosts."""
        if index_url:
            yield self._export("UV_DEFAULT_INDEX", self._quoted(index_url))
        needed = [login for login in logins if login.needs]
        for login in needed:
            yield f"# {login.advice}"
            if any(login.sources):
                for variable, source in zip(login.variables, login.sources, strict=True):
                    yield self._export(variable, self._value_of(source))
        if indexes := " ".join(login.uv_index for login in needed if login.uv_index):
            yield self._export("UV_INDEX", self._quoted(indexes))
        if any(entry.artifact.commit for entry in self._lock.entries) and needed:
            yield self._export("GIT_CONFIG_COUNT", str(len(needed)))
            for number, login in enumerate(needed):
                key = f"credential.{login.origin}.helper"
                yield self._export(f"GIT_CONFIG_KEY_{number}", self._quoted(key))
                yield self._export(f"GIT_CONFIG_VALUE_{number}", self._quoted(login.git_helper))

    def install(self) -> Iterator[str]:
        host, venv, base = self._lock.target.host, self._venv, self._lock.base
        if base:
            yield f"# Run these with the base active, the one in {one_line(base.place)}."
        else:
            yield self._line("uv", "venv", "--no-project", "--python", host.python_text, venv)
            scripts = "Scripts" if host.platform.is_windows else "bin"
            activate = "activate" if self._is_sh else "activate.ps1"
            yield f". {self._word(_explicit(f'{venv}/{scripts}/{activate}'))}"
        limits = []
        if bounds := self._bounds_on_tools():
            path = "build-constraints.txt" if base else f"{venv}/build-constraints.txt"
            yield self._write(bounds, path)
            limits = ["--build-constraints", path]
        options, unwanted = self._selection()
        yield self._line(
            "uv", "pip", *(["install", "-r"] if base else ["sync"]), self._path, *options, *limits
        )
        if unwanted:
            yield self._line("uv", "pip", "uninstall", *unwanted)
        if self._steps.sms:
            yield f"# Compiling needs NVIDIA's CUDA {self._steps.toolkit} toolkit in CUDA_HOME."
        for build in self._steps.builds:
            yield from self._build(build, limits)

    def project(self, folder: str, *, editable: bool = True) -> str:
        mode = ["-e"] if editable else []
        return self._line("uv", "pip", "install", "--no-deps", *mode, _explicit(folder))

    def reminders(self) -> list[str]:
        return [f"# {one_line(reminder)}" for reminder in self._steps.reminders]

    def _selection(self) -> tuple[list[str], Sequence[str]]:
        """uv's options for the chosen extras and groups, and what it then installs too many."""
        lock = self._lock
        parts = lock.chosen_parts if lock.chosen_parts is not None else lock.default_parts
        if parts == lock.default_parts:
            return [], ()
        options = [f"--{part.kind}={part.name}" for part in sorted(parts)]
        # uv takes the default groups unless some group is named.
        return options, () if any(part.kind == "group" for part in parts) else lock.omitted

    def _bounds_on_tools(self) -> list[str]:
        """uv has one list for all isolated builds, so each tool's oldest pin is its limit."""
        oldest: dict[str, Version] = {}
        for entry in self._lock.entries:
            for tool in entry.tools if not entry.build or entry.build.isolated else ():
                version = Version(tool.version)
                oldest[tool.name] = min(version, oldest.get(tool.name, version))
        return [f"{name}<={version}" for name, version in sorted(oldest.items())]

    def _build(self, build: BuildStep, limits: list[str]) -> Iterator[str]:
        entry, plan = build.entry, build.plan
        variables = {**plan.env, plan.jobs: str(max(1, _MEMORY_GB // plan.job_gb))}
        if entry.tools and not plan.isolated:
            folder = f"{self._venv}/tools-{entry.name}"
            pins = (f"{tool.name}=={tool.version}" for tool in entry.tools)
            yield self._line("uv", "pip", "install", "--no-deps", "--target", folder, *pins)
            variables["PYTHONPATH"] = folder
        # uv's cache could hold a build for another GPU.
        options = limits if plan.isolated else ["--no-build-isolation"]
        words = ["uv", "pip", "install", "-r", self._path, "--group", entry.group, "--no-cache"]
        yield from self._with_variables(variables, self._line(*words, *options))

    def _with_variables(self, variables: Mapping[str, str], command: str) -> Iterator[str]:
        values = {name: self._word(value) for name, value in variables.items()}
        if "PYTHONPATH" in values and not os.path.isabs(variables["PYTHONPATH"]):
            # The build runs in another folder.
            here = '"$PWD"/' if self._is_sh else '"$PWD/" + '
            values["PYTHONPATH"] = here + self._quoted(variables["PYTHONPATH"])
        if self._is_sh:
            yield " ".join(f"{name}={value}" for name, value in values.items()) + " \\"
            yield f"    {command}"
            return
        for name, value in values.items():
            is_quoted = value.startswith(("'", '"'))
            yield self._export(name, value if is_quoted else self._quoted(value))
        yield command
        yield f"Remove-Item {', '.join(f'env:{name}' for name in values)}"

    def _write(self, lines: Sequence[str], path: str) -> str:
        if self._is_sh:
            return f"printf '%s\\n' {quote_sh(*lines)} > {self._word(path)}"
        values = ", ".join(map(quote_powershell, lines))
        return f"Set-Content -LiteralPath {self._word(path)} -Value {values}"

    def _export(self, variable: str, value: str) -> str:
        return f"export {variable}={value}" if self._is_sh else f"$env:{variable} = {value}"

    def _value_of(self, text: str) -> str:
        if variable := re.fullmatch(VARIABLE, text):
            return f'"${variable[1]}"' if self._is_sh else f"$env:{variable[1]}"
        return self._quoted(text)

    def _line(self, *words: str) -> str:
        return " ".join(map(self._word, words))

    def _word(self, text: str) -> str:
        # PowerShell would read 3.10 as a number.
        is_number = not self._is_sh and text[:1].isdigit()
        return text if _NEEDS_NO_QUOTES.fullmatch(text) and not is_number else self._quoted(text)

    def _quoted(self, text: str) -> str:
        return quote_sh(text) if self._is_sh else quote_powershell(text)


def _explicit(path: str) -> str:
    """The path in a form that cannot be taken for a package's name, or be looked for on PATH."""
    return path if os.path.isabs(path) or path.startswith(".") else f"./{path}"
