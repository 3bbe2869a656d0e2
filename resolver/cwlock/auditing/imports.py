"""Whether a stack that someone else chose imports, and which of its packages an import reaches."""

import contextlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from packaging.version import Version

from cwlock.auditing.subject import Subject, Surroundings
from cwlock.compat import imports, torch
from cwlock.compat.imports import Shortfall
from cwlock.compat.judge import Judge
from cwlock.compat.model import Stack
from cwlock.errors import FetchError, OfflineError
from cwlock.evidence.imports import Modules, top_modules
from cwlock.evidence.services import Services
from cwlock.evidence.source_modules import InstalledModules, NvidiaModules, UnknownModules
from cwlock.findings import IMPORTS_NOT_CACHED, IMPORTS_NOT_CHECKED, Code, Finding, Severity
from cwlock.imports.model import PYTHON, Question, Report
from cwlock.index.page import File
from cwlock.inputs.model import Inputs
from cwlock.solve import ImportCure, import_cures
from cwlock.target.model import Target
from cwlock.target.names import name_in

# An environment with more top-level packages than this is for many things. One with more than
# the second number is a hosted notebook's or the like, and always holds some that are broken.
_MANY_PACKAGES, _A_WHOLE_IMAGE = 25, 100
# pip leaves these out of a freeze.
_OFTEN_UNLISTED = ("setuptools", "pip")


class CheckedImports(NamedTuple):
    """What following a stack's imports found.

    `providers` are the packages that a remedy must take into account. `of_pins` names the packages
    whose errors rest on pinned versions alone. `in_use` has all that the named modules need, and
    is None if no module was named or found.
    """

    report: Report = Report()
    findings: tuple[Finding, ...] = ()
    providers: frozenset[str] = frozenset()
    of_pins: frozenset[str | None] = frozenset()
    in_use: frozenset[str] | None = None


def check(
    subjects: Mapping[str, Subject],
    members: Stack,
    judge: Judge,
    services: Services,
    inputs: Inputs,
    surroundings: Surroundings,
) -> CheckedImports:
    if not services.reader.scans:
        return CheckedImports(findings=(IMPORTS_NOT_CHECKED,))
    target, wanted = judge.target, tuple(sorted(inputs.options.imports))
    roots = () if wanted else _roots(members, services)
    question = Question(roots, wanted, judge.broken_libraries(members))
    try:
        stack = _stack(subjects, target, services, inputs, is_whole=surroundings.is_whole)
        report = services.imports.walk(stack, question, target.host)
    except OfflineError:
        return CheckedImports(findings=(IMPORTS_NOT_CACHED,))

    shortfalls = _reportable(report, subjects, surroundings)
    cures = _cures(shortfalls, members, target, services, inputs)
    versions = {name: str(member.version) for name, member in members.items()}
    versions[PYTHON] = target.host.python_text
    leaves = 0 if wanted else len(_leaves(members, services))
    findings = []
    for shortfall, remedy in cures:
        error = imports.finding(shortfall, versions, remedy)
        findings.append(_among_many(_weighed(error, shortfall, subjects, surroundings), leaves))
    tops = {module.partition(".")[0] for module in wanted}
    owners = {each.name for each in stack if tops and tops & top_modules(each)}
    providers = {cure.shortfall.provider for cure in cures} | owners
    return CheckedImports(
        report,
        tuple(findings),
        frozenset(providers & members.keys()),
        frozenset(c.shortfall.blamed for c in cures if _is_between_pins(c.shortfall, subjects)),
        _with_dependencies(report.imported, members) if _are_known(wanted, stack) else None,
    )


def for_purpose(finding: Finding, checked: CheckedImports, members: Stack) -> Finding:
    """Make a note of a fault in a package that the named modules have no use for."""
    if checked.in_use is None or finding.severity == "note" or finding.code == Code.FILE_CLASH:
        return finding
    if finding.package not in members or finding.package in checked.in_use:
        return finding
    message = f"{finding.message}; the modules that you named do not use it"
    return finding._replace(severity="note", message=message)


def _leaves(members: Stack, services: Services) -> list[str]:
    """The packages that nothing else needs."""
    is_nvidias = services.knowledge.toolkit.is_nvidias
    return sorted(name for name in members if members[name].requested and not is_nvidias(name))


def _roots(members: Stack, services: Services) -> tuple[str, ...]:
    """The packages to import. Of very many, only those that have to do with GPUs are taken."""
    leaves = _leaves(members, services)
    if len(leaves) <= _MANY_PACKAGES:
        return tuple(leaves)
    for_gpus = set(filter(services.knowledge.is_for_gpus, members))
    return tuple(name for name in leaves if _with_dependencies([name], members) & for_gpus)


