"""Reading a pyproject.toml as an input, with the other members of its uv workspace."""

import os
from collections.abc import Collection

from cwlock.errors import error_at
from cwlock.inputs import requirement, uv, workspace
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.model import ALL_EXTRAS, Line
from cwlock.inputs.pyproject import Project
from cwlock.inputs.uv_sources import Sources
from cwlock.inputs.workspace import ProjectFile, Workspace
from cwlock.paths import relative_path
from cwlock.table import Table
from cwlock.target.names import normalise


def read(
    found: InputsBuilder,
    path: str,
    document: Table,
    extras: Collection[str],
    groups: Collection[str],
    *,
    whole_workspace: bool = True,
) -> None:
    """Add what the project requires, with the named extras and groups.

    The root of a workspace brings all of its members, unless `whole_workspace` is off. A member
    brings those that it needs. Either way, the settings in [tool.uv] are the root's.
    """
    folder = relative_path(os.path.join(found.root, os.path.dirname(path)), found.root)
    project = Project(found, ProjectFile(folder, document))
    if not (_declares_anything(document) or project.is_dynamic):
        hint = "list them under [project], name a requirement file with -r, or give --stack"
        raise error_at(document.file, "it declares no dependencies", hint)
    if project.is_dynamic:
        found.add_project(path)
    may_be_member = path != "-" and not found.as_version_0_2
    around = None
    if may_be_member or "workspace" in project.file.uv:
        around = workspace.containing(project.file, found.root)
    around = around or Workspace(project.file, {})
    reader = _Reader(found, around, project, whole_workspace and around.root is project.file)
    reader.choose(extras, groups)
    reader.add_requirements(extras, groups)


def read_script(found: InputsBuilder, path: str, document: Table) -> None:
    """Add what a script requires. It belongs to no workspace, wherever it lies."""
    folder = relative_path(os.path.join(found.root, os.path.dirname(path)), found.root)
    project = Project(found, ProjectFile(folder, document))
    reader = _Reader(found, Workspace(project.file, {}), project, False)
    reader.choose((), ())
    reader.add_requirements((), ())


def _declares_anything(document: Table) -> bool:
    if "project" in document or "dependency-groups" in document:
        return True
    return "poetry" in document.table("tool") or "uv" in document.table("tool")


