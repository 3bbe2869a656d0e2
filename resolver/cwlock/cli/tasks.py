"""From `cwlock resolve`'s arguments, the settings and the old locks to the work to be done."""

import argparse
import os
import re
import sys
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cwlock import __version__
from cwlock.cli import options
from cwlock.errors import InputError
from cwlock.index.definitions import enabled_names, implied_cuda
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.settings import Settings
from cwlock.inputs.text import read_text
from cwlock.lock import document, record
from cwlock.lock.model import Lock, Record
from cwlock.target import cuda, request


class Task(NamedTuple):
    """One lock to write. `options` are its target's, before this machine fills the gaps."""

    path: str
    old: Lock | None
    inputs: Inputs
    options: dict[str, str]
    record: Record

    def is_current(self, scan: bool) -> bool:
        """A local file can change under its name, and a skipped index may be back."""
        old = self.old
        return bool(
            old
            and old.record == self.record
            and old.written_by == __version__
            and not old.skipped_indexes
            and not any(entry.artifact.path for entry in old.entries)
            and not (scan and any(entry.verdict == "unknown" for entry in old.entries))
            and old.is_untouched
        )

    def settled(self, upgrade: bool) -> dict[str, str]:
        """What the old lock took from its machine is kept, so that any machine relocks alike."""
        given = request.meaning(self.options)
        if implied := _implied_cuda(self.inputs, given.get("cuda")):
            given["cuda"] = implied
        if self.old:
            before = self.old.target_options
            kept = ["glibc"]
            pinned = record.pinned_python(os.curdir)
            if not pinned and _python_fits(before["python"], self.inputs.requires_python):
                kept.append("python")
            if given.get("sm") == before["sm"]:
                same_driver = given.get("driver", before["driver"]) == before["driver"]
                kept += ["platform", *(["cuda"] if same_driver and not upgrade else [])]
            given = {**{key: before[key] for key in kept}, **given}
        return request.settle({**given, "python": _python(given.get("python"), self.inputs)})


def tasks(args: argparse.Namespace, settings: Settings) -> list[Task]:
    typed = options.target_options(args)
    names = list(dict.fromkeys(args.target or ()))
    if not names:
        one_off = args.output or request.names_gpu(typed)
        names = [""] if one_off else list(settings.targets) or [""]
    if args.output and len(names) > 1:
        raise InputError("-o names one lock, and there are several targets", "give one --target")
    invocation = _invocation(args)
    return [_task(args, settings, name, typed, invocation) for name in names]


def _task(
    args: argparse.Namespace,
    settings: Settings,
    name: str,
    typed: dict[str, str],
    invocation: Invocation,
) -> Task:
    path = args.output or document.path_for(name)
    if not document.is_lock_name(os.path.basename(path)):
        raise InputError(
            f"uv and pip would refuse a lock named {os.path.basename(path)}",
            "call it pylock.toml, or pylock.NAME.toml with no further dot",
        )
    old = _existing(path, args.force)
    before = old.record if old and not args.reset else Record()
    if name and name not in settings.targets:
        if not (typed or old):
            known = ", ".join(settings.targets) or "none"
            raise InputError(
                f"the settings have no target {name!r} (they have: {known})",
                f"add [tool.cwlock.targets.{name}], or give --gpu or --sm",
            )
        name = ""
    elif args.output and not name and before.name in settings.targets:
        name = before.name
    configured = record.configured(settings, name)
    earlier = record.still_typed(before, configured)
    if "gpu" in typed:
        earlier.pop("platform", None)
    typed = record.layered(earlier, typed)
    chosen = record.layered(configured, typed)
    if typed.get("gpu") == "auto" or not request.names_gpu(chosen):
        # Written down as found, so that a machine without this GPU can check and relock.
        found = request.settle(chosen)
        typed = {key: value for key, value in typed.items() if key != "gpu"}
        typed |= {key: found[key] for key in ("sm", "driver", "platform")}
    spelled = request.meaning(typed)
    if "platform" in configured and "platform" not in typed:
        spelled.pop("platform", None)
    chosen = record.layered(configured, spelled)
    made = Record(
        invocation=record.continued(before.invocation, invocation),
        typed=spelled,
        configured=configured if spelled else {},
        name=name,
        root=os.path.relpath(os.curdir, os.path.dirname(path) or os.curdir).replace(os.sep, "/"),
    )
    inputs = collect(made.invocation, settings, os.curdir)
    made = made._replace(indexes=tuple(enabled_names(inputs)[0]))
    return Task(path, old, inputs, chosen, record.completed(made, inputs, chosen, settings))


