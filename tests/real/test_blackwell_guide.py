"""Unsloth's Blackwell environment of 2025-06-27: real PyPI, and replicas of the other indexes."""

import json
import subprocess

import pytest
from packaging.version import Version

from cwlock import Session
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Invocation
from cwlock.target.spec import TargetSpec
from support.answers import resolve
from support.wheels import extension, torch

pytestmark = [pytest.mark.pypi, pytest.mark.heavy]
SMS = "sm_75 sm_80 sm_90 sm_100 sm_120"
COMMIT = "04e1642e3251fc575d104c84782fafea348cfbaf"


def requirements_on_pypi(name, version, folder):
    session, host = Session(folder), TargetSpec.parse({"python": "3.12"}).host()
    inputs = collect(Invocation(("pip",), indexes=("pypi",)), session.settings(), folder)
    with session.opened(inputs, session.settings()) as services:
        (release,) = services.lookup(inputs).exactly(name, Version(version), "cu128")
        return services.reader.files.metadata(release.wheel(host)).requires


def test_it_is_one_command(real_pypi, server, shared, monkeypatch):
    monkeypatch.setenv("CWLOCK_CACHE_DIR", str(real_pypi.cache))
    folder = str(real_pypi.folder)
    rows = json.loads((shared / "index-rows.json").read_text())["dependencies"]
    for release, vision in (("2.7.0", "0.22.0"), ("2.7.1", "0.22.1")):
        needs = rows[f"torch=={release}+cu128"]["requires_dist"]
        server.add_pytorch(torch(f"{release}+cu128", "12.8", SMS, needs), "cu128")
        for name, version in (("torchvision", vision), ("torchaudio", release)):
            needs = requirements_on_pypi(name, version, folder)
            server.add_pytorch(extension(name, f"{version}+cu128", SMS, requires=needs), "cu128")
    needs = requirements_on_pypi("vllm", "0.9.1", folder)
    server.add_vllm(extension("vllm", "0.9.2.dev280+g04e1642e3", SMS, requires=needs), COMMIT)

    replicas = {
        "CWLOCK_INDEXES": "pypi,pytorch,vllm,vllm-nightly",
        "CWLOCK_PYTORCH_URL": f"{server.url}/whl",
        "CWLOCK_VLLM_URL": f"{server.url}/vllm",
    }
    answer = resolve(real_pypi, "unsloth", "vllm", "--exclude-newer", "2025-06-27", env=replicas)
    guide = (shared / "blackwell.requirements.txt").read_text().splitlines()[1:]
    guide = dict(line.split("==") for line in guide)
    for name in (
        "torch",
        "torchvision",
        "torchaudio",
        "vllm",
        "triton",
        "transformers",
        "requests",
    ):
        assert answer.versions[name] == guide[name], answer.findings
    assert answer.packages["xformers"]["arch"] == "12.0"
    assert answer.codes() == {("nightly", "vllm"), ("source-build", "xformers")}
    sync = "uv pip sync pylock.toml --require-hashes --system-certs --target site --dry-run"
    subprocess.run([*sync.split(), "--python", "3.12"], cwd=folder, env=real_pypi.env, check=True)
