import shutil
import struct
import subprocess
import sys

import pytest

from cwlock.binary.symbols import Exports
from support.native import KERNELS, dll, library
from support.scanning import file_facts, groups

CXX11 = "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcEE"


def only(content, chunk=1 << 20):
    (found,) = file_facts(content, chunk).libraries
    return found


@pytest.mark.parametrize("make", [library, dll])
@pytest.mark.parametrize("abi", ["c++", "stable", ""])
def test_torch_abi(make, abi):
    assert only(make("sm_80", abi=abi)).abi == abi


@pytest.mark.parametrize("cxx11", [True, False, None])
def test_string_abi(cxx11):
    assert only(library(cxx11=cxx11)).cxx11 is cxx11


def test_only_gpu_libraries_are_kept_as_needs():
    needs = ["libm.so.6", "libcublas.so.13", "libcurl.so.4", "libtorch.so", "libcuda.so\n"]
    found = only(library(needs=needs, glibc="2.34"))
    assert (found.needs, str(found.glibc)) == (("libcublas.so.13", "libtorch.so"), "2.34")
    assert only(dll(needs=["KERNEL32.dll", "nvcuda.dll"], abi="")).needs == ("nvcuda.dll",)


def test_a_library_with_nothing_of_a_gpu_is_left_out():
    assert file_facts(library(needs=["libm.so.6"], abi="")).libraries == ()


@pytest.mark.parametrize("make", [library, dll])
@pytest.mark.parametrize("chunk", [1, 13, 4096, 4097])
def test_chunks_do_not_matter(make, chunk):
    content = make("sm_80 sm_120a", "compute_90")
    assert only(content, chunk) == only(content)


def test_kernels_are_found_in_an_elf_of_another_class():
    content = bytearray(library("sm_80"))
    content[4] = 1
    assert groups(file_facts(bytes(content))) == {"sm_80": 1}


def test_tables_that_patchelf_moved_to_the_end_are_read():
    small = library("sm_80", cxx11=True)
    far = 32 << 20
    dynamic, size = struct.unpack_from("<8xQ16xQ", small, 64 + 56)
    moved = bytearray(small[:dynamic])
    for tag, value in struct.iter_unpack("<QQ", small[dynamic:]):
        moved += struct.pack("<QQ", tag, value + 2 * far if tag in (4, 5, 6) else value)
    moved = moved.replace(b"\x50\xed\x55\xba", bytes(4))
    head = bytearray(small[:64])
    head += struct.pack("<II6Q", 1, 6, far, 2 * far, 0, len(moved), len(moved), 4096)
    head += struct.pack("<II6Q", 2, 6, far + dynamic, 2 * far + dynamic, 0, size, size, 8)
    content = (head + (KERNELS / "sm_80.fatbin").read_bytes()).ljust(far, b"\0") + moved
    assert only(bytes(content)) == only(small)


@pytest.mark.parametrize("chunk", [4099, 1 << 20])
@pytest.mark.parametrize("far", [0, 30 << 20])
def test_program_headers_that_bolt_moved_behind_the_dynamic_section_are_read(chunk, far):
    small = library("sm_80", cxx11=True)
    dynamic, size = struct.unpack_from("<8xQ16xQ", small, 64 + 56)
    content = bytearray(small[:dynamic] + bytes(far) + small[dynamic:] + bytes(2 << 20))
    struct.pack_into("<Q", content, 32, len(content))
    content += small[64 : 64 + 56] + struct.pack("<II6Q", 2, 6, dynamic + far, 0, 0, size, size, 8)
    assert only(bytes(content), chunk) == only(small)


def test_a_dynamic_section_that_cannot_be_read_is_not_taken_for_an_empty_one():
    content = bytearray(library("sm_80"))
    struct.pack_into("<Q", content, 64 + 56 + 8, 1 << 40)
    assert only(bytes(content)).cut


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize(
    ("declaration", "abi", "cxx11"),
    [
        (f"void {CXX11}(void); void use(void) {{ {CXX11}(); }}", "c++", True),
        ("void aoti_torch_zero_(void); void use(void) { aoti_torch_zero_(); }", "stable", None),
        (f"void {CXX11}(void) {{}}", "", None),
    ],
    ids=["c++", "stable", "defined-here"],
)
def test_a_library_from_a_real_linker(tmp_path, hash_style, declaration, abi, cxx11):
    shutil.copy(KERNELS / "multi-lz4.fatbin", tmp_path)
    (tmp_path / "empty.c").write_text("int nothing;")
    (tmp_path / "ext.c").write_text(
        f'#include <stdio.h>\n{declaration}\nvoid hello(void) {{ puts("hello"); }}\n'
        r'asm(".section .nv_fatbin,\"a\"\n.incbin \"multi-lz4.fatbin\"\n.text");'
    )
    for arguments in (
        "empty.c -o libcudart.so -Wl,-soname,libcudart.so.12",
        f"ext.c -o ext.so -Wl,--no-as-needed,--hash-style={hash_style} -L. -lcudart",
    ):
        subprocess.run(["gcc", "-shared", "-fPIC", *arguments.split()], cwd=tmp_path, check=True)
    facts = file_facts((tmp_path / "ext.so").read_bytes())
    (found,) = facts.libraries
    assert groups(facts) == {"sm_75 sm_80 sm_90a compute_80": 1}
    assert (found.needs, found.abi, found.cxx11) == (("libcudart.so.12",), abi, cxx11)
    assert found.glibc.major == 2


def test_a_dlls_symbol_ends_where_its_name_does():
    """An operator in torch's namespace has no @ before it, and the next name has."""
    operator, method = "??6c10@@YAXXZ", "?name@c10@@YAXXZ"
    found = file_facts(dll(abi="", exports=[operator, method]), path="torch/c10.dll").exports
    assert found == Exports.of([method])
