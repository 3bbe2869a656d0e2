"""Packages that do not link with each other: avoided in a lock, and named in an audit."""

import random
import shutil

import pytest

from support.answers import WINDOWS, ask, publish, resolve
from support.native import dll, library
from support.wheels import extension, torch, wheel

NEW = "sm_80 sm_90 sm_120"
A, B, C = "_ZN3c105alphaEv", "_ZN3c104betaEv", "_ZN2at5gammaEv"
NUMPY_1, NUMPY_2 = "numpy.core._multiarray_umath", "numpy._core._multiarray_umath"


def exporting(version, *symbols, requires=(), needs=(), imports=()):
    files = {
        "torch/version.py": f"__version__ = '{version}+cu128'\ncuda = '12.8'\n",
        "torch/lib/libc10.so": library(needs=(), abi="", exports=symbols),
        "torch/lib/libtorch_cuda.so": library(NEW, needs=needs, abi="", imports=imports),
    }
    return wheel("torch", version, requires, files)


def importing(name, *symbols, version="1", requires=("torch",)):
    """One library for each symbol, and no GPU code."""
    files = {
        f"{name}/lib{number}.so": library(needs=["libc10.so"], abi="", imports=[symbol])
        for number, symbol in enumerate(symbols)
    }
    return wheel(name, version, requires, files)


def nvidia(name, version, filename, *groups, requires=(), **options):
    content = library(*groups, **{"needs": (), "abi": ""} | options)
    return wheel(f"nvidia-{name}", version, requires, {f"nvidia/lib/{filename}": content})


def audit(cwlock, pins, *flags, sm="120"):
    return ask(cwlock, "audit", "-", "--sm", sm, *flags, stdin=pins.replace(" ", "\n"))


@pytest.fixture
def torches(server):
    publish(server, exporting("2.8.0", A), exporting("2.9.0", A, B), exporting("2.10.0", B, C))


def test_symbols_lead_to_a_torch_that_links(cwlock, server, torches):
    publish(server, importing("text", A), importing("both", A, B, requires=()))
    answer = resolve(cwlock, "text", "torch")
    assert (answer.versions["torch"], answer.codes()) == ("2.9.0", set())
    assert "c10::alpha" in answer.finding("held-back")["message"]
    assert resolve(cwlock, "both", "torch", "--reset", "-U").versions["torch"] == "2.9.0"
    refusal = resolve(cwlock, "text", "torch==2.10.0").finding("no-solution")["message"]
    assert "lib0.so needs c10::alpha, which torch 2.10.0 lacks" in refusal


@pytest.mark.parametrize(
    ("symbols", "requires", "severity"),
    [([A], ["torch"], "error"), ([A, B], ["torch"], "warning"), ([A], [], "warning")],
)
def test_it_is_an_error_when_all_fail_and_torch_is_required(
    cwlock, server, torches, symbols, requires, severity
):
    server.add(importing("ext", *symbols, requires=requires))
    assert audit(cwlock, "ext==1 torch==2.10.0").finding("torch-abi")["severity"] == severity
    assert resolve(cwlock, "ext", "torch==2.10.0").status == (severity == "error")


def test_a_library_fails_with_the_neighbour_that_it_links(cwlock, server, torches):
    files = {
        "ext/libcore.so": library(needs=["libc10.so"], abi="", imports=[A, "_ZN5torch3ownEv"]),
        "ext/_C.so": library(
            needs=["libcore.so"], abi="", imports=[B], exports=["_ZN5torch3ownEv"]
        ),
    }
    server.add(wheel("ext", "1", ["torch"], files))
    assert audit(cwlock, "ext==1 torch==2.10.0").codes("error") == {("torch-abi", "ext")}
    assert audit(cwlock, "ext==1 torch==2.9.0").codes() == set()


def test_of_one_library_for_each_torch_only_that_one_counts(cwlock, server, torches):
    files = {
        f"ext/addon_torch{tag}.so": library(needs=["libc10.so"], abi="", imports=[symbol])
        for tag, symbol in (("28", A), ("210", C))
    }
    server.add(wheel("ext", "1", ["torch"], files))
    answer = resolve(cwlock, "ext")
    assert (answer.versions["torch"], answer.codes()) == ("2.10.0", set())


def test_a_warning_moves_no_pin_of_the_lock(cwlock, server, torches):
    server.add(importing("ext", A, B))
    resolve(cwlock, "ext", "torch==2.10.0")
    assert resolve(cwlock, "ext", "torch").versions["torch"] == "2.10.0"
    assert resolve(cwlock, "-U").versions["torch"] == "2.9.0"


