import struct

import pytest

from cwlock.binary.fatbin import MAGIC
from cwlock.errors import MalformedError
from support.native import KERNELS, compiled, container, fatbin, library
from support.scanning import file_facts, groups

SINGLE = sorted(path.stem for path in KERNELS.glob("[sc]*_*.fatbin"))


def only_group(content):
    ((group,),) = (library.groups for library in file_facts(content).libraries)
    return group


@pytest.mark.parametrize("name", SINGLE)
def test_reads_the_target_that_nvcc_was_given(name):
    target, _, variant = name.partition(".")
    group = only_group(compiled(name))
    assert [str(image) for image in group.images] == [target]
    assert group.zstd == (variant == "zstd")
    assert (group.ptx_isa is not None) == target.startswith("compute_")


@pytest.mark.parametrize(
    ("name", "targets", "isa", "zstd"),
    [
        ("multi-lz4", "sm_75 sm_80 sm_90a compute_80", "8.7", False),
        ("multi-zstd", "sm_80 sm_90 sm_100f sm_120a compute_120", "9.0", True),
        ("multi-shorthand", "sm_120a compute_120 compute_120a", "9.0", True),
    ],
)
def test_reads_every_image_of_a_container(name, targets, isa, zstd):
    group = only_group(compiled(name))
    assert (" ".join(map(str, group.images)), str(group.ptx_isa)) == (targets, isa)
    assert group.zstd == zstd


def test_lto_code_is_not_loadable_code():
    assert not file_facts(compiled("lto_80")).has_kernels
    assert groups(file_facts(fatbin("lto_80 sm_90"))) == {"sm_90": 1}


def test_alike_containers_are_counted_whatever_their_order():
    content = library("sm_80 sm_90", "sm_90a", "sm_90 sm_80")
    assert groups(file_facts(content)) == {"sm_80 sm_90": 2, "sm_90a": 1}


def test_the_magic_number_alone_is_no_container():
    content = library(MAGIC + bytes(100), MAGIC * 3, "sm_80", MAGIC)
    assert groups(file_facts(content)) == {"sm_80": 1}


def test_a_payload_is_not_searched():
    inner = fatbin("sm_90")
    header = bytearray(fatbin("sm_80")[16:80])
    struct.pack_into("<IQ", header, 4, 64, len(inner))
    assert groups(file_facts(container(bytes(header) + inner))) == {"sm_80": 1}


def test_a_container_is_found_wherever_a_chunk_ends():
    # The first 4,096 bytes are always joined, so the container must start beyond them.
    content = library(b"P" * 4200, "compute_80 compute_90a", "compute_75")
    start = content.index(MAGIC)
    for chunk in [1, 2, 3, 7, *range(start - 2, start + 70)]:
        found = groups(file_facts(content, chunk))
        assert found == {"compute_80 compute_90a": 1, "compute_75": 1}, chunk


SECOND = len(compiled("sm_80"))


@pytest.mark.parametrize(
    ("offset", "form", "value", "message"),
    [
        (8, "<Q", 1 << 62, "a fatbin claims to be larger than the file that holds it"),
        (8, "<Q", 100, "a fatbin entry does not fit its container"),
        (16 + 8, "<Q", (1 << 64) - 1, "a fatbin entry does not fit its container"),
        (SECOND + 4, "<12s", b"", "a fatbin entry does not fit its container"),
        (SECOND + 28, "<I", 1 << 31, "a fatbin entry names an impossible architecture"),
    ],
)
def test_lying_headers_are_refused(offset, form, value, message):
    content = bytearray(fatbin("sm_80 sm_90"))
    struct.pack_into(form, content, offset, value)
    with pytest.raises(MalformedError) as caught:
        file_facts(library(bytes(content)))
    assert caught.value.message == f"pkg/_C.so: {message}"