class _Reader:
    """Reads the project that was named, and the members of its workspace that come with it."""

    def __init__(
        self, found: InputsBuilder, around: Workspace, named: Project, takes_all: bool
    ) -> None:
        self._found = found
        self._root, self._members = around
        self._named = named
        self._takes_all = takes_all
        self._projects = {named.name: named}

    def choose(self, extras: Collection[str], groups: Collection[str]) -> None:
        """Decide which members take part, and with which of their extras and groups."""
        if self._found.as_version_0_2:
            self._named.choose(extras, groups)
            return
        if self._takes_all:
            for name, file in self._members.items():
                self._projects.setdefault(name, Project(self._found, file))
        for project in self._projects.values():
            project.choose(extras, groups)
        followed: set[Line] = set()
        while pending := [need for need in self._needs_on_members() if need[0] not in followed]:
            for line, markers in pending:
                followed.add(line)
                self._follow(line, markers)

    def _needs_on_members(self) -> list[tuple[Line, frozenset[str]]]:
        """Return each requirement on a member, with the markers under which it applies."""
        return [
            (line, markers)
            for project in self._projects.values()
            for line, markers in project.markers_of.items()
            if line.name in self._members
        ]

    def _follow(self, line: Line, markers: frozenset[str]) -> None:
        """Add the member that this requirement names, with the extras that it asks for."""
        if line.name not in self._projects:
            self._projects[line.name] = Project(self._found, self._members[line.name])
        member = self._projects[line.name]
        if member.is_dynamic:
            return
        member.add_dependencies(markers)
        for extra in map(normalise, requirement.split(line.text).extras):
            if extra in member.extras:
                member.add_extra(extra, markers)

    def add_requirements(self, extras: Collection[str], groups: Collection[str]) -> None:
        found, root, projects = self._found, self._root, list(self._projects.values())
        chosen = {
            "extra": {extra for project in projects for extra in project.chosen_extras},
            "group": {group for project in projects for group in project.chosen_groups},
            "package": set(self._projects),
        }
        uv.read_settings(found, root.uv, root.folder)
        for file in {file.folder: file for file in (root, *(p.file for p in projects))}.values():
            uv.check_conflicts(file.uv, chosen)

        sources = [Sources(found, [root], chosen, self._members)]
        overrides = found.parse_list(root.uv, "override-dependencies", root.folder)
        found.overrides += sources[0].apply(overrides)
        lines: list[Line] = []
        for project in projects:
            own = {"extra": project.chosen_extras, "group": project.chosen_groups}
            sources.append(Sources(found, [root, project.file], own, self._members))
            lines += sources[-1].apply(self._lines_of(project, extras, groups))
        self._mention_unused_sources(sources, {line.name for line in lines + overrides})
        if self._members and not found.as_version_0_2:
            _refuse_two_indexes(lines)
            lines = self._with_members(lines, extras)
            found.workspace_root = root.folder
        found.requirements += lines

    def _lines_of(
        self, project: Project, extras: Collection[str], groups: Collection[str]
    ) -> list[Line]:
        found, document = self._found, project.document
        found.extras.update(project.extras)
        found.groups.update(project.groups)
        found.projects_read[project.base] = project.chosen_extras
        if python := project.table.text("requires-python"):
            found.requires_python.append(python)
        if "poetry" not in document.table("tool"):
            return project.lines
        from cwlock.inputs import poetry

        in_use = project.chosen_extras | {*extras}
        return poetry.read(found, document, project.base, project.lines, in_use, groups)

    def _mention_unused_sources(self, sources: list[Sources], used: set[str]) -> None:
        unused: dict[str, set[str]] = {}
        for origin, name in (pair for each in sources for pair in each.declared()):
            is_own = self._takes_all or origin == self._named.file.uv.where("sources")
            if is_own and name not in used:
                unused.setdefault(origin, set()).add(name)
        for origin, names in unused.items():
            listed = ", ".join(sorted(names))
            message = f"not applied, because no direct requirement names them: {listed}"
            self._found.notice(origin, message)

    def _with_members(self, lines: list[Line], extras: Collection[str]) -> list[Line]:
        """Return the lines, with the folder of each member that is installed.

        No member's name is ever looked up on an index, where it may belong to a stranger.
        """
        needed = {line.name for line in lines}
        result = [line for line in lines if line.name not in self._members]
        for name, file in self._members.items():
            project = self._projects.get(name)
            if project is None and not file.is_virtual:
                # Nothing of the user's needs it, but a package from an index may.
                origin = file.document.file
                self._found.constraints.append(Line(name, name, origin, file.folder, True))
                continue
            if project is None or not self._is_locked(project, name in needed):
                self._found.unlocked_members.add(name)
                continue
            # A line with no source is an error in uv. It can only mean the member.
            needs = [
                line if line.path else line._replace(path=file.folder, editable=True)
                for line in lines
                if line.name == name
            ]
            is_editable = all(line.editable for line in needs)
            result += [line._replace(editable=is_editable) for line in needs]
            if self._takes_all:
                result.append(_whole_member(project, extras)._replace(editable=is_editable))
        return result

    def _is_locked(self, project: Project, is_needed: bool) -> bool:
        """Whether a member becomes a package in the lock, as uv decides whether to install it.

        The named project is installed beside the lock, unless another member needs it.
        """
        settings = project.file.uv
        if project is self._named and not is_needed:
            return False
        if "package" in settings:
            return settings.flag("package")
        return is_needed or "build-system" in project.document or project.is_dynamic


def _whole_member(project: Project, extras: Collection[str]) -> Line:
    """Return a requirement on a member. If its dependencies are dynamic, it names the extras."""
    named = [extra for extra in project.extras if extra in extras or ALL_EXTRAS in extras]
    parts = requirement.RequirementParts(project.name, tuple(named) if project.is_dynamic else ())
    return Line(project.name, str(parts), project.document.file, project.file.folder)


def _refuse_two_indexes(lines: list[Line]) -> None:
    bound: dict[tuple[str, str], Line] = {}
    for line in lines:
        if not line.index:
            continue
        first = bound.setdefault((line.name, requirement.split(line.text).marker), line)
        if first.index != line.index:
            message = (
                f"it takes {line.name} from the index {line.index}, "
                f"and {first.origin} takes it from {first.index}"
            )
            raise error_at(line.origin, message, "give it one source, in the workspace's root")
