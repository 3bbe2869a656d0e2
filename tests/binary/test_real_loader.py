"""Libraries compiled here, as cwlock judges them and as the real dynamic loader does."""

import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from cwlock.binary import elf
from cwlock.binary.symbols import readable
from support.answers import ask
from support.scanning import file_facts
from support.wheels import wheel

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc"
)
OLD, NEW = "_ZN3c103oldEv", "_ZN3c105fresh4callEi"
LOAD = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW)"
LINK_CREATE = "__nvJitLinkCreate_12_8"


@pytest.fixture
def gcc(tmp_path):
    def compiled(path, defines=(), calls=(), weak=(), link=(), versions="", flags=()):
        output = tmp_path / path
        output.parent.mkdir(exist_ok=True)
        text = "".join(f"void {name}(void) {{}}\n" for name in defines)
        text += "".join(f"void {name}(void);\n" for name in calls)
        text += "".join(f"__attribute__((weak)) void {name}(void);\n" for name in weak)
        body = "".join(f"{name}();" for name in (*calls, *weak))
        (tmp_path / "a.c").write_text(
            text + f"__attribute__((used)) static void use(void) {{{body}}}"
        )
        command = ["gcc", "-shared", "-fPIC", "a.c", "-o", output, f"-Wl,-soname,{output.name}"]
        if versions:
            (tmp_path / "a.map").write_text(versions)
            command.append("-Wl,--version-script=a.map")
        subprocess.run([*command, "-Wl,--no-as-needed", *link, *flags], cwd=tmp_path, check=True)
        return output

    return compiled


@pytest.fixture
def both(cwlock, server):
    """Whether the loader loads `library` beside `provider`, and what an audit of the two finds."""

    def judge(library, provider, name, version):
        env = {"LD_LIBRARY_PATH": str(provider.parent)}
        loaded = subprocess.run([sys.executable, "-c", LOAD, library], env=env, capture_output=True)
        files = {f"lib/{provider.name}": provider.read_bytes()}
        files |= {"torch/version.py": "cuda = '12.8'"} if name == "torch" else {}
        server.add(wheel(name, version, files=files))
        server.add(wheel("ext", "1", [name], {"ext/_C.so": library.read_bytes()}))
        answer = ask(cwlock, "audit", "-", "--sm", "90", stdin=f"ext==1\n{name}=={version}")
        codes = {code for code, package in answer.codes("error") if package == "ext"}
        assert (loaded.returncode == 0) == (not codes), answer
        return codes, answer

    return judge


@pytest.mark.parametrize("style", ["gnu", "sysv"])
@pytest.mark.parametrize(
    ("calls", "weak", "codes"),
    [([OLD], [], set()), ([OLD, NEW], [], {"torch-abi"}), ([OLD], [NEW], set())],
)
def test_missing_and_weak_symbols(gcc, both, style, calls, weak, codes):
    flags = [f"-Wl,--hash-style={style}"]
    torch = gcc("torch/libc10.so", [OLD], flags=flags)
    found, answer = both(
        gcc("_C.so", calls=calls, weak=weak, link=[torch], flags=flags), torch, "torch", "2.8.0"
    )
    assert found == codes
    assert ("needs c10::fresh::call," in answer.result.out) == bool(codes)


@pytest.mark.parametrize(
    ("versions", "defines", "codes"),
    [
        ("libnvJitLink.so.12 { global: *; };", [LINK_CREATE], set()),
        ("libnvJitLink.so.12 { global: *; };", ["__nvJitLinkCreate_12_1"], {"undefined-symbol"}),
        ("other { global: *; };", [LINK_CREATE], {"undefined-symbol"}),
        ("libnvJitLink.so.12 { global: nvJitLinkX; };", [LINK_CREATE, "nvJitLinkX"], set()),
    ],
    ids=["same", "absent", "under another version", "without a version"],
)
def test_versioned_symbols(gcc, both, versions, defines, codes):
    built = gcc(
        "new/libnvJitLink.so.12", [LINK_CREATE], versions="libnvJitLink.so.12 { global: *; };"
    )
    present = gcc("here/libnvJitLink.so.12", defines, versions=versions)
    library = gcc("_C.so", calls=[LINK_CREATE], link=[built])
    assert both(library, present, "nvidia-nvjitlink-cu12", "12.1.105")[0] == codes


