"""Small native files that hold real GPU code: fatbins, ELF libraries and DLLs."""

import functools
import re
import struct
from pathlib import Path

KERNELS = Path(__file__).parent.parent / "kernels"

_SYMBOLS = {
    "": [],
    "stable": ["aoti_torch_get_data_ptr"],
    "c++": ["_ZN2at4cuda20getCurrentCUDAStreamEa"],
}
# c10::detail::torchCheckFail, which takes a std::string.
_CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_j"
_STRING_SYMBOLS = {
    None: [],
    True: [_CHECK_FAIL + "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"],
    False: [_CHECK_FAIL + "RKSs"],
}
_DLL_SYMBOLS = {**_SYMBOLS, "c++": ["?getCurrentCUDAStream@cuda@c10@@YA?AVCUDAStream@12@C@Z"]}


@functools.cache
def compiled(name):
    """One of nvcc's outputs, untouched."""
    return (KERNELS / f"{name}.fatbin").read_bytes()


def container(entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def fatbin(targets, ptx="8.7", zstd=False):
    """One kernel group, as in `fatbin("sm_80 sm_90a compute_80")`, joined from nvcc's entries.

    PTX is relabelled as ISA `ptx`; None keeps the compiler's own. A target that has no zstd output
    in tests/kernels gets only the flag, which serves a scanner and would not serve a driver.
    """
    return container(b"".join(_entry(target, ptx, zstd) for target in targets.split()))


def _entry(target, ptx, zstd):
    variants = [f"{target}.zstd"] if zstd else []
    variants += [f"{target}.cuda13"] if ptx and ptx.startswith("9.") else []
    name = next((name for name in variants if (KERNELS / f"{name}.fatbin").exists()), target)
    entry = bytearray(compiled(name)[16:])
    if zstd:
        entry[41] |= 0x80
    if ptx and target.startswith("compute_"):
        major, minor = map(int, ptx.split("."))
        struct.pack_into("<HH", entry, 24, minor, major)
        if len(ptx) == 3:
            return re.sub(rb"\.version \d\.\d", f".version {ptx}".encode(), entry)
    return bytes(entry)


def _kernels(groups):
    return b"".join(fatbin(group) if isinstance(group, str) else group for group in groups)


def _padded(content, unit):
    return content + bytes(-len(content) % unit)


class _Strings(bytearray):
    def add(self, text):
        offset = len(self)
        self.extend(text.encode() + b"\0")
        return offset


def library(
    *groups,
    needs=("libcudart.so.12",),
    abi="c++",
    cxx11=None,
    glibc=None,
    imports=(),
    exports=(),
    text=(),
    runpath=None,
    executable_stack=False,
):
    """An ELF shared object. Each group is a string of targets, or bytes from `fatbin`.

    `abi` is how it calls torch: "c++", "stable", or "" for not at all. `glibc` is like "2.34".
    `imports` and `exports` are more symbols, and `text` is strings that it holds.
    """
    names = _SYMBOLS[abi] + (_STRING_SYMBOLS[cxx11] if abi == "c++" else []) + list(imports)
    strings = _Strings(b"\0")
    tags = [(1, strings.add(name)) for name in needs]
    symbols = bytes(24) + b"".join(struct.pack("<IB19x", strings.add(name), 0x12) for name in names)
    symbols += b"".join(struct.pack("<IBxH16x", strings.add(name), 0x12, 1) for name in exports)
    if runpath:
        tags.append((29, strings.add(runpath)))
    for each in text:
        strings.add(each)
    versions = b""
    if glibc:
        libc, version = strings.add("libc.so.6"), strings.add(f"GLIBC_{glibc}")
        versions = struct.pack("<HHIIIIHHII", 1, 1, libc, 16, 0, 0, 0, 2, version, 0)
        tags.append((1, libc))
    count = len(names) + len(exports) + 1
    hashes = struct.pack("<II", 1, count) + bytes(4 + 4 * count)

    segments = 3 if executable_stack else 2
    body, start = b"", 64 + segments * 56
    for tag, table in ((4, hashes), (6, symbols), (5, strings), (0x6FFFFFFE, versions)):
        if table:
            tags.append((tag, start + len(body)))
            body += _padded(table, 8)
    tags += [(10, len(strings)), (11, 24), *([(0x6FFFFFFF, 1)] if glibc else []), (0, 0)]
    body = _padded(body + _kernels(groups), 8)
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags)
    at = start + len(body)
    size = at + len(dynamic)
    header = struct.pack(
        "<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, 62, 1, 0, 64, 0, 0, 64, 56, segments, 64, 0, 0
    )
    load = struct.pack("<II6Q", 1, 6, 0, 0, 0, size, size, 4096)
    pointer = struct.pack("<II6Q", 2, 6, at, at, at, len(dynamic), len(dynamic), 8)
    stack = struct.pack("<II48x", 0x6474E551, 7) if executable_stack else b""
    return header + load + pointer + stack + body + dynamic


def for_arm(content):
    """A file from `library` as it would be for aarch64. Any other file stays as it is."""
    if content.startswith(b"\x7fELF") and content[18:20] == struct.pack("<H", 62):
        return content[:18] + struct.pack("<H", 183) + content[20:]
    return content


def dll(*groups, needs=("cudart64_12.dll",), abi="c++", exports=()):
    """A 64-bit PE file. With an `abi` it imports from c10.dll too."""
    imports = {name: ["entry"] for name in needs}
    if abi:
        imports["c10.dll"] = _DLL_SYMBOLS[abi]
    address = 0x1000
    base = address + 20 * (len(imports) + 1)
    directory = tables = b""
    for name, symbols in imports.items():
        lookup = base + len(tables)
        hint = lookup + 16
        entry = _padded(b"\0\0" + symbols[0].encode() + b"\0", 2)
        directory += struct.pack("<5I", lookup, 0, 0, hint + len(entry), lookup)
        tables += _padded(struct.pack("<QQ", hint, 0) + entry + name.encode() + b"\0", 8)
    section = _padded(directory + bytes(20) + tables, 8)
    exported, names = address + len(section), _Strings()
    first = exported + 40 + 4 * len(exports)
    pointers = b"".join(struct.pack("<I", first + names.add(name)) for name in exports)
    table = struct.pack("<24xI4xI4x", len(exports), exported + 40) + pointers + names
    section = _padded(_padded(section + table * bool(exports), 8) + _kernels(groups), 512)

    optional = bytearray(240)
    struct.pack_into("<H22xQII", optional, 0, 0x20B, 0x180000000, 0x1000, 512)
    struct.pack_into("<II", optional, 56, address + len(_padded(section, 0x1000)), 512)
    struct.pack_into("<I8xII", optional, 108, 16, address, len(directory) + 20)
    if exports:
        struct.pack_into("<II", optional, 112, exported, len(table))
    head = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", 0x8664, 1, len(optional), 0x2022)
    row = struct.pack("<8s4I12xI", b".rdata", len(section), address, len(section), 512, 0x40000040)
    return _padded(head + optional + row, 512) + section
