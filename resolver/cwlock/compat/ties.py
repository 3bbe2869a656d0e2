"""Which torch a compiled extension works with, where its metadata does not say."""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Facts
from cwlock.target import platforms
from cwlock.target.model import Target

# Release candidates of torch appear some weeks ahead, and extensions are built against them.
_HEAD_START = datetime.timedelta(days=35)
# `torch2.8`, `torch.2.11`, `torch210` and `pt23`.
_LABEL = re.compile(r"(?:torch|pt)\.?([12])\.?(\d{1,2})(?!\d)")


class Tie(NamedTuple):
    """The torch releases that will do. An uncertain tie is an inference, and may be wrong."""

    torch: SpecifierSet
    reason: str
    certain: bool = True

    def allows(self, torch: Version) -> bool:
        return self.torch.contains(torch.base_version)


def uses_torch(facts: Facts) -> bool:
    return any(
        library.torch_abi or any("torch" in name or "c10" in name for name in library.needs)
        for library in facts.libraries
    )


def ties(
    version: Version, facts: Facts | None, uploaded: str, pins_torch: bool, target: Target
) -> Iterator[Tie]:
    """`uploaded` is an ISO time or empty; `pins_torch` says that metadata bounds torch above."""
    libraries = facts.libraries if facts else ()
    compiled = [library for library in libraries if library.groups and library.torch_abi == "c++"]
    stable = not compiled and any(library.torch_abi == "stable" for library in libraries)
    label = _LABEL.search(version.local or "")
    built_for = (facts.torch if facts else "") or (f"{label[1]}.{label[2]}" if label else "")
    if built_for:
        specifier = f">={built_for}" if stable else f"=={built_for}.*"
        yield Tie(SpecifierSet(specifier), f"was compiled for torch {built_for}")
    elif compiled and uploaded and not pins_torch:
        yield from _by_date(uploaded[:10])
    switches = {library.cxx11 for library in compiled} - {None}
    if not switches and (named := re.search(r"cxx11abi(true|false)", version.local or "")):
        switches = {named[1] == "true"}
    if len(switches) == 1 and target.platform == platforms.LINUX_X86:
        table = data.table("rules")["torch"]
        first = table["cxx11-sooner"].get(str(target.flavour), table["cxx11-from"])
        if True in switches:
            yield Tie(SpecifierSet(f">={first}"), "uses the C++11 string ABI")
        else:
            yield Tie(SpecifierSet(f"<{first}"), "uses the string ABI from before C++11")


def _by_date(day: str) -> Iterator[Tie]:
    horizon = datetime.date.fromisoformat(day) + _HEAD_START
    for release, date in data.table("rules")["torch"]["released"].items():
        if date > horizon:
            reason = f"uses torch's C++ ABI, and was built on {day}, before torch {release}"
            yield Tie(SpecifierSet(f"<{release}"), reason, certain=False)
            return
