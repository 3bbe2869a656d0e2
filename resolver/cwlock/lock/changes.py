"""How one lock differs from the one before it."""

import re
from collections.abc import Iterator

from cwlock.lock.model import Entry, Lock


def between(old: Lock, new: Lock) -> list[str]:
    """Packages with GPU code come first."""
    before = {entry.name: entry for entry in old.entries}
    after = {entry.name: entry for entry in new.entries}
    entries = {**before, **after}
    lines = []
    for name in sorted(entries, key=lambda name: (not _sms(entries[name]), name)):
        if name not in before:
            lines.append(f"+ {name} {after[name].version}")
        elif name not in after:
            lines.append(f"- {name} {before[name].version}")
        else:
            was, now = before[name], after[name]
            details = ", ".join(_details(was, now))
            moved = f"{was.version} -> {now.version}" if was.version != now.version else now.version
            if details or was.version != now.version:
                lines.append(f"~ {name} {moved}" + f" ({details})" * bool(details))
    return lines


def _sms(entry: Entry) -> set[int]:
    return {int(sm) for sm in re.findall(r"sm_(\d+)", entry.kernels)}


def _details(was: Entry, now: Entry) -> Iterator[str]:
    if was.verdict != now.verdict:
        yield f"{was.verdict} -> {now.verdict}"
    if was.action != now.action:
        yield f"now a {now.action}"
    elif was.build and now.build and was.build.arch != now.build.arch:
        yield f"built for {now.build.arch}"
    else:
        for verb, sms in (("loses", _sms(was) - _sms(now)), ("gains", _sms(now) - _sms(was))):
            if sms:
                yield f"{verb} {' '.join(f'sm_{sm}' for sm in sorted(sms))}"
    if was.source != now.source:
        yield f"now from {now.source}"
    elif (
        was.version == now.version
        and was.action == now.action
        and was.artifact.sha256 != now.artifact.sha256
    ):
        yield "another file"
    if was.cuda != now.cuda and was.cuda and now.cuda:
        yield f"CUDA {was.cuda} -> {now.cuda}"
