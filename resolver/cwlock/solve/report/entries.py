"""A chosen package as an entry of the lock: its file hashed, and its build planned."""

from cwlock.compat import torch
from cwlock.compat.model import BuildForecast, Judgement, Scanned
from cwlock.errors import InputError
from cwlock.evidence.base import BASE
from cwlock.index.files import Files
from cwlock.index.remote import local_path
from cwlock.inputs.requirement import split
from cwlock.knowledge.recipes import Recipe
from cwlock.lock.model import Artifact, BuildPlan, Entry, Tool
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.policy.build_tools import own_tools
from cwlock.solve.policy.resolver import Solved
from cwlock.solve.results import ResolvedPackage


def forecast(solved: Solved, name: str) -> BuildForecast | None:
    """What the package's build will produce, if a recipe builds it."""
    if not (recipe := solved.choice(name).recipe):
        return None
    framework = solved.solution.get(torch.NAME)
    return solved.context.judge.device.plan(recipe, framework.version if framework else None)


def resolved_package(solved: Solved, name: str, build: BuildForecast | None) -> ResolvedPackage:
    choice, member = solved.choice(name), solved.members[name]
    if build:
        judgement = Judgement(build.verdict, built_with=str(build.toolkit or ""))
        member = member._replace(judgement=judgement)
    artifact = _artifact(solved, name)
    index_url = _index_url(choice.candidate, artifact)
    entry = Entry(
        name,
        str(member.version),
        artifact,
        choice.direct.source if choice.direct else choice.candidate.source,
        member.judgement.verdict,
        action=BASE if choice.candidate.provided else "wheel" if choice.is_wheel else "build",
        index_url=index_url,
        is_from_nightly_index=bool(index_url) and choice.candidate.is_nightly,
        cuda=member.judgement.cuda,
        kernels=" ".join(map(str, member.judgement.images)),
        build=_build_plan(choice.recipe, build) if choice.recipe and build else None,
        tools=tuple(tool(each, solved.context.reader.files) for each in own_tools(solved, name)),
    )
    return ResolvedPackage(entry, member, choice.file)


def tool(choice: Choice, files: Files) -> Tool:
    candidate, file = choice.candidate, choice.file
    assert file is not None, "only wheels are locked as tools"
    path = local_path(file.url)
    artifact = Artifact("wheels", file.filename, "" if path else file.url, path, file.size)
    return Tool(
        candidate.name, str(candidate.version), artifact._replace(sha256=files.sha256(file))
    )


def _artifact(solved: Solved, name: str) -> Artifact:
    choice = solved.choice(name)
    file, direct = choice.file, choice.direct
    if choice.candidate.provided:
        return Artifact("wheels")
    if not file:
        assert direct is not None
        return direct.vcs or Artifact("directory", path=direct.folder, editable=direct.editable)
    evidence = solved.members[name].evidence
    sha256 = evidence.sha256 if isinstance(evidence, Scanned) else ""
    sha256 = sha256 or solved.context.reader.files.sha256(file)
    if sha256 not in solved.context.roots.hashes.get(name, {sha256}):
        raise InputError(
            f"{file.filename} has the hash {sha256}, which is not among those given",
            "check the file's origin, then update the --hash options",
        )
    path = local_path(file.url)
    url = "" if path else file.url
    archive = Artifact("archive", url=url, path=path, size=file.size, sha256=sha256)
    if direct or choice.recipe:
        return archive
    return archive._replace(kind="wheels" if file.is_wheel else "sdist", name=file.filename)


def _index_url(candidate: Candidate, artifact: Artifact) -> str:
    """The address of an index, other than the default, on which an installer could find it."""
    index = candidate.index
    if not (index and index.has_lasting_pages and artifact.name and artifact.url):
        return ""
    if index.role in ("default", "flat"):
        return ""
    return (candidate.page.url or artifact.url).rstrip("/").rpartition("/")[0]


def _build_plan(recipe: Recipe, build: BuildForecast) -> BuildPlan:
    def filled_in(value: str) -> str:
        return value.replace("{arch}", build.arch).replace("{arch,}", build.arch.replace(";", ","))

    return BuildPlan(
        arch=build.arch,
        sms=build.sms,
        requires=tuple(sorted({split(text).name for text in recipe.requires})),
        env={name: filled_in(value) for name, value in sorted(recipe.env)},
        jobs=recipe.jobs,
        job_gb=recipe.job_gb,
        gcc=recipe.gcc,
        isolated=recipe.isolated,
        per_file=recipe.per_file,
        retargets=build.retargets,
        full_toolkit=recipe.full_toolkit,
    )
