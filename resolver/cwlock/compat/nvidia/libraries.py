"""Findings about NVIDIA's shared libraries: files and symbols that a stack lacks."""

from collections.abc import Iterator

from packaging.version import Version

from cwlock.binary.facts import Facts, Library
from cwlock.compat import torch
from cwlock.compat.model import Bound, Fault, Member
from cwlock.compat.nvidia.supply import LibraryFile, Supply
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import without_cuda


def faults(supply: Supply, is_whole: bool) -> Iterator[Fault]:
    """Find the files and symbols of NVIDIA's libraries that a package needs and the stack lacks."""
    for member, libraries in supply.consumers():
        yield from _undefined_symbols(supply, member, libraries)
        has_kernels = any(library.groups for library in libraries)
        is_nvidias = supply.knowledge.toolkit.is_nvidias(member.name)
        if is_nvidias or not (has_kernels or member.requested):
            continue
        linked = supply.files_among(name for library in libraries for name in library.needs)
        opened = {}
        if has_kernels:
            named = supply.files_among(name for library in libraries for name in library.opens)
            opened = {file: name for file, name in named.items() if file not in linked}
        if fault := _missing_files(supply, member, linked, opened, is_whole):
            yield fault
        if fault := _off_search_path(supply, member, opened):
            yield fault


def _lacking(supply: Supply, member: Member, wanted: list[LibraryFile]) -> Iterator[LibraryFile]:
    """Give one file of each library that nothing supplies.

    A package that names several versions of a library uses whichever it finds, so one is enough.
    """
    for wheel in dict.fromkeys(file.wheel for file in wanted):
        files = [file for file in wanted if file.wheel == wheel]
        lacking = [file for file in files if not supply.suppliers(file, member)]
        if {file.number for file in files} == {file.number for file in lacking}:
            yield max(lacking, key=lambda p: (p.number == supply.device.flavour.major, p.number))


def _declared_wheels(supply: Supply, member: Member) -> set[str]:
    return set(map(without_cuda, supply.declared(member)))


def _is_loaded_by_torch(supply: Supply, member: Member, file: LibraryFile) -> bool:
    """Say whether torch loads this file before the member does, or cannot be shown not to."""
    torch_member = supply.stack.get(torch.NAME)
    if not torch_member:
        return torch.NAME in member.needs or torch.is_extension(member)
    loaded = supply.files_among(
        name for library in torch_member.judgement.loaded for name in library.needs
    )
    if torch_member.facts and torch_member.facts.sampled:
        row, major = supply.rows[file.wheel], min(torch_member.judgement.majors, default=None)
        is_its_major = row.cuda.get(file.number, major) == major
        if is_its_major and not row.apart and file.wheel in _declared_wheels(supply, torch_member):
            return True
    # A CPU build is a finding already.
    return file in loaded or torch_member.judgement.verdict in ("unknown", "none")


def _missing_files(
    supply: Supply,
    member: Member,
    linked: dict[LibraryFile, str],
    opened: dict[LibraryFile, str],
    is_whole: bool,
) -> Fault | None:
    """Report the libraries that a package links or opens, and that nothing supplies."""
    filenames, required = linked | opened, supply.declared(member)
    declared = set(map(without_cuda, required))
    absent, bounds = [], []
    for file in _lacking(supply, member, sorted(filenames)):
        expected = (supply.wheel_name(file, member), *required)
        other_major = next((m for m in supply.wheels_of(file.wheel) if m.name in expected), None)
        if other_major:
            absent.append(file)
            bounds.append(_major_bound(member, other_major, file, filenames[file]))
        elif file.wheel in declared:
            # An installer will add a declared wheel, unless the stack is complete as it stands.
            if is_whole:
                absent.append(file)
        elif not (supply.rows[file.wheel].optional or _is_loaded_by_torch(supply, member, file)):
            absent.append(file)
    if not absent:
        return None
    is_needed_at_import = any(file in linked and file.wheel in declared for file in absent)
    is_loaded = member.requested or member.reach.is_imported or member.name == torch.NAME
    is_fatal = is_needed_at_import and is_loaded
    listed = ", ".join(filenames[file] for file in absent)
    message = f"{member} needs {listed}, which nothing in this stack supplies"
    remedy = _advice_to_add(supply, member, absent)
    for bound in bounds:
        message += f"; {supply.stack[bound.provider]} is another major version"
    if bounds:
        remedy = f"use a release built for the version in this stack; or {remedy}"
    severity: Severity = "error" if is_fatal else "warning"
    finding = Finding(Code.MISSING_LIBRARY, severity, member.name, message, remedy)
    return Fault(finding, tuple(bounds))