def test_the_catalogues_table_spares_scans_and_names_releases(cwlock, server, torches):
    server.add(importing("text", A))
    server.add(exporting("2.11.0", C))
    cwlock("index", "build", "torch", "text", "--platform", "linux-x86_64", "-o", "team.txt")
    shutil.rmtree(cwlock.cache)
    cwlock.write("cwlock.toml", 'catalogues = ["team.txt"]')
    assert resolve(cwlock, "text", "--no-scan").versions["torch"] == "2.9.0"
    hint = resolve(cwlock, "text", "torch==2.11.0", "--no-scan").finding("no-solution")["hint"]
    assert "use torch 2.8.0 to 2.9.0" in hint

    (cwlock.folder / "team.txt.symbols").write_bytes(b"damaged")
    assert audit(cwlock, "text==1 torch==2.11.0", "--no-scan").codes() == {("unverified", "text")}
    assert audit(cwlock, "text==1 torch==2.11.0").codes() == {("torch-abi", "text")}


def test_a_table_that_was_cut_short_is_never_an_error(cwlock, server):
    whole = library(needs=(), abi="", exports=[A])
    # The size of the string table now reaches past the file.
    size = whole.rindex((10).to_bytes(8, "little")) + 8
    cut = whole[:size] + (1 << 30).to_bytes(8, "little") + whole[size + 8 :]
    files = {"torch/lib/libc10.so": library(NEW, abi="", exports=[C]), "torch/lib/libtorch.so": cut}
    publish(server, wheel("torch", "2.9.0", files=files), importing("ext", A))
    assert resolve(cwlock, "ext").codes() == {("unverified", "ext")}


def test_windows_imports_are_held_against_exports(cwlock, server):
    stream = "?getCurrentCUDAStream@cuda@c10@@YA?AVCUDAStream@12@C@Z"
    for version, symbol in (("2.8.0", stream), ("2.9.0", "?other@c10@@YAXXZ")):
        files = {"torch/lib/torch_cuda.dll": dll(NEW, abi="", exports=[symbol])}
        server.add(wheel("torch", version, files=files, tag=WINDOWS))
    server.add(wheel("ext", "1", ["torch"], {"ext/_C.pyd": dll(NEW)}, WINDOWS))
    windows = ("--platform", "windows-x86_64")
    assert resolve(cwlock, "ext", *windows).versions["torch"] == "2.8.0"
    found = audit(cwlock, "ext==1 torch==2.9.0", *windows).finding("torch-abi")
    assert "c10::cuda::getCurrentCUDAStream" in found["message"]


def test_an_older_nccl_than_torch_links(cwlock, server):
    for version, symbols in (("2.19", ["ncclSend"]), ("2.27", ["ncclSend", "ncclCommShrink"])):
        server.add(nvidia("nccl-cu12", version, "libnccl.so.2", exports=symbols))
    links = {"needs": ["libnccl.so.2"], "imports": ["ncclCommShrink"]}
    server.add(exporting("2.9.0", A, requires=["nvidia-nccl-cu12==2.27"], **links))
    answer = audit(cwlock, "torch==2.9.0 nvidia-nccl-cu12==2.19")
    assert answer.codes() == {
        ("undefined-symbol", "torch"),
        ("unmet-requirement", "nvidia-nccl-cu12"),
    }
    assert answer.finding("undefined-symbol")["hint"] == "change to nvidia-nccl-cu12==2.27"


def test_a_large_library_is_read_only_when_in_doubt(cwlock, server):
    padding = random.Random(0).randbytes(9 << 20)
    for version, symbol in (("12.4", "cublasOld"), ("12.8", "cublasNew")):
        server.add(nvidia("cublas-cu12", version, "libcublas.so.12", padding, exports=[symbol]))
    links = {"needs": ["libcublas.so.12"], "imports": ["cublasNew"]}
    server.add(exporting("2.9.0", A, requires=["nvidia-cublas-cu12==12.8"], **links))
    assert resolve(cwlock, "torch").codes() == set()
    assert server.bytes_sent("cublas") < 1 << 20
    assert ("undefined-symbol", "torch") in audit(
        cwlock, "torch==2.9.0 nvidia-cublas-cu12==12.4"
    ).codes()


