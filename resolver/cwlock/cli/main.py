"""The entry point. Only the module of the command that runs is imported."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from typing import NoReturn

from cwlock import __version__, process
from cwlock.errors import CwlockError

COMMANDS = {
    "resolve": "choose versions that run on a GPU, and write the lock",
    "add": "add requirements to the project, and lock again",
    "remove": "remove requirements from the project, and lock again",
    "commands": "print the uv commands that install a lock",
    "sync": "install a lock, and check what was built",
    "build": "build a lock's source packages as wheels, for other machines",
    "bundle": "collect all that installing a lock needs, for a machine with no network",
    "run": "run a command in the lock's environment, syncing it first",
    "verify": "import the packages on this machine, and run their kernels",
    "check": "check offline that a lock is up to date and was not edited",
    "diff": "show how two locks differ, for a review",
    "audit": "tell whether pins or an environment will run on a GPU",
    "inspect": "show the GPU code in one wheel",
    "why": "explain why a package is locked at its version",
    "matrix": "show which releases of a package run on which GPUs",
    "gpus": "list the GPUs and what they support",
    "export": "write a lock as requirements, uv settings or a Dockerfile",
    "index": "build, refresh or query a catalogue of scanned wheels",
    "cache": "show or clear the cache",
    "completion": "print a script for shell completion",
}
_EXAMPLES = """\
examples:
  cwlock resolve --cuda 12.8 --sm 121       lock this folder's requirements
  cwlock resolve vllm --gpu h100            choose the CUDA release too
  cwlock sync                               install the lock
  cwlock audit requirements.txt --gpu 5090  check your existing pins

exit status:
  0  success
  1  no lock is possible, or a check or an install failed
  2  the input is invalid
  3  an index or a download failed"""
_INTERRUPTED = 130


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Without a width, argparse imports shutil and its compressors for every run.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=79)


def command_parser(name: str, parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    module = importlib.import_module(f"cwlock.cli.{name}")
    examples = module.EXAMPLES.strip("\n")
    parser.description = COMMANDS[name]
    parser.epilog = examples if examples.startswith("examples:") else f"examples:\n{examples}"
    module.configure(parser)
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print one JSON object")
    output.add_argument("--strict", action="store_true", help="treat warnings as errors")
    output.add_argument("-q", "--quiet", action="store_true", help="print only errors")
    output.add_argument("-v", "--verbose", action="store_true", help="print more detail")
    parser.set_defaults(run=module.run)
    return parser


def whole_parser(*, configured: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "cwlock",
        description="Lock Python packages whose GPU code runs on your GPU.",
        epilog=_EXAMPLES,
        formatter_class=_formatter,
    )
    parser.add_argument("--version", action="version", version=f"cwlock {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if configured:
            command_parser(name, command)
    return parser


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        whole_parser(configured=False).parse_args(arguments or ["--help"])
    name, *rest = arguments
    parser = argparse.ArgumentParser(
        f"cwlock {name}", formatter_class=_formatter, allow_abbrev=False
    )
    command_parser(name, parser)
    # The options after the command that `run` starts are that command's.
    args = parser.parse_args(rest) if name == "run" else parser.parse_intermixed_args(rest)
    try:
        return int(args.run(args))
    except CwlockError as error:
        from cwlock.cli.terminal import complain

        complain("error", error.message, error.hint)
        return error.status


class _Terminated(BaseException):
    """A signal has asked cwlock to end. Like KeyboardInterrupt, it lets each block tidy up."""

    def __init__(self, number: int) -> None:
        self.number = number


def _catch_termination() -> None:
    """A signal that is ignored, as SIGHUP is under nohup, stays ignored."""
    numbers = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
    caught = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]

    def terminate(number: int, _frame: object) -> None:
        # A closing terminal sends a second signal, which must not cut the tidying short.
        for each in caught:
            signal.signal(each, signal.SIG_IGN)
        raise _Terminated(number)

    for number in caught:
        signal.signal(number, terminate)


def run() -> NoReturn:
    _catch_termination()
    try:
        try:
            status = _run_command()
        finally:
            process.stop_all()
        sys.stderr.flush()
        # This skips Python's cleanup, which is slow and would meet prefetches that still run.
        os._exit(status)
    except _Terminated as terminated:
        # The caller sees that the signal ended this process, unless it is a container's first.
        signal.signal(terminated.number, signal.SIG_DFL)
        signal.raise_signal(terminated.number)
        os._exit(128 + terminated.number)


def _run_command() -> int:
    # A run makes many small objects and few cycles, so collecting often only costs time. The
    # syntax trees of a large stack alone are three million objects.
    gc.set_threshold(5_000_000)
    # Wherever click is installed, httpx would spend 0.1 s on importing a command line of its own.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        status = _INTERRUPTED
    except BrokenPipeError:
        status = 1
    except OSError as error:
        print(f"error: {error}\nhint: check the path, and the space on the disk", file=sys.stderr)
        status = 2
    return status
