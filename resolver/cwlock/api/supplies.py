"""Opening what `sync`, `build` and `bundle` work with."""

import contextlib
import functools
import os
import re
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence

from cwlock.builds.downloads import Downloads
from cwlock.builds.wheelhouse import Wheelhouse
from cwlock.compat.judge import Judge
from cwlock.errors import CwlockError, InputError
from cwlock.findings import Code, Finding
from cwlock.index.client import Client
from cwlock.index.http import Http
from cwlock.index.lookup import Lookup
from cwlock.index.plan import IndexPlan
from cwlock.index.remote import local_path
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.pins.model import file_url
from cwlock.inputs.settings import Settings
from cwlock.inputs.text import expand
from cwlock.install import export_indexes, logins, project
from cwlock.install.base import FoundBase
from cwlock.install.console import CommandFailed, Console
from cwlock.install.steps import steps_for
from cwlock.install.supplies import Supplies
from cwlock.install.uv import Uv
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock
from cwlock.project.session import Session


@contextlib.contextmanager
def supplies_for(
    session: Session,
    lock: Lock,
    inputs: Inputs | None,
    console: Console,
    named: Sequence[str],
    base: FoundBase | None,
) -> Iterator[Supplies]:
    """`named` are the wheelhouses on the command line. They replace those in the settings."""
    index_url, wanted = export_indexes.for_install(lock, inputs, session.environ)
    uv = Uv(logins.logged_in(wanted, session.environ), console)
    uv.env |= {"UV_DEFAULT_INDEX": index_url} if index_url else {}
    uv.env |= {"UV_OFFLINE": "1"} if session.offline else {}
    settings = None
    # A lock can be installed beside damaged settings, and the user has been warned of those.
    with contextlib.suppress(InputError):
        settings = session.settings(lock.root)
    knowledge = Knowledge(settings.table, settings.hardware) if settings else Knowledge()

    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cwlock-"))
        client = Client(session.environ, offline=session.offline)
        stack.enter_context(contextlib.closing(client))
        # A wheelhouse that the user named may be on their own network, and is asked even offline.
        own_network = Http(False, client.activity, session.environ)
        stack.enter_context(contextlib.closing(own_network))
        _log_in(wanted, uv, client.http, console)
        uv.overrule_settings(scratch, steps_for(lock).build_variables)
        houses = list(_wheelhouses(session, lock, settings, named, own_network))

        @functools.cache
        def lookup() -> Lookup:
            plan = IndexPlan(inputs or bare_inputs(session, lock), lock.root, client)
            ordinary = [each for each in plan.indexes if each.role in ("default", "first", "flat")]
            return Lookup(client, ordinary, {})

        yield Supplies(
            lock,
            uv,
            console,
            Downloads(client, houses, os.path.dirname(lock.path)),
            Judge(lock.target, knowledge),
            scratch,
            base,
            wanted,
            lookup,
            lambda: session.downloading(client.activity),
        )


def bare_inputs(session: Session, lock: Lock) -> Inputs:
    """The indexes of the settings and of this machine, for a lock that came without its inputs."""
    return collect(Invocation(), session.settings(lock.root), lock.root, locking=False)


def _log_in(wanted: Sequence[logins.Login], uv: Uv, http: Http, console: Console) -> None:
    """Gives cwlock's own downloads the logins that uv has."""
    for login in wanted:
        if logins.is_given(login, uv.env):
            values = (urllib.parse.quote(uv.env.get(name, ""), safe="") for name in login.variables)
            http.adopt(login.origin.replace("://", f"://{':'.join(values)}@") + "/")
        elif login.advice:
            console.say(login.advice)


def _wheelhouses(
    session: Session, lock: Lock, settings: Settings | None, named: Sequence[str], http: Http
) -> Iterator[Wheelhouse]:
    for place in named or (settings.wheelhouses if settings else ()):
        place = expand(place, session.environ)
        if re.match("https?://", place):
            url = http.adopt(place)
            yield Wheelhouse(url, url, http)
            continue
        start = session.folder if named else lock.root
        folder = local_path(place) or os.path.join(start, os.path.expanduser(place))
        if os.path.isdir(folder):
            yield Wheelhouse(file_url(folder), os.path.normpath(folder), http)
        elif named:
            hint = "name a folder that `cwlock build` or `cwlock bundle` wrote; unpack any archive"
            raise InputError(f"there is no folder {place}", hint)
        else:
            session.notice(f"the wheelhouse {place} does not exist", "`cwlock build` fills it")


def own_projects(session: Session, lock: Lock, inputs: Inputs | None) -> tuple[str, ...]:
    """The folders of the user's own projects, which are installed after the lock."""
    folders, notes = project.to_install(lock, inputs) if inputs else project.Projects()
    for note in notes:
        session.notice(note)
    return folders


def failure_finding(error: CommandFailed | CwlockError, supplies: Supplies) -> Finding:
    if isinstance(error, CwlockError):
        hint = logins.refusal_hint(error.message, supplies.logins) or error.hint
        return Finding(Code.INSTALL_FAILED, "error", None, error.message, hint)
    message = f"uv could not install {supplies.lock.path}; its reason is above"
    hint = logins.refusal_hint(supplies.console.output, supplies.logins)
    if supplies.downloads.client.http.offline:
        hint = "if a file is missing, run `cwlock bundle` for this lock where there is a network"
    return Finding(Code.INSTALL_FAILED, "error", None, message, hint)
