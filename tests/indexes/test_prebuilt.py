"""Third parties' indexes of prebuilt extensions, as replicas on loopback."""

from urllib.parse import quote

import pytest

from support.answers import publish, resolve
from support.locks import PYTHON, installed
from support.wheels import extension, sdist, torch, wheel

SOURCE = {"csrc/kernel.cu": "", "setup.py": "import torch"}


@pytest.fixture(autouse=True)
def pypi(cwlock, server):
    for name in ("astral", "pyg", "flashinfer", "flash-attn"):
        cwlock.env[f"CWLOCK_{name.upper().replace('-', '_')}_URL"] = f"{server.url}/{name}"
    tools = ("setuptools", "wheel", "ninja", "packaging", "psutil")
    publish(server, *(wheel(name, "1") for name in tools), torch("2.8.0"), torch("2.9.0"))
    publish(server, torch("2.10.0"), uploaded="2025-04-01")
    publish(server, sdist("flash-attn", "2.8.3", ["torch"], SOURCE))
    publish(server, sdist("torch-scatter", "2.1.2", [], SOURCE))


def astral(server, series, sms="sm_90 sm_120"):
    label = f"2.8.3+cu.12.8.torch.{series}"
    server.add(
        extension("flash-attn", label, sms, requires=[f"torch=={series}.*"]), at="astral/cu128"
    )


def test_an_index_is_named_in_a_hint_and_asked_only_when_it_is_added(cwlock, server):
    astral(server, "2.9")
    hint = resolve(cwlock, "flash-attn", "torch").finding("source-build")["hint"]
    assert "--indexes +astral or +flash-attn may have a prebuilt wheel" in hint
    assert not server.requests("astral")

    answer = resolve(cwlock, "--indexes", "+astral")
    assert answer.versions == {"flash-attn": "2.8.3+cu.12.8.torch.2.9", "torch": "2.9.0"}
    assert answer.packages["flash-attn"]["verdict"] == "native"
    assert cwlock.lock()["tool"]["cwlock"]["inputs"]["indexes"] == ["pypi", "astral"]


def test_a_prebuilt_wheel_beats_a_newer_source(cwlock, server):
    astral(server, "2.10")
    publish(server, sdist("flash-attn", "2.8.3.post1", ["torch"], SOURCE), uploaded="2025-03-01")
    answer = resolve(cwlock, "flash-attn", "--indexes", "+astral")
    assert answer.packages["flash-attn"]["action"] == "wheel"


@pytest.mark.parametrize(("sms", "pin"), [("sm_90", "torch"), ("sm_120", "torch==2.10.0")])
def test_the_source_is_built_when_no_prebuilt_wheel_fits(cwlock, server, sms, pin):
    astral(server, "2.9", sms)
    answer = resolve(cwlock, "flash-attn", pin, "--indexes", "+astral")
    assert (answer.status, answer.packages["flash-attn"]["action"]) == (0, "build")
    before = cwlock.pins()
    assert resolve(cwlock, "-P", "ninja").status == 0
    assert cwlock.pins() == before


def test_pygs_page_for_each_torch_is_read_and_its_labels_spare_downloads(cwlock, server):
    for series in ("2.8", "2.9"):
        label, folder = f"+pt{series.replace('.', '')}cu128", f"torch-{series}.0+cu128"
        dists = [
            extension(name, f"2.1.2{label}", "sm_120", requires=())
            for name in ("torch-scatter", "torch-cluster")
        ]
        for dist in dists:
            server.put(f"/pyg/{folder}/{dist.filename}", dist.content)
        links = "".join(f'<a href="{quote(f"{folder}/{d.filename}")}">x</a>' for d in dists)
        server.put(f"/pyg/{folder}.html", f"<html>{links}</html>", "text/html")
    wanted = ("torch-scatter", "torch-cluster", "torch==2.8.0", "--indexes", "+pyg")
    for offline in ((), ("--offline", "--upgrade")):
        versions = resolve(cwlock, *wanted, *offline).versions
        assert versions["torch-scatter"] == versions["torch-cluster"] == "2.1.2+pt28cu128"
    rows = {row["name"]: row for row in cwlock.lock()["packages"]}
    assert rows["torch-scatter"]["wheels"][0]["hashes"]["sha256"]
    assert "index" not in rows["torch-scatter"]
    assert all("range" in request.headers for request in server.requests("pt29.*whl$"))


def test_a_release_asset_is_found_by_its_address_and_installed(cwlock, server):
    python = f"cp{PYTHON.replace('.', '')}"
    dist = extension("flash-attn", "2.8.3", "sm_120", tag=f"{python}-{python}-linux_x86_64")
    filename = dist.filename.replace("2.8.3", "2.8.3+cu12torch2.9cxx11abiTRUE")
    server.put(f"/flash-attn/v2.8.3/{filename}", dist.content)
    answer = resolve(cwlock, "flash-attn", "--indexes", "+flash-attn", "--python", PYTHON)
    assert answer.versions == {"flash-attn": "2.8.3+cu12torch2.9cxx11abitrue", "torch": "2.9.0"}
    assert resolve(cwlock, "--offline", "-U", "--python", PYTHON).versions == answer.versions
    result = cwlock("sync")
    assert (result.status, "matches" in result.text) == (0, True), result
    assert installed(cwlock.folder / ".venv")["flash_attn"] == "2.8.3"


def test_flashinfers_index_serves_by_flavour_and_without(cwlock, server):
    server.add(wheel("flashinfer-cubin", "0.7"), at="flashinfer")
    for tag in ("cu128", "cu130"):
        server.add(wheel("flashinfer-jit-cache", f"0.7+{tag}"), at=f"flashinfer/{tag}")
    answer = resolve(cwlock, "flashinfer-cubin", "flashinfer-jit-cache", "--indexes=+flashinfer")
    assert answer.versions == {"flashinfer-cubin": "0.7", "flashinfer-jit-cache": "0.7+cu128"}


def test_an_added_index_that_fails_is_not_skipped(cwlock, server):
    server.fault("^/astral", 500)
    assert cwlock("resolve", "flash-attn", "--gpu=h100", "--indexes=+astral").status == 3
