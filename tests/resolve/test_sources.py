"""Releases that have no wheel for the target: when their source is locked, and when it is not."""

import io
import tarfile

import pytest

from support.answers import pin_runtime, publish, resolve
from support.wheels import extension, library, sdist, torch, wheel

CUDA = {"csrc/kernel.cu": ""}
EXTENSION = CUDA | {"setup.py": "import torch\nfrom setuptools import setup\nsetup(name='x')"}
UNREADABLE = {"setup.py": "from setuptools import setup\nsetup(install_requires=compute())"}
STUB = {
    "pyproject.toml": '[build-system]\nrequires = ["wheel-stub"]\n'
    'build-backend = "wheel_stub.buildapi"\n',
    "setup.py": None,
}


def compiled(name, version, python="cp312", requires=()):
    tag = f"{python}-{python}-manylinux_2_28_x86_64"
    return wheel(name, version, requires, {f"{name}/_c.so": library()}, tag)


def unreadable(name, version):
    return sdist(name, version, files=UNREADABLE, metadata_version="2.1")


def rooted(dist):
    """As some of NVIDIA's are packed: with no top folder."""
    buffer = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(dist.content)) as old,
        tarfile.open(fileobj=buffer, mode="w:gz") as new,
    ):
        for member in old:
            content = old.extractfile(member)
            member.name = member.name.partition("/")[2]
            new.addfile(member, content)
    return dist.replace(content=buffer.getvalue())


@pytest.fixture
def framework(server):
    publish(server, torch("2.9.0"), wheel("setuptools", "80.0"), wheel("ninja", "1.13"))


def test_a_project_with_wheels_only_for_other_pythons_is_built(cwlock, server):
    publish(server, compiled("lzfse", "0.4", "cp310"), sdist("lzfse", "0.4"))
    answer = resolve(cwlock, "lzfse")
    assert (answer.status, answer.packages["lzfse"]["action"]) == (0, "build")
    assert answer.finding("source-build")["hint"] == "it has wheels for Python 3.10"
    assert resolve(cwlock, "lzfse", "--no-build", "lzfse").status == 1


def test_a_wheel_goes_first_unless_the_bounds_leave_none(cwlock, server):
    publish(server, compiled("prody", "2.1"), sdist("prody", "2.2"))
    assert resolve(cwlock, "prody").versions == {"prody": "2.1"}
    assert not server.requests("tar.gz")
    assert resolve(cwlock, "prody==2.2").versions == {"prody": "2.2"}
    assert resolve(cwlock, "prody").versions == {"prody": "2.2"}


@pytest.mark.parametrize("bounds", [["dep==1.0"], ["dep>=1", "dep<2"]])
def test_a_dependencys_bounds_can_call_for_its_source(cwlock, server, bounds):
    publish(server, compiled("dep", "0.5"), sdist("dep", "1.0"), compiled("dep", "2.0"))
    publish(server, *(wheel(f"app{n}", "1", [bound]) for n, bound in enumerate(bounds)))
    answer = resolve(cwlock, *(f"app{n}" for n in range(len(bounds))))
    assert (answer.status, answer.versions["dep"]) == (0, "1.0")


@pytest.mark.parametrize(("uploaded", "chosen"), [("2024-12-01", "1"), ("2022-01-01", "2")])
def test_a_package_lags_a_little_to_spare_a_build_but_does_not_sink(
    cwlock, server, uploaded, chosen
):
    publish(server, compiled("dep", "1.0"), sdist("dep", "1.1"), wheel("app", "2", ["dep>1.0"]))
    publish(server, wheel("app", "1", ["dep"]), uploaded=uploaded)
    assert resolve(cwlock, "app").versions["app"] == chosen


def test_a_project_that_has_left_wheels_behind_is_taken_at_its_newest(cwlock, server):
    publish(server, compiled("rt", "8.0"), uploaded="2023-01-01")
    publish(server, sdist("rt", "11.0"))
    assert resolve(cwlock, "rt").versions == {"rt": "11.0"}


def test_an_old_source_does_not_stand_in_for_wheels_of_other_machines(cwlock, server):
    publish(server, sdist("triton", "0.3"), compiled("triton", "3.0", "cp310"))
    assert resolve(cwlock, "triton").codes("error") == {("no-solution", "triton")}


def test_cuda_sources_do_not_sink_the_package_that_needs_them(cwlock, server, framework):
    publish(server, wheel("gfpgan", "0.2"), uploaded="2021-01-01")
    source = sdist("basicsr", "1.4", ["torch"], EXTENSION, build_requires=["torch==1.0"])
    publish(server, wheel("gfpgan", "1.3", ["basicsr"]), source)
    answer = resolve(cwlock, "gfpgan")
    assert (answer.versions["gfpgan"], answer.packages["basicsr"]["verdict"]) == ("1.3", "unknown")
    assert answer.codes() == {("source-build", "basicsr")}


