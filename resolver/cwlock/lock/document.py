"""Reading a lock. `cwlock check` runs this on every commit, so it imports little."""

import hashlib
import json
import os
import re
from typing import Any, get_args

import tomli

from cwlock.dotted import Dotted, cuda_in
from cwlock.errors import InputError, error_at
from cwlock.findings import SEVERITIES, Code, Finding, SetVariable, Verdict
from cwlock.inputs import conflicts
from cwlock.inputs.digest import invocation_from_json
from cwlock.inputs.model import Part
from cwlock.inputs.text import read_text
from cwlock.lock.model import (
    DEFAULT_EXTRAS,
    Artifact,
    ArtifactKind,
    BuildPlan,
    Entry,
    Lock,
    LockedBase,
    LockedToolkit,
    Record,
    Tool,
)
from cwlock.table import Table
from cwlock.target.hardware import SHIPPED, Hardware
from cwlock.target.host import Host
from cwlock.target.model import Amd, Intel, NoGpu, Nvidia, Target
from cwlock.target.spec import TargetSpec

FORMAT = 1

_ARTIFACT_KINDS: tuple[ArtifactKind, ...] = get_args(ArtifactKind)


class NotOursError(InputError):
    """The file is not a lock that cwlock wrote, or is too damaged to tell."""


class ForeignError(NotOursError):
    """The file is a lock that another tool wrote."""


class ConflictError(NotOursError):
    """The file has git's conflict markers in it."""


def path_for(target_name: str) -> str:
    return f"pylock.{target_name}.toml" if target_name else "pylock.toml"


def is_lock_name(filename: str) -> bool:
    """Whether PEP 751 allows this name for a lock. uv and pip refuse any other."""
    parts = filename.split(".")
    return len(parts) in (2, 3) and parts[0] == "pylock" and parts[-1] == "toml" and all(parts)


def locks_in(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder) if is_lock_name(name))


def seal(document: dict[str, Any]) -> str:
    """Return a checksum of the lock's data. Comments, order, quoting and line ends do not count."""
    tool = {key: value for key, value in document["tool"]["cwlock"].items() if key != "seal"}
    packages = sorted(document["packages"], key=lambda row: row["name"])
    content = {**document, "packages": packages, "tool": tool}
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def read(path: str, hardware: Hardware = SHIPPED) -> Lock:
    if not os.path.exists(path):
        raise InputError(f"there is no lock at {path}", "make one with `cwlock resolve`")
    return parse(read_text(path), path, hardware)


