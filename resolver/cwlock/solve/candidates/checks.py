"""Every reason to reject a candidate, in the order in which they are checked."""

from collections.abc import Iterable, Iterator

from cwlock.compat import torch
from cwlock.compat.cpu import leave_out
from cwlock.compat.model import Member, Objection, Unread, Weight
from cwlock.findings import Code
from cwlock.index.model import PYPI
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.causes import (
    HYPOTHETICAL,
    NO_FILE,
    Refused,
    Rejection,
    SoftConstraint,
    SoftKind,
)
from cwlock.solve.candidates.eligible_files import needs_other_python, python_allowed
from cwlock.solve.candidates.metadata import NEEDS_ITS_BUILD, run_setup_hint
from cwlock.solve.candidates.selector import Check, Examination, Stage
from cwlock.target import gpus
from cwlock.target.amd import rocm_in


def rejected_by_an_earlier_scan(exam: Examination) -> Rejection | None:
    return exam.selector.rejected_by_scan.get(exam.candidate)


def rejected_as_a_bad_fallback(exam: Examination) -> Rejection | None:
    return exam.selector.rejected_as_fallback.get(exam.candidate)


def would_replace_the_base(exam: Examination) -> Rejection | None:
    candidate = exam.candidate
    own = exam.selector.candidates.of_base(candidate.name)
    if not (own and own.provided and own.provided.is_fixed) or own is candidate:
        return None
    hint = f"the base's {own.name} is replaced only by --build, or by naming a file or a URL for it"
    return Rejection(candidate, NO_FILE, f"the base has {own}", hint)


def could_be_prebuilt(exam: Examination) -> Rejection | None:
    candidate = exam.candidate
    if not exam.selector.files.sdists.could_be_prebuilt(candidate):
        return None
    reason = "it would have to be compiled, and cwlock prefers a prebuilt wheel"
    soft = SoftConstraint(SoftKind.PREBUILT_WHEEL, candidate.name)
    return Rejection(candidate, Code.SOURCE_BUILD, reason, soft=soft)


def build_is_needless(exam: Examination) -> Rejection | None:
    """An automatic build replaces a wheel that does not fit the GPU, never one that conflicts."""
    candidate, selector = exam.candidate, exam.selector
    if not candidate.build:
        return None
    recipe = exam.context.knowledge.recipes.find(candidate.name, candidate.version)
    if not (recipe and recipe.automatic):
        return None
    wheels = (other for other in selector.candidates.same_release(candidate) if not other.build)
    if any(isinstance(selector.choice(wheel), Choice) for wheel in wheels):
        return Rejection(candidate, HYPOTHETICAL, "its wheel fits")
    return None


def forbidden_by_a_rule(exam: Examination) -> Rejection | None:
    candidate = exam.candidate
    forbidden = (
        Rejection(candidate, rule.code, rule.reason, rule.hint, rule)
        for rule in exam.context.judge.rules.applying_to(candidate.name, candidate.version)
        if rule.forbid and (not rule.on_pypi or _is_pypis_build(exam))
    )
    return _first_unaccepted(exam, forbidden)


def has_no_usable_file(exam: Examination) -> Rejection | None:
    try:
        _ = exam.file
    except Refused as refusal:
        return Rejection(exam.candidate, *refusal.args)
    return None


def label_does_not_fit(exam: Examination) -> Rejection | None:
    if exam.candidate.build:
        return None
    return _first_unaccepted(exam, _firm_objections(exam, _by_label(exam)))


def index_cannot_supply_it(exam: Examination) -> Rejection | None:
    """Its index labels it for another flavour, or cannot deliver files just now."""
    candidate, index, tag = exam.candidate, exam.candidate.index, exam.context.target.device.tag
    if not (index and exam.file):
        return None
    flavour = index.flavour_in(candidate.version.local or "")
    if flavour and flavour != tag:
        reason, hint = f"it is built for {flavour}, not {tag}", f"use --rocm {rocm_in(flavour)}"
        return Rejection(candidate, Code.RUNTIME_MISMATCH, reason, hint)
    if not exam.context.registry.can_deliver(index, exam.file):
        reason = f"the files of {index.title} could not be reached"
        return Rejection(candidate, Code.INDEX_SKIPPED, reason)
    return None


