"""Which code of an offload bundle an AMD GPU loads."""

from collections import Counter
from collections.abc import Iterable, Sequence

from cwlock import data
from cwlock.binary.facts import Bundle
from cwlock.dotted import Dotted
from cwlock.findings import Verdict
from cwlock.target.amd import AmdGpu

_SPIRV = "amdgcnspirv"


def verdict(targets: Iterable[str], gpu: AmdGpu, rocm: Dotted) -> Verdict:
    """Its own processor, or its generic one, with no feature against its modes; else SPIR-V."""
    is_recent = rocm >= Dotted.parse(data.table("amd").required("generic-from"))
    processors = (gpu.gfx, gpu.generic if is_recent else "")
    parts = [target.split(":") for target in targets]
    if any(name in processors and set(modes) <= set(gpu.modes) for name, *modes in parts):
        return "native"
    return "jit" if is_recent and [_SPIRV] in parts else "missing"


def core(bundles: Sequence[Bundle]) -> list[Bundle]:
    """Good libraries also hold bundles for one GPU alone, which they use only on that one."""
    wide = [bundle for bundle in bundles if len({t.split(":")[0] for t in bundle.targets}) > 1]
    targets = sorted({target for bundle in bundles for target in bundle.targets})
    return wide or [Bundle(tuple(targets), 1)]


def tally(bundles: Iterable[Bundle], gpu: AmdGpu, rocm: Dotted) -> tuple[Verdict, int]:
    """The verdict of the majority, and how many do not load."""
    counts: Counter[Verdict] = Counter()
    for bundle in bundles:
        counts[verdict(bundle.targets, gpu, rocm)] += bundle.containers
    if 2 * counts["missing"] >= counts.total():
        return "missing", counts["missing"]
    return "native" if 2 * counts["native"] > counts.total() else "jit", counts["missing"]
