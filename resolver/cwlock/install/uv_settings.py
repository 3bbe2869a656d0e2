"""The settings under which uv chooses what the locks hold."""

import json
import re
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.items import Array

from cwlock.inputs.export_mark import MARK
from cwlock.inputs.model import Part
from cwlock.inputs.requirement import name_in, normalise, split
from cwlock.install import marked_toml as marked
from cwlock.install.export import local_path
from cwlock.install.uv_forks import Fork, Forks
from cwlock.lock.model import NOWHERE, BuildPlan, Lock
from cwlock.target.markers import Environment


class Writer:
    """Adds them to a pyproject.toml in `folder`.

    `replaced` are the owner's settings that had to give way, as TOML. `notes` say how to use the
    result, and what uv cannot express.
    """

    def __init__(self, document: Any, locks: Sequence[Lock], folder: str) -> None:
        self._document = document
        self._folder = folder
        tool = document.setdefault("tool", tomlkit.table(is_super_table=True))
        self._uv = tool.setdefault("uv", tomlkit.table())
        self._own_groups = set(map(normalise, document.get("dependency-groups", ())))
        self._own_groups |= {"dev"} if "dev-dependencies" in self._uv else set()
        self._forks = Forks(locks, folder, self._own_groups)
        self.replaced: list[str] = []
        self.notes: list[str] = []

    def write(self, project: str) -> None:
        """`project` is the project's name, through which a group asks for its extras."""
        forks, uv = self._forks, self._uv
        # uv wants environments that do not overlap, so the project's own must go.
        if (own := uv.get("environments")) and own != list(forks.by_marker):
            self.replaced.append(f"environments = {json.dumps(own.unwrap())}")
            own.clear()
        marked.extend(uv, "environments", list(forks.by_marker))
        # uv applies a source only to a package that is named somewhere, so all are constrained.
        pins = [
            self._pin(fork, name)
            for name in forks.names
            for fork in forks.holding(name)
            if not forks.is_own(fork, name)
        ]
        marked.extend(uv, "constraint-dependencies", pins)
        self._overrides()
        self._groups(project)
        for name in forks.names:
            self._build(name)
        for name in forks.names:
            self._sources(name)

    def _pin(self, fork: Fork, name: str) -> str:
        pin = f"{name}=={fork.entries[name].version}"
        # The version of a commit or a folder may be known only to its build.
        pin = name if fork.entries[name].version == "0" else pin
        return pin if self._forks.is_uniform(name) else self._forks.under(fork, pin)

    def _overrides(self) -> None:
        """An override holds everywhere, and one with a marker drops the package elsewhere."""
        forks = self._forks
        for name in sorted({name_in(text) for fork in forks.all for text in fork.lock.overrides}):
            barring = [f for f in forks.all if f"{name} ; {NOWHERE}" in f.lock.overrides]
            if barring and forks.holding(name):
                self.notes += [
                    f"uv may add {name} to {fork.lock.path}, where it does harm: install that one "
                    "with `cwlock sync`"
                    for fork in barring
                ]
            holders = forks.holding(name) or barring
            texts = [[t for t in f.lock.overrides if name_in(t) == name] for f in holders]
            if not any(texts):
                continue
            is_agreed = all(each == texts[0] for each in texts)
            extras = {e for each in texts for text in each for e in split(text).extras}
            loose = str(split(name)._replace(extras=tuple(sorted(extras))))
            marked.extend(self._uv, "override-dependencies", texts[0] if is_agreed else [loose])
            if any(forks.is_own(fork, name) for fork in forks.holding(name)):
                self.notes.append(
                    f"uv's override of {name} stands over the pin in each target's group, so uv "
                    "may take another version; `cwlock sync` does not"
                )

    def _groups(self, project: str) -> None:
        forks = self._forks
        common = set.intersection(*(fork.lock.default_parts for fork in forks.all))
        common = {part for part in common if part.kind == "group"}
        defaults = sorted(part.name for part in common)
        for fork in forks.all:
            items: list[Any] = []
            for kind, name in sorted(fork.lock.default_parts - common):
                if kind == "group":
                    items.append({"include-group": name})
                elif project:
                    items.append(forks.under(fork, f"{project}[{name}]"))
                else:
                    self.notes.append(f"the extra {name} needs `uv sync --extra {name}`")
            items += [self._pin(fork, name) for name in fork.entries if forks.is_own(fork, name)]
            if not (items or forks.rivals(fork)):
                continue
            marked.put(self._document, "dependency-groups", fork.group, marked.block(items))
            first = forks.by_marker[fork.marker][0]
            if fork is first:
                defaults.append(fork.group)
            else:
                self.notes.append(
                    f"uv takes {first.lock.path} by default; for {fork.lock.path}, give it "
                    f"--no-group {first.group} --group {fork.group}"
                )
        clashes = [[{part.kind: part.name} for part in parts] for parts in forks.clashes()]
        marked.extend(self._uv, "conflicts", clashes)
        self._default_groups(defaults)

    def _default_groups(self, wanted: list[str]) -> None:
        """uv's own default is the dev group, which stays unless a lock leaves it out."""
        own, dev = self._uv.get("default-groups"), Part("group", "dev")
        usual = sorted(self._own_groups & {"dev"})
        if isinstance(own, str):
            self.replaced.append(f"default-groups = {json.dumps(str(own))}")
            self._uv["default-groups"] = sorted(self._own_groups)
        if own is not None:
            marked.extend(self._uv, "default-groups", wanted)
            return
        kept = [] if any(dev in fork.lock.parts for fork in self._forks.all) else usual
        if (groups := list(dict.fromkeys(kept + wanted))) != usual:
            self._uv["default-groups"] = groups
            self._uv["default-groups"].comment(MARK)

    def _build(self, name: str) -> None:
        holders, uv = self._forks.holding(name), self._uv
        plans = [(fork, plan) for fork in holders if (plan := fork.entries[name].build)]
        if not plans:
            return
        needs: list[Any] = []
        for tool in sorted({tool for fork, plan in plans for tool in plan.requires}):
            versions = {fork.entries[tool].version for fork, _ in plans if tool in fork.entries}
            if len(versions) > 1:
                needs.append({"requirement": tool, "match-runtime": True})
            elif versions:
                needs.append(f"{tool}=={versions.pop()}")
        if needs:
            self.replaced += marked.put(uv, "extra-build-dependencies", name, marked.inline(needs))
        variables = marked.inline(self._variables(name, plans))
        self.replaced += marked.put(uv, "extra-build-variables", name, variables)
        places = [self._source(fork, name) for fork, _ in plans]
        if not any(places):
            marked.extend(uv, "no-binary-package", [name])
        # Without this, `uv lock` would run the build just to learn its dependencies. With
        # it, uv skips the download of an sdist named by URL, and then fails for want of its hash.
        is_archive = any(
            p and f.entries[name].artifact.sha256 for (f, _), p in zip(plans, places, strict=True)
        )
        if is_archive or name in (
            name_in(row["name"]) for row in uv.get("dependency-metadata", ())
        ):
            return
        for version in sorted({fork.entries[name].version for fork, _ in plans}):
            same = [fork for fork, _ in plans if fork.entries[name].version == version]
            lines = [
                need
                if all(need in f.entries[name].needs for f in same)
                else self._forks.under(fork, need)
                for fork in same
                for need in fork.entries[name].needs
            ]
            row = {"name": name, "version": version, "requires-dist": list(dict.fromkeys(lines))}
            marked.append(uv, "dependency-metadata", row)

    def _variables(self, name: str, plans: list[tuple[Fork, BuildPlan]]) -> dict[str, str]:
        """uv has one set for a package, so one build serves every GPU that its toolkit can."""
        (first, plan), arches = plans[0], []

        def shape(fork: Fork, plan: BuildPlan) -> tuple[str, dict[str, str]]:
            env = {
                k: v.replace(plan.arch, "{arch}") if plan.arch else v for k, v in plan.env.items()
            }
            return fork.lock.target.device.tag, env

        for fork, other in plans:
            if shape(fork, other) == shape(first, plan):
                arches += other.arch.split(";")
            elif other.env != plan.env:
                self.notes.append(
                    f"uv builds {name} as {first.lock.path} does, which is wrong for "
                    f"{fork.lock.path}: install that one with `cwlock sync`"
                )
        arch = ";".join(dict.fromkeys(arches))
        return {k: v.replace("{arch}", arch) for k, v in shape(first, plan)[1].items()}

    def _sources(self, name: str) -> None:
        """Where a source of the owner's applies, the lock has followed it."""
        forks, table = self._forks, self._uv.get("sources", {})
        key = marked.spelled(table, name)
        own = table[key].unwrap() if key in table else []
        own = own if isinstance(own, list) else [own]
        rows: list[dict[str, Any]] = []
        for fork in forks.holding(name):
            if not any(_applies(row, fork) for row in own) and (row := self._source(fork, name)):
                row |= {"group": fork.group} if forks.is_own(fork, name) else {}
                if own or (len(forks.by_marker) > 1 and not forks.is_uniform(name)):
                    row["marker"] = fork.marker
                rows += [row] * (row not in rows)
        if rows and own:
            table = marked.subtable(self._uv, "sources")
            table[key] = table[key] if isinstance(table[key], Array) else marked.inline(own)
            marked.extend(table, key, rows)
        elif rows:
            item = marked.block(rows) if len(rows) > 1 else marked.inline(rows[0])
            marked.put(self._uv, "sources", name, item)

    def _source(self, fork: Fork, name: str) -> dict[str, Any]:
        entry = fork.entries[name]
        artifact, index = entry.artifact, entry.index_url
        if path := local_path(fork.lock, entry, self._folder):
            return {"path": path, **({"editable": True} if artifact.editable else {})}
        inside = {"subdirectory": artifact.subdirectory} if artifact.subdirectory else {}
        if artifact.commit:
            return {"git": artifact.url, "rev": artifact.commit, **inside}
        # no-binary-package holds for all targets, so beside a wheel the sdist needs its address.
        is_mixed = entry.build and not all(f.entries[name].build for f in self._forks.holding(name))
        if entry.source == "pypi" and not is_mixed:
            if index:
                self._index(index, entry.source, "default")
            return {}
        if entry.is_on_lasting_index:
            return {"index": self._index(index, entry.source, "explicit")}
        return {"url": artifact.url, **inside}

    def _index(self, url: str, label: str, kind: str) -> str:
        """The name of the index at `url`, which is added if the project has no name for it."""
        rows = self._uv.get("index", ())
        names = {row["name"]: row.get("url", "") for row in rows if "name" in row}
        for name, known in names.items():
            if known.rstrip("/") == url.rstrip("/"):
                return str(name)
        name = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
        if not name or name in names:
            name = f"{name or 'index'}-{len(names) + 1}"
        marked.append(self._uv, "index", {"name": name, "url": url, kind: True})
        return name


def _applies(row: dict[str, Any], fork: Fork) -> bool:
    named = {(kind, normalise(row[kind])) for kind in ("extra", "group") if kind in row}
    is_chosen = named <= set(fork.lock.parts)
    return is_chosen and Environment(fork.lock.target.host).holds(row.get("marker", ""))