def cannot_be_built_for_the_target(exam: Examination) -> Rejection | None:
    """A package's own recipe tells this without a download of its source."""
    candidate, context = exam.candidate, exam.context
    if exam.file and exam.file.is_wheel:
        return None
    recipe = context.knowledge.recipes.find(candidate.name, candidate.version)
    obstacle = context.judge.device.obstacle(recipe) if recipe else exam.choice.build_obstacle
    if not obstacle:
        return None
    if obstacle.code == Code.NEEDS_GPU:
        remedy = leave_out(candidate.name, context.target.host)
        return Rejection(candidate, obstacle.code, obstacle.reason, remedy)
    return Rejection(candidate, obstacle.code, obstacle.reason)


def old_sdist_hides_its_requirements(exam: Examination) -> Rejection | None:
    """A search that walks back to the years before wheels should pass such releases, and go on."""
    candidate = exam.candidate
    if not (exam.choice.has_unknown_requirements and candidate.index) or candidate.build:
        return None
    if exam.selector.files.sdists.allows(candidate):
        return None
    return Rejection(candidate, NO_FILE, f"its {NEEDS_ITS_BUILD}", run_setup_hint([candidate.name]))


def needs_another_python(exam: Examination) -> Rejection | None:
    required = exam.choice.requires_python
    if python_allowed(required, exam.context.target.host.python):
        return None
    return Rejection(exam.candidate, *needs_other_python(required).args)


def has_invalid_requirements(exam: Examination) -> Rejection | None:
    try:
        choice = exam.choice
        exam.context.environment.applying(
            choice.requires + choice.build_requires + choice.tool_bounds
        )
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        return Rejection(exam.candidate, NO_FILE, f"its requirements cannot be read ({cause})")
    return None


def metadata_does_not_fit(exam: Examination) -> Rejection | None:
    """Its pins of NVIDIA's wheels, or its record of its own build, show the wrong CUDA."""
    if not exam.choice.is_wheel:
        return None
    return _first_unaccepted(exam, _firm_objections(exam, _by_metadata(exam)))


def native_code_does_not_fit(exam: Examination) -> Rejection | None:
    standing = (r for r in _objections_after_scan(exam) if not exam.selector.is_dropped(r.soft))
    return _first_unaccepted(exam, standing)


def build_would_beat_its_ptx(exam: Examination) -> Rejection | None:
    """Its wheel has only PTX for the GPU, and a recipe can build machine code."""
    candidate, context = exam.candidate, exam.context
    sms = [gpu.sm for gpu in context.target.device.nvidia_gpus]
    if not (sms and exam.scanned and exam.scanned.judgement.verdict == "jit"):
        return None
    recipe = context.knowledge.recipes.find(candidate.name, candidate.version)
    can_build = recipe and recipe.automatic and not context.judge.device.obstacle(recipe)
    if not (can_build and any(other.build for other in _other_builds(exam))):
        return None
    reason = f"its wheel reaches {gpus.label(sms)} only through PTX"
    return _first_unaccepted(exam, [Rejection(candidate, Code.PTX_ONLY, reason)])


CHECKS = (
    Check(Stage.SEARCH, would_replace_the_base),
    Check(Stage.SEARCH, rejected_by_an_earlier_scan),
    Check(Stage.SEARCH, rejected_as_a_bad_fallback),
    Check(Stage.SEARCH, could_be_prebuilt),
    Check(Stage.SEARCH, build_is_needless),
    Check(Stage.METADATA, forbidden_by_a_rule),
    Check(Stage.METADATA, has_no_usable_file),
    Check(Stage.METADATA, label_does_not_fit),
    Check(Stage.METADATA, index_cannot_supply_it),
    Check(Stage.METADATA, cannot_be_built_for_the_target),
    Check(Stage.METADATA, old_sdist_hides_its_requirements),
    Check(Stage.METADATA, needs_another_python),
    Check(Stage.METADATA, has_invalid_requirements),
    Check(Stage.METADATA, metadata_does_not_fit),
    Check(Stage.SCAN, native_code_does_not_fit),
    Check(Stage.SCAN, build_would_beat_its_ptx),
)

