"""A solution made ready for the lock: every file hashed, every build planned, every finding."""

from collections.abc import Iterator
from typing import NamedTuple

from cwlock.compat import recipes, stack
from cwlock.compat.recipes import Plan
from cwlock.compat.stack import Member
from cwlock.errors import InputError
from cwlock.findings import Finding, in_order
from cwlock.solve import choices
from cwlock.solve.causes import UNREAL, Rejection
from cwlock.solve.problem import Problem
from cwlock.solve.selection import Choice
from cwlock.solve.verify import verify
from cwlock.solve.window import Solution
from cwlock.target import cuda
from cwlock.target.model import Target


class Locked(NamedTuple):
    """`plan` is set for a build by a recipe."""

    choice: Choice
    member: Member
    sha256: str
    needs: list[str]
    plan: Plan | None


class Outcome(NamedTuple):
    """With no solution, `packages` is empty and a finding says why.

    `skipped` pairs each index that could not be reached with the cause.
    """

    target: Target
    packages: list[Locked]
    findings: list[Finding]
    environment: dict[str, str] = {}  # noqa: RUF012
    overrides: tuple[str, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()


def conclude(problem: Problem, solution: Solution) -> Outcome:
    graph, target = problem.graph, problem.target
    needs = verify(solution, graph)
    dependencies: dict[str, set[str]] = {name: set() for name in ("", *solution)}
    for name, parents in needs.items():
        for parent, _ in parents:
            dependencies[parent].add(name)
    packages = [
        _locked(problem, solution, name, sorted(dependencies[name] - {name}))
        for name in sorted(solution)
    ]
    review = stack.review((package.member for package in packages), target, graph.rules)
    findings = [
        *review.findings,
        *(finding for package in packages for finding in _provenance(problem, solution, package)),
        *choices.held_back(problem, solution),
        *choices.rules_applied(problem, solution, needs),
        *skipped_indexes(problem),
        *problem.request.inputs.idle_acceptances(),
        *_undated(problem, solution),
    ]
    for name in graph.wants.build - set(solution):
        message = f"{name} is to be built, but nothing needs it"
        findings.append(Finding("source-build", "warning", name, message, "ask for it too"))
    if "torch" in solution and target.flavour != target.cuda:
        message = (
            f"PyTorch has no build for CUDA {target.cuda}, so {cuda.tag(target.flavour)} is used"
        )
        findings.append(Finding("rule-applied", "note", "torch", message))
    overrides = {
        str(requirement)
        for name, parents in needs.items()
        for parent, _ in parents
        for requirement in graph.overriding(solution.get(parent), name)[0]
    }
    return Outcome(
        target,
        packages,
        in_order(
            finding.accepted(graph.wants.accepts(finding.code, finding.package))
            for finding in findings
        ),
        review.environment,
        tuple(sorted(overrides)),
        skip_causes(problem),
    )


def _undated(problem: Problem, solution: Solution) -> Iterator[Finding]:
    undated = [c for c in solution.values() if c.index and not c.released and not c.kept]
    for source in {c.source for c in undated} if problem.graph.wants.cutoff else ():
        names = ", ".join(sorted(c.name for c in undated if c.source == source))
        message = f"--exclude-newer cannot hold back {names}: {source} gives no upload times"
        yield Finding("ignored-setting", "warning", None, message, "bound their versions instead")


def skip_causes(problem: Problem) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name, error.message) for name, error in problem.registry.skipped.items()))


def skipped_indexes(problem: Problem) -> Iterator[Finding]:
    """Without the cause, which varies from run to run as a lock must not."""
    for name in problem.registry.skipped:
        message = f"the {name} index could not be reached, so its builds were not considered"
        hint = "resolve again with --upgrade once it answers, or leave it out of --indexes"
        yield Finding("index-skipped", "warning", None, message, hint)


def _locked(problem: Problem, solution: Solution, name: str, needs: list[str]) -> Locked:
    candidate = solution[name]
    choice = problem.graph.choice(candidate)
    assert isinstance(choice, Choice)
    member = problem.examiner.members[candidate]
    sha256 = ""
    if choice.file:
        sha256 = problem.examiner.hashes.get(candidate) or problem.request.store.sha256(choice.file)
        if sha256 not in problem.graph.wants.hashes.get(name, {sha256}):
            raise InputError(
                f"{choice.file.filename} has the hash {sha256}, which is not among those given",
                "check the file's origin, then update the --hash options",
            )
    plan = None
    if choice.recipe:
        torch = solution["torch"].version if "torch" in solution else None
        plan = recipes.plan(choice.recipe, problem.target, torch)
        judgement = member.judgement._replace(
            verdict=plan.verdict, cuda=str(problem.target.flavour)
        )
        member = member._replace(judgement=judgement)
    return Locked(choice, member, sha256, needs, plan)


def _provenance(problem: Problem, solution: Solution, package: Locked) -> Iterator[Finding]:
    candidate, name = package.choice.candidate, package.member.name
    if plan := package.plan:
        arch = f" for arch {plan.arch}" * bool(plan.arch) + f" ({plan.note})" * bool(plan.note)
        message = f"{candidate} is built from source{arch}: {_why_built(problem, package)}"
        hint = f"the build needs nvcc {problem.target.flavour}; `cwlock commands` has the steps"
        yield Finding("source-build", "warning", name, message, hint)
    elif not package.choice.is_wheel:
        message = f"{candidate} is not a wheel, so installing it runs its build"
        yield Finding("source-build", "note", name, message)
    for asked, extra in problem.graph.wants.extras:
        if (
            asked == name
            and package.choice.is_wheel
            and not problem.graph.provides(package.choice, extra)
        ):
            hint = f"it has: {', '.join(package.choice.extras) or 'none'}"
            yield Finding(
                "missing-extra", "warning", name, f"{candidate} has no extra {extra}", hint
            )
    if package.member.judgement.verdict == "unknown":
        message = f"{candidate} was not read, so nothing is known of its GPU code"
        yield Finding("unverified", "warning", name, message, "resolve without --no-scan")
    if candidate.is_nightly:
        why = "as asked" if name in problem.graph.wants.nightly else "since no release fits"
        releases = (c for c in problem.graph.shelf[name] if not c.is_last_resort and not c.variant)
        if newest := next(releases, None):
            why += f" ({newest}: {choices.passed_over(problem, solution, newest)})"
        hint = "nightlies can vanish or be replaced: keep a copy of the wheel"
        url = package.choice.file.url if package.choice.file else ""
        if candidate.index and candidate.index.commit_url and "/nightly/" in url:
            hint += f"; its page gives no commit, so pin one with --nightly {name}=COMMIT"
        yield Finding("nightly", "warning", name, f"{candidate} is a nightly, taken {why}", hint)


def _why_built(problem: Problem, package: Locked) -> str:
    candidate = package.choice.candidate
    if candidate.direct or candidate.name in problem.graph.wants.build:
        return "you asked for that"
    wheels = [twin for twin in problem.graph.shelf.twins(candidate) if not twin.build]
    verdicts = [problem.graph.choice(wheel) for wheel in reversed(wheels)]
    reasons = [v.reason for v in verdicts if isinstance(v, Rejection) and v.code != UNREAL]
    return next(iter(reasons), "no index has a wheel that fits this stack")
