"""An audit's answer in words: the closing lines for a terminal, and a comment in Markdown."""

from collections.abc import Callable, Iterator, Sequence

from cwlock import __version__
from cwlock.api.results import AuditResult, Examined
from cwlock.cli.markdown import code, table_row
from cwlock.cli.terminal import counted
from cwlock.findings import ChangePins, Finding, some_of

# A comment in a bug report is read in a minute.
_MAX_CAUSES, _MAX_DETAILS, _MAX_ROWS, _MAX_CHARACTERS = 3, 10, 15, 400


def scope(examined: Examined) -> str:
    """Sentences that say how much of the input the audit looked at."""
    read, by_origin, unread, chose = examined
    text = f"Examined: kernels, symbols and libraries in {counted(read, 'package')}"
    if by_origin:
        text += (
            f"; {by_origin} more not scanned, as NVIDIA's libraries or known to have no GPU code"
        )
    if chose:
        text += f"; {chose} not pinned, assumed to be what an installer would choose today"
    skipped = f"{counted(unread, 'package')}, and " if unread else ""
    return f"{text}. Not examined: {skipped}what only a run shows (`cwlock verify`)."


def answer(result: AuditResult, quote: Callable[[str], str] = str) -> list[str]:
    """The verdict, and then what it means for the other packages. `quote` marks a name."""
    target, findings = result.target, result.findings
    if not (target and result.examined):
        return [f"{counted(len(findings), 'difference')}."]
    if errors := sum(finding.severity == "error" for finding in findings):
        return list(_with_errors(result, errors, quote))
    if unverified := result.examined.unread:
        return [f"No error was found, but {counted(unverified, 'package')} could not be verified."]
    if warnings := sum(finding.severity == "warning" for finding in findings):
        return [f"No error was found, but read the {counted(warnings, 'warning')}."]
    return ["Nothing here needs a GPU." if not target.device.has_gpu else "The GPU code fits."]


def _with_errors(result: AuditResult, errors: int, quote: Callable[[str], str]) -> Iterator[str]:
    def listed(names: Sequence[str]) -> str:
        return some_of([quote(name) for name in names])

    failing, affected, fitting = result.outlook
    yield f"{listed(failing) or 'This'} will not run: {counted(errors, 'error')}."
    if affected:
        yield f"That may also stop what depends on it: {listed(affected)}."
    if fitting:
        yield f"Not affected, and with GPU code that fits: {listed(fitting)}."


def markdown(result: AuditResult, title: str = "") -> str:
    """The verdict, the cause and the remedy, and the rest folded away."""
    verdict, *outlook = answer(result, code)
    place = f" On {code(str(result.target))}." if result.target else ""
    blocks = [f"### {code(title)}"] if title else []
    blocks.append(" ".join([f"**{verdict}**{place}", *outlook]))
    errors = [finding for finding in result.findings if finding.severity == "error"]
    warnings = [finding for finding in result.findings if finding.severity == "warning"]
    causes = (errors or warnings)[:_MAX_CAUSES]
    if causes:
        blocks += ["**Cause**" if errors else "**Warnings**", "\n".join(map(_bullet, causes))]
    if remedies := _remedies(causes, errors):
        blocks += ["**Remedy**", "\n".join(f"- {code(remedy)}" for remedy in remedies)]
    rest = [finding for finding in result.findings if finding not in causes]
    summary = f"<details><summary>More from cwlock {__version__}</summary>"
    return "\n\n".join([*blocks, summary, *_details(result, rest), "</details>"])


def _remedies(causes: list[Finding], errors: list[Finding]) -> list[str]:
    changes = [error for error in errors if isinstance(error.remedy, ChangePins)]
    return list(dict.fromkeys(each.hint for each in (*changes, *causes) if each.hint))


def _bullet(finding: Finding) -> str:
    message = finding.message
    if len(message) > _MAX_CHARACTERS:
        message = f"{message[:_MAX_CHARACTERS]}..."
    return f"- {finding.severity} {code(finding.code)}: {code(message)}"


def _details(result: AuditResult, rest: list[Finding]) -> Iterator[str]:
    if rest:
        lines = [_bullet(finding) for finding in rest[:_MAX_DETAILS]]
        if len(rest) > _MAX_DETAILS:
            lines.append(f"- and {len(rest) - _MAX_DETAILS} more")
        yield "\n".join(lines)
    notable = [package for package in result.packages if package.notable]
    notable.sort(key=lambda package: package.name not in result.outlook.failing)
    if notable:
        rows = ["| Package | Version | CUDA | Verdict |", "|---|---|---|---|"]
        rows += (table_row((p.name, p.version, p.cuda, p.verdict)) for p in notable[:_MAX_ROWS])
        yield "\n".join(rows)
    if len(notable) > _MAX_ROWS:
        yield f"The table leaves out {counted(len(notable) - _MAX_ROWS, 'package')}."
    if result.examined:
        yield scope(result.examined)
