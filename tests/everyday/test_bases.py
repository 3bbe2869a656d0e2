"""Locking on top of an environment whose torch must stay."""

import shutil

import pytest

from support.answers import Answer, publish
from support.bases import NGC, install_into, make_base, vendors_torch
from support.locks import PYTHON, builds, installed, run, snapshot
from support.sources import gpu_project, gpu_source
from support.wheels import extension, torch, wheel

IN_BASE = {"torch": NGC, "numpy": "1", "rich": "1", "unrelated": "1"}


@pytest.fixture
def base(cwlock, server):
    """Its torch names a package that it lacks. The index has newer releases of everything."""
    gpu_project(cwlock, server, gpu_source())
    publish(server, *(wheel(name, version) for name in ("numpy", "rich") for version in "12"))
    publish(
        server, wheel("app", "1", ["torch"]), wheel("app", "2", ["torch>=2.8", "numpy", "rich>=2"])
    )
    server.add(wheel("app", "3", ["torch>=2.9"]))
    plain = (wheel(name, "1") for name in ("numpy", "rich", "unrelated"))
    return make_base(cwlock, vendors_torch(["absent", "numpy"]), *plain)


def resolve(cwlock, *args):
    return Answer(cwlock("resolve", "--sm=120", "--json", *args))


def where(cwlock, *options):
    program = "import app, numpy, rich, torch; print(torch.__file__, rich.__file__)"
    shown = cwlock("run", *options, "python", "-c", program)
    assert shown.status == 0, shown
    return shown.out


def test_the_rest_is_locked_built_and_laid_on_top(cwlock, base):
    answer = resolve(cwlock, "app", "ext", "--base", base)
    assert (answer.status, answer.json["target"]["cuda"]) == (0, "12.9"), answer
    assert answer.versions == {"app": "2", "ext": "1.0", "numpy": "1", "rich": "2", "torch": NGC}
    assert (answer.packages["torch"]["verdict"], answer.packages["torch"]["index"]) == (
        "native",
        "base",
    )
    assert "takes the place of the base's 1" in answer.finding("pin-moved", "rich")["message"]
    assert set(cwlock.pins()) == {"app", "ext", "rich"}
    before = snapshot(base)
    assert cwlock("sync", env={"PYTHONDONTWRITEBYTECODE": "1"}).status == 0
    assert (set(installed(cwlock.folder / ".venv")), snapshot(base)) == (
        {"app", "ext", "rich"},
        before,
    )
    torch_file, rich_file = where(cwlock).split()
    assert (torch_file.startswith(str(base)), ".venv" in rich_file) == (True, True)
    assert cwlock("check").status == cwlock("why", "app").status == 0
    assert resolve(cwlock).json["written"] is False

    shutil.rmtree(cwlock.cache)
    assert (cwlock("build", "-o", "house").status, len(builds(cwlock))) == (0, 2)


@pytest.mark.parametrize("way", ["sync", "plain"])
def test_into_the_base_itself_nothing_is_removed(cwlock, base, way):
    resolve(cwlock, "app", "--base", base)
    script = "cwlock sync --exact" if way == "sync" else "cwlock commands --plain | sh -e"
    done = run(cwlock, "sh", "-c", script, env={"VIRTUAL_ENV": base})
    assert (done.returncode, installed(base)) == (0, IN_BASE | {"app": "2", "rich": "2"}), done
    assert cwlock("sync", "--venv", base).status == 0


def test_a_base_that_differs_is_refused(cwlock, base):
    resolve(cwlock, "app", "--base", base)
    where(cwlock)
    install_into(cwlock, base, torch("2.9.0", tag="py3-none-any"))
    for command in (["sync"], ["run", "true"]):
        result = cwlock(*command)
        assert (result.status, f"has torch 2.9.0, not {NGC}" in result.text) == (2, True), result
    assert resolve(cwlock).versions["torch"] == "2.9.0"


def test_its_torch_is_never_replaced(cwlock, base):
    answer = resolve(cwlock, "app>=3", "--base", base)
    assert (answer.status, f"the base has torch {NGC}" in answer.result.text) == (1, True), answer
    assert resolve(cwlock, "app", "--base", base, "-U").versions["numpy"] == "1"
    assert resolve(cwlock, "-P", "numpy").versions["numpy"] == "2"