def _existing(path: str, force: bool) -> Lock | None:
    if not os.path.exists(path) or not os.path.getsize(path):
        return None
    try:
        return document.read(path)
    except document.NotOursError:
        if force:
            return None
        raise


def _invocation(args: argparse.Namespace) -> Invocation:
    def listed(values: list[str] | None) -> tuple[str, ...]:
        return tuple(word for value in values or () for word in value.split(",") if word)

    def relative(value: str) -> str:
        """The lock records these, and must hold no path of this machine."""
        return os.path.relpath(value) if os.path.isabs(value) and os.path.exists(value) else value

    sources = options.source_options(args)
    is_piped = "-" in (*(args.requirement or ()), *(args.constraint or ()))
    return sources._replace(
        piped=tuple(read_text("-").split("\n")) if is_piped else (),
        requirements=tuple(map(relative, args.requirements)),
        files=tuple(map(relative, args.requirement or ())),
        stack=args.stack or "",
        constraint_files=tuple(map(relative, args.constraint or ())),
        overrides=tuple(args.override or ()),
        extras=listed(args.extra),
        groups=listed(args.group),
        build=listed(args.build),
        no_build=listed(args.no_build),
        nightly=listed(args.nightly),
        run_setup=listed(args.run_setup),
        no_rules=listed(args.no_rule),
        index_url=relative(sources.index_url),
        extra_index_urls=tuple(map(relative, sources.extra_index_urls)),
        find_links=tuple(map(relative, sources.find_links)),
    )


def _implied_cuda(inputs: Inputs, given: str | None) -> str:
    implied = implied_cuda(inputs.indexes)
    if given:
        if implied and cuda.flavour_for(request.parse_cuda(given)) not in implied:
            release, origin = next(iter(implied.items()))
            raise InputError(
                f"the target is CUDA {given}, but the index in {origin} is for CUDA {release}",
                f"use --cuda {release}, or remove that index: cwlock finds PyTorch's by itself",
            )
        return given
    if len(implied) > 1:
        named = " and ".join(f"{release} ({origin})" for release, origin in implied.items())
        raise InputError(f"the indexes are for CUDA {named}", "choose one with --cuda")
    pins = (re.match(r"torch\s*==\s*[\w.]+\+(cu\d+)", line.text) for line in inputs.requirements)
    releases = set(implied) or {tag for pin in pins if pin and (tag := cuda.from_tag(pin[1]))}
    return str(releases.pop()) if len(releases) == 1 else ""


def _python_fits(version: str, requires_python: str) -> bool:
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:
        raise InputError(f"requires-python is invalid: {requires_python!r}", "correct it") from None
    return allowed.contains(version) or (
        version.count(".") == 1 and allowed.contains(f"{version}.99")
    )


def _python(given: str | None, inputs: Inputs) -> str:
    """The one named, else .python-version's, else this one's, else the project's oldest."""
    choices = [given] if given else [f"3.{minor}" for minor in (sys.version_info[1], *range(9, 30))]
    if not given and (pinned := record.pinned_python(os.curdir)):
        choices.insert(0, pinned)
    for version in choices:
        if _python_fits(version, inputs.requires_python):
            return version
    raise InputError(
        f"the project needs Python {inputs.requires_python}, not {choices[0]}", "change --python"
    )
