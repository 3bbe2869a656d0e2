"""The options that several commands share."""

import argparse
from typing import Any

from cwlock.api.options import ResolveOptions
from cwlock.inputs.text import read_text


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("target")
    add = group.add_argument
    add("--cuda", metavar="X.Y", help="the CUDA release, such as 12.8")
    add("--sm", action="append", help="compute capabilities: 121, 12.1, sm_121 or 90,121")
    add("--gpu", action="append", metavar="NAME", help="a name from `cwlock gpus`, auto or none")
    add("--driver", metavar="N", help="the driver, such as 580 (default: the oldest that serves)")
    add("--python", metavar="X.Y", help="the Python version")
    add("--platform", help="linux-x86_64, linux-aarch64, windows-x86_64 or macos-arm64")
    add("--glibc", metavar="X.Y", help="default: 2.35, or this machine's if lower")
    add("--macos", metavar="N", help="the oldest macOS to serve (default: this Mac's, else 14)")


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sources")
    add = group.add_argument
    add(
        "--indexes",
        metavar="LIST",
        help="default: pypi,pytorch,vllm,vllm-nightly; +astral adds one",
    )
    add("--index-url", metavar="URL", help="use this index in place of PyPI")
    add(
        "--extra-index-url",
        dest="extra_index_urls",
        metavar="URL",
        action="append",
        help="ask this index first",
    )
    add("--find-links", metavar="URL", action="append", help="a page or folder of wheels")
    add("--exclude-newer", metavar="DATE", help="ignore files uploaded after this day")
    add("--offline", action="store_true", help="use only the cache")
    add("--no-scan", action="store_true", help="download no wheel just to read it")


def add_lock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lock", nargs="?", metavar="LOCK", help="default: pylock.toml")
    parser.add_argument("--target", metavar="NAME", help="use pylock.NAME.toml")


def given(args: argparse.Namespace, *, without: tuple[str, ...] = ()) -> Any:
    """The flags that are keyword arguments of the API."""
    keys = set(ResolveOptions.__annotations__) - set(without)
    return {key: value for key, value in vars(args).items() if key in keys}


def piped(*paths: str | None) -> str:
    return read_text("-") if "-" in paths else ""
