"""What a source build can produce for a target, and the variables that make it do so."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Image
from cwlock.compat.loading import loads
from cwlock.findings import Verdict
from cwlock.target import cuda, gpus
from cwlock.target.cuda import Dotted
from cwlock.target.gpus import Gpu
from cwlock.target.model import Target


class Recipe(NamedTuple):
    """A row of recipes.toml, which describes the fields."""

    automatic: bool
    source_only: bool
    requires: tuple[str, ...]
    why_bounds: str
    git: str
    broken: str
    syntax: str
    offers: tuple[int, ...]
    toolkit_from: tuple[tuple[int, Dotted], ...]
    toolkit_below: Dotted | None
    exact_from: int | None
    lowest: int
    feature: str
    ptx: int | None
    kernels: bool
    env: tuple[tuple[str, str], ...]
    jobs: str
    job_gb: int
    source: str


class Plan(NamedTuple):
    """A recipe made concrete. `sms` are the architectures that nvcc must know, and `requires`
    names the packages that the build imports or runs.
    """

    arch: str
    verdict: Verdict
    note: str
    sms: tuple[int, ...]
    requires: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    jobs: str
    job_gb: int

    def to_json(self) -> dict[str, Any]:
        return {
            "arch": self.arch,
            "sms": list(self.sms),
            "requires": list(self.requires),
            "env": dict(self.env),
            "jobs": self.jobs,
            "job-gb": self.job_gb,
        }


def has_recipe(name: str) -> bool:
    return name in data.table("recipes")["recipe"]


@functools.cache
def find(name: str, version: Version) -> Recipe | None:
    row = data.table("recipes")["recipe"].get(name)
    if row is None or not _admits(row.get("versions", ""), version):
        return None
    for release in row.get("release", ()):
        if _admits(release["versions"], version):
            row = {**row, **release, "env": {**row["env"], **release.get("env", {})}}
    return _recipe(row)


def general(uses_torch: bool, has_cuda: bool = True) -> Recipe:
    """The recipe for a project that has none of its own. Without CUDA, it needs no toolkit."""
    recipe = _recipe(data.table("recipes")["general"]["torch" if uses_torch else "cmake"])
    return recipe if has_cuda else recipe._replace(syntax="", env=(), kernels=False)


def obstacle(recipe: Recipe, target: Target) -> str:
    """Why no build can serve every GPU of the target, and what can be done; else empty.

    PTX counts as serving a GPU only where the recipe names it as a way out.
    """
    toolkit = target.flavour
    if recipe.broken:
        return f"{recipe.broken}; take another release"
    for gpu in target.gpus:
        if recipe.feature and recipe.feature not in gpu.features:
            title = gpus.feature_titles()[recipe.feature]
            return f"sm_{gpu.sm} cannot run {title} kernels, however they are built; leave it out"
        if gpu.sm < recipe.lowest:
            return f"its kernels need sm_{recipe.lowest} or newer; leave it out for sm_{gpu.sm}"
    if recipe.toolkit_below and toolkit >= recipe.toolkit_below:
        cause = f"its fixed list has architectures that toolkit {toolkit} no longer compiles"
        return f"{cause}; {_remedy(recipe, target)}"
    for gpu in target.gpus if recipe.syntax else ():
        if _image_for(recipe, gpu, toolkit, None):
            continue
        if recipe.offers and gpu.compiled_by(toolkit):
            cause = f"it builds only for {gpus.label(recipe.offers)}, and with toolkit {toolkit} "
            cause += f"none of that loads on sm_{gpu.sm}"
        else:
            age = "old" if toolkit < gpu.first else "new"
            cause = f"toolkit {toolkit} is too {age} to compile for sm_{gpu.sm}"
        return f"{cause}; {_remedy(recipe, target)}"
    return ""


def plan(recipe: Recipe, target: Target, torch: Version | None) -> Plan:
    """The build for a target that has no `obstacle`."""
    toolkit = target.flavour
    images, notes = set(), []
    for gpu in target.gpus if recipe.syntax else ():
        image = _image_for(recipe, gpu, toolkit, torch) or _last_resort(recipe, gpu, toolkit, torch)
        images.add(image)
        wanted = _spell(recipe, Image(False, gpu.sm, ""))
        if image.sm == gpu.sm:
            continue
        if not gpu.compiled_by(toolkit):
            notes.append(f"toolkit {toolkit} cannot compile {wanted}")
        elif not _torch_accepts(recipe, gpu.sm, torch):
            notes.append(f"torch does not accept {wanted}")
        else:
            notes.append(f"its build has no {wanted}")
    arch = ";".join(_spell(recipe, image) for image in sorted(images, key=lambda i: (i.sm, i)))
    verdict: Verdict = "jit" if any(image.is_ptx for image in images) else "native"
    return Plan(
        arch or "cpu",
        verdict if recipe.kernels else "none",
        "; ".join(notes),
        tuple(sorted({image.sm for image in images})),
        tuple(sorted({Requirement(text).name for text in recipe.requires})),
        tuple(sorted((name, value.replace("{arch}", arch)) for name, value in recipe.env)),
        recipe.jobs,
        recipe.job_gb,
    )


def _image_for(recipe: Recipe, gpu: Gpu, toolkit: Dotted, torch: Version | None) -> Image | None:
    """The nearest machine code that loads on the GPU, else the PTX that the recipe names."""
    for sm in _buildable(recipe, toolkit, torch):
        image = Image(False, sm, "a" if recipe.exact_from and sm >= recipe.exact_from else "")
        if loads(image, gpu, toolkit):
            return image
    if recipe.ptx and recipe.ptx <= gpu.sm and gpus.table()[recipe.ptx].compiled_by(toolkit):
        return Image(True, recipe.ptx, "")
    return None


def _last_resort(recipe: Recipe, gpu: Gpu, toolkit: Dotted, torch: Version | None) -> Image:
    """PTX, for when this torch accepts none of the machine code that the toolkit could make."""
    below = (sm for sm in _buildable(recipe, toolkit, torch) if sm <= gpu.sm)
    return Image(True, next(below, gpu.sm), "")


def _buildable(recipe: Recipe, toolkit: Dotted, torch: Version | None) -> list[int]:
    """The SMs that the project, the toolkit and torch all accept, newest first."""
    floors = dict(recipe.toolkit_from)
    return [
        sm
        for sm in sorted(recipe.offers or gpus.table(), reverse=True)
        if gpus.table()[sm].compiled_by(toolkit)
        and toolkit >= floors.get(sm, toolkit)
        and _torch_accepts(recipe, sm, torch)
    ]


def _torch_accepts(recipe: Recipe, sm: int, torch: Version | None) -> bool:
    releases = data.table("recipes")["torch-accepts"]["sms"].get(str(sm))
    if recipe.syntax != "torch" or releases is None:
        return True
    # With torch still unchosen, the question is whether any release accepts it.
    return _admits(releases, Version(torch.base_version)) if torch else releases != "<0"


def _remedy(recipe: Recipe, target: Target) -> str:
    working = [
        toolkit
        for toolkit in cuda.flavours()
        if not (recipe.toolkit_below and toolkit >= recipe.toolkit_below)
        and all(_image_for(recipe, gpu, toolkit, None) for gpu in target.gpus)
    ]
    if not working:
        return "take another release, or leave it out for this GPU"
    newer = [toolkit for toolkit in working if toolkit > target.flavour]
    return f"--cuda {newer[0] if newer else working[-1]} can build it"


def _spell(recipe: Recipe, image: Image) -> str:
    forms = data.table("recipes")["syntax"][recipe.syntax]
    form: str = forms.get("ptx", forms["code"]) if image.is_ptx else forms["code"]
    return form.format(sm=image.sm, major=image.sm // 10, minor=image.sm % 10)


def _admits(specifier: str, version: Version) -> bool:
    return SpecifierSet(specifier).contains(version, prereleases=True)


def _recipe(row: Mapping[str, Any]) -> Recipe:
    floors = row.get("toolkit-from", {})
    return Recipe(
        automatic=row.get("automatic", False),
        source_only=row.get("source-only", False),
        requires=tuple(row.get("requires", ())),
        why_bounds=row.get("why-bounds", ""),
        git=row.get("git", ""),
        broken=row.get("broken", ""),
        syntax=row["syntax"],
        offers=tuple(row.get("offers", ())),
        toolkit_from=tuple((int(sm), Dotted.parse(text)) for sm, text in floors.items()),
        toolkit_below=Dotted.parse(row["toolkit-below"]) if "toolkit-below" in row else None,
        exact_from=row.get("exact-from"),
        lowest=row.get("lowest", 0),
        feature=row.get("feature", ""),
        ptx=row.get("ptx"),
        kernels=row.get("kernels", True),
        env=tuple(row["env"].items()),
        jobs=row.get("jobs", "MAX_JOBS"),
        job_gb=row.get("job-gb", 4),
        source=row["source"],
    )
