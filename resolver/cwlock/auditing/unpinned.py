"""How far an error depends on the versions that an audit chose for unpinned packages."""

from cwlock.auditing.stack import Audit
from cwlock.compat import torch
from cwlock.findings import Code, Finding
from cwlock.target.markers import parse
from cwlock.target.names import normalise

ABOUT_LINKS = (Code.TORCH_ABI, Code.UNDEFINED_SYMBOL, Code.MISSING_LIBRARY)


def operators_on(found: Audit, name: str) -> set[str] | None:
    """The operators in all bounds on an unpinned package. It is None for any other package."""
    if name not in found.members or (own := found.subjects[name].bounds) is None:
        return None
    needed = [r for m in found.members.values() for r in m.requires if normalise(r.name) == name]
    return {each.operator for r in (parse(name + own), *needed) for each in r.specifier}


def rests_on_a_provider(error: Finding, found: Audit) -> bool:
    """Whether a link or an import fails with a provider whose version nothing fixes."""
    if (error.code, error.package) in found.errors_of_pins:
        return False
    if error.code not in ABOUT_LINKS:
        return error.code == Code.IMPORT_ERROR
    operators = (operators_on(found, name) for name in found.providers - {torch.NAME})
    return any(each is not None and "==" not in each for each in operators)