def test_a_library_that_is_opened_by_name(cwlock, server):
    opens = ["libcublas.so.12", "libnccl.so.2"]
    server.add(wheel("ct", "4", files={"ct/_C.so": library(NEW, needs=(), abi="", text=opens)}))
    publish(server, wheel("whisper", "1", ["ct"]), nvidia("cublas-cu12", "12.8", "libcublas.so.12"))
    found = resolve(cwlock, "whisper").finding("missing-library")
    assert (found["severity"], found["package"]) == ("warning", "ct")
    assert "needs libcublas.so.12, which nothing" in found["message"]
    assert "add nvidia-cublas-cu12, and put nvidia/cublas/lib" in found["hint"]
    answer = resolve(cwlock, "whisper", "nvidia-cublas-cu12")
    assert (answer.codes(), "LD_LIBRARY_PATH" in answer.finding("missing-library")["message"]) == (
        set(),
        True,
    )


def test_a_remedy_does_not_trade_one_broken_link_for_another(cwlock, server):
    publish(server, *(nvidia("cudnn-cu12", f"{n}.1", f"libcudnn.so.{n}") for n in (8, 9)))
    server.add(
        exporting("2.8.0", A, requires=["nvidia-cudnn-cu12==8.1"], needs=["libcudart.so.12"])
    )
    for version, needs in (
        ("1", ["libcudart.so.11.0"]),
        ("2", ["libcudart.so.12", "libcudnn.so.9"]),
    ):
        server.add(wheel("ort", version, files={"ort/_C.so": library(NEW, needs=needs, abi="")}))
    pins = "ort==1 torch==2.8.0 nvidia-cudnn-cu12==8.1"
    assert "change to" not in audit(cwlock, pins).finding("cuda-mismatch")["hint"]
    server.add(
        exporting("2.9.0", A, requires=["nvidia-cudnn-cu12==9.1"], needs=["libcudart.so.12"])
    )
    assert audit(cwlock, pins).finding("cuda-mismatch")["hint"] == "change to ort==2, torch==2.9.0"


def test_a_numpy_1_build(cwlock, server):
    publish(server, wheel("numpy", "1.26.4"), wheel("numpy", "2.2.0"))
    for name, marks in (("pandas", [NUMPY_1]), ("new", [NUMPY_1, NUMPY_2])):
        files = {f"{name}/_C.so": library(needs=(), abi="", text=marks)}
        server.add(wheel(name, "1", ["numpy"], files), "2023-06-01")
    plain = {"CWLOCK_PYPI_URL": f"{server.url}/simple"}
    assert resolve(cwlock, "new", env=plain).versions["numpy"] == "2.2.0"
    assert resolve(cwlock, "pandas", "--reset", env=plain).versions["numpy"] == "1.26.4"
    answer = audit(cwlock, "pandas==1 new==1 numpy==2.2.0")
    assert answer.codes("error") == {("torch-abi", "pandas")}
    assert answer.finding("torch-abi")["hint"] == "change to numpy==1.26.4"


@pytest.mark.parametrize(("fitting", "verdict"), [(3, "native"), (1, "missing")])
def test_the_majority_of_the_core_decides(cwlock, server, fitting, verdict):
    groups = ["sm_70 sm_80 sm_90"] * fitting + ["sm_75 sm_80 sm_90"] * 2
    server.add(extension("ext", "1", *groups))
    answer = ask(cwlock, "inspect", "ext==1", "--sm", "70", "--cuda", "12.8")
    assert answer.json["verdict"] == verdict
    assert (("partial-kernels", "ext") in answer.codes()) == (verdict == "native")


def test_cudnn_is_judged_by_its_named_core(cwlock, server):
    for version, sms in (("9.8", "sm_60 sm_80"), ("9.9", "sm_75 sm_80"), ("9.29", "sm_75")):
        files = {
            "nvidia/libcudnn_ops.so.9": sms,
            "nvidia/libcudnn_engines.so.9": "sm_50 sm_60 sm_80 sm_90",
        }
        files = {path: library(groups, needs=(), abi="") for path, groups in files.items()}
        server.add(wheel("nvidia-cudnn-cu12", version, files=files))
    assert resolve(cwlock, "nvidia-cudnn-cu12", sm="61").versions == {"nvidia-cudnn-cu12": "9.8"}
    answer = audit(cwlock, "nvidia-cudnn-cu12==9.29", sm="61")
    assert answer.packages["nvidia-cudnn-cu12"]["verdict"] == "missing"
    assert answer.finding("no-kernel-image")["hint"] == "change to nvidia-cudnn-cu12==9.8"


