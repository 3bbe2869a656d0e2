"""Findings about where a chosen package comes from: a source, a stub or a nightly."""

import re
from collections.abc import Iterator

from cwlock.compat.judge import unverified
from cwlock.compat.model import BuildForecast, Unread
from cwlock.evidence.reader import STUB
from cwlock.findings import Code, Finding, OtherCuda, Severity
from cwlock.index.filenames import tags_of
from cwlock.index.lookup import best_wheel
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.causes import HYPOTHETICAL, Rejection
from cwlock.solve.policy.resolver import Solved
from cwlock.solve.report.passed_over import passed_over
from cwlock.target.host import Host


def provenance(solved: Solved, name: str, build: BuildForecast | None) -> Iterator[Finding]:
    choice, member = solved.choice(name), solved.members[name]
    candidate, evidence = choice.candidate, member.evidence
    if build:
        yield _built_by_recipe(solved, candidate, build)
    elif candidate.provided:
        if isinstance(evidence, Unread) and candidate.provided.is_fixed:
            hint = "resolve where the base is installed, with its folder as --base"
            yield unverified(f"the base's {candidate}", name, evidence, hint)
    elif evidence is STUB:
        indexes = solved.context.services.plan.unused_indexes_with(name)
        hint = f"--indexes +{indexes[0]} locks the wheel itself" if indexes else ""
        yield unverified(str(candidate), name, STUB, hint or "name the wheel by its URL")
    elif not choice.is_wheel:
        yield _built_by_installer(candidate, solved.context.target.host)
    elif (
        isinstance(evidence, Unread)
        and not evidence.too_large
        and member.judgement.verdict == "unknown"
    ):
        yield unverified(str(candidate), name, evidence, "resolve without --no-scan")
    if (own := solved.graph.candidates.of_base(name)) and own is not candidate:
        message = f"{name} {candidate.version} takes the place of the base's {own.version}"
        yield Finding(Code.PIN_MOVED, "note", name, message)
    for package, extra in solved.context.roots.extras:
        if package == name and choice.is_wheel and not solved.graph.provides(choice, extra):
            hint = f"it has: {', '.join(choice.extras) or 'none'}"
            yield Finding(
                Code.MISSING_EXTRA, "warning", name, f"{candidate} has no extra {extra}", hint
            )


def _built_by_installer(candidate: Candidate, host: Host) -> Finding:
    """If the project has compiled wheels for other machines, this build needs a compiler too."""
    severity: Severity = "warning" if candidate.page.native else "note"
    files = candidate.files
    tags = (tag for file in files if file.is_wheel for tag in tags_of(file.filename))
    minors = {int(match[1]) for tag in tags if (match := re.match(r"cp3(\d+)-", tag))}
    others = [host._replace(python=(3, minor)) for minor in sorted(minors)]
    pythons = [other.python_text for other in others if best_wheel(files, other)]
    hint = f"it has wheels for Python {', '.join(pythons)}" if pythons else ""
    if candidate.page.native and not hint:
        hint = "the build may need a compiler and other libraries' headers"
    message = f"{candidate} is not a wheel, so installing it runs its build"
    return Finding(Code.SOURCE_BUILD, severity, candidate.name, message, hint)


def _built_by_recipe(solved: Solved, candidate: Candidate, build: BuildForecast) -> Finding:
    if candidate.direct or candidate.name in solved.context.roots.build:
        why, hints = "you asked for that", list[str]()
    else:
        why, hints = _why_no_wheel(solved, candidate)
    if build.verdict == "unknown":
        hints.append(f"`cwlock sync` checks what it makes; any kernels need {build.compiler}")
    elif build.retargets:
        hints.append(f"only `cwlock sync` and `cwlock build` can make it, with {build.compiler}")
    else:
        compiler = f" with {build.compiler}" if build.compiler else ""
        hints.append(f"`cwlock sync` builds it{compiler}")
    arch = f"{build.arch} ({build.note})" if build.note else build.arch
    built_for = f"arch {arch}" if build.compiler else "the CPU"
    message = f"{candidate} is built from source for {built_for}: {why}"
    hint = "; ".join(dict.fromkeys(hints))
    return Finding(Code.SOURCE_BUILD, "warning", candidate.name, message, hint)


def _why_no_wheel(solved: Solved, candidate: Candidate) -> tuple[str, list[str]]:
    """Why no wheel of that release was taken, and what might provide one."""
    wheels = [other for other in solved.graph.candidates.same_release(candidate) if not other.build]
    answers = map(solved.graph.selector.choice, reversed(wheels))
    unfit = [each for each in answers if isinstance(each, Rejection) and each.code != HYPOTHETICAL]
    hints = [f"{r.remedy} would spare the build" for r in unfit if isinstance(r.remedy, OtherCuda)]
    device = solved.context.target.device
    indexes = solved.context.services.plan.unused_indexes_with(candidate.name)
    # The indexes of prebuilt wheels have none for AMD's and Intel's GPUs.
    if indexes and (device.has_cuda or not device.has_gpu):
        hints.append(f"--indexes +{' or +'.join(indexes)} may have a prebuilt wheel")
    return unfit[0].reason if unfit else "no index has a wheel that fits this stack", hints


def nightly(solved: Solved, name: str) -> Finding:
    """The warning about a nightly, as the lock stores it."""
    choice = solved.choice(name)
    index = choice.candidate.index
    assert index is not None
    is_asked = name in solved.context.roots.nightly or index.role != "beside"
    why = "as asked" if is_asked else "since no release fits"
    hint = "nightlies can vanish or be replaced: keep a copy of the wheel"
    if choice.file and not index.is_lasting_address(choice.file.url):
        hint += f"; its page gives no commit, so pin one with --nightly {name}=COMMIT"
    message = f"{choice.candidate} is a nightly, taken {why}"
    return Finding(Code.NIGHTLY, "warning", name, message, hint)


def nightly_today(solved: Solved, name: str) -> Finding:
    """The same warning, with how the nightly compares with today's releases."""
    finding, more = nightly(solved, name), ""
    releases = (
        c for c in solved.graph.candidates[name] if not (c.is_last_resort or c.unlisted_label)
    )
    if newest := next(releases, None):
        more += f" ({newest}: {passed_over(solved, newest).text})"
    latest = solved.context.registry.newest_release(name)
    if latest and latest.release[:2] > solved.solution[name].public.release[:2]:
        more += f"; this nightly is older than release {latest}, so its index may be abandoned"
    return finding._replace(message=finding.message + more)
