"""Which code a GPU loads. Architectures are never compared with a bare `>=`."""

from typing import Literal

from cwlock.binary.facts import Group, Image
from cwlock.target import cuda, gpus
from cwlock.target.cuda import Dotted
from cwlock.target.gpus import Gpu

Outcome = Literal["native", "jit", "ptx-too-new", "zstd-too-new", "missing"]
BEST_FIRST: tuple[Outcome, ...] = ("native", "jit", "ptx-too-new", "zstd-too-new", "missing")


def loads(image: Image, gpu: Gpu, toolkit: Dotted | None) -> bool:
    """Whether the GPU can use this image, given a new enough driver. `toolkit` made the image."""
    if image.sm == gpu.sm:
        return True
    if image.suffix == "a":
        return False
    if image.is_ptx and not image.suffix:
        return image.sm < gpu.sm
    made_for = gpus.table().get(image.sm)
    if gpu.is_isolated(toolkit) or (made_for and made_for.tegra):
        return image.is_ptx and image.sm == gpu.alias
    return image.sm // 10 == gpu.sm // 10 and image.sm < gpu.sm


def outcome(group: Group, gpu: Gpu, driver: int, toolkit: Dotted | None) -> Outcome:
    usable = [image for image in group.images if loads(image, gpu, toolkit)]
    if not usable:
        return "missing"
    if group.zstd and driver < cuda.zstd_driver():
        return "zstd-too-new"
    if not all(image.is_ptx for image in usable):
        return "native"
    too_new = group.ptx_isa and group.ptx_isa > cuda.level_of(driver).ptx
    return "ptx-too-new" if too_new else "jit"


def sibling_images(group: Group, gpu: Gpu) -> list[Image]:
    """The images that would have loaded on this GPU, but for their `a`."""
    return [
        image
        for image in group.images
        if image.suffix == "a" and image.sm // 10 == gpu.sm // 10 and image.sm < gpu.sm
    ]
