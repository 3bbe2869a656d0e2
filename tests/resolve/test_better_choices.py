"""Pre-releases, the CUDA release and the driver, where they are cwlock's to choose."""

import pytest

from support.answers import pin_runtime, publish, resolve
from support.wheels import extension, fatbin, library, torch, wheel


@pytest.fixture
def numba(server):
    publish(server, wheel("numpy", "2.4"), wheel("numba", "0.64", ["numpy<2.5"]))
    publish(server, wheel("numba", "0.63b1", ["numpy"]), wheel("cudf", "1", ["numba>=0.60"]))
    publish(server, wheel("numpy", "2.5"), uploaded="2026-10-01")


def test_a_pre_release_is_not_the_price_of_a_newer_package(cwlock, numba):
    assert resolve(cwlock, "cudf", "numpy").versions == {
        "cudf": "1",
        "numba": "0.64",
        "numpy": "2.4",
    }


def test_a_pre_release_comes_when_nothing_else_solves(cwlock, numba):
    assert resolve(cwlock, "cudf", "numpy>=2.5").versions["numba"] == "0.63b1"


def test_a_pre_release_that_an_extra_asks_for_sinks_nothing(cwlock, server, numba):
    needs = ["numba", "numba==0.63b1; extra == 'jit'"]
    publish(server, wheel("app", "2", needs), wheel("app", "1", ["numba; extra == 'jit'"]))
    assert resolve(cwlock, "app[jit]").versions["app"] == "2"


def test_a_stack_of_one_cuda_beats_a_newer_one_of_two(cwlock, server):
    publish(server, torch("2.10.0", requires=[pin_runtime("12.8")]))
    publish(server, torch("2.11.0", "13.0", requires=[pin_runtime("13.0")]), uploaded="2025-09-01")
    publish(
        server, wheel("nvidia-cuda-runtime-cu12", "12.8.1"), wheel("nvidia-cuda-runtime", "13.0.1")
    )
    publish(server, extension("engine", "4", "sm_120", abi="", requires=()))
    publish(server, wheel("whisper", "1", ["engine"]))
    answer = resolve(cwlock, "whisper", "torch", cuda=None)
    assert (answer.json["target"]["cuda"], answer.codes()) == ("12.8", set())
    assert resolve(cwlock, "torch", "--upgrade", cuda=None).json["target"]["cuda"] == "13.0"


@pytest.fixture
def old_torch(server):
    publish(server, wheel("setuptools", "80.0"))
    publish(server, torch("2.0.1", "11.7", "sm_70 sm_75 sm_80", ["triton==2.0.0"]))
    publish(server, wheel("triton", "2.0.0", files={"triton/_C.so": library(needs=(), abi="")}))


def test_an_assumed_driver_rises_and_stays_risen(cwlock, old_torch):
    for again in (["torch==2.0.1"], ["-P", "triton"]):
        answer = resolve(cwlock, *again, cuda=None, sm="75")
        assert (answer.status, answer.json["target"]["driver"]) == (0, "525"), answer
        assert "assumed in place of 515" in answer.finding("driver-too-old")["message"]


@pytest.mark.parametrize("said", ["--driver=515", "--cuda=11.7"])
def test_a_driver_that_was_stated_does_not_rise(cwlock, old_torch, said):
    answer = resolve(cwlock, "torch==2.0.1", said, cuda=None, sm="75")
    assert (answer.status, "--driver 525" in answer.finding("jit-toolchain")["hint"]) == (1, True)


def test_an_assumed_driver_rises_out_of_a_dead_end(cwlock, server, old_torch):
    code = library(fatbin("compute_75", "8.0"), needs=(), abi="")
    publish(server, wheel("tool", "1", files={"tool/_C.so": code}))
    answer = resolve(cwlock, "torch==2.0.1", "tool", cuda=None, sm="75")
    assert (answer.status, answer.json["target"]["driver"]) == (0, "525"), answer


@pytest.mark.parametrize("other", ["absent", "zeta"])
def test_a_dead_end_does_not_blame_a_flavour_that_nobody_chose(cwlock, server, old_torch, other):
    publish(server, wheel("zeta", "1", ["zulu"]), wheel("zulu", "1", ["zeta>1"]))
    message = resolve(cwlock, "torch==2.0.1", other, cuda=None, sm="75").finding("no-solution")
    assert other in message["message"] and "CUDA" not in message["message"]


def test_a_version_shared_with_another_target_is_not_called_a_pin(cwlock, server):
    for version, sms in (("1", "sm_80 sm_120"), ("2", "sm_120")):
        publish(server, extension("ext", version, sms, abi="", requires=()))
    targets = "[targets.old]\nsm = 80\n[targets.new]\nsm = 120"
    cwlock.write("cwlock.toml", f'requirements = ["ext"]\ncuda = "12.8"\n{targets}')
    result = cwlock("resolve")
    assert "it shares its version with another target" in result.text
    assert "keeps its pin" not in result.text


@pytest.mark.parametrize(
    "line",
    [
        "dep (>=1.9.*,<3)",
        "dep>=1.9.,<3",
        "dep>=1<3",
        "dep>=1 <3",
        'dep<"3"',
        "dep (<3,)",
        "dep!=~3.0",
    ],
)
def test_the_slips_in_old_metadata_are_read_as_they_were_meant(cwlock, server, line):
    publish(server, wheel("app", "1", [line]), *(wheel("dep", v) for v in ("1.0", "2.0", "3.0")))
    assert resolve(cwlock, "app").versions == {"app": "1", "dep": "2.0"}


def test_held_back_passes_over_a_release_for_another_python(cwlock, server):
    publish(server, wheel("trl", "3", requires_python=">=3.13"), wheel("trl", "2", ["dep>1"]))
    publish(server, wheel("trl", "1"), wheel("dep", "1"), wheel("dep", "2"))
    message = resolve(cwlock, "trl", "dep==1").finding("held-back", "trl")["message"]
    assert message.startswith("trl 1, not 2: it needs dep>1")


def test_an_old_triton_gets_the_setuptools_that_it_does_not_declare(cwlock, old_torch):
    assert "setuptools" in resolve(cwlock, "triton", cuda="12.4", sm="80").versions