def test_a_pinned_pre_release_that_compiles_at_run_time(cwlock, server, framework):
    publish(server, sdist("infer", "0.3rc1", ["torch"], EXTENSION), wheel("infer", "0.6"))
    assert resolve(cwlock, "infer==0.3rc1").packages["infer"]["verdict"] == "unknown"


@pytest.mark.parametrize(("files", "status"), [(EXTENSION, 1), ({}, 0)])
def test_only_a_plain_project_falls_to_an_older_source(cwlock, server, framework, files, status):
    publish(server, sdist("scatter", "2.0", ["dep>1"], files), sdist("scatter", "1.0", [], files))
    publish(server, wheel("dep", "1"), wheel("dep", "2"))
    assert resolve(cwlock, "scatter", "dep==1").status == status
    assert resolve(cwlock, "scatter<2", "dep==1").status == 0


def test_consent_is_asked_for_every_package_at_once(cwlock, server):
    publish(server, unreadable("a", "1"), unreadable("b", "1"), wheel("b", "2"))
    publish(server, unreadable("c", "1"), wheel("app", "1", ["c"]))
    result = cwlock("resolve", "a", "b==1", "app", "--gpu", "h100")
    assert (result.status, "--run-setup a,b,c" in result.text) == (2, True)


def test_another_pythons_wheel_or_distutils_makes_consent_needless(cwlock, server):
    publish(server, unreadable("a", "1"), compiled("a", "1", "cp39", ["b"]))
    script = {"setup.py": "from distutils.core import setup\nsetup(**facts())"}
    publish(server, sdist("b", "1", files=script, metadata_version="1.1"))
    assert resolve(cwlock, "a").versions == {"a": "1", "b": "1"}


@pytest.mark.parametrize("packed", [lambda dist: dist, rooted])
def test_a_stub_is_unverified_until_nvidias_index_has_its_wheel(cwlock, server, packed):
    publish(server, sdist("tensorrt", "11.0", ["tensorrt-cu12-libs==11.0"]))
    publish(server, packed(sdist("tensorrt-cu12-libs", "11.0", files=STUB)))
    stubbed = resolve(cwlock, "tensorrt")
    assert stubbed.packages["tensorrt-cu12-libs"]["verdict"] == "unknown"
    assert "--indexes +nvidia" in stubbed.finding("unverified", "tensorrt-cu12-libs")["hint"]

    server.add(extension("tensorrt-cu12-libs", "11.0", "sm_120", abi="", requires=()), at="nv")
    options = ("tensorrt", "--indexes", "+nvidia")
    env = {"CWLOCK_NVIDIA_URL": f"{server.url}/nv"}
    real = resolve(cwlock, *options, env=env).packages["tensorrt-cu12-libs"]
    assert (real["verdict"], real["action"]) == ("native", "wheel")
    assert resolve(cwlock, *options, sm="90", env=env).status == 1


def test_a_build_names_the_older_cuda_that_would_spare_it(cwlock, server):
    publish(server, wheel("setuptools", "80.0"), wheel("ninja", "1.13"))
    publish(server, torch("2.9.0", "13.0", requires=[pin_runtime("13.0")]))
    publish(server, wheel("nvidia-cuda-runtime", "13.0.1"), sdist("xformers", "0.0.35", ["torch"]))
    publish(server, extension("xformers", "0.0.35", "sm_90 sm_120", cuda=12))
    hint = resolve(cwlock, "xformers", cuda="13.0").finding("source-build")["hint"]
    assert hint.startswith("--cuda 12.9 would spare the build")


@pytest.mark.parametrize(("sms", "vision"), [("sm_120", "0.16"), ("sm_80", "0.24")])
def test_a_source_gets_a_torchvision_that_it_imports_or_an_error(
    cwlock, server, framework, sms, vision
):
    files = {**EXTENSION, "basicsr/__init__.py": "import torchvision.functional_tensor"}
    publish(server, *(sdist("basicsr", v, ["torchvision"], files) for v in ("1.4.1", "1.4.2")))
    old = extension("torchvision", "0.16", sms, files={"torchvision/functional_tensor.py": ""})
    publish(server, old, extension("torchvision", "0.24", "sm_120"))
    # Released locks may name the rule that used to do this.
    answer = resolve(cwlock, "basicsr", "--no-rule", "basicsr-torchvision")
    assert (answer.versions["basicsr"], answer.versions["torchvision"]) == ("1.4.2", vision)
    assert (("import-error", "basicsr") in answer.codes()) == (vision == "0.24")
