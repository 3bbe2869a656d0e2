"""From files of pins to the packages that installing them would give."""

from collections.abc import Iterable, Iterator

from cwlock.auditing import completion, pinned
from cwlock.auditing.subject import Subject, version_of
from cwlock.compat import torch
from cwlock.compat.model import Unread
from cwlock.dotted import Dotted
from cwlock.evidence.services import Services
from cwlock.findings import Code, Finding
from cwlock.index.plan import implied_cuda
from cwlock.inputs.model import Exclusion, Inputs
from cwlock.inputs.pins.model import Pin, PinFile
from cwlock.inputs.requirement import RequirementParts
from cwlock.target.markers import Environment
from cwlock.target.model import Target
from cwlock.target.spec import TargetSpec


def subjects_of(
    files: list[PinFile],
    spec: TargetSpec,
    services: Services,
    inputs: Inputs,
    *,
    any_python: bool,
    known: Iterable[Subject] = (),
) -> tuple[list[Subject], list[Finding]]:
    """The packages, and a finding for each index that could not be reached.

    With `any_python`, the Python version is not known, and a wheel for another one will do.
    The `known` packages are taken as they are, whatever the files say of them.
    """
    cuda = _named_cuda(files, services)
    target = _installers_target(files, spec, cuda, services)
    inputs = inputs._replace(exclusions=tuple(_exclusions(files, Environment(target.host))))
    excluded = {each.name for each in inputs.exclusions if not each.parent}
    pins = pinned.active((pin for file in files for pin in file.pins), target.host)
    pins = [pin for pin in pins if pin.name not in excluded]
    reader = pinned.PinReader(services, inputs, target.host, target.device.tag, any_python)
    subjects = {subject.name: subject for subject in known}
    subjects |= {s.name: s for s in reader.read([pin for pin in pins if pin.name not in subjects])}
    if not all(file.is_lock for file in files):
        added = completion.missing_pins(
            list(subjects.values()),
            pins,
            services,
            inputs,
            target,
            names_flavour=bool(cuda) or _has_makers_label(pins, spec, target),
            any_python=any_python,
        )
        for pin, subject in zip(added, reader.read(added), strict=True):
            subjects[pin.name] = _as_unpinned(subject, pin, target)
    messages = (f"the {name} index could not be reached" for name in reader.lookup.skipped)
    return list(subjects.values()), [
        Finding(Code.INDEX_SKIPPED, "warning", None, m) for m in messages
    ]


def _named_cuda(files: list[PinFile], services: Services) -> Dotted | None:
    """The CUDA release that the files name, by a PyTorch index or by torch's label."""
    indexes = [
        index for file in files for index in file.indexes if index in services.plan.pytorch_settings
    ]
    pins = (f"{pin.name}=={pin.version}" for file in files if not file.is_lock for pin in file.pins)
    return min(implied_cuda(indexes) or torch.pinned_flavours(pins), default=None)


def _installers_target(
    files: list[PinFile], spec: TargetSpec, cuda: Dotted | None, services: Services
) -> Target:
    """The target, with the flavour that the files name. Their unlabelled versions are of that."""
    torches = (version_of(pin.version) for f in files for pin in f.pins if pin.name == torch.NAME)
    labelled = (torch.labelled_rocm(version) for version in torches if version)
    rocm = next(filter(None, labelled), spec.rocm) if spec.gfx else None
    target = spec._replace(cuda=cuda or spec.cuda, rocm=rocm).targets(services.knowledge.hardware)[
        0
    ]
    return target._replace(device=target.device.with_each_flavour[0]) if cuda else target


def _has_makers_label(pins: list[Pin], spec: TargetSpec, target: Target) -> bool:
    """Whether a pin is labelled for the target's AMD or Intel GPU."""
    is_labelled = any(pin.version.endswith(f"+{target.device.tag}") for pin in pins)
    return bool(spec.gfx or spec.xpu) and is_labelled


def _exclusions(files: list[PinFile], environment: Environment) -> Iterator[Exclusion]:
    """What a project excludes by name, or by overrides none of whose markers holds."""
    for file in files:
        yield from file.exclusions
        applying = {line.name for line in file.overrides if environment.readable((line.text,))}
        yield from (Exclusion(x.name, x.origin) for x in file.overrides if x.name not in applying)


def _as_unpinned(subject: Subject, pin: Pin, target: Target) -> Subject:
    subject = subject._replace(bounds=str(RequirementParts("", pin.extras, pin.specifier)))
    if subject.version:
        return subject
    wanted, python = f"{subject.name}{subject.bounds}", target.host.python_text
    reason = f"no release matches {wanted} beside these pins, on Python {python}"
    return subject._replace(evidence=Unread(reason))
