"""An audit that can be pasted into a bug report: no false alarm, little noise, short Markdown."""

import zipfile

import pytest

from cwlock.inputs.pins.read import read_pins
from support.answers import MACHINE, ask, publish, resolve
from support.native import fatbin, library
from support.wheels import extension, torch, wheel

NEW, OLD = "sm_80 sm_90 sm_120", "sm_70 sm_80"


def audit(cwlock, pins, *flags):
    return ask(cwlock, "audit", "-", "--sm", "90", *flags, stdin=pins.replace(" ", "\n"))


def nvidia(name, version, filename, **options):
    content = library(needs=(), abi="", **options)
    return wheel(f"nvidia-{name}", version, files={f"nvidia/cudnn/lib/{filename}": content})


def test_a_bare_version_beside_a_labelled_torch_may_be_of_that_flavour(cwlock, server):
    stamp = {"torchaudio/version.py": "__version__ = '2.8.0+cu128'\n"}
    publish(server, torch("2.8.0"), extension("torchaudio", "2.8.0", NEW, files=stamp))
    found = audit(cwlock, "torch==2.8.0+cu129 torchaudio==2.8.0").finding("cuda-mismatch")
    assert found["severity"] == "warning"
    assert found["message"].startswith("if PyPI's build of torchaudio is the one installed, ")
    # No build of this release goes with that torch.
    assert audit(cwlock, "torch==2.9.0+cu129 torchaudio==2.8.0").codes("error") == {
        ("torch-abi", "torchaudio")
    }


def test_a_bare_torch_beside_a_labelled_extension_may_be_of_that_flavour(cwlock, server):
    server.add(torch("2.7.0", "12.6", OLD))
    assert audit(cwlock, "torch==2.7.0").status == 1
    answer = audit(cwlock, "torch==2.7.0 torchvision==0.22.0+cu128")
    assert (answer.status, answer.finding("no-kernel-image")["severity"]) == (0, "warning")


def test_a_glibc_that_nobody_named_gives_no_error(cwlock, server):
    server.add(wheel("new", "1", files={"new/_C.so": library(NEW, needs=(), abi="", glibc="2.38")}))
    flags = ("audit", "-", "--sm", "90", "--platform", "linux-x86_64")
    assert "if the glibc is as assumed" in cwlock(*flags, stdin="new==1").text
    assert cwlock(*flags, "--glibc", "2.35", stdin="new==1").status == 1


def test_a_driver_that_nobody_named_gives_no_error(cwlock, server):
    server.add(torch("2.8.0"))
    server.add(extension("ext", "1", fatbin("sm_80 compute_80", "8.8"), abi="stable"))
    assert audit(cwlock, "torch==2.8.0 ext==1").status == 0
    assert audit(cwlock, "torch==2.8.0 ext==1", "--driver", "570").status == 1


@pytest.mark.parametrize("has_remedy", [False, True])
def test_an_unpinned_numpy_gives_no_error(cwlock, server, has_remedy):
    if has_remedy:
        publish(server, torch("2.2.0", "12.1", NEW, requires=["numpy"]), wheel("numpy", "1.26.4"))
    publish(server, torch("2.1.0", "12.1", OLD, requires=["numpy"]), wheel("numpy", "2.2.0"))
    assert audit(cwlock, "torch==2.1.0").codes("error") == {("no-kernel-image", "torch")}


def test_leftovers_are_a_note_unless_something_links_them(cwlock, server):
    publish(server, torch("2.8.0"), wheel("nvidia-cublas", "13.1"), wheel("nvidia-cufft", "12.0"))
    pins, old = "torch==2.8.0 nvidia-cublas==13.1 nvidia-cufft==12.0", ("--driver", "570")
    answer = audit(cwlock, pins, *old)
    assert answer.codes() == set()
    assert answer.finding("unused-gpu-code")["message"].endswith("nvidia-cublas, nvidia-cufft")
    server.add(wheel("user", "1", ["nvidia-cublas"]))
    assert ("driver-too-old", "nvidia-cublas") in audit(cwlock, f"{pins} user==1", *old).codes()


@pytest.mark.parametrize(("version", "severity"), [("8.5", "note"), ("9.5", "warning")])
def test_only_one_major_of_cudnn_collides(cwlock, server, version, severity):
    publish(server, wheel("nvidia-cudnn-cu11", version), wheel("nvidia-cudnn-cu12", "9.1"))
    answer = audit(cwlock, f"nvidia-cudnn-cu11=={version} nvidia-cudnn-cu12==9.1")
    assert answer.finding("file-clash")["severity"] == severity


@pytest.mark.parametrize(("last", "severity"), [("cu13", "error"), ("cu12", "note")])
def test_an_environment_shows_which_package_won(cwlock, tmp_path, last, severity):
    cudnns = [
        nvidia(f"cudnn-{tag}", "9.1", "libcudnn.so.9", text=[tag]) for tag in ("cu12", "cu13")
    ]
    site = tmp_path / "site"
    for dist in (torch("2.8.0"), *sorted(cudnns, key=lambda dist: last in dist.name)):
        with zipfile.ZipFile(dist.save(tmp_path)) as archive:
            archive.extractall(site)
    answer = ask(cwlock, "audit", "--env", site, "--sm", "90", "--driver", "570")
    assert answer.finding("file-clash", "nvidia-cudnn-cu13")["severity"] == severity
    assert ("torch" in answer.json["outlook"]["affected"]) == (severity == "error")


