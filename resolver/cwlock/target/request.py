"""From the options that a person gave to the targets that they could mean."""

import re
import sys
from collections.abc import Mapping

from cwlock.errors import InputError
from cwlock.target import cuda, gpus, platforms
from cwlock.target.cuda import Dotted
from cwlock.target.model import Target

KEYS = ("cuda", "sm", "gpu", "driver", "platform", "glibc", "python")
_DEFAULT_GLIBC = Dotted(2, 35)


def parse_cuda(text: str) -> Dotted:
    known = [kit.cuda for kit in cuda.toolkits()]
    try:
        release = cuda.from_tag(text.lower()) or Dotted.parse(text)
    except ValueError:
        release = None
    # 12.7 never shipped as a toolkit, but nvidia-smi shows it; newer minors will come.
    if release is None or not known[0].major <= release.major <= known[-1].major:
        raise InputError(
            f"{text!r} is not a CUDA release that cwlock knows",
            f"give one from {known[0]} to {known[-1]}, as in --cuda 12.8",
        )
    return release


def _parse_driver(text: str) -> int:
    match = re.fullmatch(r"[rR]?(\d{3})(\.\d+)*", text)
    if not match or int(match[1]) < cuda.toolkits()[0].driver:
        raise InputError(
            f"{text!r} is not a driver version from {cuda.toolkits()[0].driver} on",
            "give the one that nvidia-smi shows, as in --driver 580 or --driver 580.65.06",
        )
    return int(match[1])


def _parse_python(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"3\.([89]|[1-9]\d)(\.\d{1,3})?", text):
        raise InputError(
            f"{text!r} is not a Python version from 3.8 on",
            'write it as in --python 3.12; in TOML, with quotes: "3.10"',
        )
    return tuple(map(int, text.split(".")))


def _parse_glibc(text: str) -> Dotted:
    if not re.fullmatch(r"2\.[1-9]\d", text):
        raise InputError(f"{text!r} is not a glibc version", "write it as in --glibc 2.35")
    return Dotted.parse(text)


def _named_gpus(options: Mapping[str, str]) -> tuple[list[int], bool]:
    """The SMs that are named, and whether a product's name implies an Arm machine."""
    sms = gpus.parse_sms(options["sm"]) if "sm" in options else []
    names = [name for name in options.get("gpu", "").split(",") if name and name != "auto"]
    products = [gpus.find_product(name) for name in names]
    return sms + [gpu.sm for gpu, _ in products], any(arm for _, arm in products)


def names_gpu(options: Mapping[str, str]) -> bool:
    return "sm" in options or "gpu" in options


def meaning(options: Mapping[str, str]) -> dict[str, str]:
    """The options in one spelling, without looking at this machine."""
    result = {key: options[key] for key in ("python", "glibc") if key in options}
    sms, arm = _named_gpus(options)
    if sms:
        result["sm"] = ",".join(map(str, sorted(set(sms))))
    if "auto" in options.get("gpu", "").split(","):
        result["gpu"] = "auto"
    if "platform" in options:
        result["platform"] = platforms.parse_platform(options["platform"]).name
    elif arm:
        result["platform"] = platforms.LINUX_ARM.name
    if "cuda" in options:
        result["cuda"] = str(parse_cuda(options["cuda"]))
    if "driver" in options:
        result["driver"] = str(_parse_driver(options["driver"]))
    return result


def settle(options: Mapping[str, str]) -> dict[str, str]:
    """Fill in from this machine all but the CUDA release and an unknown driver."""
    from cwlock.target import detect

    result = meaning(options)
    glibc = detect.host_glibc()
    if result.pop("gpu", None) or "sm" not in result:
        local = detect.local_gpus()
        named = gpus.parse_sms(result["sm"]) if "sm" in result else []
        result["sm"] = ",".join(map(str, sorted({*local.sms, *named})))
        result.setdefault("driver", str(local.driver))
    result.setdefault("platform", detect.host_platform().name)
    result.setdefault("glibc", str(min(glibc or _DEFAULT_GLIBC, _DEFAULT_GLIBC)))
    result.setdefault("python", f"{sys.version_info[0]}.{sys.version_info[1]}")
    return result


def with_cuda(settled: Mapping[str, str], release: Dotted) -> Target:
    """The target for one CUDA release."""
    chosen = set()
    for sm in gpus.parse_sms(settled["sm"]):
        gpu = gpus.table()[sm]
        if gpu.alias and not gpu.compiled_by(release):
            renamed = gpus.table()[gpu.alias]
            gpu = renamed if renamed.compiled_by(release) else gpu
        chosen.add(gpu)
    if "driver" in settled:
        driver = int(settled["driver"])
    else:
        driver = cuda.driver_for(max(release, *(gpu.first for gpu in chosen)))
    return Target(
        tuple(sorted(gpu.sm for gpu in chosen)),
        release,
        driver,
        platforms.parse_platform(settled["platform"]),
        _parse_glibc(settled["glibc"]),
        _parse_python(settled["python"]),
    )


def flavour_targets(settled: Mapping[str, str]) -> list[Target]:
    """A target for each torch flavour that the driver and the GPUs allow, newest first."""
    targets = [with_cuda(settled, flavour) for flavour in reversed(cuda.flavours())]
    return [
        target
        for target in targets
        if target.cuda.major <= target.driver_level.cuda.major
        and all(_reaches(target.cuda, gpu) for gpu in target.gpus)
    ]


def _reaches(toolkit: Dotted, gpu: gpus.Gpu) -> bool:
    """Whether a toolkit can make machine code that this GPU loads."""
    if gpu.last and toolkit > gpu.last:
        return False
    base = gpu if gpu.tegra else gpus.table()[gpu.sm // 10 * 10]
    return base.first <= toolkit


def possible_targets(settled: Mapping[str, str]) -> list[Target]:
    """One target when the CUDA release is named; otherwise those to choose from."""
    if "cuda" in settled:
        return [with_cuda(settled, parse_cuda(settled["cuda"]))]
    targets = flavour_targets(settled)
    if not targets:
        raise InputError(
            f"no CUDA release serves sm {settled['sm']} together"
            + (f" on driver {settled['driver']}" if "driver" in settled else ""),
            "lock each GPU as a target of its own, or name a newer driver",
        )
    return targets


def for_files(platform: str, python: str = "3.12") -> Target:
    """A target that serves only to pick files and evaluate markers: its GPU plays no part."""
    options = {"sm": "90", "platform": platform, "python": python, "glibc": str(_DEFAULT_GLIBC)}
    return possible_targets(options)[0]
