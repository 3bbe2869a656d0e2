"""What the loader reads in a library's headers, and NVIDIA's wheels among themselves."""

import json
import random
import struct
import subprocess

import pytest

from cwlock.binary.headers import HeadersBuilder
from support.answers import ask, publish, resolve
from support.locks import PYTHON
from support.native import dll, for_arm, library
from support.wheels import wheel

NEW = "sm_75 sm_80 sm_90 sm_120"
WHEELS = {
    "cuda-runtime": ("libcudart.so.12", "12.8"),
    "cublas": ("libcublas.so.12", "12.8"),
    "cufft": ("libcufft.so.11", "11.3"),
    "cusolver": ("libcusolver.so.11", "11.7"),
    "cusparse": ("libcusparse.so.12", "12.5"),
    "cudnn": ("libcudnn.so.9", "9.8"),
}


def plain(*groups, **options):
    return library(*groups, **{"needs": (), "abi": ""} | options)


def audit(cwlock, pins, *flags, **options):
    return ask(cwlock, "audit", "-", "--sm", "90", *flags, stdin=pins.replace(" ", "\n"), **options)


def headers_of(files, chunk=1 << 20):
    builder = HeadersBuilder()
    for path, content in files.items():
        builder.add(path, (content[at : at + chunk] for at in range(0, len(content), chunk)))
    return builder.headers()


@pytest.mark.parametrize(("flag", "paths"), [("execstack", ("m.so",)), ("noexecstack", ())])
def test_the_stack_flag_of_a_real_linker(tmp_path, flag, paths):
    (tmp_path / "m.c").write_text("int f(void) { return 1; }")
    try:
        subprocess.run(
            ["gcc", "-shared", "-z", flag, "m.c", "-o", "m.so"], cwd=tmp_path, check=True
        )
    except FileNotFoundError:
        pytest.skip("gcc is absent")
    assert headers_of({"m.so": (tmp_path / "m.so").read_bytes()}).executable_stack == paths


@pytest.mark.parametrize("chunk", [7, 4096, 1 << 20])
def test_program_headers_that_were_moved_to_the_end(chunk):
    whole = plain(bytes(20_000), executable_stack=True)
    moved = whole[:32] + struct.pack("<Q", len(whole)) + whole[40:] + whole[64 : 64 + 3 * 56]
    assert headers_of({"a/_C.so": moved}, chunk).executable_stack == ("a/_C.so",)


@pytest.mark.parametrize("platform", ["windows-x86_64", "linux-aarch64"])
def test_a_wheel_for_any_platform_with_linuxs_libraries(cwlock, server, platform):
    server.add(wheel("bits", "1", files={"bits/libbits.so": plain(NEW)}, tag="py3-none-any"))
    answer = audit(cwlock, "bits==1", "--platform", platform)
    assert answer.packages["bits"]["verdict"] == "missing"
    assert answer.codes("error") == {("platform-mismatch", "bits")}
    assert audit(cwlock, "bits==1").codes() == set()
    files = {
        "bits/a.so": plain(NEW),
        "bits/b.so": for_arm(plain(NEW)),
        "bits/c.dll": dll(NEW, needs=(), abi=""),
    }
    server.add(wheel("bits", "0.9", files=files, tag="py3-none-any"))
    assert resolve(cwlock, "bits", "--platform", platform).versions == {"bits": "0.9"}


def test_an_executable_stack_fails_from_glibc_2_41(cwlock, server):
    for version, flag in (("4.4", False), ("4.5", True)):
        files = {"ct.libs/libct.so.4": plain(NEW, executable_stack=flag), "ct/_ext.so": plain()}
        server.add(wheel("ct", version, files=files))
    assert audit(cwlock, "ct==4.5", "--glibc", "2.40").codes() == set()
    found = audit(cwlock, "ct==4.5", "--glibc", "2.41").finding("platform-mismatch")
    assert (found["severity"], found["hint"]) == ("error", "change to ct==4.4")


def test_one_module_of_several_with_such_a_stack_is_a_warning(cwlock, server):
    server.add(wheel("x", "1", files={"x/a.so": plain(executable_stack=True), "x/b.so": plain()}))
    assert audit(cwlock, "x==1", "--glibc", "2.41").codes("warning") == {("platform-mismatch", "x")}


@pytest.mark.parametrize("catalogue", ["none", "plain", "without headers"])
def test_the_lock_does_not_depend_on_what_a_catalogue_recorded(cwlock, server, catalogue):
    server.add(wheel("ort", "1", files={"ort/_C.so": plain()}))
    server.add(dist := wheel("ort", "2", files={"ort/_C.so": plain(executable_stack=True)}))
    rows = {
        "none": "",
        "plain": "plain ort",
        "without headers": f"wheel {dist.filename} {dist.sha256} {{}}",
    }
    cwlock.write("old.txt", f"# cwlock catalogue, format 2.\n{rows[catalogue]}\n")
    env = {"CWLOCK_CATALOGUE": "old.txt", "CWLOCK_PYPI_URL": f"{server.url}/simple"}
    assert resolve(cwlock, "ort", "--glibc", "2.41", env=env).versions == {"ort": "1"}


