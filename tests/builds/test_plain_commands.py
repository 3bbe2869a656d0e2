"""`cwlock commands --plain`, and the Dockerfile that is made of them."""

import re
import shutil

import pytest

from support.answers import publish, resolve
from support.folders import write_project
from support.locks import PYTHON, builds, installed, run
from support.sources import gpu_project, gpu_source
from support.wheels import wheel

HERE = ("--python", PYTHON)
HOSTILE = "a b'c$(touch pwned)"


@pytest.fixture(params=["sh", "powershell"])
def type_in(request, cwlock):
    """Prints the commands, and runs them."""
    if request.param == "powershell" and not shutil.which("pwsh"):
        pytest.skip("pwsh is not on PATH")

    def go(*options, **env):
        text = cwlock("commands", "--plain", "--shell", request.param, *options).out
        shell = ["sh", "-e"] if request.param == "sh" else ["pwsh", "-NoProfile", "-File"]
        env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        done = run(cwlock, *shell, cwlock.write("../typed.ps1", text), env=env)
        assert done.returncode == 0, text + done.stderr
        return text

    return go


def test_they_install_the_lock_its_builds_and_the_project(cwlock, server, type_in):
    gpu_project(cwlock, server, gpu_source())
    write_project(cwlock.folder, "demo", ["ext"])
    resolve(cwlock, *HERE)
    assert len(type_in("--venv", HOSTILE).splitlines()) <= 10
    assert set(installed(cwlock.folder / HOSTILE)) == {"demo", "ext", "headers", "torch"}
    assert [seen["TORCH_CUDA_ARCH_LIST"] for seen in builds(cwlock)] == ["12.0"]
    assert not list(cwlock.folder.rglob("pwned"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "abcd"),
        (["--no-dev"], "abd"),
        (["--no-extra=x"], "acd"),
        (["--no-default-groups"], "ab"),
        (["--no-default-groups", "--no-extra=x"], "a"),
    ],
)
def test_extras_and_groups_are_chosen_as_for_sync(cwlock, server, type_in, options, expected):
    publish(server, *(wheel(name, "1") for name in "abcd"))
    project = 'name = "p"\nversion = "1"\ndependencies = ["a"]\noptional-dependencies.x = ["b"]'
    cwlock.write(
        "pyproject.toml", f'[project]\n{project}\n[dependency-groups]\ndev = ["c"]\ndocs = ["d"]'
    )
    resolve(cwlock, "--extra=x", "--group=dev", "--group=docs", *HERE)
    type_in(*options)
    assert set(installed(cwlock.folder / ".venv")) == set(expected)


def test_a_login_is_taken_from_its_variable(cwlock, other_server, type_in):
    other_server.add(wheel("a", "1"))
    other_server.auth, cwlock.env["TOKEN"] = ("me", "Zq7k/$'"), "Zq7k/$'"
    url = other_server.url.replace("://", "://me:${TOKEN}@")
    cwlock.write("requirements.txt", f"--index-url {url}/simple\na\n")
    resolve(cwlock, *HERE)
    assert "Zq7k" not in type_in()
    assert installed(cwlock.folder / ".venv") == {"a": "1"}


def test_the_dockerfiles_commands_install_the_project(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    write_project(cwlock.folder, "demo", ["ext"])
    resolve(cwlock, *HERE)
    text = cwlock("export", "--format=dockerfile").out
    steps = re.findall(r"(?s)<<'CWLOCK'\n(.*?)\nCWLOCK\n", text)
    assert (len(steps), len(text.splitlines()) < 45) == (2, True)
    assert text.index(steps[0]) < text.index("COPY . .") < text.index(steps[1])
    for step in steps:
        done = run(cwlock, "sh", stdin=step.replace("/opt/venv", str(cwlock.folder / "image")))
        assert done.returncode == 0, done.stderr
    assert set(installed(cwlock.folder / "image")) == {"demo", "ext", "headers", "torch"}
