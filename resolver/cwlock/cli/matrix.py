"""cwlock matrix"""

import argparse
from typing import Any

from cwlock.cli import options, report, session, terminal
from cwlock.compat import stack
from cwlock.errors import InputError
from cwlock.index.lookup import Listed, Lookup, last_patches
from cwlock.index.page import File
from cwlock.solve.problem import Request
from cwlock.solve.requirements import normalise, parse_typed
from cwlock.solve.wants import cutoff
from cwlock.target import cuda, gpus, request

EXAMPLES = """
  cwlock matrix torch vllm
  cwlock matrix 'xformers<0.0.36' --sm 90,120,121 --markdown
"""
# One GPU of each kind that is in wide use.
_COLUMNS = "61,70,75,86,90,100,120,121"
_LEGEND = "native: machine code. jit: PTX only. missing: will not run. none: no GPU code."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="+", metavar="PKG")
    parser.add_argument(
        "--releases", type=int, default=6, metavar="N", help="how many (default: 6)"
    )
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    typed = options.target_options(args)
    settled = request.settle(typed if request.names_gpu(typed) else {**typed, "sm": _COLUMNS})
    # The grid is about the wheels, so no driver stands in their way unless one is named.
    settled.setdefault("driver", str(cuda.toolkits()[-1].driver))
    sms = gpus.parse_sms(settled["sm"])
    rows = []
    with session.opened(args, session.source_inputs(args)) as base:
        for text in args.packages:
            for name, listed, file in _wheels(text, base, settled, "python" not in typed)[
                : args.releases
            ]:
                rows.append(_row(name, listed, file, base, settled))
    if args.json:
        report.emit({"platform": settled["platform"], "sms": sms, "rows": rows})
        return 0
    header = ["release", "CUDA", *(f"sm_{sm}" for sm in sms)]
    cells = [
        [f"{r['name']} {r['version']}", r["cuda"] or "-", *r["verdicts"].values()] for r in rows
    ]
    if args.markdown:
        for line in (header, ["---"] * len(header), *cells):
            print(terminal.printable(f"| {' | '.join(line)} |"))
    else:
        # `missing` is too long for eight columns on 80.
        short = [[cell.replace("missing", "no") for cell in line] for line in cells]
        print(terminal.table([h.removeprefix("sm_") for h in header], short, gap=1))
        print("\n" + terminal.wrapped(_LEGEND.replace("missing", "no"), rest=""))
    return 0


def _wheels(
    text: str, base: Request, settled: dict[str, str], any_python: bool
) -> list[tuple[str, Listed, File]]:
    requirement = parse_typed(text)
    name = normalise(requirement.name)
    target = request.possible_targets({**settled, "sm": "90"})[0]
    lookup = Lookup(base.store.client, base.plan.indexes, base.inputs.bindings)
    until = cutoff(base.inputs.options.exclude_newer)
    files = {
        listed: file
        for listed in lookup.releases(name, target.flavour, until)
        if requirement.specifier.contains(listed.version)
        and ("cuda" in settled or listed.index.role != "beside")
        and (file := listed.wheel(target, any_python=any_python))
    }
    if not files:
        raise InputError(
            f"no index has a wheel of {text} for {target.platform.name}", "check the name"
        )
    return [(name, listed, files[listed]) for listed in last_patches(files)]


def _row(
    name: str, listed: Listed, file: File, base: Request, settled: dict[str, str]
) -> dict[str, Any]:
    scan = base.whole_scan(file)
    facts = scan.facts if scan else None
    verdicts, built_with = {}, ""
    for sm in settled["sm"].split(","):
        target = request.possible_targets({**settled, "sm": sm})[0]
        if facts and "cuda" not in settled and (own := facts.release):
            target = target._replace(cuda=own)
        judgement = stack.member_of(name, listed.version, facts, target).judgement
        verdicts[f"sm_{sm}"] = judgement.verdict
        built_with = "/".join(sorted({*built_with.split("/"), judgement.cuda} - {""}))
    return {
        "name": name,
        "version": str(listed.version),
        "index": listed.index.name,
        "filename": file.filename,
        "cuda": built_with or None,
        "verdicts": verdicts,
    }
