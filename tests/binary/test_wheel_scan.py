import json
import random
import zipfile
import zlib

import pytest

from cwlock.binary import archive
from cwlock.binary.archive import Archive
from cwlock.binary.facts import Facts
from cwlock.binary.headers import Headers
from cwlock.binary.local import FileBlob, scan_files
from cwlock.binary.wheel import build_record, may_hold_native_code, scan
from support.scanning import Bytes, groups, wheel_facts
from support.wheels import dll, fatbin, library, torch, wheel, zipped

PTXAS = library(b"Cuda compilation tools, release %s\0Cuda compilation tools, release 12.8, V")
FILES = {
    "pkg/_C.so": library("sm_80 sm_90a", fatbin("compute_80", zstd=True), cxx11=False),
    "pkg/pyd": dll("sm_75"),
    "pkg/kernels.bin": fatbin("sm_100f"),
    "pkg/bin/ptxas-blackwell": PTXAS,
    "pkg/version.py": "__version__ = '1.0+cu126'\n",
    "pkg/weights.dat": random.Random(0).randbytes(20_000) + fatbin("sm_50"),
    "pkg/empty": "",
}
EXPECTED = {
    "cuda": "12.6",
    "compilers": {"ptxas-blackwell": "12.8"},
    "headers": {"platform": "linux-x86_64", "modules": 1},
    "search-paths": {},
    "libraries": {
        "pkg/_C.so": {
            "groups": {"sm_80 sm_90a": 1, "compute_80 isa=8.7 zstd": 1},
            "needs": "libcudart.so.12",
            "abi": "c++",
            "cxx11": False,
            "imports": [
                "_ZN2at4cuda20getCurrentCUDAStreamEa",
                "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs",
            ],
        },
        "pkg/kernels.bin": {"groups": {"sm_100f": 1}},
        "pkg/pyd": {
            "groups": {"sm_75": 1},
            "needs": "cudart64_12.dll c10.dll",
            "abi": "c++",
            "imports": ["?getCurrentCUDAStream@cuda@c10@@YA?AVCUDAStream@12@C@Z"],
        },
    },
}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("chunk", [1, 29, 4096, 1 << 20])
def test_native_files_are_known_by_their_magic(compression, chunk):
    assert wheel_facts(zipped(FILES, compression), chunk).to_json() == EXPECTED


def test_zlib_stands_in_for_isal(monkeypatch):
    monkeypatch.setattr(archive, "_inflater", zlib)
    assert wheel_facts(zipped(FILES)).to_json() == EXPECTED


def test_zip64(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        content = zipped(FILES)
    assert b"PK\6\6" in content
    assert wheel_facts(content).to_json() == EXPECTED


def test_sizes_that_follow_the_data():
    class Pipe(bytearray):
        def write(self, data):
            self.extend(data)
            return len(data)

        def flush(self):
            pass

    pipe = Pipe(b"#!/bin/sh\n")
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as streamed:
        for path, content in FILES.items():
            streamed.writestr(path, content)
    assert b"PK\7\x08" in pipe
    assert wheel_facts(bytes(pipe)).to_json() == EXPECTED


def test_installed_files_give_the_same_facts(tmp_path):
    with zipfile.ZipFile(wheel("pkg", "1", files=FILES).save(tmp_path)) as opened:
        opened.extractall(tmp_path)
    assert scan_files(str(tmp_path), [*FILES, "pkg/deleted.so", "pkg"]).to_json() == EXPECTED


def test_facts_survive_json():
    facts = wheel_facts(zipped(FILES))
    assert Facts.from_json(json.loads(json.dumps(facts.to_json()))) == facts


def test_the_hash_and_the_progress_cover_the_whole_file(tmp_path):
    dist = wheel("pkg", "1", files=FILES)
    steps = []
    blob = FileBlob(dist.save(tmp_path).open("rb"))
    assert scan(Archive(blob), progress=steps.append)[1] == dist.sha256
    assert sum(steps) == len(dist.content)


def test_the_later_of_two_members_with_one_name_counts():
    content = zipped({"pkg/a.so": library("sm_80"), "pkg/b.so": library("sm_90")})
    assert groups(wheel_facts(content.replace(b"pkg/b.so", b"pkg/a.so"))) == {"sm_90": 1}


@pytest.mark.parametrize(("cuda", "expected"), [("12.8", "12.8"), (None, "cpu")])
def test_torch_says_how_it_was_built(cuda, expected):
    assert build_record(Archive(Bytes(torch("2.8.0", cuda).content))) == Facts(cuda=expected)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("x/cpp_lib.json", '{"cuda": 1208, "torch": "2.8.0+cu128"}', Facts((), "12.8", "2.8")),
        ("x/version.py", "cuda = '11.8'\n", Facts(cuda="11.8")),
        ("x/version.py", "__version__ = '0.23.0+cpu'\n", Facts(cuda="cpu")),
        ("x/version.py", "cuda = '123456.7'\n", Facts()),
        ("x/vendored/version.py", "cuda = '11.8'\n", Facts()),
    ],
)
def test_build_records(path, text, expected):
    assert wheel_facts(zipped({path: text})) == expected._replace(
        headers=Headers(), search_paths=()
    )


@pytest.mark.parametrize(("path", "expected"), [("a/b.py", False), ("a/pyd", True)])
def test_a_listing_rules_out_native_code(path, expected):
    dist = wheel("a", "1", files={path: "#" * 100})
    assert may_hold_native_code(Archive(Bytes(dist.content))) is expected
