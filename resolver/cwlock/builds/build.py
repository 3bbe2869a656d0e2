"""From a locked source to a wheel."""

import contextlib
import os
import shutil
import subprocess
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyproject_hooks

from cwlock.builds import failure
from cwlock.builds.compilers import Compilers
from cwlock.builds.environment import BuildEnvironment
from cwlock.builds.log import BuildLog
from cwlock.inputs.pins.model import file_url
from cwlock.lock.model import Entry
from cwlock.sources import sdist
from cwlock.sources.backend import hook_caller, listed_tools
from cwlock.sources.git import without_own_repository
from cwlock.target.names import name_in


class Source(NamedTuple):
    """A locked source whose files are on this machine.

    `path` is an sdist or the user's folder, and is empty for a git commit. `tools` are the paths of
    the entry's own tools.
    """

    entry: Entry
    path: str
    tools: Sequence[str] = ()


class UserOptions(NamedTuple):
    """What the user's uv settings say about one package's build."""

    variables: Mapping[str, str] = {}
    requirements: Sequence[str] = ()
    constraints: Sequence[str] = ()
    config_settings: Mapping[str, Any] = {}
    is_isolated: bool = True


class Workplace(NamedTuple):
    """What builds share. `python` is that of an environment with the packages that they need."""

    uv: str
    python: str
    sites: Sequence[str]
    environ: Mapping[str, str]
    compilers: Compilers
    say: Callable[[str], None]
    verbose: bool = False


def is_isolated(entry: Entry, options: UserOptions) -> bool:
    """Whether the build uses nothing of the locked environment."""
    return entry.build.isolated if entry.build else options.is_isolated


def build(source: Source, place: Workplace, options: UserOptions, folder: str, jobs: int) -> str:
    """Builds a wheel in `folder`, where the log stays too, and returns the wheel's path.

    An editable folder gives a wheel that only points to it. Raises BuildError.
    """
    entry, work = source.entry, os.path.join(folder, "work")
    log = BuildLog(entry.name, os.path.join(folder, "build.log"), place.say, place.verbose)
    env = BuildEnvironment({**place.environ, **options.variables}, work)
    with _scratch(work):
        try:
            project = _project_folder(source, work, log, place.environ)
            if entry.build:
                env.follow(entry.build, place.compilers, place.sites, jobs)
            if os.path.isdir(source.path) and not entry.artifact.editable:
                env.keep_objects_apart()
            place.say(_announcement(entry, place.compilers, env.variables))
            name = _Backend(source, place, options, env, log, work).build(project, folder)
        except (subprocess.CalledProcessError, pyproject_hooks.BackendUnavailable) as error:
            if isinstance(error, pyproject_hooks.BackendUnavailable):
                log.add(error.traceback or str(error))
            raise _failure(entry, place.compilers, log) from error
        except pyproject_hooks.HookMissing as error:
            log.add(f"its build back end has no {error.hook_name}")
            raise _failure(entry, place.compilers, log) from error
    place.say(f"Built {entry.name} in {log.elapsed}")
    return os.path.join(folder, name)


