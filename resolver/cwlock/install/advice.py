"""What `verify` says about the imports that failed: the bounds, their grounds and the command."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cwlock.errors import CwlockError
from cwlock.install.cure import Cure, CureSearch, joined
from cwlock.install.experiment import Bench
from cwlock.install.import_fault import ImportFault


class FailedImport(NamedTuple):
    """The `code` that was run for `package`, and why it failed."""

    package: str
    code: str
    fault: ImportFault


class Fix(NamedTuple):
    """The requirements that cure all the imports that can be cured, and how to add them."""

    requirements: tuple[str, ...]
    command: str


# Makes the command from the requirements, the pins of the packages that move with them, and the
# CUDA release if that must change.
Commander = Callable[[Sequence[str], Sequence[str], str], str]


def advise(
    bench: Bench, failures: Sequence[FailedImport], command_for: Commander
) -> tuple[list[str], Fix | None]:
    """A hint for each failure, and the fix that those hints share.

    Each search starts from the bounds of the ones before it, so that all the bounds fit together.
    """
    tried: dict[str, str] = {}
    untried: dict[str, str] = {}
    said: list[tuple[bool, str]] = []
    for failure in failures:
        search = CureSearch(bench, failure.package, failure.code, dict(tried))
        try:
            cure = search.find(failure.fault)
        except CwlockError as error:
            said.append((False, cannot_search(failure.fault, error)))
            continue
        if not cure:
            said.append((False, _no_cure(failure.fault, search)))
            continue
        said.append((True, _grounds(cure, tried, bench.max_bytes)))
        for step in cure.steps:
            tried[step.name] = joined(tried.get(step.name, ""), step.specifier)
        if last := cure.untried:
            untried[last.name] = joined(untried.get(last.name, ""), last.specifier)
    bounds = {name: joined(tried.get(name, ""), untried.get(name, "")) for name in tried | untried}
    if not bounds:
        return [text for _, text in said], None
    requirements = tuple(name + specifier for name, specifier in bounds.items())
    solution = bench.releases.solution(list(requirements), [])
    if not solution.packages:
        clash = f"But there is no solution with all of {', '.join(requirements)}."
        return [f"{text} {clash}" if cured else text for cured, text in said], None
    moved = (each for each in bench.changes(solution, bounds) if each.name not in bounds)
    pins = [f"{each.name}=={each.version}" for each in moved]
    fix = Fix(requirements, command_for(requirements, pins, solution.cuda))
    return [f"{text} Run `{fix.command}`" if cured else text for cured, text in said], fix


def _grounds(cure: Cure, earlier: Mapping[str, str], max_bytes: float) -> str:
    steps = [*cure.steps, *filter(None, [cure.untried])]
    needed = [step.requirement for step in steps] or [n + s for n, s in earlier.items()]
    sentences = [f"require {' and '.join(needed)}", *filter(None, (s.reason for s in steps))]
    if cure.untried:
        sentences.append(
            f"That was not tried, as it needs a source build or more than {max_bytes / 1e6:g} MB "
            "of wheels (--max-download)"
        )
    else:
        sentences.append("The import was tried with this, and passes")
    return ". ".join(sentences) + "."


def cannot_search(fault: ImportFault, error: CwlockError) -> str:
    if fault.stated:
        return f"require {fault.provider}{fault.stated}; that was not tried: {error.message}"
    return f"cwlock cannot tell which release would cure it: {error.message}"


def _no_cure(fault: ImportFault, search: CureSearch) -> str:
    if search.conflicts:
        step, at = search.conflicts[0]
        needs = "it needs" if step.basis == "stated" else "by release dates alone, it needs"
        return (
            f"{needs} {step.requirement}, which the target or the other requirements rule out; "
            f"loosen them, or allow another release of {at.consumer or at.provider}"
        )
    if search.too_large:
        return (
            f"cwlock cannot tell which release would cure it, as those of {search.too_large[0]} "
            "are too large to try; raise --max-download"
        )
    if search.detours:
        step, other = search.detours[0]
        return (
            f"with {step.requirement} the import fails in another way, for which cwlock found no "
            f"cure: {other.text}"
        )
    if fault.module and not fault.provider:
        return (
            f"cwlock cannot tell which project has {fault.module}, and does not guess from the "
            "name; add the right one to your requirements"
        )
    if fault.stated:
        return f"it asks for {fault.provider}{fault.stated}, and still fails with that"
    names = " or ".join(filter(None, [fault.provider, fault.consumer])) or "any package"
    return (
        f"cwlock found no release of {names} that your requirements allow and that cures it; "
        "--verbose shows the traceback"
    )
