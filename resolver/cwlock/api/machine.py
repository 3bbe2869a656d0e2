"""How a lock's target compares with this machine."""

import contextlib
from typing import NamedTuple

from cwlock.errors import InputError
from cwlock.findings import Code, Finding, Severity
from cwlock.lock.model import Lock
from cwlock.target import detect, gpus
from cwlock.target.hardware import SHIPPED
from cwlock.target.model import Nvidia, Target


class Machine(NamedTuple):
    """This machine. Without a GPU, `sms` is empty."""

    sms: tuple[int, ...] = ()
    driver: int = 0

    @classmethod
    def detected(cls) -> "Machine":
        with contextlib.suppress(InputError):
            sms, driver = detect.local_gpus(SHIPPED)
            return cls(tuple(sorted(set(sms))), driver)
        return cls()

    def _has_host(self, target: Target) -> bool:
        platform, system, _ = target.host
        own = detect.host_macos() if platform.is_mac else detect.host_glibc()
        return platform == detect.host_platform() and system <= (own or system)

    def _has_gpus(self, device: Nvidia) -> bool:
        served = {sm for gpu in device.gpus for sm in (gpu.sm, gpu.alias)}
        return bool(self.sms) and served.issuperset(self.sms)

    def fitting(self, locks: list[Lock]) -> list[Lock]:
        """Those for its GPUs and driver; failing that, those whose CUDA major its driver runs."""
        locks = [lock for lock in locks if self._has_host(lock.target)]
        if not self.sms:
            return [lock for lock in locks if not isinstance(lock.target.device, Nvidia)]
        whole, near = [], []
        for lock in locks:
            if isinstance(device := lock.target.device, Nvidia) and self._has_gpus(device):
                level = device._replace(driver=self.driver).driver_level
                if self.driver >= device.driver:
                    whole.append(lock)
                elif level.cuda.major >= device.cuda.major:
                    near.append(lock)
        return whole or near

    def differences(self, lock: Lock) -> list[Finding]:
        """A machine without a GPU may well build an image for one that has, so that is a note."""
        device, wanted = lock.target.device, "no GPU"
        severity: Severity = "note"
        if isinstance(device, Nvidia):
            if self._has_gpus(device) and self.driver >= device.driver:
                return []
            wanted = f"{gpus.label(device.sms)} and driver {device.driver}"
            severity = "warning" if self.sms else "note"
        elif not self.sms:
            return []
        message = f"this machine has {self}, and {lock.path} is for {wanted}"
        hint = "choose another --target, or lock for it with `cwlock resolve --gpu auto`"
        return [Finding(Code.DIFFERS, severity, None, message, hint)]

    def __str__(self) -> str:
        return f"{gpus.label(self.sms)} and driver {self.driver}" if self.sms else "no NVIDIA GPU"