def _advice_to_add(supply: Supply, member: Member, absent: list[LibraryFile]) -> str:
    names = [supply.wheel_name(file, member) for file in absent]
    if not all(names):
        return "install its CUDA toolkit on the machine, since NVIDIA has no wheels of one so old"
    requirements = []
    for name, file in zip(names, absent, strict=True):
        # The name of a library that is released apart from the toolkit does not fix its version.
        requirements.append(f"{name}=={file.number}.*" if supply.rows[file.wheel].apart else name)
    return (
        f"add {', '.join(requirements)}, and {supply.search_path(absent, member)}; "
        "a CUDA toolkit on the machine may supply it too"
    )


def _off_search_path(
    supply: Supply, member: Member, opened: dict[LibraryFile, str]
) -> Fault | None:
    """Report a library that is installed, but that a package which opens it may not find.

    A package finds the wheels that it declares, and the libraries that torch has already loaded.
    """
    declared = _declared_wheels(supply, member)
    files = [file for file in opened if file.wheel not in declared and supply.wheels_of(file.wheel)]
    if not files or torch.NAME in supply.stack:
        return None
    remedy = supply.search_path(files, member)
    message = (
        f"{member} loads {opened[files[0]]} at run time and may not find it: "
        f"{remedy}, as `cwlock run` does"
    )
    return Fault(Finding(Code.MISSING_LIBRARY, "note", member.name, message, remedy))


def _major_bound(member: Member, wheel: Member, file: LibraryFile, filename: str) -> Bound:
    """Make the preference for the major version of a wheel that has this file."""

    def suits(version: Version, _: Facts | None) -> bool:
        return version.major == file.number

    text, why = f"{wheel.name}=={file.number}.*", f"it needs {filename}"
    return Bound(member.name, wheel.name, text, why, suits, certain=False)


def _undefined_symbols(supply: Supply, member: Member, libraries: list[Library]) -> Iterator[Fault]:
    """Report each supplier that has a library which the member needs, but not all its symbols."""
    # For each supplier, this holds the first symbol that each of the member's libraries lacks.
    failing: dict[str, dict[Library, str]] = {}
    for library, symbols, suppliers in supply.imports(member, libraries):
        if symbol := _first_undefined(symbols, suppliers):
            failing.setdefault(suppliers[0].name, {}).setdefault(library, symbol)
    is_loaded = (
        member.requested
        or member.name == torch.NAME
        or torch.is_extension(member)
        or supply.knowledge.toolkit.is_nvidias(member.name)
    )
    for name, lacking in failing.items():
        library = max(lacking, key=lambda library: bool(library.groups))
        is_fatal = is_loaded and (bool(library.groups) or len(lacking) == len(libraries))
        is_fatal = is_fatal or any(member.reach.fails_at(each.path) for each in lacking)
        fault = _too_old(member, supply.stack[name], library, lacking[library], is_fatal)
        yield fault._replace(broken=frozenset(lacking))


def _first_undefined(symbols: list[str], suppliers: list[Member]) -> str | None:
    """Return a symbol that no supplier exports. Only complete tables of exports can show that."""
    tables = []
    for supplier in suppliers:
        exports = supplier.facts.exports if supplier.facts else None
        if not exports or any(library.cut for library in supplier.libraries):
            return None
        tables.append(exports)
    return next((each for each in symbols if not any(t.supplies(each) for t in tables)), None)


def _too_old(
    member: Member, supplier: Member, library: Library, symbol: str, is_fatal: bool
) -> Fault:
    """The fault of a supplier that is too old to have a symbol.

    A library gains symbols, and keeps them for as long as it keeps its number.
    """

    def suits(other: Version, facts: Facts | None) -> bool:
        is_lacking = facts and facts.exports and not facts.exports.supplies(symbol)
        return other > supplier.version and not is_lacking

    why, version = f"{library.name} needs {symbol}, which {supplier} lacks", supplier.version
    finding = Finding(
        Code.UNDEFINED_SYMBOL,
        "error" if is_fatal else "warning",
        member.name,
        f"{member} does not link: {why}",
        f"use a newer {supplier.name}, or a build of {member.name} for an older CUDA",
    )
    text = f"{supplier.name}>{version}"
    return Fault(finding, (Bound(member.name, supplier.name, text, why, suits, is_fatal),))
