"""Intel's GPUs."""

from typing import NamedTuple

from cwlock.table import Table


class IntelGpu(NamedTuple):
    """A row of intel.toml, which describes the fields."""

    name: str
    architecture: str
    served_by: tuple[str, ...]
    products: tuple[str, ...]

    @classmethod
    def read(cls, row: Table) -> "IntelGpu":
        row.allow([*(field.replace("_", "-") for field in cls._fields), "source"])
        lists = row.texts("served-by"), row.texts("products")
        return cls(row.required("name"), row.text("architecture"), *lists)
