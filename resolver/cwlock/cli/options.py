"""The options that several commands share."""

import argparse

from cwlock.inputs.model import Invocation
from cwlock.target.request import KEYS


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("target")
    add = group.add_argument
    add("--cuda", metavar="X.Y", help="the CUDA release, such as 12.8")
    add("--sm", action="append", help="compute capabilities: 121, 12.1, sm_121 or 90,121")
    add("--gpu", action="append", metavar="NAME", help="a name from `cwlock gpus`, or auto")
    add("--driver", metavar="N", help="the driver, such as 580 (default: the oldest that serves)")
    add("--python", metavar="X.Y", help="the Python version")
    add("--platform", help="linux-x86_64, linux-aarch64 or windows-x86_64")
    add("--glibc", metavar="X.Y", help="default: 2.35, or this machine's if lower")


def target_options(args: argparse.Namespace) -> dict[str, str]:
    given = {key: getattr(args, key) for key in KEYS}
    return {k: ",".join(v) if isinstance(v, list) else v for k, v in given.items() if v is not None}


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sources")
    add = group.add_argument
    add("--indexes", metavar="LIST", help="default: pypi,pytorch,vllm,vllm-nightly")
    add("--index-url", metavar="URL", help="use this index in place of PyPI")
    add("--extra-index-url", metavar="URL", action="append", help="ask this index first")
    add("--find-links", metavar="URL", action="append", help="a page or folder of wheels")
    add("--exclude-newer", metavar="DATE", help="ignore files uploaded after this day")
    add("--offline", action="store_true", help="use only the cache")
    add("--no-scan", action="store_true", help="download no wheel just to read it")


def source_options(args: argparse.Namespace) -> Invocation:
    return Invocation(
        indexes=tuple((args.indexes or "").replace(",", " ").split()),
        index_url=args.index_url or "",
        extra_index_urls=tuple(args.extra_index_url or ()),
        find_links=tuple(args.find_links or ()),
        exclude_newer=args.exclude_newer or "",
    )
