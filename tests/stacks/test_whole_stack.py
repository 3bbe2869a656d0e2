"""Faults between packages: avoided where there is a choice, and named where there is none."""

import pytest

from cwlock import data
from support.answers import ARM, WINDOWS, publish, resolve
from support.native import fatbin, library
from support.wheels import extension, sdist, torch, wheel

NEW = "sm_80 sm_90 sm_100 sm_120"


@pytest.fixture(autouse=True, params=["learning", "resolvelib"])
def solver(request, cwlock):
    cwlock.env["CWLOCK_SOLVER"] = request.param


def alone(name, version, *groups, **options):
    return extension(name, version, *groups, abi="", requires=(), **options)


def codes(answer):
    """These stand-ins link a CUDA runtime that nothing supplies."""
    return {pair for pair in answer.codes() if pair[0] != "missing-library"}


def test_every_shipped_rule_has_a_source():
    tables = data.table("rules").data
    rows = [*tables["rule"], *tables["clash"], *tables["compiler"], *tables["package"].values()]
    rows += [
        *tables["maker"],
        *tables["known-builds"],
        *tables["substitute"],
        *tables["library"],
        *tables["interface"],
        tables["toolkit"],
        tables["framework"],
    ]
    assert all(row["source"] for row in rows)


def test_an_extension_follows_torchs_cuda_major(cwlock, server):
    publish(
        server, torch("2.10.0"), extension("ext", "1", NEW), extension("ext", "2", NEW, cuda=13)
    )
    assert resolve(cwlock, "ext", "--driver", "580").versions["ext"] == "1"


def test_without_torch_the_major_is_only_preferred(cwlock, server):
    publish(
        server, alone("ort", "1", NEW, cuda=13), alone("ort", "2", NEW), alone("only", "1", NEW)
    )
    answer = resolve(cwlock, "ort", "only", cuda="13.0")
    assert (answer.versions, codes(answer)) == ({"ort": "1", "only": "1"}, set())


def test_a_major_beyond_the_driver_is_avoided_and_a_minor_is_fine(cwlock, server):
    publish(server, torch("2.8.0", "12.9"), alone("ort", "1", NEW), alone("ort", "2", NEW, cuda=13))
    answer = resolve(cwlock, "ort", "torch", "--driver", "535", cuda="12.9", sm="80")
    assert (answer.versions["ort"], answer.codes()) == ("1", set())


def test_zstd_needs_driver_550(cwlock, server):
    publish(server, alone("a", "1", NEW), alone("a", "2", fatbin(NEW, zstd=True)))
    assert resolve(cwlock, "a", "--driver", "535", sm="90").versions == {"a": "1"}
    assert resolve(cwlock, "a", "--driver", "550", "-U", sm="90").versions == {"a": "2"}


def test_ptx_newer_than_the_driver(cwlock, server):
    late = fatbin("sm_80 compute_80", ptx="8.8")
    publish(server, alone("part", "1", NEW, late), alone("whole", "1", late))
    assert "575" in resolve(cwlock, "part").finding("ptx-too-new")["hint"]
    assert "PTX 8.8" in resolve(cwlock, "whole").finding("no-solution")["message"]


@pytest.mark.parametrize(("platform", "tag"), [("windows-x86_64", WINDOWS), ("linux-aarch64", ARM)])
def test_a_cpu_only_torch_is_refused(cwlock, server, platform, tag):
    server.add(torch("2.9.1", None, tag=tag))
    assert "CPU-only" in resolve(cwlock, "torch", "--platform", platform).result.text


def test_hidden_ties_pick_the_releases_made_for_this_torch(cwlock, server):
    publish(server, torch("2.8.0"), torch("2.10.0"))
    for name, versions in {
        "torchaudio": ("2.8.0", "2.11.0"),
        "torchcodec": ("0.7.0", "0.10.0"),
        "torchao": ("0.13.0", "0.16.0"),
    }.items():
        publish(server, *(wheel(name, version) for version in versions))
    answer = resolve(cwlock, "torch==2.8.0", "torchaudio", "torchcodec", "torchao")
    assert sorted(answer.versions.values()) == ["0.13.0", "0.7.0", "2.8.0", "2.8.0"]
    assert ("rule-applied", "torchcodec") in answer.codes("note")


def test_an_optional_tie_never_sinks_another_package(cwlock, server):
    publish(server, torch("2.7.1"), wheel("torchao", "0.13.0"), wheel("zoo", "1"))
    server.add(wheel("zoo", "2", ["torchao"]), "2026-01-01")
    answer = resolve(cwlock, "torch", "zoo")
    assert (answer.versions["zoo"], answer.codes()) == ("2", {("torch-abi", "torchao")})


def test_old_torch_keeps_numpy_1(cwlock, server):
    publish(server, torch("2.2.2", "12.1"), wheel("numpy", "1.26.4"), wheel("numpy", "2.2.0"))
    assert resolve(cwlock, "torch", "numpy", cuda="12.1", sm="90").versions["numpy"] == "1.26.4"