def test_tensorflow_without_kernels_is_cpu_only(cwlock, server):
    server.add(wheel("tensorflow", "2.18.0", tag=WINDOWS))
    answer = resolve(cwlock, "tensorflow", "--platform", "windows-x86_64")
    assert answer.codes() == {("cpu-only", "tensorflow")}


@pytest.mark.parametrize(
    ("version", "fits"), [("2.11.0", False), ("2.11.0+cu132", True), ("2.11.1", True)]
)
def test_torchaudio_wants_torchs_cuda_minor(cwlock, server, version, fits):
    stamp = {"torchaudio/version.py": "__version__ = '2.11.0+cu130'\n"}
    server.add(extension("torchaudio", version, NEW, cuda=13, abi="stable", files=stamp))
    publish(server, torch("2.12.0", "13.0", NEW), torch("2.15.0", "13.2", NEW))
    answer = resolve(cwlock, "torch", "torchaudio", cuda=None)
    assert (answer.versions["torch"], answer.codes("error")) == (
        "2.15.0" if fits else "2.12.0",
        set(),
    )
    found = audit(cwlock, f"torch==2.15.0 torchaudio=={version}").codes("error")
    assert found == (set() if fits else {("cuda-mismatch", "torchaudio")})


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        ("jax-cuda12-plugin==0.6.0 jaxlib==0.6.2", ("missing-feature", "jax-cuda12-plugin")),
        (
            "jax-cuda12-plugin==0.6.0 nvidia-cudnn-cu12==9.7.1",
            ("missing-library", "jax-cuda12-plugin"),
        ),
        ("dgl==2.1.0 torch==2.2.2", ("torch-abi", "dgl")),
        ("libcudf-cu12==26.2.1 nvidia-nvjitlink-cu12==12.8.93", ("jit-toolchain", "libcudf-cu12")),
    ],
)
def test_packages_own_checks(cwlock, pins, expected):
    assert expected in audit(cwlock, pins, sm="90").codes()


def test_falling_years_back_to_link_is_a_warning(cwlock, server, torches):
    server.add(importing("text", A, version="2"), "2024-04-24")
    server.add(wheel("text", "1", ["torch"]), "2020-04-21")
    assert resolve(cwlock, "text", "torch==2.10.0").codes() == {("held-back", "text")}
    hint = audit(cwlock, "text==2 torch==2.10.0").finding("torch-abi")["hint"]
    assert hint == "change to torch==2.9.0"


def test_avoiding_a_warning_never_leads_to_an_error(cwlock, server):
    server.add(nvidia("cudnn-cu12", "8.1", "libcudnn.so.8"))
    server.add(exporting("2.8.0", A, requires=["nvidia-cudnn-cu12"], needs=["libcudart.so.12"]))
    needs = {"1": ["libcudart.so.11.0"], "2": ["libcudart.so.12", "libcudnn.so.9"]}
    needs |= dict.fromkeys("345", ("libcudart.so.13",))
    for version, names in needs.items():
        server.add(wheel("ort", version, files={"ort/_C.so": library(NEW, needs=names, abi="")}))
    answer = resolve(cwlock, "ort", "torch")
    assert (answer.versions["ort"], answer.codes()) == ("2", {("missing-library", "ort")})


def test_an_optional_library_binds_nothing(cwlock, server, torches):
    files = {"open3d/open3d_torch_ops.so": library(NEW, needs=["libcudart.so.11.0"], cxx11=False)}
    server.add(wheel("open3d", "0.19.0", files=files))
    answer = resolve(cwlock, "open3d", "torch")
    assert (answer.versions["torch"], answer.codes()) == ("2.10.0", set())


def test_a_format_1_catalogue_is_read_again_where_symbols_matter(cwlock, server, torches):
    server.add(dist := importing("text", A))
    facts = '{"libraries":{"text/lib0.so":{"needs":"libc10.so","abi":"c++"}}}'
    row = f"wheel {dist.filename} {dist.sha256} {facts}"
    cwlock.write("old.txt", f"# cwlock catalogue, format 1. Written by `cwlock index`.\n{row}\n")
    cwlock.write("cwlock.toml", 'catalogues = ["old.txt"]')
    assert resolve(cwlock, "text").versions["torch"] == "2.9.0"
    assert cwlock("index", "build", "text", "-o", "old.txt").status == 0
    assert "format 2" in (text := (cwlock.folder / "old.txt").read_text())
    assert ("imports" in text, "unlinked" in text) == (True, False)
