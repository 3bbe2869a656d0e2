"""Trying a remedy before it is offered: the input is changed as it says, and audited again."""

from collections.abc import Iterable
from typing import NamedTuple

from cwlock.auditing import pin_files, stack
from cwlock.auditing.stack import Audit
from cwlock.auditing.subject import Surroundings
from cwlock.auditing.unpinned import rests_on_a_provider
from cwlock.compat import torch
from cwlock.evidence.services import Services
from cwlock.findings import ChangePins, Code, Finding, NewPin, SetVariable
from cwlock.inputs.model import Inputs
from cwlock.inputs.pins.model import Pin, PinFile
from cwlock.target.spec import TargetSpec

# These have a remedy of their own that no change of versions beats.
HAVE_OWN_REMEDY = (Code.FILE_CLASH, Code.MISSING_FEATURE)
_ORIGIN = "the remedy"


class Trial(NamedTuple):
    """All that an audit was made from. There are no `files` if it was of an environment."""

    files: list[PinFile]
    spec: TargetSpec
    services: Services
    inputs: Inputs
    surroundings: Surroundings
    any_python: bool

    def passing(self, found: Audit, remedy: ChangePins, more: list[NewPin]) -> ChangePins | None:
        """The remedy in a form that passes the audit, or None if it has none.

        The `more` pins are added if it fails without them. A pin that proves needless is dropped.
        """
        named = {pin.name for pin in remedy.pins}
        extra = [pin for pin in more if pin.name not in named]
        after = self._audit_with(found, remedy)
        if extra and _errors(after, found):
            remedy = remedy._replace(pins=tuple(sorted([*remedy.pins, *extra])))
            after = self._audit_with(found, remedy)
        if not all(rests_on_a_provider(error, after) for error in _errors(after, found)):
            return None
        faulty = {finding.package for finding in found.findings if finding.severity == "error"}
        for pin in sorted(
            remedy.pins, key=lambda pin: (pin.name in faulty, pin.name == torch.NAME)
        ):
            # An installer chooses what is not pinned, and a torch that was not read may do as is.
            is_open = found.subjects[pin.name].bounds is not None
            if len(remedy.pins) > 1 and (is_open or found.members[pin.name].is_unread):
                shorter = remedy._replace(pins=tuple(each for each in remedy.pins if each != pin))
                without = self._audit_with(found, shorter)
                if _faults(without) <= _faults(after):
                    remedy, after = shorter, without
        return remedy._replace(settings=tuple(sorted(_settings(after) - _settings(found))))

    def _audit_with(self, found: Audit, remedy: ChangePins) -> Audit:
        """The audit of the same input with the remedy's pins, and what an installer would add."""
        names = {pin.name for pin in remedy.pins}
        spec = self.spec._replace(driver=remedy.driver or self.spec.driver)
        files = [
            file._replace(pins=[pin for pin in file.pins if pin.name not in names])
            for file in self.files
        ]
        old_pins = [pin for file in self.files for pin in file.pins]
        files.append(PinFile([_as_pin(pin, old_pins) for pin in remedy.pins], [], [], ""))
        kept = [s for s in found.subjects.values() if s.bounds is None and s.name not in names]
        subjects, _ = pin_files.subjects_of(
            files, spec, self.services, self.inputs, any_python=self.any_python, known=kept
        )
        return stack.audit(subjects, spec, self.services, self.inputs, self.surroundings)


def _errors(after: Audit, before: Audit) -> list[Finding]:
    """The errors that remain or are new, even those that rest on an assumption.

    An old one may stay if it was unsure already, or has a remedy of its own.
    """
    old = [f for f in before.findings if f.code in HAVE_OWN_REMEDY or f in before.unsure]
    may_stay = {(finding.code, finding.package, finding.severity) for finding in old}
    errors = (f for f in after.findings if f.severity == "error" or f in after.unsure)
    return [
        error
        for error in errors
        if not isinstance(error.remedy, SetVariable)
        if (error.code, error.package, error.severity) not in may_stay
    ]


def _faults(found: Audit) -> set[tuple[Code, str | None, str]]:
    faults = (finding for finding in found.findings if finding.severity != "note")
    return {(f.code, f.package, f.severity) for f in faults if f.code != Code.UNVERIFIED}


def _settings(found: Audit) -> set[SetVariable]:
    return {each.remedy for each in found.findings if isinstance(each.remedy, SetVariable)}


def _as_pin(new: NewPin, old_pins: Iterable[Pin]) -> Pin:
    extras = {extra for pin in old_pins if pin.name == new.name for extra in pin.extras}
    return Pin(new.name, new.version, _ORIGIN, built=bool(new.arch), extras=tuple(sorted(extras)))
