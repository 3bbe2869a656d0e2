"""What pins leave out, what packages declare, and where an environment's packages lie."""

import subprocess
import sys
import zipfile

import pytest

from support.answers import EVERY_INDEX, ask, publish
from support.wheels import extension, torch, wheel

NEW, OLD = "sm_80 sm_90 sm_120", "sm_70 sm_80 sm_90"


def audit(cwlock, pins, *flags, sm="120"):
    return ask(cwlock, "audit", "-", "--sm", sm, *flags, stdin=pins.replace(" ", "\n"))


@pytest.fixture
def torches(server):
    publish(server, torch("2.7.0", "12.6", OLD), torch("2.8.0", "12.8", NEW))


@pytest.mark.parametrize(
    "pins", ["fast==1", "top==1", "top[gpu]==0", "roof==1", "torch<2.8", "fast<2"]
)
def test_what_the_pins_force_is_judged(cwlock, server, torches, pins):
    publish(server, wheel("fast", "1", ["torch<2.8"]), wheel("top", "1", ["fast==1"]))
    server.add(wheel("roof", "1", ["top>=1"]))
    publish(server, wheel("fast", "2", ["torch"]), wheel("top", "0", ['fast==1; extra == "gpu"']))
    answer = audit(cwlock, pins)
    assert (answer.status, answer.versions["torch"]) == (1, "2.7.0")
    assert answer.codes("error") == {("no-kernel-image", "torch")}


def test_what_they_only_allow_is_a_warning_with_the_pin_to_add(cwlock, server, torches):
    server.add(wheel("app", "1", ["torch"]))
    assert audit(cwlock, "app==1").codes() == set()
    found = audit(cwlock, "app==1", sm="70").finding("no-kernel-image")
    assert (found["severity"], found["hint"]) == ("warning", "change to torch==2.7.0")


def test_an_open_package_follows_the_pins_and_one_that_cannot_is_unverified(
    cwlock, server, torches
):
    publish(
        server, *(extension("ext", v, NEW, requires=[f"torch=={v}"]) for v in ("2.7.0", "2.8.0"))
    )
    server.add(wheel("picky", "1", ["torch==1"]))
    answer = audit(cwlock, "torch==2.7.0 ext picky", sm="90")
    assert (answer.versions["ext"], answer.codes()) == ("2.7.0", {("unverified", "picky")})


def test_only_requirements_between_gpu_packages_are_checked(cwlock, server):
    wants = ['nvidia-cublas-cu12>=12.8; extra == "cuda"', 'nvidia-cublas-cu12<1; extra == "test"']
    wants += ["nvidia-nccl-cu12==2.20", "requests==1"]
    server.add(extension("gpu", "1", NEW, abi="", requires=wants))
    publish(server, wheel("requests", "2"), wheel("web", "1", ["requests==1", "gpu==2"]))
    pins = "gpu==1 web==1 requests==2 nvidia-nccl-cu12==2.27 "
    pins += "nvidia-cuda-runtime-cu12==12.8 nvidia-cublas-cu12=="
    assert audit(cwlock, pins + "12.8").codes() == set()
    answer = audit(cwlock, pins + "12.4")
    assert answer.codes() == {("unmet-requirement", "nvidia-cublas-cu12")}
    assert ("unmet-requirement", "nvidia-nccl-cu12") in answer.codes("note")


def test_jax_refuses_a_jaxlib_outside_its_range(cwlock, server):
    publish(server, wheel("jax", "0.6.0", ["jaxlib==0.6.0"]), wheel("jaxlib", "0.6.2"))
    assert audit(cwlock, "jax==0.6.0 jaxlib==0.6.2").codes("error") == {
        ("unmet-requirement", "jaxlib")
    }


def test_unread_packages_far_from_gpus_share_one_line(cwlock, torches):
    pins = "torch==2.8.0 flash-thing==1 " + " ".join(f"ros-{n}==1" for n in range(134))
    message = audit(cwlock, pins).finding("unverified")["message"]
    assert message.startswith("135 packages are not verified") and message.endswith("128 more")
    assert ": flash-thing 1; and with no sign of GPU code, ros-0, " in message
    text = cwlock("audit", "-", "--sm", "120", stdin=pins.replace(" ", "\n")).text
    assert "libraries in 1 package. Not examined: 135 packages" in text


def unpack(dist, folder):
    with zipfile.ZipFile(dist.save(folder.parent)) as archive:
        archive.extractall(folder)


@pytest.mark.parametrize("way", ["system", "path", "addsitedir", "neither"])
def test_an_environment_has_what_its_python_would_import(cwlock, tmp_path, way):
    venv, base = tmp_path / "venv", tmp_path / "base"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    outer = base / site.relative_to(venv)
    for dist in (torch("2.7.0", "12.6", OLD), wheel("shadowed", "1")):
        unpack(dist, outer)
    unpack(wheel("shadowed", "2"), site)
    lets_in = f"include-system-site-packages = {str(way == 'system').lower()}"
    (venv / "pyvenv.cfg").write_text(f"home = {base}/bin\n{lets_in}\n")
    lines = {"path": outer, "addsitedir": f"import site; site.addsitedir({str(outer)!r})"}
    (site / "more.pth").write_text(f"# comment\n{lines.get(way, '')}\n")
    answer = ask(cwlock, "audit", "--env", venv, "--sm", "90")
    assert answer.versions == {"shadowed": "2"} | ({} if way == "neither" else {"torch": "2.7.0"})


def test_old_pins_are_completed_for_an_older_python_unless_one_is_named(cwlock, server):
    server.add(torch("2.0.1", "11.7", OLD, tag="cp311-cp311-manylinux_2_28_x86_64"))
    server.add(wheel("fast", "1", ["torch<2.1"]))
    assert cwlock("audit", "-", "--sm", "120", stdin="fast==1").status == 1
    assert "torch<2.1" in audit(cwlock, "fast==1").finding("unverified")["message"]


def test_an_open_package_follows_the_flavour_of_a_labelled_torch(cwlock, server):
    server.add_pytorch(torch("2.7.0+cu118", "11.8", OLD), "cu118")
    server.add_pytorch(extension("torchvision", "0.22.0+cu118", OLD, cuda=11), "cu118")
    server.add(extension("torchvision", "0.22.0", OLD))
    pins = "torch==2.7.0+cu118\ntorchvision"
    answer = ask(cwlock, "audit", "-", "--sm", "80", stdin=pins, env=EVERY_INDEX)
    assert (answer.versions["torchvision"], answer.codes()) == ("0.22.0+cu118", set())


def test_an_open_torch_may_come_in_another_flavour(cwlock, server):
    publish(server, torch("2.8.0", None), wheel("app", "1", ["torch"]))
    assert audit(cwlock, "app==1").finding("cpu-only")["severity"] == "warning"
    assert audit(cwlock, "app==1 torch==2.8.0").finding("cpu-only")["severity"] == "error"


def test_an_unbounded_package_beside_an_unread_torch_is_no_error(cwlock, server):
    publish(server, wheel("torchaudio", "2.6.0"), wheel("torchaudio", "2.11.0"))
    answer = audit(cwlock, "torch==2.6.0+cu124 torchaudio", sm="90")
    assert answer.finding("torch-abi")["severity"] == "warning"
    assert audit(cwlock, "torch==2.6.0+cu124 torchaudio==2.11.0", sm="90").status == 1
