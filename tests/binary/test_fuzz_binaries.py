"""Seeded mutations of sound files. A reader gives storable facts or raises MalformedError.

CWLOCK_FUZZ_ROUNDS makes a longer run.
"""

import json
import os
import random
import zipfile
from unittest import mock

import pytest

from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts
from cwlock.binary.wheel import build_record, may_hold_native_code, scan
from cwlock.errors import MalformedError
from support.bundles import bundle, compiled
from support.scanning import Bytes, file_facts
from support.wheels import dll, fatbin, library, zipped

ROUNDS = int(os.environ.get("CWLOCK_FUZZ_ROUNDS", "1500"))
EDGES = [0, 1, 47, 48, 0x7F, 0xFF, 0xFFFF, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]
FILES = {"p/_C.so": library("compute_80"), "p/version.py": "cuda = '12.8'\n", "p/é": ""}


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(8):
            case 0:
                del data[at : at + rng.choice([1, 8, 10_000])]
            case 1:
                data[at:at] = data[rng.randrange(at + 1) : at]
            case 2 | 3 | 4:
                data[at : at + 1] = rng.randbytes(1)
            case _:
                width = rng.choice([2, 4, 8])
                data[at : at + width] = rng.choice(EDGES).to_bytes(8, "little")[:width]
    return bytes(data)


def read_zip(content, chunk):
    archive = Archive(Bytes(content, chunk))
    may_hold_native_code(archive)
    build_record(archive)
    return scan(archive)[0]


def zip64():
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 10):
        return zipped(FILES)


SEEDS = {
    "zip": (zipped(FILES), read_zip),
    "stored-zip": (zipped(FILES, zipfile.ZIP_STORED), read_zip),
    "zip64": (zip64(), read_zip),
    "elf": (library("compute_80", cxx11=True, glibc="2.34"), file_facts),
    "pe": (dll("compute_80"), file_facts),
    "fatbin": (fatbin("compute_80 compute_90a") + fatbin("sm_80", zstd=True), file_facts),
    "bundle": (bundle("gfx90a:xnack+ gfx942 gfx1100 gfx1201 gfx950"), file_facts),
    "ccob1": (compiled("ccob1.co"), file_facts),
    "ccob3": (compiled("ccob3.so"), file_facts),
}


@pytest.mark.parametrize("kind", SEEDS)
def test_only_malformed_error_escapes(kind):
    content, read = SEEDS[kind]
    accepted = 0
    for number in range(ROUNDS):
        rng = random.Random(f"{kind} {number}")
        try:
            facts = read(mutated(content, rng), rng.choice([97, 1 << 20]))
        except MalformedError:
            continue
        except Exception as error:
            error.add_note(f"in round {number}")
            raise
        assert Facts.from_json(json.loads(json.dumps(facts.to_json()))) == facts, number
        accepted += 1
    assert 0 < accepted < ROUNDS
