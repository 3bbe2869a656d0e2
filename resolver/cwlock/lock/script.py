"""The commands that install a lock, as a script. Every value in it is quoted."""

import os
import re
import textwrap

from cwlock.cli.terminal import printable
from cwlock.errors import InputError
from cwlock.lock.document import Lock, is_lock_name
from cwlock.lock.steps import Build, Steps, steps_for

SHELLS = ("sh", "powershell")


def default_shell(lock: Lock) -> str:
    return "powershell" if steps_for(lock).target.platform.is_windows else "sh"


def render(lock: Lock, shell: str, venv: str | None = None) -> str:
    """Without `venv`, the script fills the environment that is active when it runs, or .venv."""
    if not is_lock_name(os.path.basename(lock.path)):
        raise InputError(
            f"uv does not take {lock.path} for a lock",
            "name it pylock.toml or pylock.NAME.toml, with no further dots",
        )
    # A leading dash would make an option of the path.
    path = os.path.join(os.curdir, lock.path) if lock.path.startswith("-") else lock.path
    return (_sh if shell == "sh" else _powershell)(steps_for(lock), path, venv)


def one_line(text: str) -> str:
    return re.sub("[\n\u2028\u2029]", " ", printable(text))


def quote_sh(*values: object) -> str:
    return " ".join("'" + one_line(str(value)).replace("'", "'\\''") + "'" for value in values)


def quote_powershell(*values: object) -> str:
    """PowerShell also ends a string at a typographic quote."""
    doubled = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", one_line(str(value))) for value in values)
    return " ".join(f"'{text}'" for text in doubled)


def _sh(steps: Steps, path: str, venv: str | None) -> str:
    q = quote_sh
    lines = [
        f"make_environment {q(steps.target.python_text)}",
        f"uv_sync {_hash_option(steps)} || exit 1",
    ]
    if steps.builds:
        wanted = q(steps.target.flavour.major, steps.toolkit_hint, *steps.sms)
        lines = [
            f"check_nvcc {wanted}" if steps.sms else "release=none",
            'rm -f -- "$stamp"',
            *lines,
            *(["use_toolkit"] if steps.sms else []),
            *(f"build {q(*_build_arguments(steps, b), *b.settings)}" for b in steps.builds),
            f'echo {q(steps.keys)} >"$stamp"',
        ]
        lines = [f"if ! is_current {q(steps.keys, *_groups(steps))}; then", _indent(lines), "fi"]
    lines.append('say "$venv matches $lock"')
    lines += [f"say {q(reminder)}" for reminder in steps.reminders]
    return "\n".join(
        [
            f"#!/bin/sh\n# {_title(steps)}\nset -eu\n",
            f"lock={q(path)}",
            f"venv={q(venv) if venv else '${VIRTUAL_ENV:-.venv}'}\n",
            *_templates(steps, "sh"),
            f"main() {{\n{_indent(lines)}\n}}\n",
            "# When this script is piped to sh, no command may read the rest of it.",
            "main </dev/null\n",
        ]
    )


def _powershell(steps: Steps, path: str, venv: str | None) -> str:
    q = quote_powershell

    def array(values: list[str] | list[int]) -> str:
        return f"@({', '.join(map(q, values))})"

    lines = [
        f"New-Environment {q(steps.target.python_text)}",
        f"Invoke-Uv ($sync + {q(_hash_option(steps))})",
    ]
    if steps.builds:
        wanted = q(steps.target.flavour.major, steps.toolkit_hint)
        no_toolkit = "@{ Release = 'none' }"
        lines = [
            "$nvcc = " + (f"Find-Nvcc {wanted} {array(steps.sms)}" if steps.sms else no_toolkit),
            "Remove-Item -LiteralPath $stamp -Force -ErrorAction Ignore",
            *lines,
            *(["Use-Toolkit $nvcc"] if steps.sms else []),
            *(
                f"Build-Package $nvcc {q(*_build_arguments(steps, b))} {array(b.settings)}"
                for b in steps.builds
            ),
            f"[IO.File]::WriteAllText($stamp, {q(steps.keys)})",
        ]
        test = f"Test-Current {q(steps.keys)} {array(_groups(steps))}"
        lines = [f"if (-not ({test})) {{", _indent(lines), "}"]
    active = "if ($env:VIRTUAL_ENV) { $env:VIRTUAL_ENV } else { '.venv' }"
    body = [
        f"$lock = {q(path)}",
        f"$venv = {q(venv) if venv else active}\n",
        *_templates(steps, "ps1"),
        *lines,
        'Say "$venv matches $lock"',
        *(f"Say {q(reminder)}" for reminder in steps.reminders),
    ]
    return _template("frame.ps1").replace("@TITLE@", _title(steps)).replace("@BODY@", _indent(body))


def _title(steps: Steps) -> str:
    return f"Written by cwlock. Installs a lock for {steps.target}."


def _hash_option(steps: Steps, build: Build | None = None) -> str:
    """uv checks every hash that a lock has either way, but cannot require one of git."""
    hashed = steps.hashed and (build is None or build.entry.sha256)
    return "--require-hashes" if hashed else "--no-require-hashes"


def _groups(steps: Steps) -> list[str]:
    return [f"--group={build.entry.group}" for build in steps.builds]


def _build_arguments(steps: Steps, build: Build) -> list[object]:
    return [build.entry.name, build.key, build.jobs, build.job_gb, _hash_option(steps, build)]


def _templates(steps: Steps, suffix: str) -> list[str]:
    names = ["install", "build"] if steps.builds else ["install"]
    return [_template(f"{name}.{suffix}") for name in names]


def _template(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "templates", name), encoding="utf-8") as file:
        return file.read()


def _indent(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
