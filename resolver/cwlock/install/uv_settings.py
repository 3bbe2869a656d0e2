"""The settings under which uv chooses what the locks hold."""

from collections.abc import Collection, Sequence
from typing import Any

from cwlock.findings import Code
from cwlock.inputs.export_record import DEFAULT_GROUPS, GROUPS, as_list
from cwlock.inputs.model import Part
from cwlock.inputs.requirement import split
from cwlock.install.export_indexes import Indexes
from cwlock.install.uv_additions import Additions
from cwlock.install.uv_forks import Fork, Forks
from cwlock.install.uv_sources import SourcesWriter
from cwlock.lock.model import NOWHERE, BuildPlan, Lock
from cwlock.target.names import name_in, normalise


class Writer:
    """Adds the settings to a pyproject.toml in `folder`.

    `earlier_groups` are the dependency groups that the last export made.
    """

    def __init__(
        self,
        file: Additions,
        locks: Sequence[Lock],
        folder: str,
        indexes: Indexes,
        earlier_groups: Collection[str],
    ) -> None:
        self._file = file
        groups = set(map(normalise, file.get(GROUPS) or ()))
        if file.get("tool.uv.dev-dependencies") is not None:
            groups.add("dev")
        chosen = [normalise(name) for name in as_list(file.get(DEFAULT_GROUPS))]
        self._forks = Forks(locks, folder, groups, earlier_groups, chosen)
        self._own_groups = groups - {fork.group for fork in self._forks.all}
        self._sources = SourcesWriter(file, self._forks, folder, indexes)
        self._notes: list[str] = []

    def write(self) -> list[str]:
        """Adds them, and returns notes on how to use the result and on what uv cannot express."""
        forks, file = self._forks, self._file
        # uv wants environments that do not overlap, so the project's own must go.
        if (own := file.get("tool.uv.environments")) and own != list(forks.by_marker):
            file.replace("tool.uv.environments", None)
        file.extend("tool.uv.environments", forks.by_marker)
        # uv applies a source only to a package that is named somewhere, so all are constrained.
        pins = [
            self._pin(fork, name)
            for name in forks.names
            for fork in forks.with_package(name)
            if not forks.is_pinned_in_group(fork, name)
        ]
        file.extend("tool.uv.constraint-dependencies", pins)
        for name in sorted({name_in(text) for fork in forks.all for text in fork.lock.overrides}):
            self._override(name)
        self._groups()
        for name in forks.names:
            self._build(name)
        return self._notes + self._sources.write()

    def _pin(self, fork: Fork, name: str) -> str:
        version = fork.entries[name].version
        # The version of a commit or a folder may be known only to its build. The lock then has 0.
        pin = name if version == "0" else f"{name}=={version}"
        return pin if self._forks.is_uniform(name) else self._forks.with_marker(fork, pin)

    def _override(self, name: str) -> None:
        """Adds one override of a package for all targets.

        In uv, an override with a marker would drop the package wherever the marker is false.
        """
        forks = self._forks
        excluding = [f for f in forks.all if f"{name} ; {NOWHERE}" in f.lock.overrides]
        if excluding and forks.with_package(name):
            self._notes += [
                f"uv may install {name}, which {fork.lock.path} excludes: install that lock "
                "with `cwlock sync`"
                for fork in excluding
            ]
        holders = forks.with_package(name) or excluding
        texts = [[t for t in f.lock.overrides if name_in(t) == name] for f in holders]
        if not any(texts):
            return
        is_agreed = all(each == texts[0] for each in texts)
        extras = {e for each in texts for text in each for e in split(text).extras}
        loose = str(split(name)._replace(extras=tuple(sorted(extras))))
        self._file.extend("tool.uv.override-dependencies", texts[0] if is_agreed else [loose])
        if any(forks.is_pinned_in_group(fork, name) for fork in forks.with_package(name)):
            self._notes.append(
                f"uv's override of {name} takes precedence over the pin in each target's group, "
                "so uv may take another version; `cwlock sync` does not"
            )

    def _can_name(self, part: Part) -> bool:
        """Whether this file can name an extra or a group. A workspace's root cannot name a
        member's.
        """
        if self._file.get("tool.uv.workspace") is None:
            return True
        if part.kind == "group":
            return part.name in {*self._own_groups, *(fork.group for fork in self._forks.all)}
        return self._file.get(f"project.optional-dependencies.{part.name}") is not None

    def _groups(self) -> None:
        forks = self._forks
        common = set.intersection(*(fork.lock.default_parts for fork in forks.all))
        common = {part for part in common if part.kind == "group"}
        defaults = sorted(part.name for part in common if self._can_name(part))
        taken = {part for fork in forks.all for part in fork.lock.default_parts}
        self._notes += [
            f"the {part} belongs to a workspace member, and needs `uv sync --all-packages --{part}`"
            for part in sorted(taken)
            if not self._can_name(part)
        ]
        for fork in forks.all:
            items = self._group_items(fork, common)
            if not (items or forks.with_same_marker(fork)):
                continue
            self._file.create_list(f"{GROUPS}.{fork.group}")
            self._file.extend(f"{GROUPS}.{fork.group}", items)
            first = forks.by_marker[fork.marker][0]
            if fork is first:
                defaults.append(fork.group)
            else:
                self._notes.append(
                    f"uv takes {first.lock.path} by default; for {fork.lock.path}, give it "
                    f"--no-group {first.group} --group {fork.group}"
                )
        conflicts = [
            [{part.kind: part.name} for part in parts]
            for parts in forks.conflicts()
            if all(map(self._can_name, parts))
        ]
        self._file.extend("tool.uv.conflicts", conflicts)
        self._default_groups(defaults)

    def _group_items(self, fork: Fork, common: set[Part]) -> list[Any]:
        """The content of a fork's group: its default extras and groups beyond `common`, the
        packages that are imported without being declared, and its pins.
        """
        forks, project = self._forks, self._file.get("project.name")
        items: list[Any] = []
        parts = fork.lock.default_parts - common - {Part("group", fork.group)}
        for kind, name in filter(self._can_name, sorted(parts)):
            if kind == "group":
                items.append({"include-group": name})
            elif project:
                items.append(forks.with_marker(fork, f"{project}[{name}]"))
            else:
                self._notes.append(f"the extra {name} needs `uv sync --extra {name}`")
        # A constraint installs nothing, and no metadata asks for these.
        undeclared = {f.package for f in fork.lock.findings if f.code == Code.UNDECLARED_DEPENDENCY}
        items += [forks.with_marker(fork, name) for name in fork.entries if name in undeclared]
        return items + [
            self._pin(fork, name) for name in fork.entries if forks.is_pinned_in_group(fork, name)
        ]

    def _default_groups(self, wanted: list[str]) -> None:
        """Sets `default-groups`. uv's own default, the dev group, stays unless a lock leaves it
        out.
        """
        own = self._file.get(DEFAULT_GROUPS)
        if isinstance(own, str):
            # "all" would take the conflicting groups of several targets together.
            self._file.replace(DEFAULT_GROUPS, sorted(self._own_groups))
        if own is not None:
            self._file.extend(DEFAULT_GROUPS, wanted)
            return
        usual = sorted(self._own_groups & {"dev"})
        is_dev_locked = any(Part("group", "dev") in fork.lock.parts for fork in self._forks.all)
        groups = wanted if is_dev_locked else usual + wanted
        if groups != usual:
            self._file.create_list(DEFAULT_GROUPS)
            self._file.extend(DEFAULT_GROUPS, groups)

    def _build(self, name: str) -> None:
        holders = self._forks.with_package(name)
        plans = [(fork, plan) for fork in holders if (plan := fork.entries[name].build)]
        if not plans:
            return
        if any(plan.retargets for _, plan in plans):
            self._notes.append(
                f"uv's build of {name} would lack code for the lock's GPU: use `cwlock sync`"
            )
        self._build_requirements(name, plans)
        for variable, value in self._variables(name, plans).items():
            self._file.put(f"tool.uv.extra-build-variables.{name}.{variable}", value)
        builders = [fork for fork, _ in plans]
        by_address = [fork for fork in builders if self._sources.address(fork, name)]
        if not by_address:
            self._file.extend("tool.uv.no-binary-package", [name])
        # Without its metadata, `uv lock` would run the build just to learn its dependencies. With
        # it, uv skips the download of an sdist named by URL, and then fails for want of its hash.
        if not any(fork.entries[name].artifact.sha256 for fork in by_address):
            self._metadata(name, builders)

    def _build_requirements(self, name: str, plans: list[tuple[Fork, BuildPlan]]) -> None:
        """Pins a build's tools. The user's own entries stay, unless they name a tool that is
        pinned.
        """
        needs: dict[str, Any] = {}
        for tool in sorted({tool for fork, plan in plans for tool in plan.requires}):
            versions = {fork.entries[tool].version for fork, _ in plans if tool in fork.entries}
            if len(versions) > 1:
                needs[tool] = {"requirement": tool, "match-runtime": True}
            elif versions:
                needs[tool] = f"{tool}=={versions.pop()}"
        for fork, _ in plans:
            needs |= {
                tool.name: f"{tool.name}=={tool.version}" for tool in fork.entries[name].tools
            }
        path = f"tool.uv.extra-build-dependencies.{name}"
        own, kept = as_list(self._file.get(path)), []
        for item in own:
            tool = name_in(item if isinstance(item, str) else item["requirement"])
            if needs.get(tool, item) == item:
                kept.append(item)
        if kept != own:
            self._file.replace(path, kept or None)
        self._file.extend(path, needs.values())

    def _metadata(self, name: str, builders: list[Fork]) -> None:
        path = "tool.uv.dependency-metadata"
        if any(name_in(row["name"]) == name for row in as_list(self._file.get(path))):
            return
        for version in sorted({fork.entries[name].version for fork in builders}):
            same = [fork for fork in builders if fork.entries[name].version == version]
            lines = [
                need
                if all(need in f.entries[name].needs for f in same)
                else self._forks.with_marker(fork, need)
                for fork in same
                for need in fork.entries[name].needs
            ]
            row = {"name": name, "version": version, "requires-dist": list(dict.fromkeys(lines))}
            self._file.extend(path, [row])

    def _variables(self, name: str, plans: list[tuple[Fork, BuildPlan]]) -> dict[str, str]:
        """The variables for a package's build.

        uv has one set of variables for each package, so one build must serve the GPUs of all
        targets that share its toolkit.
        """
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
                self._notes.append(
                    f"uv builds {name} as {first.lock.path} does, which is wrong for "
                    f"{fork.lock.path}: install that lock with `cwlock sync`"
                )
        arch = ";".join(dict.fromkeys(arches))
        return {k: v.replace("{arch}", arch) for k, v in shape(first, plan)[1].items()}
