"""The session of the command line, which shows its notices and its progress."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cwlock.project.session import Session

if TYPE_CHECKING:
    from cwlock.index.activity import Activity


class TerminalSession(Session):
    """A session in the current folder, whose paths stay as the user typed them."""

    def __init__(self, args: argparse.Namespace) -> None:
        flags = vars(args)
        super().__init__(offline=flags.get("offline", False), scan=not flags.get("no_scan"))
        self._args = args
        self._display = contextlib.ExitStack()

    def _anchored(self, folder: str) -> str:
        return folder

    def notice(self, message: str, hint: str = "", *, is_warning: bool = False) -> None:
        from cwlock.cli.terminal import complain

        if is_warning or not self._args.quiet:
            complain("warning" if is_warning else "note", message, hint)

    @contextlib.contextmanager
    def progress(self, activity: "Activity") -> Iterator[None]:
        from cwlock.cli import progress

        self._activity = activity
        with self._display:
            self._display.enter_context(progress.shown(activity, self._args.quiet))
            yield
        if self._args.verbose:
            print(
                *progress.shortcuts(activity), progress.summary(activity), sep="\n", file=sys.stderr
            )

    def downloading(self, activity: "Activity") -> contextlib.AbstractContextManager[object]:
        from cwlock.cli import progress

        return progress.shown(activity, self._args.quiet)

    @contextlib.contextmanager
    def progress_paused(self) -> Iterator[None]:
        """Takes the progress display away while something is printed."""
        from cwlock.cli import progress

        self._display.close()
        yield
        self._display.enter_context(progress.shown(self._activity, self._args.quiet))
