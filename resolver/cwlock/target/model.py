"""The target itself."""

from typing import Any, NamedTuple

from cwlock.dotted import Dotted, cuda_tag
from cwlock.target import gpus
from cwlock.target.cuda import Toolkit
from cwlock.target.hardware import SHIPPED, Hardware
from cwlock.target.host import Host


class Nvidia(NamedTuple):
    """NVIDIA GPUs, all of which must be served, with a CUDA release and a driver's branch.

    With `own_flavour`, the framework is built for that very release, whatever the tables say.
    """

    sms: tuple[int, ...]
    cuda: Dotted
    driver: int
    hardware: Hardware = SHIPPED
    own_flavour: bool = False

    @property
    def kind(self) -> str:
        return "nvidia"

    @property
    def gpus(self) -> list[gpus.Gpu]:
        return [self.hardware.gpu(sm) for sm in self.sms]

    @property
    def flavour(self) -> Dotted:
        """The CUDA release of the framework's build, and of the toolkit for source builds."""
        return self.cuda if self.own_flavour else self.hardware.toolkits.flavour_for(self.cuda)

    @property
    def flavoured(self) -> list["Nvidia"]:
        """The ways to serve it. A release past the sure flavours may have builds of its own."""
        is_recent = self.flavour < self.cuda > self.hardware.toolkits.flavours[-1]
        return [self._replace(own_flavour=True), self] if is_recent else [self]

    @property
    def tag(self) -> str:
        """The flavour, as indexes spell it."""
        return cuda_tag(self.flavour)

    @property
    def driver_level(self) -> Toolkit:
        """For a driver past the tables, the target's own CUDA release is taken at its word."""
        level = self.hardware.toolkits.level_of(self.driver)
        is_known = self.hardware.toolkits.knows(self.driver)
        return level if is_known else level._replace(cuda=max(level.cuda, self.cuda))

    @property
    def merit(self) -> tuple[Any, ...]:
        """Among equal stacks, the newest CUDA wins that the GPUs and the driver know in full."""
        compiles = all(gpu.compiled_by(self.cuda) for gpu in self.gpus)
        return compiles, self.cuda <= self.driver_level.cuda, (self.cuda, self.flavour)

    def to_json(self) -> dict[str, Any]:
        return {"sm": list(self.sms), "cuda": str(self.cuda), "driver": str(self.driver)}

    def __str__(self) -> str:
        return f"{gpus.label(self.sms)}, CUDA {self.cuda}, driver {self.driver}"


class NoGpu(NamedTuple):
    """The device of a CPU runner, and of a Mac, whose ordinary wheels bring their Metal code."""

    kind: str = "none"
    tag: str = "cpu"
    merit: tuple[Any, ...] = ()

    @property
    def flavoured(self) -> list["NoGpu"]:
        return [self]

    def to_json(self) -> dict[str, Any]:
        return {"gpu": self.kind, "sm": [], "cuda": None, "driver": None}

    def __str__(self) -> str:
        return "no GPU"


Device = Nvidia | NoGpu


class Target(NamedTuple):
    """What a lock is made for."""

    host: Host
    device: Device

    def to_json(self) -> dict[str, Any]:
        host = self.host
        system = {"glibc": str(host.system)}
        if host.platform.is_mac:
            system = {"macos": str(host.system)}
        place = {"platform": host.platform.name, **system, "python": host.python_text}
        return self.device.to_json() | place

    def __str__(self) -> str:
        host = self.host
        where = host.described if host.platform.is_mac else f"{self.device}, {host.platform.name}"
        return f"{where}, Python {host.python_text}"
