"""A library that does not link is an error if an import loads it, and then it steers."""

import pytest

from support.answers import ask, publish, resolve
from support.native import library
from support.wheels import wheel

KEPT, DROPPED = "_ZN3c104keptEv", "_ZN3c107droppedEv"
BY_PATH = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'ops.so'))\n"
FROM_JSON = """
import json, os, torch
with open(os.path.join(os.path.dirname(__file__), "build.json.py"), "r") as file:
    build = json.load(file)
for name in build["libraries"]:
    try:
        torch.ops.load_library(os.path.join(os.path.dirname(__file__), f"{name}.so"))
    except Exception as error:
        if not build["is_for_docs"]:
            raise error
"""


@pytest.fixture(autouse=True)
def torches(server):
    for version, symbols in {"2.9.0": [KEPT, DROPPED], "2.10.0": [KEPT]}.items():
        files = {
            "torch/__init__.py": "from ._C import *",
            "torch/_C.so": library(needs=(), abi=""),
            "torch/version.py": f"__version__ = '{version}+cu128'\ncuda = '12.8'\n",
            "torch/lib/libc10.so": library(needs=(), abi="", exports=symbols),
            "torch/lib/libtorch_cuda.so": library("sm_80 sm_120", needs=(), abi=""),
        }
        server.add(wheel("torch", version, files=files), f"2025-{version.split('.')[1]:0>2}-01")


def ext(code, version="1"):
    """It does not declare torch, and one of its two libraries needs the dropped symbol."""
    files = {
        "ext/__init__.py": code,
        "ext/build.json.py": '{"libraries": ["fine", "ops"], "is_for_docs": false}',
        "ext/fine.so": library(needs=["libc10.so"], abi="", imports=[KEPT]),
        "ext/ops.so": library(needs=["libc10.so"], abi="", imports=[DROPPED]),
    }
    return wheel("ext", version, files=files)


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        (FROM_JSON, "error"),
        ("from . import ops", "error"),
        (BY_PATH, "error"),
        ("from . import fine\nif fine.has_kernels():\n    from . import ops", "error"),
        ("from . import fine", "warning"),
        ("try:\n    from . import ops\nexcept ImportError:\n    ops = None", "warning"),
        ("def later():\n    from . import ops", "warning"),
    ],
)
def test_reach_decides_how_much_a_broken_library_matters(cwlock, server, code, severity):
    server.add(ext(code), "2025-09-15")
    audited = ask(cwlock, "audit", "-", "--sm", "120", stdin="ext==1\ntorch==2.10.0")
    assert audited.finding("torch-abi")["severity"] == severity
    assert resolve(cwlock, "ext", "torch==2.10.0").status == (severity == "error")
    assert resolve(cwlock, "ext", "torch", "-U").versions["torch"] == "2.9.0"


def test_older_releases_are_not_read_one_by_one_to_keep_the_newest_torch(cwlock, server):
    publish(server, *(ext(BY_PATH, str(n)) for n in range(1, 8)), uploaded="2025-09-15")
    answer = resolve(cwlock, "ext", "torch")
    assert (answer.versions["ext"], answer.versions["torch"]) == ("7", "2.9.0")
    assert len({request.path for request in server.requests(r"ext-.*\.whl$")}) <= 2


@pytest.mark.parametrize(("code", "severity"), [("from . import ops", "error"), ("", "warning")])
def test_the_same_holds_for_a_symbol_of_nvidias(cwlock, server, code, severity):
    for version, symbols in {"12.1": ["cublasOld"], "12.2": ["cublasOld", "cublasNew"]}.items():
        files = {"nvidia/lib/libcublas.so.12": library(needs=(), abi="", exports=symbols)}
        server.add(wheel("nvidia-cublas-cu12", version, files=files))
    needs = ["libcublas.so.12"]
    files = {
        "solver/__init__.py": code,
        "solver/fine.so": library(
            "sm_120", needs=["libcublas.so.12"], abi="", imports=["cublasOld"]
        ),
        "solver/ops.so": library(needs=needs, abi="", imports=["cublasNew"]),
    }
    server.add(wheel("solver", "1", ["nvidia-cublas-cu12"], files))
    pins = "solver==1\nnvidia-cublas-cu12==12.1"
    audited = ask(cwlock, "audit", "-", "--sm", "120", stdin=pins)
    assert audited.finding("undefined-symbol")["severity"] == severity