@contextlib.contextmanager
def _scratch(folder: str) -> Iterator[None]:
    """An empty folder. Its path is the same for each try, so that a compiler cache gets hits."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _project_folder(source: Source, work: str, log: BuildLog, environ: Mapping[str, str]) -> str:
    artifact, root = source.entry.artifact, os.path.join(work, "source")
    if os.path.isdir(source.path):
        root = source.path
    elif source.path:
        root = sdist.unpack(source.path, root)
    else:
        clone(artifact.url, artifact.commit, root, log, environ)
    return os.path.join(root, artifact.subdirectory)


def clone(url: str, commit: str, folder: str, log: BuildLog, environ: Mapping[str, str]) -> None:
    """Checks out a commit with its submodules, and with the tags that may give its version."""
    env = without_own_repository(environ) | {"GIT_TERMINAL_PROMPT": "0"}
    log.run(["git", "clone", "--quiet", "--no-checkout", "--", url, folder], env)
    checkout = ["git", "checkout", "--quiet", "--detach", commit, "--"]
    try:
        log.run(checkout, env, folder)
    except subprocess.CalledProcessError:
        # The commit may be on no branch, as a pull request's is.
        log.run(["git", "fetch", "--quiet", "origin", commit], env, folder)
        log.run(checkout, env, folder)
    log.run(["git", "submodule", "update", "--quiet", "--init", "--recursive"], env, folder)


def _announcement(entry: Entry, compilers: Compilers, variables: Mapping[str, str]) -> str:
    text = f"Building {entry.name} {entry.version}"
    if not (plan := entry.build):
        return text
    toolkit = compilers.toolkit.version if compilers.toolkit and plan.sms else "none"
    settings = " ".join(f"{name}={variables[name]}" for name in (*plan.env, plan.jobs))
    return f"{text} (toolkit: {toolkit}) with {settings}"


def _failure(entry: Entry, compilers: Compilers, log: BuildLog) -> failure.BuildError:
    plan = entry.build
    error = failure.from_log(entry.name, plan.jobs if plan else "MAX_JOBS", log.path)
    if plan and plan.sms and (lacking := compilers.lacking):
        cause = f"If it looked for CUDA, this is why it failed: {lacking.message}"
        return failure.BuildError(f"{error.message}\n{cause}", f"{lacking.hint}; {error.hint}")
    return error


class _Backend(NamedTuple):
    """A project's build back end, with the tools that it needs."""

    source: Source
    place: Workplace
    options: UserOptions
    env: BuildEnvironment
    log: BuildLog
    work: str

    def build(self, project: str, destination: str) -> str:
        entry, settings = self.source.entry, dict(self.options.config_settings) or None
        isolated = is_isolated(entry, self.options)
        python = self._own_environment(project) if isolated else self._locked_environment()

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            self.log.run([python, *cmd[1:]], {**self.env.variables, **(extra_environ or {})}, cwd)

        # pyproject_hooks would repeat each warning of the back end on cwlock's own stderr.
        warnings.filterwarnings("ignore", category=pyproject_hooks.BuildBackendWarning)
        self.env.variables["VIRTUAL_ENV"] = os.path.dirname(os.path.dirname(python))
        hooks = hook_caller(project, run)
        ask, make = hooks.get_requires_for_build_wheel, hooks.build_wheel
        if entry.artifact.editable:
            ask, make = hooks.get_requires_for_build_editable, hooks.build_editable
        if isolated:
            self._install(python, ask(settings))
        return make(destination, settings)

    def _own_environment(self, project: str) -> str:
        venv, place = os.path.join(self.work, "venv"), self.place
        command = [place.uv, "venv", "--quiet", "--no-project", "--python", place.python, venv]
        self.log.run(command, place.environ)
        python = python_in(venv)
        locked = {tool.name for tool in self.source.entry.tools}
        wanted = [*listed_tools(project), *self.options.requirements]
        self._install(python, [line for line in wanted if name_in(line) not in locked], True)
        self.env.prepend("PATH", os.path.dirname(python))
        return python

    def _locked_environment(self) -> str:
        """The tools that are locked for this build alone lie over it, in a folder of their own."""
        python, overlay = self.place.python, os.path.join(self.work, "tools")
        self.env.prepend("PATH", os.path.dirname(python))
        unlocked = self.options.requirements if self.source.entry.build else ()
        extra = [line for line in unlocked if name_in(line) not in self.source.entry.needs]
        if self.source.tools or extra:
            self._install(python, extra, True, "--no-deps", "--target", overlay)
            self.env.prepend("PYTHONPATH", overlay)
            self.env.prepend("PATH", os.path.join(overlay, "bin"))
        return python

    def _install(
        self, python: str, requirements: Sequence[str], with_tools: bool = False, *options: str
    ) -> None:
        """Installs requirements that the lock does not pin, and perhaps the tools that it does."""
        tools = self.source.tools if with_tools else ()
        if not (requirements or tools):
            return
        locked = {tool.name for tool in self.source.entry.tools}
        constraints = [line for line in self.options.constraints if name_in(line) not in locked]
        with open(
            path := os.path.join(self.work, "constraints.txt"), "w", encoding="utf-8"
        ) as file:
            file.write("\n".join(constraints))
        command = [self.place.uv, "pip", "install", "--python", python, "--no-require-hashes"]
        # uv splits this option's value at spaces.
        command += ["--constraints", file_url(path), *options, "--", *tools, *requirements]
        self.log.run(command, self.place.environ)


def python_in(venv: str) -> str:
    if os.name != "nt":
        return os.path.join(venv, "bin", "python")
    # A conda environment has it at the top.
    is_conda = os.path.isfile(os.path.join(venv, "python.exe"))
    return os.path.join(venv, "" if is_conda else "Scripts", "python.exe")
