"""How one lock differs from the one before it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cwlock.lock.model import Entry


class Change(NamedTuple):
    """One package in two locks. It is `new` alone when it was added, and `old` when removed."""

    name: str
    old: Entry | None
    new: Entry | None
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        versions = " -> ".join(dict.fromkeys(each.version for each in (self.old, self.new) if each))
        sign = "+" if not self.old else "-" if not self.new else "~"
        details = f" ({', '.join(self.details)})" if self.details else ""
        return f"{sign} {self.name} {versions}{details}"


def between(old: Iterable[Entry], new: Iterable[Entry]) -> list[Change]:
    """Packages with GPU code come first. An entry of another tool's has only its version."""
    before = {entry.name: entry for entry in old}
    after = {entry.name: entry for entry in new}
    entries = {**before, **after}
    changes = []
    for name in sorted(entries, key=lambda name: (not entries[name].kernels, name)):
        was, now = before.get(name), after.get(name)
        details = tuple(_details(was, now)) if was and now and was.source and now.source else ()
        if details or not (was and now and was.version == now.version):
            changes.append(Change(name, was, now, details))
    return changes


def _gpus(entry: Entry) -> set[str]:
    return set(re.findall(r"sm_\d+|gfx[\w-]+", entry.kernels))


def _details(was: Entry, now: Entry) -> Iterator[str]:
    if was.verdict != now.verdict:
        yield f"{was.verdict} -> {now.verdict}"
    if was.action != now.action:
        yield f"now a {now.action}"
    elif was.build and now.build and was.build.arch != now.build.arch:
        yield f"built for {now.build.arch}"
    else:
        for verb, gpus in (("loses", _gpus(was) - _gpus(now)), ("gains", _gpus(now) - _gpus(was))):
            if gpus:
                yield f"{verb} {' '.join(sorted(gpus, key=lambda name: (len(name), name)))}"
    if was.source != now.source:
        yield f"now from {now.source}"
    elif (
        was.version == now.version
        and was.action == now.action
        and was.artifact.sha256 != now.artifact.sha256
    ):
        yield "another file"
    elif was.version == now.version and was.artifact.sha256 == now.artifact.sha256:
        places = {(each.artifact.url, each.artifact.path) for each in (was, now)}
        yield from ["another address"] * (len(places) > 1 and was.source == now.source)
    if was.artifact.commit != now.artifact.commit and was.artifact.commit and now.artifact.commit:
        yield f"commit {was.artifact.commit[:12]} -> {now.artifact.commit[:12]}"
    if was.parts != now.parts:
        yield f"now for {', '.join(map(str, now.parts)) or 'every install'}"
    if was.cuda != now.cuda and was.cuda and now.cuda:
        yield f"CUDA {was.cuda} -> {now.cuda}"
