"""Stand-ins for ROCm's and oneAPI's builds, around the bundles that clang compiled."""

import gzip
import struct
from pathlib import Path

from support.native import library
from support.wheels import NATIVE_TAG, wheel

BUNDLES = Path(__file__).parent.parent / "bundles"
MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def compiled(name):
    """One of clang's outputs, untouched."""
    return gzip.decompress((BUNDLES / f"{name}.gz").read_bytes())


def bundle(targets):
    """A plain bundle whose table names these, each with the same code object."""
    ids = [b"hipv4-amdgcn-amd-amdhsa--" + target.encode() for target in targets.split()]
    code, start = compiled("gfx942.co"), len(MAGIC) + 8 + sum(24 + len(each) for each in ids)
    rows = (struct.pack("<QQQ", start, len(code), len(each)) + each for each in ids)
    return MAGIC + struct.pack("<Q", len(ids)) + b"".join(rows) + code


def hip(*targets, runtime=7, abi=""):
    needs = [f"libamdhip64.so.{runtime}", *(["libtorch_hip.so"] if abi else [])]
    return library(*map(bundle, targets), needs=needs, abi=abi)


def sycl(runtime=8, targets=("spir64_gen", "spir64")):
    names = (MAGIC + f"sycl-{target}\0".encode() for target in targets)
    return library(*names, needs=[f"libsycl.so.{runtime}"], abi="")


def holding(name, version, content, requires=()):
    return wheel(name, version, requires, {f"{name}/_C.so": content}, NATIVE_TAG)
