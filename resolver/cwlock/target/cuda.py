"""CUDA toolkits, and what each driver can run."""

from collections.abc import Iterable
from typing import NamedTuple

from cwlock.dotted import Dotted
from cwlock.table import Table

_BRANCH_STEP = 5


class Toolkit(NamedTuple):
    """A row of cuda.toml, which describes the fields."""

    cuda: Dotted
    driver: int
    ptx: Dotted
    flavour: bool
    partial: bool = False

    @classmethod
    def read(cls, row: Table) -> "Toolkit":
        row.allow([*cls._fields, "source"])
        cuda, ptx = (row.converted(k, Dotted.parse, row.required(k)) for k in ("cuda", "ptx"))
        if not (driver := row.number("driver")):
            raise row.wrong("driver", "a driver's branch", "driver = 580")
        return cls(cuda, driver, ptx, row.flag("flavour"), row.flag("partial"))


class Toolkits:
    """The known toolkits, oldest first. Of two rows for one release, the later counts."""

    def __init__(self, rows: Iterable[Toolkit], zstd_driver: int) -> None:
        self.all = sorted({kit.cuda: kit for kit in rows}.values())
        self.flavours = [kit.cuda for kit in self.all if kit.flavour and not kit.partial]
        self.zstd_driver = zstd_driver

    def driver_for(self, cuda: Dotted) -> int:
        """The oldest driver branch that has everything in it. Past the table, a lower bound."""
        drivers = (kit.driver for kit in self.all if kit.cuda >= cuda)
        return next(drivers, self.all[-1].driver + _BRANCH_STEP)

    def knows(self, driver: int) -> bool:
        return driver < self.all[-1].driver + _BRANCH_STEP

    def driver_for_ptx(self, isa: Dotted) -> int | None:
        return next((kit.driver for kit in self.all if kit.ptx >= isa), None)

    def level_of(self, driver: int) -> Toolkit:
        """The newest toolkit that this driver branch knows in full."""
        return next((kit for kit in reversed(self.all) if kit.driver <= driver), self.all[0])

    def major_of_ptx(self, isa: Dotted) -> int | None:
        return next((kit.cuda.major for kit in self.all if kit.ptx.major == isa.major), None)

    def flavour_for(self, cuda: Dotted) -> Dotted:
        """The flavour that stands for a release: the nearest of its major, lower if possible."""
        same_major = [flavour for flavour in self.flavours if flavour.major == cuda.major]
        lower = [flavour for flavour in same_major if flavour <= cuda]
        return lower[-1] if lower else next(iter(same_major), cuda)
