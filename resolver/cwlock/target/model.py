"""The target itself."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cwlock.target import cuda as toolkits
from cwlock.target import gpus, platforms
from cwlock.target.cuda import Dotted


class Target(NamedTuple):
    """Every SM in `sms` must be served. `driver` is a branch, such as 580."""

    sms: tuple[int, ...]
    cuda: Dotted
    driver: int
    platform: platforms.Platform
    glibc: Dotted
    python: tuple[int, ...]

    @property
    def gpus(self) -> list[gpus.Gpu]:
        return [gpus.table()[sm] for sm in self.sms]

    @property
    def flavour(self) -> Dotted:
        """The CUDA release of the torch build, and of the toolkit for source builds."""
        return toolkits.flavour_for(self.cuda)

    @property
    def driver_level(self) -> toolkits.Toolkit:
        return toolkits.level_of(self.driver)

    @property
    def python_text(self) -> str:
        return ".".join(map(str, self.python))

    @property
    def requires_python(self) -> str:
        major, minor, *patch = self.python
        return f">={self.python_text},<{major}.{minor + 1}" if patch else f"=={major}.{minor}.*"

    @property
    def markers(self) -> dict[str, str]:
        return platforms.marker_environment(self.platform, self.python)

    @property
    def tag_ranks(self) -> dict[str, int]:
        return platforms.tag_ranks(self.platform, self.glibc, self.python)

    def to_json(self) -> dict[str, Any]:
        return {
            "sm": list(self.sms),
            "cuda": str(self.cuda),
            "driver": str(self.driver),
            "platform": self.platform.name,
            "glibc": str(self.glibc),
            "python": self.python_text,
        }

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Target":
        return cls(
            tuple(row["sm"]),
            Dotted.parse(row["cuda"]),
            int(row["driver"]),
            platforms.PLATFORMS[row["platform"]],
            Dotted.parse(row["glibc"]),
            tuple(map(int, row["python"].split("."))),
        )

    def __str__(self) -> str:
        return (
            f"{gpus.label(self.sms)}, CUDA {self.cuda}, driver {self.driver}, "
            f"{self.platform.name}, Python {self.python_text}"
        )
