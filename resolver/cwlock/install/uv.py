"""uv, set up to install what a lock says, whatever the user's own settings for it."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from cwlock.builds.build import UserOptions
from cwlock.builds.toolkit import output_of
from cwlock.errors import InputError
from cwlock.inputs.pins.model import file_url
from cwlock.install.console import CommandFailed, Console
from cwlock.install.script import OLDEST_UV, OVERRULED_VARIABLES
from cwlock.install.templates import uv_config
from cwlock.sources.uv import find_uv
from cwlock.target.names import normalise


class Uv:
    """`env` is the environment for uv, and for the builds too."""

    def __init__(self, environ: Mapping[str, str], console: Console) -> None:
        self.program = find_uv(environ)
        self.env = {k: v for k, v in environ.items() if k not in OVERRULED_VARIABLES}
        self.env.setdefault("UV_PREVIEW_FEATURES", "pylock")
        self._console = console
        found = re.match(r"uv (\d+)\.(\d+)\.(\d+)", output_of(self.program, "--version"))
        if found and tuple(map(int, found.groups())) < OLDEST_UV:
            oldest, version = ".".join(map(str, OLDEST_UV)), ".".join(found.groups())
            raise InputError(
                f"this needs uv {oldest} or newer, and {self.program} is {version}",
                "upgrade it with: pip install -U uv",
            )

    def overrule_settings(self, scratch: str, build_variables: Sequence[str]) -> None:
        """Points uv at a copy of its settings without those that would change the install."""
        path = os.path.join(scratch, "uv.toml")
        command = [sys.executable, "-I", uv_config.__file__, path, *build_variables]
        self._console.run(command, self.env)
        if os.path.exists(path):
            self.env["UV_CONFIG_FILE"] = path

    def offer(self, wheels: Sequence[str]) -> None:
        """Lets uv find these files when it looks for build tools."""
        places = [file_url(os.path.dirname(path)) for path in wheels]
        if places:
            places += filter(None, [self.env.get("UV_FIND_LINKS")])
            self.env["UV_FIND_LINKS"] = ",".join(places)

    def run(self, *arguments: str) -> None:
        try:
            self._console.run([self.program, *arguments], self.env)
        except CommandFailed:
            # To uv, status 2 is any error. To cwlock's callers, it is a missing tool.
            raise CommandFailed(1) from None

    def install(self, python: str, *arguments: str) -> None:
        self.run(*_install(python), *arguments)

    def install_from_cache(self, python: str, *arguments: str) -> bool:
        """Tries an install without the network. It says nothing unless it succeeds."""
        attempt = Console(None)
        with contextlib.suppress(CommandFailed):
            attempt.run([self.program, *_install(python), "--offline", *arguments], self.env)
            self._console.write(attempt.output)
            return True
        return False

    def has_python(self, version: str) -> bool:
        """Whether uv can make an environment with this Python. It may download one to do so."""
        command = [self.program, "run", "--no-project", "--isolated", "--python", version]
        with contextlib.suppress(CommandFailed):
            Console(None).run([*command, "python", "-c", ""], self.env)
            return True
        return False

    def options_for(self, name: str) -> UserOptions:
        """What the user's settings for uv say about one package's build."""
        settings = self._settings

        def own(key: str, default: Any) -> Any:
            tables = settings.get(key, {})
            return next((v for k, v in tables.items() if normalise(k) == name), default)

        in_place = map(normalise, settings.get("no-build-isolation-package", []))
        is_in_place = settings.get("no-build-isolation") or uv_config.is_set(
            "UV_NO_BUILD_ISOLATION"
        )
        needs = own("extra-build-dependencies", [])
        # A tool that must match the environment's release is there already.
        plain = [each for each in needs if isinstance(each, str) or not each.get("match-runtime")]
        return UserOptions(
            variables=own("extra-build-variables", {}),
            requirements=[each if isinstance(each, str) else each["requirement"] for each in plain],
            constraints=settings.get("build-constraint-dependencies", []),
            config_settings=settings.get("config-settings", {})
            | own("config-settings-package", {}),
            is_isolated=not (is_in_place or name in in_place or len(plain) < len(needs)),
        )

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        files = (uv_config.read(path) or {} for path in uv_config.files())
        settings: dict[str, Any] = functools.reduce(uv_config.combined, files, {})
        return {**settings, **settings.get("pip", {})}


def _install(python: str) -> list[str]:
    # uv checks each hash of the lock. Requiring them would make it refuse a range in a constraint.
    return ["pip", "install", "--python", python, "--no-require-hashes", "--verify-hashes"]
