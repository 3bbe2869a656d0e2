"""cwlock index"""

import argparse
import os
import sys

from cwlock import data
from cwlock.cli import options, report, session, terminal
from cwlock.errors import InputError
from cwlock.index import catalogue as catalogues
from cwlock.index.catalogue import Catalogue
from cwlock.index.page import identify
from cwlock.inputs import settings
from cwlock.inputs.collect import collect
from cwlock.solve import survey
from cwlock.solve.requirements import normalise, parse_typed
from cwlock.target import cuda, platforms, request

EXAMPLES = """
  cwlock index query torch                            what the catalogue knows
  cwlock index build 'flash-attn>=2.8' -o team.txt    a catalogue of your own
  cwlock index refresh -o team.txt                    the stacks and their history
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["build", "refresh", "query"])
    parser.add_argument("requirements", nargs="*", metavar="REQUIREMENT")
    parser.add_argument("-o", "--catalogue", metavar="FILE", help="the catalogue to write or query")
    parser.add_argument("--platform", action="append", help="default: both Linux platforms")
    parser.add_argument("--python", default="3.12", metavar="X.Y", help="default: 3.12")
    parser.add_argument("--cuda", action="append", metavar="X.Y", help="the flavours to look at")
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    return _query(args) if args.action == "query" else _fill(args)


def _fill(args: argparse.Namespace) -> int:
    plan, path = data.table("survey"), args.catalogue
    if not path:
        raise InputError("there is no catalogue to write", "name one with -o FILE")
    catalogue = Catalogue([path] if os.path.exists(path) else [])
    before = len(catalogue.wheels)
    requirements = [parse_typed(text) for text in args.requirements or plan["releases"]]
    names = [platforms.parse_platform(text).name for text in args.platform or plan["platforms"]]
    flavours = [
        cuda.flavour_for(request.parse_cuda(text)) for text in args.cuda or plan["flavours"]
    ]

    def say(text: str) -> None:
        if not args.quiet:
            print(terminal.printable(text), file=sys.stderr, flush=True)

    with session.opened(args, session.source_inputs(args), refresh=True) as base:
        work = survey.Survey(base, catalogue, path, say)
        work.add_releases(
            requirements, [request.for_files(n, args.python) for n in names], flavours
        )
        for stack in () if args.requirements else data.table("stacks"):
            invocation = options.source_options(args)._replace(stack=stack)
            inputs = collect(invocation, settings.load(os.curdir), os.curdir)
            for target in survey.stack_targets():
                if target.platform.name in names:
                    work.add_stack(inputs, target)
    catalogue.save(path)
    wheels, plain = len(catalogue.wheels), len(catalogue.plain)
    if args.json:
        report.emit({"catalogue": path, "wheels": wheels, "added": wheels - before, "plain": plain})
    elif not args.quiet:
        print(f"{path}: {wheels} wheels ({wheels - before} new), {plain} projects with no GPU code")
    return 0


def _query(args: argparse.Namespace) -> int:
    in_use = catalogues.paths_in_use(settings.load(os.curdir).catalogues)
    catalogue = Catalogue([args.catalogue] if args.catalogue else in_use)
    wanted = {normalise(r.name): r.specifier for r in map(parse_typed, args.requirements)}
    rows = []
    for sha256, (filename, _) in sorted(catalogue.wheels.items(), key=lambda item: item[1]):
        name, version = identify(filename) or ("", "")
        specifier = wanted.get(normalise(name))
        facts = catalogue.facts(sha256)
        if facts and (not wanted or (specifier is not None and specifier.contains(version, True))):
            images = {
                i
                for lib in facts.libraries
                if not lib.is_vendored
                for g in lib.groups
                for i in g.images
            }
            rows.append((filename, sha256, facts.cuda, [str(image) for image in sorted(images)]))
    plain = sorted(catalogue.plain & set(wanted) if wanted else catalogue.plain)
    if args.json:
        keys = ("filename", "sha256", "cuda", "targets")
        report.emit({"wheels": [dict(zip(keys, row, strict=True)) for row in rows], "plain": plain})
    else:
        for filename, _, _, targets in rows:
            print(terminal.printable(filename))
            print(terminal.wrapped(" ".join(targets) or "no GPU code", "    ", "    "))
        if plain:
            print(terminal.wrapped(f"seen to hold no GPU code: {', '.join(plain)}"))
        if not rows and not plain:
            print("The catalogue has no such wheel.")
    return int(not rows and not plain)
