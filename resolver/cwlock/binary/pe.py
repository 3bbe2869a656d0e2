"""The import table of a 64-bit Windows DLL, read without seeking."""

import struct

from cwlock.binary.excerpts import Excerpts, Linkage, string_at
from cwlock.binary.signatures import in_bytes

MAGIC = b"MZ"

# Linkers keep the names of imports beside the directory that points to them.
_REACH = 4 << 20
_MAX_IMPORTS = 1024


class Pe:
    """Reads a DLL's linkage from the parts of it that `excerpts` keeps."""

    def __init__(self, head: bytes) -> None:
        self._directory, self._shift = _import_directory(head) or (0, 0)
        self._start = max(self._directory - _REACH, 0)
        self.excerpts = Excerpts(
            [(self._start, self._directory + _REACH)] if self._directory else []
        )

    def linkage(self) -> Linkage:
        """Call it once the whole file has passed through `excerpts`."""
        table = self.excerpts.at(self._directory, 20 * _MAX_IMPORTS)
        needs = []
        for (name,) in struct.iter_unpack("<12xI4x", table[: len(table) // 20 * 20]):
            if not name:
                break
            needs.append(string_at(self.excerpts.at(name + self._shift, 256), 0))
        abi = ""
        if any(map(in_bytes("pe-libraries").match, needs)):
            names = self.excerpts.at(self._directory, _REACH)
            if in_bytes("pe-cxx").search(names):
                abi = "c++"
            elif in_bytes("pe-stable").search(names):
                abi = "stable"
        return Linkage(tuple(name.decode("ascii", "replace") for name in needs), abi)


def _import_directory(head: bytes) -> tuple[int, int] | None:
    """Its offset in the file, and what turns an address in its section into an offset."""
    try:
        (start,) = struct.unpack_from("<I", head, 0x3C)
        signature, sections, optional_size, magic = struct.unpack_from("<4s2xH12xH2xH", head, start)
        if signature != b"PE\0\0" or magic != 0x20B:
            return None
        (imports,) = struct.unpack_from("<I", head, start + 24 + 120)
        for number in range(sections):
            row = start + 24 + optional_size + 40 * number
            address, size, offset = struct.unpack_from("<12xIII", head, row)
            if address <= imports < address + size:
                return imports + offset - address, offset - address
    except struct.error:
        pass
    return None
