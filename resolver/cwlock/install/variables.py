"""The environment variables under which a lock's packages run."""

import glob
import os
import re
from collections.abc import Iterator, Mapping

from cwlock.builds.toolkit_store import home_in, serving
from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.findings import SearchPath, SetVariable
from cwlock.install.stamp import site_packages
from cwlock.lock.model import Entry, Lock, LockedToolkit


def activated(
    lock: Lock, venv: str, environ: Mapping[str, str]
) -> tuple[dict[str, str], list[SetVariable]]:
    """The variables to run a command under, and the lock's settings that cannot be met.

    A setting cannot be met if this machine lacks its program. A variable of the lock's that the
    user has set already stays as it is.
    """
    venv, platform = os.path.abspath(venv), lock.target.host.platform
    if os.pathsep in venv:
        raise InputError(
            f"{venv} cannot be put on PATH, since it has a {os.pathsep!r}",
            "name an environment in another folder with --venv",
        )
    site, env = site_packages(venv, lock), {**environ, "VIRTUAL_ENV": venv}
    env.pop("PYTHONHOME", None)
    scripts = [os.path.join(venv, "Scripts"), venv] if platform.is_windows else [f"{venv}/bin"]
    libraries = [os.path.normpath(os.path.join(site, folder)) for folder in lock.libraries]
    for variable, folders in ((platform.library_variable, libraries), ("PATH", scripts)):
        if folders:
            env[variable] = os.pathsep.join(filter(None, [*folders, env.get(variable)]))
    unmet = []
    for setting in lock.environment:
        if program := _program(setting, lock, venv, env):
            env[setting.variable] = program
        else:
            unmet.append(setting)
    if (toolkit := _for_run_time_builds(lock, env)) and os.path.isdir(home := _home(toolkit, env)):
        env["CUDA_HOME"] = home
    return env, unmet


def toolkits_to_fetch(lock: Lock, venv: str, environ: Mapping[str, str]) -> set[LockedToolkit]:
    """The lock's toolkits with programs that its packages run, and that this machine lacks."""
    unmet = (each for each in lock.environment if not _program(each, lock, venv, environ))
    wanted = [serving(setting.release, lock.toolkits) for setting in unmet]
    return set(filter(None, [*wanted, _for_run_time_builds(lock, environ)]))


def reminders(lock: Lock, venv: str, environ: Mapping[str, str]) -> Iterator[str]:
    """What a user must set who does not start their program with `cwlock run`."""
    for setting in lock.environment:
        program = _program(setting, lock, venv, environ)
        yield f"{setting}: {program}" if program else str(setting)
    if toolkit := _for_run_time_builds(lock, environ):
        yield f"set CUDA_HOME to a CUDA {toolkit.release} toolkit: {_home(toolkit, environ)}"
    if lock.libraries:
        yield str(SearchPath(lock.target.host.platform.library_variable, lock.libraries))


def compiles_at_run_time(entry: Entry) -> bool:
    return bool(entry.build and entry.build.sms) and entry.verdict == "none"


def _for_run_time_builds(lock: Lock, env: Mapping[str, str]) -> LockedToolkit | None:
    """The lock's toolkit, if a package compiles when it runs, and the machine has no nvcc."""
    release = lock.target.device.cuda_toolkit
    if not release or env.get("CUDA_HOME") or not any(map(compiles_at_run_time, lock.entries)):
        return None
    import shutil

    return None if shutil.which("nvcc", path=env.get("PATH")) else serving(release, lock.toolkits)


def _home(toolkit: LockedToolkit, env: Mapping[str, str]) -> str:
    from cwlock.index.cache import default_folder

    return home_in(default_folder(env), toolkit)


def _program(setting: SetVariable, lock: Lock, venv: str, env: Mapping[str, str]) -> str:
    """The path of the setting's program from its CUDA release, or from a later minor release.

    A later minor release knows the same GPUs, and its machine code loads on the same drivers.
    """
    import shutil
    import subprocess

    if env.get(setting.variable):
        return env[setting.variable]
    wanted, site = setting.release, site_packages(venv, lock)
    homes = sorted(glob.glob(os.path.join(glob.escape(site), "nvidia", "*")))
    homes += [env[name] for name in ("CUDA_HOME", "CUDA_PATH") if env.get(name)]
    homes += sorted(glob.glob(f"/usr/local/cuda-{wanted.major}.*"))
    homes += [_home(toolkit, env) for toolkit in lock.toolkits]
    for folders in (*(os.path.join(home, "bin") for home in homes), env.get("PATH")):
        if program := shutil.which(setting.program, path=folders):
            try:
                result = subprocess.run([program, "--version"], capture_output=True, timeout=30)
            except (OSError, subprocess.TimeoutExpired):
                continue
            if match := re.search(rb"release (\d+)\.(\d+)", result.stdout):
                release = Dotted(int(match[1]), int(match[2]))
                if release.major == wanted.major and release >= wanted:
                    return os.path.abspath(program)
    return ""
