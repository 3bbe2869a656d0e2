"""Choosing versions. Other packages may import only the names that this module offers.

docs/architecture.md shows how a resolution goes through the loops inside.
"""

from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.problem import Problem
from cwlock.solve.questions import (
    build_tools,
    import_cures,
    installer_choice,
    nearest_fix,
    resolve,
    why_not,
)
from cwlock.solve.results import ImportCure, Outcome, Reasons, ResolvedPackage

__all__ = [
    "ImportCure",
    "Outcome",
    "Problem",
    "Reasons",
    "ResolvedPackage",
    "SearchBudget",
    "build_tools",
    "import_cures",
    "installer_choice",
    "nearest_fix",
    "resolve",
    "why_not",
]