def test_headers_that_cannot_be_fetched_are_not_called_fine(cwlock, server):
    server.add(dist := wheel("ct", "1", files={"ct/_C.so": plain(NEW, executable_stack=True)}))
    facts = json.dumps({"libraries": {"ct/_C.so": {"groups": {"sm_90": 1}}}})
    row = f"wheel {dist.filename} {dist.sha256} {facts}"
    cwlock.write("old.txt", f"# cwlock catalogue, format 2.\n{row}\n")
    env = {"CWLOCK_CATALOGUE": "old.txt"}
    assert audit(cwlock, "ct==1", env=env).codes() == set()
    offline = audit(cwlock, "ct==1", "--glibc", "2.41", "--offline", env=env)
    assert offline.codes() == {("unverified", "ct")}


def nvidia(name, version, *groups, requires=(), **options):
    path = f"nvidia/{name.replace('-', '_')}/lib/{WHEELS[name][0]}"
    return wheel(f"nvidia-{name}-cu12", version, requires, {path: plain(*groups, **options)})


def tensorflow(server, version, searched):
    publish(server, *(nvidia(name, release) for name, (_, release) in WHEELS.items()))
    folders = (f"$ORIGIN/../nvidia/{name.replace('-', '_')}/lib" for name in searched)
    files = {
        "tensorflow/libtensorflow_cc.so.2": plain(NEW),
        "tensorflow/libtensorflow_framework.so.2": plain(runpath=":".join(folders)),
        "tensorflow/python/platform/build_info.py": "build_info = [('cuda_version', '12.5.1')]",
    }
    extra = [f'nvidia-{name}-cu12; extra == "and-cuda"' for name in WHEELS]
    server.add(wheel("tensorflow", version, extra, files))


def test_tensorflow_without_its_libraries_runs_on_the_cpu(cwlock, server):
    tensorflow(server, "2.20.0", WHEELS)
    answer = resolve(cwlock, "tensorflow", "--driver", "550", cuda=None, sm="75")
    assert answer.finding("cpu-only")["hint"] == "ask for tensorflow[and-cuda]"
    assert answer.packages["tensorflow"]["cuda"] == "12.5"
    text = cwlock("export", "--format", "dockerfile").out
    assert "RUN_IMAGE=nvidia/cuda:12.6.3-cudnn-devel-" in text and "NVIDIA_DISABLE_REQUIRE" in text
    assert resolve(cwlock, "tensorflow[and-cuda]", sm="75").findings == []


@pytest.mark.parametrize("name", ["tensorflow", "tensorflow-gpu"])
def test_an_old_tensorflow_names_the_systems_libraries(cwlock, server, name):
    files = {
        "tensorflow/libtensorflow_cc.so.2": plain(NEW),
        "tensorflow/python/platform/build_info.py": "build_info = [('cuda_version', '11.8')]",
    }
    server.add(wheel(name, "2.13.1", files=files))
    found = resolve(cwlock, name, sm="75").finding("cpu-only")
    assert found["hint"] == "install CUDA 11.8 and cuDNN 8.6 on the machine"
    assert "11.8.0-cudnn8-devel" in cwlock("export", "--format", "dockerfile").out


def test_run_cures_a_search_path_that_misses_a_wheel(cwlock, server):
    tensorflow(server, "2.21.0", set(WHEELS) - {"cusolver"})
    found = audit(cwlock, "tensorflow[and-cuda]==2.21.0").finding("missing-library")
    assert found["severity"] == "warning" and "libcusolver.so.11 where" in found["message"]
    resolve(cwlock, "tensorflow[and-cuda]", "--python", PYTHON)
    assert "/nvidia/cusolver/lib" in cwlock("run", "sh", "-c", "echo $LD_LIBRARY_PATH").out
    assert cwlock("audit", "--strict").status == 0


def test_tensorflow_refuses_an_older_cudnn(cwlock, server):
    tensorflow(server, "2.20.0", WHEELS)
    server.add(nvidia("cudnn", "9.1"))
    answer = audit(cwlock, "tensorflow[and-cuda]==2.20.0 nvidia-cudnn-cu12==9.1")
    assert "compiled with cuDNN 9.3" in answer.finding("missing-library")["message"]


def test_cusolver_is_held_against_cublas_unless_they_belong_together(cwlock, server):
    padding = random.Random(0).randbytes(9 << 20)
    for day, cublas, cusolver, symbols in (
        ("2025-03-01", "12.8", "11.7.3", ["cublasOld"]),
        ("2025-05-01", "12.9", "11.7.4", ["cublasOld", "cublasNew"]),
    ):
        links = {
            "needs": ["libcublas.so.12"],
            "imports": symbols,
            "requires": ["nvidia-cublas-cu12"],
        }
        server.add(nvidia("cublas", cublas, NEW, padding, exports=symbols), day)
        server.add(nvidia("cusolver", cusolver, NEW, padding, **links), day)
    assert resolve(cwlock, "nvidia-cusolver-cu12").codes() == set()
    assert server.bytes_sent("cublas") < 1 << 20
    answer = audit(cwlock, "nvidia-cublas-cu12==12.8 nvidia-cusolver-cu12==11.7.4")
    assert answer.codes("error") == {("undefined-symbol", "nvidia-cusolver-cu12")}
    held = resolve(cwlock, "nvidia-cusolver-cu12", "nvidia-cublas-cu12<12.9", "--reset")
    assert held.versions["nvidia-cusolver-cu12"] == "11.7.3"
