"""Setting up the network, the cache and the catalogue for a command."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator

from cwlock.cli import options, progress, report, terminal
from cwlock.index.catalogue import Catalogue, paths_in_use
from cwlock.index.client import Client
from cwlock.index.definitions import Plan
from cwlock.index.store import Store
from cwlock.inputs import settings
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs
from cwlock.solve.problem import Request


def source_inputs(args: argparse.Namespace) -> Inputs:
    """The project's indexes and rules, for a command that locks nothing."""
    # Any requirement will do: with none, the folder's requirement files would be read.
    invocation = options.source_options(args)._replace(requirements=("cwlock",))
    inputs = collect(invocation, settings.load(os.curdir), os.curdir)
    return inputs._replace(requirements=(), constraints=(), overrides=())


@contextlib.contextmanager
def opened(
    args: argparse.Namespace, inputs: Inputs, root: str = os.curdir, *, refresh: bool = False
) -> Iterator[Request]:
    client = Client(offline=args.offline, refresh=refresh)
    catalogues = paths_in_use(os.path.join(root, path) for path in inputs.catalogues)
    store = Store(client, Catalogue(catalogues))
    plan = Plan(inputs, root, client)
    report.notices(args, *plan.notices)
    try:
        with progress.shown(client.activity, args.quiet):
            yield Request(inputs, store, plan, root, scan=not args.no_scan)
    finally:
        client.close()
    if failure := client.cache.write_failure:
        terminal.complain(
            "warning",
            f"the cache at {client.cache.folder} cannot be written: {failure}",
            "free some space, or set CWLOCK_CACHE_DIR",
        )
    if args.verbose:
        print(progress.summary(client.activity), file=sys.stderr)