@pytest.mark.parametrize(("number", "codes"), [(9, set()), (8, {"missing-library"})])
def test_a_missing_soname(gcc, both, number, codes):
    built = gcc("new/libcudnn.so.9", ["cudnnCreate"])
    present = gcc(f"here/libcudnn.so.{number}", ["cudnnCreate"])
    library = gcc("_C.so", calls=["cudnnCreate"], link=[built])
    assert both(library, present, "nvidia-cudnn-cu12", f"{number}.1")[0] == codes


@pytest.mark.skipif(not shutil.which("patchelf"), reason="needs patchelf")
@pytest.mark.parametrize(("symbol", "codes"), [(OLD, set()), (NEW, {"torch-abi"})])
def test_tables_that_patchelf_moved(gcc, both, tmp_path, symbol, codes):
    (tmp_path / "big.c").write_text("const char big[40 << 20] = {1};")
    torch = gcc("torch/libc10.so", [OLD], flags=["big.c"])
    library = gcc("_C.so", calls=[symbol], link=[torch], flags=["big.c"])
    for path in (torch, library):
        for length in (500, 1000, 2000):
            subprocess.run(["patchelf", "--set-rpath", "/nowhere" * length, path], check=True)
        with open(path, "rb") as file:
            assert ELFFile(file).get_section_by_name(".dynstr")["sh_offset"] > 40 << 20
    assert both(library, torch, "torch", "2.8.0")[0] == codes


def by_pyelftools(path):
    with open(path, "rb") as file:
        image = ELFFile(file)
        names = {}
        if needed := image.get_section_by_name(".gnu.version_r"):
            names |= {a["vna_other"]: a.name for _, more in needed.iter_versions() for a in more}
        if defined := image.get_section_by_name(".gnu.version_d"):
            names |= {v["vd_ndx"]: next(more).name for v, more in defined.iter_versions()}
        numbers = image.get_section_by_name(".gnu.version")
        imports, exports = set(), set()
        for index, symbol in enumerate(image.get_section_by_name(".dynsym").iter_symbols()):
            number = numbers.get_symbol(index)["ndx"] if numbers else ""
            name = symbol.name + (f"@{names[number]}" if number in names else "")
            if symbol["st_shndx"] != "SHN_UNDEF":
                exports.add(name)
            elif symbol["st_info"]["bind"] != "STB_WEAK":
                imports.add(name)
    return [
        {name for name in names if name.startswith(("_ZN2at", "cublas"))}
        for names in (imports, exports)
    ]


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
@pytest.mark.parametrize("count", [0, 1, 700])
def test_the_reader_agrees_with_pyelftools(gcc, style, count):
    own = [f"_ZN2at{n + 4}{'x' * n}ownsEv" for n in range(count)]
    blas = gcc(
        "libcublas.so.12", ["cublasA", "cublasB"], versions="V1 { cublasA; }; V2 { cublasB; };"
    )
    calls = ["cublasA", "cublasB", "_ZN2at5zerosEv"]
    versions = "MINE { _ZN2at1*; };" if count > 1 else ""
    path = gcc(
        "a.so", own, calls, ["_ZN2at4weakEv"], [blas], versions, [f"-Wl,--hash-style={style}"]
    )
    content = path.read_bytes()
    reader = elf.Elf(content[:4096])
    list(reader.tap([content]))
    linkage = reader.linkage()
    exports = {name for name in linkage.exports if not name.endswith("@")}
    assert [set(linkage.imports), exports] == by_pyelftools(path)
    assert (len(linkage.imports), len(exports), linkage.cut) == (3, count, False)


def test_a_table_that_is_cut_short_is_marked(gcc, monkeypatch):
    path = gcc("libc10.so", [f"_ZN3c10{n}{'x' * n}Ev" for n in range(1, 300)])
    monkeypatch.setattr(elf, "_HEAD_BYTES", 20_000)
    facts = file_facts(path.read_bytes(), path="torch/libc10.so")
    assert (facts.libraries[0].cut, facts.exports) == (True, None)


@pytest.mark.skipif(not shutil.which("c++filt"), reason="needs c++filt")
@pytest.mark.parametrize(
    "symbol",
    [
        "_ZN3c105ErrorC2ENS_14SourceLocationESs",
        "_ZN3c1010TensorImplD2Ev",
        "_ZNK2at10TensorBase7optionsEv",
        "_ZTVN5torch8autograd12AutogradMetaE",
        "aoti_torch_zero_",
    ],
)
def test_names_are_as_cxxfilt_gives_them(symbol):
    whole = subprocess.check_output(["c++filt", symbol], text=True)
    assert readable(symbol) == whole.strip().partition("(")[0]
