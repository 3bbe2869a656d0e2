"""CUDA toolkits, and what each driver can run."""

import functools
import re
from typing import NamedTuple

from cwlock import data


class Dotted(NamedTuple):
    """A major.minor number: a CUDA release, a PTX ISA or a glibc."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> "Dotted":
        match = re.fullmatch(r"(\d{1,4})\.(\d{1,4})(\.\d+)*", text)
        if not match:
            raise ValueError(f"{text!r} is not of the form 12.8")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Toolkit(NamedTuple):
    cuda: Dotted
    driver: int
    ptx: Dotted
    torch: bool


@functools.cache
def toolkits() -> tuple[Toolkit, ...]:
    """Oldest first."""
    return tuple(
        Toolkit(Dotted.parse(row["cuda"]), row["driver"], Dotted.parse(row["ptx"]), "torch" in row)
        for row in data.table("cuda")["release"]
    )


def tag(cuda: Dotted) -> str:
    """12.8 as `cu128`."""
    return f"cu{cuda.major}{cuda.minor}"


def from_tag(text: str) -> Dotted | None:
    """The release in `cu128`, `pt23cu121`, `g71df063c4.cu129` or `cu.12.8.torch.2.11`."""
    match = re.search(r"cu(?:da)?\.?(1\d|9)\.?(\d)(?!\d)", text)
    return Dotted(int(match[1]), int(match[2])) if match else None


def driver_for(cuda: Dotted) -> int:
    """The oldest driver branch that has everything in this release."""
    return next((kit for kit in toolkits() if kit.cuda >= cuda), toolkits()[-1]).driver


def driver_for_ptx(isa: Dotted) -> int | None:
    return next((kit.driver for kit in toolkits() if kit.ptx >= isa), None)


@functools.cache
def level_of(driver: int) -> Toolkit:
    """The newest toolkit that this driver branch knows in full."""
    return next((kit for kit in reversed(toolkits()) if kit.driver <= driver), toolkits()[0])


def major_of_ptx(isa: Dotted) -> int | None:
    return next((kit.cuda.major for kit in toolkits() if kit.ptx.major == isa.major), None)


def zstd_driver() -> int:
    return int(data.table("cuda")["zstd-driver"])


def flavours() -> list[Dotted]:
    """The releases that PyTorch has built for, oldest first."""
    return [kit.cuda for kit in toolkits() if kit.torch]


@functools.cache
def flavour_for(cuda: Dotted) -> Dotted:
    """The torch build that stands for a release: the nearest of its major, lower if possible."""
    same_major = [flavour for flavour in flavours() if flavour.major == cuda.major]
    lower = [flavour for flavour in same_major if flavour <= cuda]
    return lower[-1] if lower else next(iter(same_major), cuda)
