"""The images that a Dockerfile starts from. NVIDIA has each CUDA release on only some Ubuntus."""

from collections.abc import Collection
from typing import NamedTuple

from cwlock import data
from cwlock.dotted import Dotted

# Older releases have left standard support, and are taken only if an image has none of these.
_USUAL_UBUNTUS = ("22.04", "24.04")


class CudaImages(NamedTuple):
    """NVIDIA's images of one CUDA release. Unless `is_known`, their tags are a guess.

    `variant` is the word in the tags of the images that also hold cuDNN, if those are meant.
    """

    version: str
    ubuntus: tuple[str, ...]
    is_known: bool = True
    variant: str = ""

    @property
    def release(self) -> Dotted:
        return Dotted.parse(self.version)

    @classmethod
    def with_cudnn(cls, release: Dotted, cudnn: Dotted) -> "CudaImages | None":
        """The images nearest to a CUDA release with this cuDNN, or a later one of its major."""
        fitting = []
        for row in data.table("images").tables("image"):
            images = cls(row.required("version"), row.texts("ubuntu"), True, row.text("cudnn-tag"))
            has = row.parsed("cudnn", Dotted.parse)
            if images.release.major == release.major and has and cudnn <= has < (cudnn.major + 1,):
                fitting.append(images)
        newer = [images for images in fitting if images.release >= release]
        return next(iter(newer or reversed(fitting)), None)

    @classmethod
    def of(cls, release: Dotted) -> "CudaImages":
        for row in data.table("images").tables("image"):
            if row.required("version").startswith(f"{release}."):
                return cls(row.required("version"), row.texts("ubuntu"))
        return cls(f"{release}.0", _USUAL_UBUNTUS, is_known=False)

    def name(self, kind: str, ubuntu: str) -> str:
        """The `devel` or `runtime` image on this Ubuntu, or on the nearest that it exists on."""
        nearest = _oldest_with(glibc_of(ubuntu), self.ubuntus)
        words = filter(None, (self.version, self.variant, kind))
        return f"nvidia/cuda:{'-'.join(words)}-ubuntu{nearest}"


def glibc_of(ubuntu: str) -> Dotted:
    return Dotted.parse(data.table("images").table("glibc").required(ubuntu))


def common_ubuntu(glibc: Dotted, stages: Collection[CudaImages]) -> str:
    """One Ubuntu for all stages, since what is built on a newer one may not run on an older."""
    usual = [ubuntu for ubuntu in _USUAL_UBUNTUS if all(ubuntu in s.ubuntus for s in stages)]
    return _oldest_with(glibc, usual) if usual else min(max(stage.ubuntus) for stage in stages)


def _oldest_with(glibc: Dotted, ubuntus: Collection[str]) -> str:
    """The oldest Ubuntu that has this glibc or a later one. If none has, it is the newest."""
    return min((ubuntu for ubuntu in ubuntus if glibc_of(ubuntu) >= glibc), default=max(ubuntus))
