"""After the export of several targets, real uv chooses what each lock holds."""

import pytest

from support.answers import publish
from support.locks import EXT, HEADERS, builds, snapshot
from support.team import (
    LINUX,
    PROJECT,
    SETTINGS,
    edit,
    project_file,
    succeed,
    uv_project,
    uv_versions,
    with_gpu,
)
from support.wheels import wheel

EXPORT = "cwlock export --format uv --merge"


def agrees(cwlock, default="h100", targets=("h100", "rtx", "cpu")):
    succeed(cwlock, "uv lock && cwlock check")
    for target in targets:
        options = ("--no-group", default, "--group", target) if target != default else ()
        assert uv_versions(cwlock, *options) == cwlock.pins(f"pylock.{target}.toml"), target
    on_a_mac = uv_versions(
        cwlock, "--no-default-groups", "--group=dev", platform="aarch64-apple-darwin"
    )
    assert on_a_mac == cwlock.pins("pylock.mac.toml")


def test_uv_gives_each_targets_versions_and_then_changes_nothing(team):
    team.env["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    with_gpu(team, "9.0, 570.86")
    assert "--no-group h100 --group rtx" in " ".join(succeed(team, EXPORT).split())
    agrees(team)
    succeed(team, "cwlock sync")
    before = snapshot(team.folder / ".venv/lib")
    assert succeed(team, "uv run --locked true") == ""
    assert snapshot(team.folder / ".venv/lib") == before
    assert "matches" not in team("run", "true").err

    exported = (team.folder / "pyproject.toml").read_text()
    with_gpu(team, "12.0, 580.1")
    succeed(team, EXPORT)
    assert (team.folder / "pyproject.toml").read_text() == exported
    succeed(team, "cwlock resolve -U")
    assert team.pins("pylock.cpu.toml")["torch"] == "2.16.0+cpu"
    agrees(team)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_other_line_ends_lose_nothing(team, end):
    succeed(team, EXPORT)
    before = project_file(team)
    team.write("pyproject.toml", (team.folder / "pyproject.toml").read_text().replace("\n", end))
    succeed(team, f"{EXPORT} && cwlock check")
    assert project_file(team) == before


def test_a_second_merge_adds_to_the_first(team):
    team.env["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    for target in ("mac", "cpu", "rtx"):
        succeed(team, f"{EXPORT} --target {target}")
    agrees(team, "rtx", ("rtx", "cpu"))
    assert "h100" not in project_file(team)["dependency-groups"]


def test_a_targets_extra_and_the_owners_settings(cwlock, server):
    uv_project(cwlock, server)
    cwlock.env["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    publish(server, wheel("fast", "1", ["torch==2.13.0", "rich"]))
    own = '[project.optional-dependencies]\ngpu = ["fast"]\n[tool.uv]\ndefault-groups = ["dev"]\n'
    settings = SETTINGS.replace("driver = 570", 'driver = 570, extras = ["gpu"]')
    cwlock.write("pyproject.toml", PROJECT + own + settings)
    succeed(cwlock, f"cwlock resolve -U && {EXPORT} && {EXPORT} --target h100")
    assert "fast" in cwlock.pins("pylock.h100.toml")
    agrees(cwlock)


def test_a_source_build_serves_the_gpus_of_both_targets(cwlock, server):
    uv_project(cwlock, server)
    publish(
        server, EXT, HEADERS, wheel("ninja", "1"), wheel("setuptools", "80"), wheel("wheel", "1")
    )
    settings = SETTINGS.replace("driver = 570", "driver = 580").partition("cpu =")[0]
    cwlock.write("pyproject.toml", PROJECT + settings)
    edit(cwlock, "pyproject.toml", '"numpy"', f'"ext{LINUX}"')
    succeed(cwlock, f"cwlock resolve && {EXPORT} && uv sync", FORCED_ARCH="none")
    [seen] = builds(cwlock)
    assert (seen["torch"], seen["TORCH_CUDA_ARCH_LIST"]) == ("2.13.0+cu130", "9.0;12.0")

    edit(cwlock, "pyproject.toml", '"h100", driver = 580', '"h100", driver = 570')
    said = succeed(cwlock, f"cwlock resolve && {EXPORT} && uv sync", FORCED_ARCH="none")
    assert "wrong for pylock.rtx.toml" in " ".join(said.split())
    seen = builds(cwlock)[-1]
    assert (seen["torch"], seen["TORCH_CUDA_ARCH_LIST"]) == ("2.13.0+cu128", "9.0")


def test_the_owners_source_stays_where_it_applies(cwlock, server):
    uv_project(cwlock, server)
    own = f"""
[tool.uv.sources]
torch = {{ index = "ours", marker = "sys_platform == 'darwin'" }}

[[tool.uv.index]]
name = "ours"
url = "{server.url}/simple"
explicit = true
"""
    cwlock.env["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    cwlock.write("pyproject.toml", PROJECT + own + SETTINGS)
    succeed(cwlock, f"cwlock resolve && {EXPORT} && {EXPORT} --target h100")
    assert project_file(cwlock)["tool"]["uv"]["sources"]["torch"][0]["index"] == "ours"
    agrees(cwlock)
