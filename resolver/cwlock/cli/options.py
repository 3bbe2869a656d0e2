"""The options that several commands share."""

import argparse
from typing import Any

from cwlock.api.options import ResolveOptions
from cwlock.inputs.model import Part
from cwlock.inputs.text import read_text
from cwlock.lock.selection import PartSelection
from cwlock.project.session import Session


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("target")
    add = group.add_argument
    add("--cuda", metavar="X.Y", help="the CUDA release, such as 12.8")
    add("--sm", action="append", help="compute capabilities: 121, 12.1, sm_121 or 90,121")
    add("--gpu", action="append", metavar="NAME", help="a name from `cwlock gpus`, auto or none")
    add("--gfx", action="append", help="AMD architectures: gfx942, gfx90a:xnack+ or gfx942,gfx1100")
    add("--rocm", metavar="X.Y", help="the ROCm release, such as 7.1")
    add(
        "--driver",
        metavar="N",
        help="NVIDIA's driver version, such as 580 (default: the oldest that works)",
    )
    add("--python", metavar="X.Y", help="the Python version")
    add("--platform", help="linux-x86_64, linux-aarch64, windows-x86_64 or macos-arm64")
    add(
        "--glibc",
        metavar="X.Y",
        help="the glibc version (default: 2.35, or this machine's if lower)",
    )
    add("--macos", metavar="N", help="the oldest macOS to support (default: this Mac's, else 14)")


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sources")
    add = group.add_argument
    add(
        "--indexes",
        metavar="LIST",
        help="the built-in indexes to use (default: pypi,pytorch,vllm,vllm-nightly); "
        "with a plus, as in +astral, a name is added to those",
    )
    add("--index-url", metavar="URL", help="use this index in place of PyPI")
    add(
        "--extra-index-url",
        dest="extra_index_urls",
        metavar="URL",
        action="append",
        help="search this index before the default one",
    )
    add("--find-links", metavar="URL", action="append", help="a page or folder of wheels")
    add("--exclude-newer", metavar="DATE", help="ignore files uploaded after this day")
    add("--offline", action="store_true", help="use only the cache")
    add("--no-scan", action="store_true", help="do not download wheels to check their GPU code")


def add_imports(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="MODULE",
        help="a module that the project uses, and that must import, such as transformers.trainer",
    )


def add_lock(parser: argparse.ArgumentParser, flag: str = "lock") -> None:
    help = "the lock file (default: pylock.toml)"
    parser.add_argument(flag, nargs="?" if flag == "lock" else None, metavar="LOCK", help=help)
    parser.add_argument("--target", metavar="NAME", help="use pylock.NAME.toml")


def add_parts(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("extras and groups (default: all that are locked)").add_argument
    for kind in ("extra", "group"):
        add(f"--{kind}", action="append", default=[], metavar="NAME", help=f"include this {kind}")
        add(
            f"--no-{kind}",
            action="append",
            default=[],
            metavar="NAME",
            help=f"leave this {kind} out",
        )
    add("--no-dev", action="store_true", help="leave the dev group out")
    add(
        "--no-default-groups",
        action="store_true",
        help="include only the groups given with --group",
    )


def add_install(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--venv", metavar="DIR", help="the environment (default: the active one, or .venv)")
    add("--no-install-project", action="store_true", help="do not install the project itself")
    add_parts(parser)


def add_places(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="wheelhouses",
        action="append",
        default=[],
        metavar="DIR|URL",
        help="take files first from what `cwlock build` or `cwlock bundle` wrote there",
    )
    parser.add_argument("--base", default="", metavar="DIR", help="where the lock's base is")
    parser.add_argument(
        "--offline", action="store_true", help="use only those places and the caches"
    )


def wanted(args: argparse.Namespace) -> PartSelection:
    added, dropped = (
        [*(Part("extra", name) for name in extras), *(Part("group", name) for name in groups)]
        for extras, groups in ((args.extra, args.group), (args.no_extra, args.no_group))
    )
    return PartSelection(added, dropped, args.no_default_groups, args.no_dev)


def venv(args: argparse.Namespace, session: Session) -> str:
    """The environment to install into: --venv, the active one, or the workspace's .venv."""
    named = args.venv or session.environ.get("VIRTUAL_ENV")
    return str(named or session.at_workspace_root().path(".venv"))


def api_keywords(args: argparse.Namespace, *, without: tuple[str, ...] = ()) -> Any:
    """The flags that are keyword arguments of the API."""
    keys = set(ResolveOptions.__annotations__) - set(without)
    return {key: value for key, value in vars(args).items() if key in keys}


def read_stdin(*paths: str | None) -> str:
    """The text on standard input if one of the paths is `-`, and else an empty string."""
    return read_text("-") if "-" in paths else ""
