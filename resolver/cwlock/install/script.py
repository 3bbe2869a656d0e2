"""The commands that install a lock, as a script. Every value in it is quoted."""

import os
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cwlock.builds.toolkit import install_hint
from cwlock.errors import InputError
from cwlock.install.logins import Login
from cwlock.install.steps import BuildStep, Steps, steps_for
from cwlock.lock.document import is_lock_name
from cwlock.lock.model import Lock
from cwlock.logins import VARIABLE
from cwlock.printable import one_line

SHELLS = ("sh", "powershell")
# An older uv cannot install a source build from its group in the lock.
OLDEST_UV = (0, 8, 1)
# These would change which packages uv installs, in what form, or where.
OVERRULED_VARIABLES = (
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE"),
    *("UV_NO_BINARY", "UV_NO_BINARY_PACKAGE", "UV_NO_BUILD", "UV_NO_BUILD_PACKAGE"),
    *("UV_REQUIRE_HASHES", "UV_NO_VERIFY_HASHES", "UV_NO_EDITABLE", "UV_NO_INSTALLER_METADATA"),
    *("UV_SYSTEM_PYTHON", "UV_VENV_CLEAR", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY"),
)


class _Settings(NamedTuple):
    """What a script needs to know besides its steps. `render` describes the fields.

    `variables` are the shell variables that the templates read.
    """

    variables: dict[str, str]
    venv: str | None
    default_venv: str
    logins: Sequence[Login]
    index_url: str


def default_shell(lock: Lock) -> str:
    return "powershell" if lock.target.host.platform.is_windows else "sh"


def render(
    lock: Lock,
    shell: str,
    venv: str | None = None,
    logins: Sequence[Login] = (),
    projects: Sequence[str] = (),
    *,
    index_url: str = "",
    default_venv: str = ".venv",
) -> str:
    """The text of the script.

    Without `venv`, the script fills the environment that is active when it runs, or else
    `default_venv`. `projects` are folders to install after the lock, as editable. The tools that
    builds need are not in the lock, and uv takes them from `index_url` if that is given.
    """
    path = checked_path(lock.path, is_lock=True)
    checked_path(venv or default_venv)
    variables = {
        "lock": path,
        "project": lock.root,
        # The comma keeps it from being empty, since Windows PowerShell drops an empty argument.
        "omitted": f",{','.join(lock.omitted)}",
    }
    settings = _Settings(variables, venv, default_venv, logins, index_url)
    steps = steps_for(lock)._replace(projects=tuple(projects))
    steps.check_scriptable()
    refuse_base(lock)
    return _sh(steps, settings) if shell == "sh" else _powershell(steps, settings)


def refuse_base(lock: Lock) -> None:
    """Raises for a lock that is incomplete without its base, which this output cannot look for."""
    if lock.base:
        raise InputError(
            f"{lock.path} lies on top of {lock.base.place}, which this output does not support",
            "use `cwlock sync`, or in the base itself `cwlock commands --plain`",
        )


def checked_path(path: str, *, is_lock: bool = False) -> str:
    """The path as a command can take it. Raises if it cannot be written in one."""
    if is_lock and not is_lock_name(os.path.basename(path)):
        raise InputError(
            f"uv does not accept {path} as the name of a lock",
            "name it pylock.toml or pylock.NAME.toml, with no further dots",
        )
    if one_line(path) != path:
        raise InputError(
            f"the path {path} cannot be written in a script",
            "use a path with only printable UTF-8 characters",
        )
    # A leading dash would make an option of the path.
    return os.path.join(os.curdir, path) if path.startswith("-") else path


def quote_sh(*values: object) -> str:
    return " ".join("'" + one_line(str(value)).replace("'", "'\\''") + "'" for value in values)


def quote_powershell(*values: object) -> str:
    """The values as strings of PowerShell, which also ends a string at a typographic quote."""
    doubled = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", one_line(str(value))) for value in values)
    return " ".join(f"'{text}'" for text in doubled)


def _sh(steps: Steps, settings: _Settings) -> str:
    q = quote_sh
    lines = [f"unset {' '.join(OVERRULED_VARIABLES)}", "copy_lock"]
    # The compilers are looked for before gigabytes are downloaded.
    lines += [f"is_built {q(*steps.keys)} || {check}" for check in _sh_compiler_checks(steps)]
    if settings.index_url:
        lines.append(f"export UV_DEFAULT_INDEX={q(settings.index_url)}")
    lines += ["log_in " + _login_arguments(login, q, '"${{{}:-}}"') for login in settings.logins]
    lines += [
        f"check_uv {q(*OLDEST_UV)}",
        f"make_environment {q(steps.target.host.python_text)}",
        f"choose_settings {q(*steps.build_variables)}".strip(),
        "uv_sync",
    ]
    if steps.builds:
        building = [
            *_sh_compiler_checks(steps),
            '[ "$release" = none ] || use_toolkit',
            *(f"build {q(*_build_arguments(b), *b.settings)}" for b in steps.builds),
        ]
        lines += [f"if ! is_built {q(*steps.keys)}; then", _indent(building), "fi"]
    lines += [f"install_project {q(folder)}" for folder in steps.projects]
    lines += ["inventory report", *(f"say {q(reminder)}" for reminder in steps.reminders)]
    active_venv = f"${{VIRTUAL_ENV:-{q(settings.default_venv)}}}"
    return "\n".join(
        [
            f"#!/bin/sh\n# {_title(steps)}\nset -eu\n",
            *(f"{name}={q(value)}" for name, value in settings.variables.items()),
            f"venv={q(settings.venv) if settings.venv else active_venv}\n",
            *_templates(steps, "sh"),
            f"main() {{\n{_indent(lines)}\n}}\n",
            *(
                f"{name}_program() {{\n    cat <<'PYTHON'\n{_template(f'{name}.py')}PYTHON\n}}\n"
                for name in ("inventory", "uv_config")
            ),
            "# When this script is piped to sh, no command may read the rest of it.",
            "main </dev/null\n",
        ]
    )


def _sh_compiler_checks(steps: Steps) -> list[str]:
    """The commands that stop the script if a compiler that its builds need is missing."""
    q = quote_sh
    checks = [f"check_gcc {q(b.entry.name, b.plan.gcc)}" for b in steps.builds if b.plan.gcc]
    if steps.needs_hipcc:
        checks.append("check_hipcc")
    if steps.sms:
        function = "check_nvcc" if steps.needs_nvcc else "try_nvcc"
        checks.append(
            f"{function} {q(steps.toolkit.major, install_hint(steps.toolkit), *steps.sms)}"
        )
    return checks


def _powershell(steps: Steps, settings: _Settings) -> str:
    q = quote_powershell
    active_venv = (
        f"if ($env:VIRTUAL_ENV) {{ $env:VIRTUAL_ENV }} else {{ {q(settings.default_venv)} }}"
    )
    lines = [
        *(f"${name} = {q(value)}" for name, value in settings.variables.items()),
        f"$venv = {q(settings.venv) if settings.venv else active_venv}\n",
        *_templates(steps, "ps1"),
        f"Remove-Variables {_array(OVERRULED_VARIABLES)}",
        "Copy-Lock",
    ]
    unless_built = f"if (-not (Test-Built {_array(steps.keys)})) {{"
    if steps.builds:
        # The compiler is looked for before gigabytes are downloaded.
        lines.append(f"{unless_built} {_powershell_nvcc_check(steps)} }}")
    if settings.index_url:
        lines.append(f"$env:UV_DEFAULT_INDEX = {q(settings.index_url)}")
    lines += [f"Set-Login {_login_arguments(login, q, '$env:{}')}" for login in settings.logins]
    lines += [
        f"Test-Uv {q('.'.join(map(str, OLDEST_UV)))}",
        f"New-Environment {q(steps.target.host.python_text)}",
        f"Select-Settings {_array(steps.build_variables)}",
        "Sync-Environment",
    ]
    if steps.builds:
        building = [
            _powershell_nvcc_check(steps),
            "if ($nvcc.Path) { Use-Toolkit $nvcc }",
            *(
                f"Build-Package $nvcc {q(*_build_arguments(b))} {_array(b.settings)}"
                for b in steps.builds
            ),
        ]
        lines += [unless_built, _indent(building), "}"]
    lines += [f"Install-Project {q(folder)}" for folder in steps.projects]
    lines += ["Invoke-Inventory 'report'", *(f"Say {q(reminder)}" for reminder in steps.reminders)]
    frame = _template("frame.ps1").replace("@INVENTORY@", _template("inventory.py"))
    frame = frame.replace("@UV_CONFIG@", _template("uv_config.py"))
    return frame.replace("@TITLE@", _title(steps)).replace("@BODY@", _indent(lines))


def _powershell_nvcc_check(steps: Steps) -> str:
    """The command that sets $nvcc, and stops the script if the builds need one that is missing."""
    if not steps.sms:
        return "$nvcc = @{ Release = 'none' }"
    function = "Find-Nvcc" if steps.needs_nvcc else "Test-Nvcc"
    toolkit = quote_powershell(steps.toolkit.major, install_hint(steps.toolkit))
    return f"$nvcc = {function} {toolkit} {_array(steps.sms)}"


def _array(values: Sequence[object]) -> str:
    """The values as an array of PowerShell."""
    return f"@({', '.join(map(quote_powershell, values))})"


def _login_arguments(login: Login, quote: Callable[..., str], variable_format: str) -> str:
    """The arguments of `log_in` or `Set-Login`. `variable_format` spells a shell's variable."""

    def in_shell(text: str) -> str:
        variable = re.fullmatch(VARIABLE, text)
        return variable_format.format(variable[1]) if variable else quote(text)

    user, password = map(in_shell, login.sources)
    # With a user name beside it, only the password tells whether the login was given.
    secret = password if login.sources[1] else user
    known = quote(login.origin, login.uv_index, *login.variables)
    return f"{known} {user} {password} {secret} {quote(login.advice)}"


def _title(steps: Steps) -> str:
    return f"Written by cwlock. Installs a lock for {steps.target}."


def _build_arguments(build: BuildStep) -> list[object]:
    return [
        build.entry.name,
        build.key,
        build.plan.jobs,
        build.plan.job_gb,
        "isolated" if build.plan.isolated else "in-place",
    ]


def _templates(steps: Steps, suffix: str) -> list[str]:
    names = ["install", "build"] if steps.builds else ["install"]
    return [_template(f"{name}.{suffix}") for name in names]


def _template(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "templates", name), encoding="utf-8") as file:
        return file.read()


def _indent(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
