"""What the imports in a source's setup.py lack."""

from collections.abc import Mapping

from cwlock.compat import imports, torch
from cwlock.compat.imports import Shortfall
from cwlock.errors import OfflineError
from cwlock.evidence.imports import Modules
from cwlock.imports.model import Question
from cwlock.solve.candidates.candidate import Choice
from cwlock.solve.candidates.context import Context
from cwlock.target.names import normalise


def modules_of(choice: Choice, context: Context) -> Modules:
    reader, candidate = context.services.imports, choice.candidate
    if choice.file:
        return reader.of_file(candidate.name, str(candidate.version), choice.file)
    if candidate.provided:
        return reader.of_installed(candidate.name, str(candidate.version), candidate.provided.files)
    assert choice.direct is not None
    return reader.of_folder(candidate.name, str(candidate.version), choice.direct.folder)


def shortfalls(source: Choice, beside: Mapping[str, Choice], context: Context) -> list[Shortfall]:
    """What setup.py cannot import when these packages are installed."""
    if not (source.source and source.source.script and context.reader.scans):
        return []
    reader, info = context.services.imports, source.source
    stack = [modules_of(c, context) for name, c in beside.items() if name != source.candidate.name]
    stack.append(reader.of_setup_script(modules_of(source, context), info.script, info.top_names))
    try:
        report = reader.walk(stack, Question(modules=(imports.SETUP_MODULE,)), context.target.host)
    except OfflineError:
        return []
    return imports.shortfalls(report)


def linked(source: Choice, context: Context) -> set[str]:
    """The packages of which the build must see the very release that it will run with."""
    return {torch.NAME, *(normalise(r.name) for r in context.environment.applying(source.requires))}