# pip and uv make only these, since they know nothing of GPUs.
INSTALLER_CHECKS = (
    Check(Stage.SEARCH, build_is_needless),
    Check(Stage.METADATA, has_no_usable_file),
    Check(Stage.METADATA, index_cannot_supply_it),
    Check(Stage.METADATA, needs_another_python),
    Check(Stage.METADATA, has_invalid_requirements),
)


def is_of_another_flavour(exam: Examination) -> Rejection | None:
    """An installer that is sent to one flavour's index finds no other flavour's builds there."""
    if not exam.choice.is_wheel:
        return None
    found = _firm_objections(exam, _by_metadata(exam))
    return next((r for r in found if r.code in (Code.CUDA_MISMATCH, Code.CPU_ONLY)), None)


def _first_unaccepted(exam: Examination, rejections: Iterable[Rejection]) -> Rejection | None:
    accepts = exam.context.roots.accepts
    return next((each for each in rejections if not accepts(each.code, exam.candidate.name)), None)


def _is_pypis_build(exam: Examination) -> bool:
    """A default index that has torch's builds for this device is not a copy of PyPI."""
    candidate, kind = exam.candidate, exam.context.target.device.kind
    index = candidate.index
    if candidate.build or candidate.version.local or not index or index.role != "default":
        return False
    torches = (each for each in exam.selector.candidates[torch.NAME] if each.index == index)
    return all(torch.labelled_device(each.version) != kind for each in torches)


def _is_gpu_framework(exam: Examination) -> bool:
    context = exam.context
    return context.knowledge.traits(exam.candidate.name).framework and context.target.device.has_gpu


def _by_label(exam: Examination) -> Member:
    """The candidate as its name and version show it.

    The framework's wheels of one release and platform are all for one CUDA, so a catalogued wheel
    for another Python tells that too.
    """
    candidate, file, evidence = exam.candidate, exam.file, Unread("")
    if file and _is_gpu_framework(exam):
        known = exam.context.reader.for_other_python(file, candidate.files)
        evidence = Unread("", known.facts.cuda if known else "")
    return Member(candidate.name, candidate.version, evidence, is_pure=bool(file and file.is_pure))


def _by_metadata(exam: Examination) -> Member:
    """A wheel as its metadata shows it. If that does not tell torch's CUDA, its version.py does."""
    context, lines = exam.context, exam.choice.requires
    requires = tuple(context.environment.applying(lines))
    member = _by_label(exam)._replace(requires=requires, lines=lines)
    if exam.file and _is_gpu_framework(exam) and not torch.labelled_device(member.version):
        is_known = context.judge.judged(member).judgement.built_with
        if not is_known:
            return member._replace(evidence=context.reader.read_build_info(exam.file))
    return member


def _rejection(exam: Examination, objection: Objection) -> Rejection:
    return Rejection(exam.candidate, objection.code, objection.reason, objection.remedy)


def _firm_objections(exam: Examination, member: Member) -> Iterator[Rejection]:
    judge = exam.context.judge
    for objection in judge.objections(judge.judged(member), exam.candidate.origin):
        if objection.weight == Weight.FIRM:
            yield _rejection(exam, objection)


def _objections_after_scan(exam: Examination) -> Iterator[Rejection]:
    candidate, name = exam.candidate, exam.candidate.name
    assert exam.scanned is not None
    for objection in exam.context.judge.objections(exam.scanned, candidate.origin):
        rejection = _rejection(exam, objection)
        if objection.weight == Weight.FIRM:
            yield rejection
        elif objection.weight == Weight.PREFERENCE:
            soft = SoftConstraint(SoftKind.SAME_CUDA_MAJOR, name, frozenset([name]))
            yield rejection._replace(soft=soft)
        elif candidate.source == PYPI and any(c.is_from_flavour_index for c in _other_builds(exam)):
            yield rejection._replace(soft=SoftConstraint(SoftKind.FLAVOUR_BUILD, str(candidate)))


def _other_builds(exam: Examination) -> list[Candidate]:
    """The other candidates of the same release that have a file for this target."""
    others = exam.selector.candidates.same_release(exam.candidate)
    return [other for other in others if exam.selector.files.file_or_none(other)]