def test_a_prebuilt_wheel_wins_only_beside_its_own_torch(cwlock, server):
    publish(server, torch("2.8.0"), torch("2.9.0"), sdist("flash-attn", "2.8.3.post2", ["torch"]))
    publish(
        server, *(wheel(n, "80") for n in ("setuptools", "ninja", "wheel", "packaging", "psutil"))
    )
    (cwlock.folder / "wheels").mkdir()
    extension("flash-attn", "2.8.3+cu12torch2.8cxx11abitrue", NEW).save(cwlock.folder / "wheels")
    for version, action in (("2.8.0", "wheel"), ("2.9.0", "build")):
        answer = resolve(cwlock, f"torch=={version}", "flash-attn", "--find-links", "wheels")
        assert answer.packages["flash-attn"]["action"] == action
    assert "sm_80 or newer" in resolve(cwlock, "flash-attn", sm="75").result.text


@pytest.mark.parametrize(
    ("version", "sm", "cuda", "variable"),
    [
        ("3.3.1", "121", "12.8", "TRITON_PTXAS-BLACKWELL_PATH"),
        ("3.4.0", "121", "12.8", "TRITON_PTXAS_PATH"),
        ("3.6.0", "110", "13.0", "TRITON_PTXAS_BLACKWELL_PATH"),
        ("3.6.0", "121", "12.8", None),
    ],
)
def test_tritons_ptxas_and_the_variable_that_cures_it(cwlock, server, version, sm, cuda, variable):
    server.add(wheel("triton", version))
    answer = resolve(cwlock, "triton", "--platform", "linux-aarch64", cuda=cuda, sm=sm)
    assert answer.codes() == ({("jit-toolchain", "triton")} if variable else set())
    assert list(cwlock.lock()["tool"]["cwlock"].get("environment", [None])) == [variable]


def test_the_ptxas_in_the_wheel_outranks_the_table(cwlock, server):
    ptxas = library(needs=(), abi="") + b"Cuda compilation tools, release 12.9, V12.9.86"
    server.add(wheel("triton", "3.5.9", files={"triton/bin/ptxas": ptxas}))
    assert ("jit-toolchain", "triton") not in resolve(cwlock, "triton", sm="121").codes()


def test_cupy_needs_an_nvrtc_that_knows_the_gpu(cwlock, server):
    server.add(alone("cupy-cuda12x", "13.6.0", NEW))
    assert ("jit-toolchain", "cupy-cuda12x") not in resolve(
        cwlock, "cupy-cuda12x", sm="121"
    ).codes()
    assert codes(resolve(cwlock, "cupy-cuda12x", sm="103")) == {("jit-toolchain", "cupy-cuda12x")}


def test_a_clash_is_avoided_or_reported_and_can_be_accepted(cwlock, server):
    publish(server, *(wheel(f"nvidia-nccl-cu{major}", "2") for major in (12, 13)))
    publish(server, wheel("a", "1", ["nvidia-nccl-cu13"]), wheel("a", "2", ["nvidia-nccl-cu12"]))
    assert resolve(cwlock, "a", "nvidia-nccl-cu13", cuda="13.0").versions["a"] == "1"
    stuck = ("a==2", "nvidia-nccl-cu13")
    assert resolve(cwlock, *stuck, cuda="13.0").finding("file-clash")["severity"] == "warning"
    cwlock.write("cwlock.toml", '[[accept]]\ncode = "file-clash"\nreason = "one GPU only"\n')
    assert (
        resolve(cwlock, *stuck, cuda="13.0").finding("file-clash")["hint"]
        == "accepted: one GPU only"
    )


def test_bitsandbytes_is_judged_by_the_library_that_it_loads(cwlock, server):
    files = {"bitsandbytes/libbitsandbytes_cuda126.so": library("sm_80 sm_90", abi="")}
    publish(
        server, *(wheel("bitsandbytes", version, files=files) for version in ("0.49.0", "0.50.0"))
    )
    assert resolve(cwlock, "bitsandbytes", sm="90").packages["bitsandbytes"]["verdict"] == "native"
    assert "no library for CUDA 12.8" in resolve(cwlock, "bitsandbytes<0.50", sm="90").result.text


def test_a_project_can_add_a_rule(cwlock, server):
    publish(server, wheel("a", "1"), wheel("a", "2"))
    rule = '[[rule]]\nid = "no-2"\npackage = "a"\nversions = "==2"\nreason = "it leaks"\n'
    cwlock.write("cwlock.toml", rule + "forbid = true\n")
    assert (
        resolve(cwlock, "a").finding("rule-applied")["message"]
        == "a 1 is taken instead of 2: it leaks"
    )
    cwlock.write("cwlock.toml", rule + "forbids = true\n")
    assert "forbid" in cwlock("resolve").text.partition("hint")[2]


def test_jax_is_never_left_on_the_cpu_in_silence(cwlock, server):
    publish(
        server,
        wheel("jax", "0.6.0"),
        wheel("jax", "0.8.0", ['jax-cuda13-plugin; extra == "cuda13"']),
    )
    server.add(alone("jax-cuda13-plugin", "0.8.0", NEW, cuda=13))
    assert (
        "driver 570 cannot run" in resolve(cwlock, "jax[cuda13]").finding("no-solution")["message"]
    )
    assert codes(resolve(cwlock, "jax[cuda13]", cuda="13.0")) == set()
    assert resolve(cwlock, "jax[cuda31]").codes() == {("missing-extra", "jax"), ("cpu-only", "jax")}
