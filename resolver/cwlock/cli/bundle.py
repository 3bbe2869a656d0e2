"""Collect all that installing a lock needs, for `cwlock sync --from DIR --offline`."""

import argparse
import os
import shlex

from cwlock.api.build import Output, bundle
from cwlock.cli import build, options, progress, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.project.locks import lock_at, stale_warnings

EXAMPLES = """\
  cwlock bundle -o bundle
  cwlock bundle --target cluster --no-dev -o /media/usb/bundle
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lock(parser)
    build.add_output_options(parser)
    parser.add_argument(
        "--no-install-project",
        action="store_true",
        help="leave out the tools that build the project itself",
    )


def run(args: argparse.Namespace) -> int:
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target)
    stale, done = stale_warnings(session, lock), Output((), (), (), "")
    if not report.refuses_stale_lock(stale, args):
        taken, with_project = options.wanted(args).applied_to(lock), not args.no_install_project
        done = bundle(session, taken, build.output_options(args), with_project=with_project)
    paths = [*done.files, *(wheel.path for wheel in done.wheels)]
    size = progress.size(sum(map(os.path.getsize, paths)))
    summary = (
        f"{args.output} has {terminal.counted(len(paths), 'file')} ({size}) for {lock.path}.\n"
        f"Next: copy it with the project, and run `cwlock sync --from {shlex.quote(args.output)} "
        "--offline` there."
    )
    return build.show(lock, done, stale, summary, args)