@pytest.fixture
def one_broken(server):
    publish(server, torch("2.8.0"), wheel("app", "1", ["old"]))
    publish(server, extension("old", "1", OLD), extension("old", "2", NEW))
    return "torch==2.8.0\nold==1\napp==1\n"


def test_the_closing_lines_condemn_only_what_fails(cwlock, one_broken):
    assert cwlock("audit", "-", *MACHINE, "--sm", "90", stdin=one_broken).out.endswith(
        "old will not run: 1 error.\n"
        "That may also stop what depends on it: app.\n"
        "Not affected, and with GPU code that fits: torch.\n"
    )


def test_markdown_has_the_verdict_the_cause_and_the_remedy_first(cwlock, one_broken):
    cwlock.write("@all <b>.txt", one_broken)
    result = cwlock("audit", "@all <b>.txt", *MACHINE, "--sm", "90", "--markdown", "--each")
    shown, _, folded = result.out.partition("<details>")
    assert result.status == 1 and shown == (
        "### `@all <b>.txt`\n\n"
        "**`old` will not run: 1 error.** "
        "On `sm_90, CUDA 12.8, driver 570, linux-x86_64, Python 3.12`. "
        "That may also stop what depends on it: `app`. "
        "Not affected, and with GPU code that fits: `torch`.\n\n"
        "**Cause**\n\n"
        "- error `no-kernel-image`: `old has no code for sm_90: it ends at sm_80`\n\n"
        "**Remedy**\n\n"
        "- `change to old==2`\n\n"
    )
    assert "| `old` | `1` | `12` | `missing` |" in folded


def test_one_unverified_finding_for_each_cause(cwlock):
    pins = [f"amd-torch-device-gfx{n}==2.11.0+rocm7.14.0" for n in (1100, 1101, 1200)]
    pins += [f"{name}==2.11.0+rocm7.14.0" for name in ("torch", "torchaudio", "apex")]
    pins += ["certifi==2020.1", "xformers==0.0.32+ff490c3.d20250626"]
    answer = ask(cwlock, "audit", "-", "--gfx", "gfx1100", stdin="\n".join(pins))
    cause = "no index in use has a wheel of that version for this target"
    assert [(f["severity"], f["message"].partition(":")[0]) for f in answer.findings] == [
        (
            "warning",
            f"3 packages are not verified ({cause})",
        ),
        ("warning", "xformers 0.0.32+ff490c3.d20250626 is not verified"),
        ("note", "not read, but on PyPI these projects hold no GPU code"),
    ]


def test_a_set_of_nvidias_wheels_of_another_release_is_one_finding(cwlock, server):
    names = [f"nvidia-{name}-cu12" for name in ("cuda-cupti", "cuda-nvrtc", "nvtx")]
    wants = [f'{name}==12.5; extra == "cuda"' for name in names]
    server.add(extension("flow", "1", NEW, abi="", requires=wants))
    answer = audit(cwlock, " ".join(["flow==1", *(f"{name}==12.4" for name in names)]))
    assert "3 of NVIDIA's wheels" in answer.finding("unmet-requirement")["message"]


def test_packages_that_the_python_holds_back_share_a_note(cwlock, server):
    for name in "ab":
        publish(server, wheel(name, "1"), wheel(name, "2", requires_python=">=3.13"))
    found = resolve(cwlock, "a", "b").finding("held-back")
    assert found["message"] == "Python 3.12 holds back a 1 (not 2), b 1 (not 2)"


@pytest.mark.parametrize(
    "line",
    ["-ip==20.2.1", "-rotobuf==3.20.1", "~orch==2.1.0+cu118", "-==1.0", "==", "-ip @ file:///x"],
)
def test_what_an_interrupted_uninstall_left_is_skipped(line):
    found = read_pins("-", piped=f"{line}\ntorch==2.8.0\n")
    assert ([pin.name for pin in found.pins], found.indexes) == (["torch"], [])
    assert len(found.notices) == 1 and line in found.notices[0]


@pytest.mark.parametrize(
    "text",
    [
        "numpy==2.0\n**torch==2.8.0**\n",
        "`numpy==2.0`\n> torch==2.8.0\n",
        "Package Version\nnumpy 2.0\n**torch   2.8.0**\n",
        "Package Version\n-ip 20.2\nnumpy 2.0\n**torch**   **2.8.0**\n",
        "| Package | Version |\n|---|---|\n| numpy | 2.0 |\n| **torch** | 2.8.0 |\n",
        "[pip3] numpy==2.0\n**[pip3] torch==2.8.0**\n",
        "-ip 20.2 pypi_0 pypi\nnumpy 2.0 pypi_0 pypi\n**torch 2.8.0 pypi_0 pypi**\n",
    ],
)
def test_rows_in_markdown_are_read(text):
    pins = read_pins("-", piped=text).pins
    assert [(pin.name, pin.version) for pin in pins] == [("numpy", "2.0"), ("torch", "2.8.0")]


def test_a_package_that_is_listed_twice_is_named_and_gives_no_error(cwlock, server):
    publish(server, torch("2.7.0", "12.6", OLD), torch("2.8.0"))
    answer = audit(cwlock, "torch==2.7.0 torch==2.8.0 torch==2.7")
    assert "the first version is taken: torch 2.7.0 (not 2.8.0)" in answer.result.text
    assert (answer.status, answer.codes()) == (0, {("no-kernel-image", "torch")})
