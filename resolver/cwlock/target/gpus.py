"""The GPU table."""

import functools
import re
from typing import NamedTuple

from cwlock import data
from cwlock.errors import InputError
from cwlock.target.cuda import Dotted


class Gpu(NamedTuple):
    """A row of gpus.toml, which describes the fields."""

    sm: int
    architecture: str
    first: Dotted
    last: Dotted | None
    products: tuple[str, ...]
    arm_products: tuple[str, ...]
    arm_only: bool
    tegra: bool
    shares_from: Dotted | None
    separate_stack: bool
    alias: int | None
    features: frozenset[str]

    def compiled_by(self, toolkit: Dotted) -> bool:
        return self.first <= toolkit and (self.last is None or toolkit <= self.last)

    def is_isolated(self, toolkit: Dotted | None) -> bool:
        """Whether code from this toolkit must have been made for exactly this SM."""
        return self.tegra and not (self.shares_from and toolkit and toolkit >= self.shares_from)


@functools.cache
def table() -> dict[int, Gpu]:
    source = data.table("gpus")
    return {
        row["sm"]: Gpu(
            sm=row["sm"],
            architecture=row["architecture"],
            first=Dotted.parse(row["first"]),
            last=Dotted.parse(row["last"]) if "last" in row else None,
            products=tuple(row["products"]),
            arm_products=tuple(row.get("arm-products", ())),
            arm_only=row.get("arm-only", False),
            tegra=row.get("tegra", False),
            shares_from=Dotted.parse(row["shares-from"]) if "shares-from" in row else None,
            separate_stack=row.get("separate-stack", False),
            alias=row.get("alias"),
            features=frozenset(k for k, v in source["feature"].items() if row["sm"] in v["sms"]),
        )
        for row in source["gpu"]
    }


def feature_titles() -> dict[str, str]:
    return {key: row["title"] for key, row in data.table("gpus")["feature"].items()}


def label(sms: tuple[int, ...] | list[int]) -> str:
    return ", ".join(f"sm_{sm}" for sm in sms)


def parse_sms(text: str) -> list[int]:
    """`121`, `12.1`, `sm_121`, `sm_90a`, or several of them."""
    sms = []
    for word in re.split(r"[,;\s]+", text.strip().lower()):
        match = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)[af]?", word)
        if not match or int(match[1] + match[2]) not in table():
            raise InputError(
                f"{word!r} is not a compute capability that cwlock knows",
                "write it as 121, 12.1 or sm_121; `cwlock gpus` lists them",
            )
        sms.append(int(match[1] + match[2]))
    return sms


def slug(product: str) -> str:
    return "-".join(_words(product))


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(rtx|gtx|pro)(?=\d|pro|a\d)|(?<=\d)(?=ti|super|ada)", r"\1 ", name.lower())
    return [w for w in re.findall(r"[a-z0-9]+", spaced) if w not in ("nvidia", "geforce", "tesla")]


def find_product(name: str) -> tuple[Gpu, bool]:
    """The GPU in a product name such as `NVIDIA H100 PCIe`, and whether it implies Arm."""
    known = {
        slug(product): (gpu, gpu.arm_only or product in gpu.arm_products)
        for gpu in table().values()
        for product in gpu.products + gpu.arm_products
    }
    words = _words(name)
    for length in range(len(words), 0, -1):
        key = "-".join(words[:length])
        found = known.get(key) or known.get(f"rtx-{key}") or known.get(f"gtx-{key}")
        if found:
            return found
    import difflib

    close = difflib.get_close_matches(slug(name), known, n=1)
    guess = f"did you mean {close[0]}? " if close else ""
    raise InputError(f"unknown GPU {name!r}", f"{guess}`cwlock gpus` lists names; --sm also works")
