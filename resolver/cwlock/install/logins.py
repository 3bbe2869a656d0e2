"""The hosts of a lock that need a login, and how uv is to be given each."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cwlock import logins
from cwlock.inputs import ambient, requirement
from cwlock.inputs.model import Inputs
from cwlock.lock.model import Lock

# How uv and git report a 401 or a 403. uv wraps long lines, with a bar at the start of each.
_REFUSAL = re.compile(
    r"\b(401 Unauthorized|HTTP 40[13]|403 Forbidden|returned error: 40[13]|Authentication failed"
    r"|could not read (Username|Password)|Missing credentials)\b".replace(" ", r"\W+")
)
_MIRROR_VARIABLE = re.compile(r"CWLOCK_\w+_URL")


class Login(NamedTuple):
    """An address whose host may need a login, as the user wrote it.

    `name` is the name of the index in uv's variables, as in UV_INDEX_NAME_PASSWORD.
    """

    name: str
    written: logins.Url

    @property
    def variables(self) -> tuple[str, str]:
        return logins.variables(self.name)

    @property
    def sources(self) -> tuple[str, str]:
        """The user and the password, if a script may hold them, and else two empty strings.

        A script may hold them if the secret is written as `${NAME}`.
        """
        user, password = self.written.login
        return (user, password) if re.fullmatch(logins.VARIABLE, password or user) else ("", "")

    @property
    def needs(self) -> list[str]:
        """The variables that must be set for a script to log in."""
        if named := re.findall(logins.VARIABLE, " ".join(self.sources)):
            return named
        return list(self.variables) if self.written.userinfo else []

    @property
    def uv_index(self) -> str:
        """The entry for UV_INDEX, or an empty string for a git repository.

        uv gives the login of an index to every file on that host.
        """
        if self.written.scheme.startswith("git"):
            return ""
        place = re.sub(r"[{$?#\s].*|[^/]*\.(whl|gz|zip|html)\b.*", "", self.written.public)
        return f"{self.name}={place}"

    @property
    def advice(self) -> str:
        """What to tell a user who has not given the login, if the host is known to need one."""
        return f"{self.origin} needs a login: set {' and '.join(self.needs)}" if self.needs else ""

    @property
    def git_helper(self) -> str:
        """A credential helper for git, which answers from the two variables."""
        user, password = self.variables
        return f'!printf \'username=%s\\npassword=%s\\n\' "${user}" "${password}" #'

    @property
    def origin(self) -> str:
        return f"{self.written.scheme.removeprefix('git+')}://{self.written.host}"


def logins_for(
    lock: Lock, inputs: Inputs | None, environ: Mapping[str, str], index_url: str = ""
) -> list[Login]:
    """A login for each host that an install needs and that the user's settings name.

    An install needs the hosts of the lock's files, and that of `index_url` for build tools. Of
    several addresses on one host, the first that has a user or a password is taken.
    """
    needed = [index_url, *(entry.artifact.url for entry in lock.entries)]
    needed += [tool.artifact.url for entry in lock.entries for tool in entry.tools]
    hosts = {url.host for url in map(logins.split, needed) if url}
    found: dict[str, Login] = {}
    for name, text in _addresses(lock, inputs, environ):
        # A variable may hold the whole address, or its host.
        url = logins.split(text)
        if not url or "${" in url.host:
            url = logins.split(_filled(text, environ))
        if url and url.host in hosts and "http" in url.scheme:
            login = Login(logins.name_for(name or url.host), url)
            if url.host not in found or (url.userinfo and not found[url.host].written.userinfo):
                found[url.host] = login
    return list(found.values())


def logged_in(wanted: Iterable[Login], environ: Mapping[str, str]) -> dict[str, str]:
    """The environment with the users and passwords themselves, for uv and for git."""
    env = dict(environ)
    for login in wanted:
        written = login.written
        url = logins.split(_filled(f"{written.scheme}://{written.userinfo}@{written.rest}", env))
        if url and url.userinfo and not is_given(login, env):
            env.update(zip(login.variables, url.login, strict=True))
        if is_given(login, env):
            count = int(env.get("GIT_CONFIG_COUNT") or 0)
            env["UV_INDEX"] = f"{env.get('UV_INDEX', '')} {login.uv_index}"
            env["GIT_CONFIG_COUNT"] = str(count + 1)
            env[f"GIT_CONFIG_KEY_{count}"] = f"credential.{login.origin}.helper"
            env[f"GIT_CONFIG_VALUE_{count}"] = login.git_helper
    return env


def is_given(login: Login, environ: Mapping[str, str]) -> bool:
    return any(map(environ.get, login.variables))


def refusal_hint(output: str, wanted: Iterable[Login]) -> str:
    """What to do if the output of a failed install shows that a host refused it; else empty."""
    if not _REFUSAL.search(re.sub(r"\x1b\[[0-9;]*m", "", output)):
        return ""
    names = [name for login in wanted for name in login.needs or login.variables]
    if not names:
        return "a host refused the download: put its login in .netrc, or check your proxy"
    return f"a host refused the download: for its login, set {' and '.join(names)}"


def _filled(url: str, environ: Mapping[str, str]) -> str:
    try:
        return logins.filled(url, environ)
    except KeyError:
        return ""


def _addresses(
    lock: Lock, inputs: Inputs | None, environ: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Each address in the project or the user's settings that may need a login, with its name."""
    if inputs:
        yield from ((name, row.url) for name, row in inputs.definitions.items())
        yield from ((index.name, index.url) for index in inputs.indexes)
        for line in (*inputs.requirements, *inputs.constraints, *inputs.overrides):
            yield "", requirement.split(line.text).url
    of_machine = [(index.name, index.url) for index in ambient.index_settings(lock.root, environ)]
    of_machine += [("", url) for name, url in environ.items() if _MIRROR_VARIABLE.fullmatch(name)]
    yield from ((name, url) for name, url in of_machine if "@" in url)
