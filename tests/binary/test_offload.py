"""The scanner on the offload bundles of tests/bundles, which clang compiled."""

import json
import struct
import zlib

import pytest

from cwlock.binary.facts import Facts
from cwlock.errors import MalformedError
from support.bundles import MAGIC, bundle, compiled, sycl
from support.scanning import file_facts
from support.wheels import fatbin, library

TWO = ("gfx1100", "gfx942")


def bundles(content, chunk=1 << 20):
    facts = file_facts(content, chunk)
    assert Facts.from_json(json.loads(json.dumps(facts.to_json()))) == facts
    return [tuple(each) for library in facts.libraries for each in library.bundles]


def with_zlib(version, plain):
    """LLVM's packages come with zstd, and then never write zlib."""
    stream = zlib.compress(plain)
    sizes = {1: ("I", ()), 2: ("II", (24 + len(stream),)), 3: ("QQ", (32 + len(stream),))}
    layout, total = sizes[version]
    return b"CCOB" + struct.pack(f"<HH{layout}8x", version, 0, *total, len(plain)) + stream


@pytest.mark.parametrize("chunk", [7, 1 << 20])
@pytest.mark.parametrize("name", ["plain.so", "ccob2.so", "ccob3.so", "plain.dll", "ccob3.dll"])
def test_each_container(name, chunk):
    assert bundles(compiled(name), chunk) == [(TWO, 1)]


def test_the_fixtures_are_of_the_versions_that_they_are_named_for():
    for version, name in enumerate(("ccob1.co", "ccob2.so", "ccob3.so"), 1):
        assert b"CCOB" + struct.pack("<HH", version, 1) in compiled(name)


def test_every_version_and_method_beside_a_fatbin_in_one_library():
    packed = [with_zlib(version, bundle("gfx90a gfx950")) for version in (1, 2, 3)]
    content = library(compiled("ccob1.co"), *packed, fatbin("sm_80"), bundle("gfx942 gfx1100"))
    assert bundles(content, 97) == [(TWO, 2), (("gfx90a", "gfx950"), 3)]
    assert file_facts(content).has_kernels


def test_features_generic_targets_and_spirv():
    assert [bundles(compiled(f"{name}.so"))[0][0] for name in ("features", "generic", "spirv")] == [
        ("gfx90a:xnack+", "gfx942:sramecc+:xnack-", "gfx950:sramecc-"),
        ("gfx11-generic", "gfx9-4-generic"),
        ("amdgcnspirv", "gfx942"),
    ]


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("gfx942.co", ["gfx942"]),
        ("gfx90a-xnack-on.co", ["gfx90a:xnack+"]),
        ("gfx11-generic.co", ["gfx11-generic"]),
        ("ccob1.co", TWO),
    ],
)
def test_loose_code_objects(name, targets):
    facts = file_facts(compiled(name), path="pkg/any.name")
    assert (facts.libraries, facts.loose) == ((), tuple((target, 1) for target in targets))


def test_a_pack_of_split_kernels_goes_by_its_name():
    facts = file_facts(b"KPAK" + bytes(60), path="torch/.kpack/torch_gfx1151.kpack")
    assert facts.loose == (("gfx1151", 1),)


def test_the_magic_alone_is_no_bundle():
    assert bundles(library(MAGIC + b"\0text", b"CCOB\2\0\1\0" + bytes(40), MAGIC, b"CCOB")) == []
    assert bundles(sycl()) == [(("spir64",), 1), (("spir64_gen",), 1)]


def test_damage_is_named():
    packed = with_zlib(3, bundle("gfx942"))
    for content, cause in (
        (bundle("gfx942")[:200], "larger than the file"),
        (packed[:60], "does not fit"),
        (packed[:34] + bytes(range(255, 0, -1)) * 20, "is damaged"),
        (with_zlib(2, bytes(50_000_000)), "no table of targets"),
    ):
        with pytest.raises(MalformedError, match=cause):
            file_facts(content)