def _with_dependencies(names: Collection[str], members: Stack) -> frozenset[str]:
    """The packages with all that they require, by their extras too."""
    found = [name for name in names if name in members]
    for name in found:
        named = dict.fromkeys(map(name_in, members[name].lines)) if name in names else {}
        found += sorted((members[name].needs | named.keys()) & members.keys() - set(found))
    return frozenset(found)


def _are_known(wanted: Collection[str], stack: Collection[Modules]) -> bool:
    tops = {module.partition(".")[0] for module in wanted}
    return bool(tops) and not tops.difference(*map(top_modules, stack))


def _stack(
    subjects: Mapping[str, Subject],
    target: Target,
    services: Services,
    inputs: Inputs,
    *,
    is_whole: bool,
) -> list[Modules]:
    stack = [_modules(subject, target, services, inputs) for subject in subjects.values()]
    if not is_whole:
        stack += [UnknownModules(name, "") for name in _OFTEN_UNLISTED if name not in subjects]
    own = services.imports.of_project(services.root, inputs.options.imports, stack)
    return [*stack, own] if own else stack


def _modules(subject: Subject, target: Target, services: Services, inputs: Inputs) -> Modules:
    name, version = subject.name, str(subject.version or "")
    if services.knowledge.toolkit.is_nvidias(name):
        return NvidiaModules(name, version)
    if folder := subject.folder or (subject.installed and subject.installed.editable):
        return services.imports.of_folder(name, version, folder)
    if subject.installed:
        return InstalledModules(subject.installed)
    if file := subject.file or _on_pypi(subject, target, services, inputs):
        return services.imports.of_file(name, version, file)
    return UnknownModules(name, version)


def _on_pypi(subject: Subject, target: Target, services: Services, inputs: Inputs) -> File | None:
    """PyPI's wheel of a release whose labelled build cannot be had. Their Python is the same."""
    version = subject.version
    if not (version and torch.is_flavour(version)) or version.is_prerelease:
        return None
    listings = services.lookup(inputs).exactly(subject.name, Version(version.public), "")
    return next(filter(None, (each.wheel(target.host, any_python=True) for each in listings)), None)


def _cures(
    shortfalls: list[Shortfall], members: Stack, target: Target, services: Services, inputs: Inputs
) -> list[ImportCure]:
    """An index tells which releases would do. Without one, the faults are reported all the same."""
    if shortfalls:
        versions = {name: member.version for name, member in members.items()}
        with contextlib.suppress(FetchError):
            return import_cures(services, inputs, target, versions, shortfalls)
    return [ImportCure(shortfall, "") for shortfall in shortfalls]


def _reportable(
    report: Report, subjects: Mapping[str, Subject], surroundings: Surroundings
) -> list[Shortfall]:
    """The report's shortfalls, less those that come only from what the input does not tell."""
    shortfalls = imports.shortfalls(report)
    if not surroundings.is_python_known:
        shortfalls = [shortfall for shortfall in shortfalls if shortfall.provider != PYTHON]
    # An audit of pins knows the dependencies only of the packages whose wheels it has.
    are_all_known = all(subject.file and subject.file.is_wheel for subject in subjects.values())
    if not (are_all_known or surroundings.is_whole):
        shortfalls = [shortfall for shortfall in shortfalls if shortfall.provider]
    return shortfalls


def _weighed(
    error: Finding,
    shortfall: Shortfall,
    subjects: Mapping[str, Subject],
    surroundings: Surroundings,
) -> Finding:
    """An error that rests on an assumption is a warning."""
    consumer, provider = subjects.get(shortfall.consumer), subjects.get(shortfall.provider)
    is_listed = surroundings.is_whole or (provider and provider.bounds is None)
    if consumer and not (shortfall.first.provider or is_listed):
        # Pins need not list all that is installed, and the module may be there all the same.
        message = f"with what an installer would add today, {error.message}"
        return error._replace(code=Code.UNDECLARED_DEPENDENCY, severity="warning", message=message)
    if any(subject and subject.is_listed_twice for subject in (consumer, provider)):
        message = f"if the first version listed of each package is the one in use, {error.message}"
        return error._replace(severity="warning", message=message)
    return error


def _among_many(finding: Finding, leaves: int) -> Finding:
    """Among many packages, the one that fails may be one that nobody uses."""
    if leaves <= _MANY_PACKAGES:
        return finding
    message = f"{finding.message}; --import says which modules matter here"
    severity: Severity = "warning" if leaves <= _A_WHOLE_IMAGE else "note"
    return finding._replace(severity=severity, message=message)


def _is_between_pins(shortfall: Shortfall, subjects: Mapping[str, Subject]) -> bool:
    names = (name for name in (shortfall.consumer, shortfall.provider) if name in subjects)
    return all(subjects[name].bounds is None for name in names)