def test_its_files_are_read(cwlock, server, base):
    """A wheel for another CUDA is passed over, and the base's own kernels are judged."""
    publish(server, extension("ops", "1", "sm_120"), extension("ops", "2", "sm_120", cuda=13))
    assert resolve(cwlock, "ops", "--base", base).versions["ops"] == "1"
    answer = resolve(cwlock, "--sm=75", "app", "--base", base)
    assert (answer.status, answer.finding("no-kernel-image")["package"]) == (1, "torch")


def test_a_freeze_stands_for_an_image(cwlock, base):
    freeze = "".join(f"{name}=={version}\n" for name, version in IN_BASE.items())
    cwlock.write("image.txt", freeze)
    settings = f'python = "{PYTHON}"\n[targets]\nngc = {{ sm = 120, base = "image.txt" }}\n'
    cwlock.write("cwlock.toml", f'requirements = ["app"]\n{settings}pc = {{ sm = 120 }}')
    assert "give --cuda" in cwlock("resolve").text
    result = cwlock("resolve", "--cuda=12.8")
    assert f"the base's torch {NGC} is not verified" in result.text
    assert "different releases of torch: ngc has 2.8.0a0, pc has 2.9.0" in result.text
    assert (set(cwlock.pins("pylock.ngc.toml")), "torch" in cwlock.pins("pylock.pc.toml")) == (
        {"app", "rich"},
        True,
    )

    assert cwlock("sync", "--target=ngc").status == 2
    assert cwlock("sync", "--target=ngc", env={"CONDA_PREFIX": base}).status == 0
    assert str(base) in where(cwlock, "--target=ngc", "--base", base)
    assert cwlock("sync", "--target=pc").status == 0
    assert not list(cwlock.folder.glob(".venv/lib/*/*/cwlock-base.pth"))
    cwlock.write("image.txt", freeze.replace("numpy==1", "numpy==2"))
    assert cwlock("check").status == 1


def test_a_freeze_of_published_wheels_is_judged_by_them(cwlock, base):
    cwlock.write("colab.txt", "torch==2.9.0\nheaders==1.0\n")
    answer = resolve(cwlock, "app", "--base=colab.txt", "--cuda=12.8")
    assert (answer.packages["torch"]["verdict"], set(cwlock.pins())) == ("native", {"app"}), answer
    assert answer.versions["headers"] == "1.0"


def test_what_pip_freeze_says_of_an_images_own_builds(cwlock, server, base):
    wheel_name = f"torch-{NGC.replace('+', '%2B')}-cp312-cp312-linux_x86_64.whl"
    cwlock.write("ngc.txt", f"torch @ file:///opt/{wheel_name}\ntorchao @ file:///opt/ao\n")
    server.add(wheel("torchao", "1"))
    answer = resolve(cwlock, "app", "--base=ngc.txt", "--cuda=12.9")
    assert (answer.versions["torch"], answer.json["target"]["python"]) == (NGC, "3.12"), answer
    result = cwlock("resolve", "app", "torchao", "--base=ngc.txt")
    assert (result.status, "does not show the version of torchao" in result.text) == (2, True)
    assert "pylock.toml no longer has a base" in cwlock("resolve", "rich").text


def test_the_index_is_asked_only_of_what_the_lock_needs(cwlock, server, base):
    assert resolve(cwlock, "app", "--base", base).versions["numpy"] == "1"
    assert server.requests("numpy")
    assert not server.requests("unrelated")


def test_a_machine_without_the_base_can_still_relock(cwlock, base):
    cwlock.write("requirements.txt", "app\n")
    resolve(cwlock, "--base", base)
    shutil.rmtree(base)
    assert cwlock("check").status == cwlock("add", "ext").status == 0
    assert set(cwlock.pins()) == {"app", "ext", "rich"}
    assert "does not exist" in cwlock("resolve", "--base=elsewhere").text


def test_without_a_base_sync_warns_first(cwlock, base):
    resolve(cwlock, "torch", "--cuda=12.8", "--python", PYTHON)
    said = cwlock("sync", "--venv", base).text
    assert said.index(f"has a vendor's own torch, {NGC}") < said.index("+ torch==2.9.0")
    assert "vendor" not in cwlock("sync", "--venv", base).text
