"""The flags that a lock remembers, and how a later run's flags and settings change them.

A bare `cwlock resolve` repeats the command that made the lock.
"""

from typing import Any

from cwlock.inputs.collect import with_indexes
from cwlock.inputs.model import Invocation
from cwlock.lock.model import Record
from cwlock.target.hardware import Hardware
from cwlock.target.spec import TargetSpec

_DEVICE_KEYS = {"sm", "gpu", "gfx", "xpu"}
# A new value of these flags is added to the remembered ones. Other flags are replaced.
_CUMULATIVE_FLAGS = ("build", "no_build", "nightly", "run_setup", "no_rules", "imports")


def amended_invocation(remembered: Invocation, new: Invocation) -> Invocation:
    """Return the remembered command with the new flags applied to it.

    A command that names requirements of its own replaces the remembered one altogether.
    """
    if new.names_requirements:
        return new
    merged: dict[str, Any] = {}
    for field, value in new._asdict().items():
        old = getattr(remembered, field)
        if field in _CUMULATIVE_FLAGS:
            merged[field] = tuple(dict.fromkeys(old + value))
        else:
            merged[field] = value or old
    merged["build"] = tuple(name for name in merged["build"] if name not in new.no_build)
    merged["no_build"] = tuple(name for name in merged["no_build"] if name not in new.build)
    merged["indexes"] = with_indexes(remembered.indexes, new.indexes)
    return Invocation(**merged)


def remembered_target_flags(record: Record, configured: TargetSpec) -> TargetSpec:
    """Return the target flags that the lock remembers and that still apply.

    A flag overrides the settings, until the setting of the same name is edited.
    """
    before = record.configured.to_options()
    now = configured._replace(arm=None).to_options()
    edited = {key for key, value in now.items() if before.get(key) != value}
    if edited & _DEVICE_KEYS:
        # The settings name another GPU, so the flags that described the old one go too.
        edited |= {*_DEVICE_KEYS, "driver"}
        if not configured.gfx:
            edited.add("rocm")
        if configured.gfx or configured.xpu:
            edited.add("cuda")
    kept = {key: value for key, value in record.typed.to_options().items() if key not in edited}
    flags = TargetSpec.parse(kept)
    if "driver" in edited and flags.sms:
        # A GPU flag normally hides the settings' driver, but this driver was set after the flag.
        flags = flags._replace(driver=configured.driver)
    return flags


def target_flags_to_record(
    new: TargetSpec, remembered: TargetSpec, configured: TargetSpec, hardware: Hardware
) -> TargetSpec:
    """Combine this run's target flags with the remembered ones, in the form that a lock stores."""
    gpu_implies_platform = new.arm is not None or new.gfx
    stays_on_mac = remembered.is_mac and new.sms == ()
    if gpu_implies_platform and not stays_on_mac:
        # The remembered platform was given for another GPU.
        remembered = remembered._replace(platform=None, macos=None)
    flags = new.over(remembered)
    spec = flags.over(configured)
    if flags.auto or not spec.names_device:
        # The detected machine is recorded, so that one without this GPU can check and relock.
        detected = spec.detected(hardware)
        flags = flags.with_gpus(detected)._replace(
            driver=detected.driver, platform=detected.platform, macos=detected.macos
        )
    if spec.platform:
        flags = flags._replace(arm=None)
    return TargetSpec.parse(flags.to_options())