def parse(text: str, path: str, hardware: Hardware = SHIPPED) -> Lock:
    try:
        document = tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        if conflicts.first_line(text):
            hint = "run `cwlock resolve`, which keeps the pins of both sides"
            raise ConflictError(f"{path} has a merge conflict", hint) from error
        raise NotOursError(
            f"{path} is not valid TOML: {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error
    tools = document.get("tool")
    tool = tools.get("cwlock") if isinstance(tools, dict) else None
    if not isinstance(tool, dict):
        raise ForeignError(
            f"{path} was written by {document.get('created-by', 'another tool')}, not by cwlock",
            "check it with `cwlock audit`, or replace it with `cwlock resolve --force`",
        )
    if isinstance(tool.get("format"), int) and tool["format"] > FORMAT:
        raise InputError(
            f"{path} has lock format {tool['format']}, and this cwlock reads up to format {FORMAT}",
            "upgrade cwlock",
        )
    try:
        return _lock(path, Table(document, ""), hardware)
    except InputError as error:
        raise NotOursError(
            f"{path} was edited: {error.message.removeprefix(': ')}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error


def _lock(path: str, document: Table, hardware: Hardware) -> Lock:
    tool = document.table("tool").table("cwlock")
    if not isinstance(document.data.get("packages"), list):
        raise document.wrong("packages", "tables", "[[packages]]")
    target = _target(tool.table("target"), hardware)
    entries = tuple(map(_entry, document.tables("packages")))
    # cwlock adds these groups for its own use, so they are not among the project's.
    own = _parts((), (DEFAULT_EXTRAS, *(entry.group for entry in entries if entry.build)))
    parts = _parts(document.texts("extras"), document.texts("dependency-groups"))
    default = _parts(tool.texts("default-extras"), document.texts("default-groups"))
    lock = Lock(
        path,
        target,
        entries,
        parts={part: part in default for part in parts if part not in own},
        libraries=tool.texts("library-path"),
        findings=tuple(map(_finding, tool.tables("findings"))),
        environment=_environment(tool, target),
        overrides=tool.texts("overrides"),
        declared=tool.texts("declared"),
        skipped_indexes=tool.texts("skipped-indexes"),
        record=_record(tool.table("inputs")),
        toolkits=tuple(map(toolkit_in, tool.tables("toolkits"))),
        base=_base(tool.table("base")) if "base" in tool else None,
        written_by=tool.text("version"),
        seal=tool.text("seal"),
        is_untouched=tool.text("seal") == seal(document.data),
    )
    if lock.predates_version_0_3:
        # These releases did not record a nightly index, and knew one by its name.
        entries = tuple(e._replace(is_from_nightly_index="nightly" in e.source) for e in entries)
        return lock._replace(entries=entries)
    return lock


def _base(table: Table) -> LockedBase:
    return LockedBase(table.required("place"), table.mapping("packages"))


def _parts(extras: tuple[str, ...], groups: tuple[str, ...]) -> tuple[Part, ...]:
    return (*(Part("extra", name) for name in extras), *(Part("group", name) for name in groups))


def _target(table: Table, hardware: Hardware) -> Target:
    options = {key: ",".join(table.words(key)) for key in table if key != "sm"}
    spec, sms = TargetSpec.parse(options), table.numbers("sm")
    system = spec.macos if spec.is_mac else spec.glibc
    if spec.platform and system and spec.python:
        host = Host(spec.platform, system, spec.python)
        if spec.sms == ():
            return Target(host, NoGpu())
        if spec.xpu:
            return Target(host, Intel(spec.xpu, hardware))
        if spec.gfx and spec.rocm and re.fullmatch(r"rocm\d+(\.\d+)+", table.text("flavour")):
            flavour = table.text("flavour")
            return Target(host, Amd(spec.gfx, spec.rocm, flavour.removeprefix("rocm"), hardware))
        if sms and spec.cuda and spec.driver:
            return Target(host, Nvidia(sms, spec.cuda, spec.driver, hardware, "flavour" in table))
    raise error_at(table.where(), "it lacks the platform, the Python or a detail of the GPU")


def _environment(tool: Table, target: Target) -> tuple[SetVariable, ...]:
    programs, releases = tool.mapping("environment"), tool.table("environment-cuda")
    found = []
    for variable, program in sorted(programs.items()):
        release = releases.parsed(variable, Dotted.parse)
        if not release and target.device.has_cuda:
            # cwlock 0.1 wrote the release only at the end of the finding's hint.
            hints = (row.text("hint") for row in tool.tables("findings"))
            told = next((hint for hint in hints if hint.startswith(f"set {variable} ")), "")
            release = cuda_in("cu" + told.rpartition(" ")[2]) or target.device.cuda_toolkit
        if release:
            found.append(SetVariable(variable, program, release))
    return tuple(found)


def _record(table: Table) -> Record:
    return Record(
        digest=table.text("digest"),
        requirements=table.texts("requirements"),
        invocation=invocation_from_json(table.table("command").data),
        typed=TargetSpec.parse(table.mapping("target")),
        configured=TargetSpec.parse(table.mapping("configured")),
        name=table.text("target-name"),
        root=table.text("root") or os.curdir,
        watched=table.mapping("watched"),
        indexes=table.texts("indexes"),
        parts=table.text("parts"),
    )


def _finding(row: Table) -> Finding:
    return Finding(
        Code(row.required("code")),
        row.choice("severity", SEVERITIES),
        row.text("package") or None,
        row.text("message"),
        row.text("hint"),
    )


def _entry(row: Table) -> Entry:
    evidence = row.table("tool").table("cwlock")
    return Entry(
        row.required("name").lower(),
        row.text("version") or evidence.required("version"),
        _artifact(row),
        evidence.required("source"),
        evidence.choice("verdict", get_args(Verdict)),
        action=evidence.text("action") or "wheel",
        index_url=row.text("index"),
        cuda=evidence.text("cuda"),
        kernels=evidence.text("kernels"),
        needs=evidence.texts("needs"),
        build=_build(evidence.table("build")) if "build" in evidence else None,
        parts=_parts(evidence.texts("extras"), evidence.texts("groups")),
        is_from_nightly_index=evidence.flag("nightly-index"),
        tools=tuple(map(_tool, evidence.tables("tools"))),
    )


def _tool(row: Table) -> Tool:
    return Tool(row.required("name"), row.required("version"), _artifact(row))


def toolkit_in(row: Table) -> LockedToolkit:
    """Read a toolkit's table, which is the same in a lock and in the shipped toolkits.toml."""
    files = tuple(
        Artifact(
            "archive",
            name=file.required("name"),
            size=file.number("size"),
            sha256=file.required("sha256"),
        )
        for file in row.tables("files")
    )
    return LockedToolkit(
        row.converted("release", Dotted.parse, row.required("release")),
        row.choice("source", ("pypi", "conda-forge")),
        row.number("newest-gcc") or 0,
        files,
    )


def _artifact(row: Table) -> Artifact:
    kind = next((kind for kind in _ARTIFACT_KINDS if row.data.get(kind)), None)
    if kind is None or (kind == "wheels" and not isinstance(row.data[kind], list)):
        raise row.wrong("wheels", "a list of files", "wheels = [{ ... }]")
    table = row.tables(kind)[0] if kind == "wheels" else row.table(kind)
    # A path may begin or end with a space, which `text` would take off.
    path = table.data["path"] if table.text("path") else ""
    return Artifact(
        kind,
        name=table.text("name"),
        url=table.text("url") if path else table.required("url"),
        path=path,
        size=table.number("size"),
        sha256=table.table("hashes").text("sha256"),
        revision=table.text("requested-revision"),
        commit=table.required("commit-id") if kind == "vcs" else "",
        subdirectory=table.text("subdirectory"),
        editable=table.flag("editable"),
    )


def _build(table: Table) -> BuildPlan:
    return BuildPlan(
        arch=table.text("arch"),
        sms=table.numbers("sms"),
        requires=table.texts("requires"),
        env=dict(sorted(table.mapping("env").items())),
        jobs=table.required("jobs"),
        job_gb=max(1, table.number("job-gb") or 1),
        gcc=table.number("gcc") or 0,
        isolated=table.flag("isolated"),
        per_file=table.flag("per-file"),
        retargets=table.flag("retargets"),
        full_toolkit=table.flag("full-toolkit"),
    )
