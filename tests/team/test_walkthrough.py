"""The manual's page for teams, run as it is written."""

import re
from pathlib import Path

import yaml

from support.locks import PYTHON, commit, installed
from support.team import PROJECT, SETTINGS, TARGETS, succeed, uv_project, with_gpu

ROOT = Path(__file__).parents[2]


def hook_repository(folder):
    """The published hooks, run from this installation: building theirs would need the network."""
    hooks = (ROOT / ".pre-commit-hooks.yaml").read_text()
    commit(
        folder, {".pre-commit-hooks.yaml": hooks.replace("language: python", "language: system")}
    )


def test_every_command_of_the_page(cwlock, server):
    uv_project(cwlock, server)
    with_gpu(cwlock, "9.0, 570.86")
    hook_repository(cwlock.folder.parent / "cwlock")
    said = {}
    for kind, text in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/team.md").read_text()):
        if kind == "toml":
            assert text.replace("3.11", PYTHON) == SETTINGS.lstrip()
            cwlock.write("pyproject.toml", PROJECT + SETTINGS)
        elif kind == "yaml":
            cwlock.write(".pre-commit-config.yaml", text)
        for line in text.splitlines() if kind == "sh" else ():
            said[line.partition("  #")[0].strip()] = succeed(cwlock, line)

    assert "trained on 2.13.0+cu128" in said["cwlock run train"]
    assert "trained on 2.13.0+cpu" in said["cwlock run --target cpu train"]
    assert "trained on 2.13.0+cu128" in said["uv run train"]
    assert "trained on 2.13.0+cpu" in said["uv run --no-group h100 --group cpu train"]
    assert re.search(r"cwlock check\.+Passed", said["git commit -am 'Move torch'"])
    assert "~ torch 2.13.0+cu128 -> 2.16.0+cu128" in said["cwlock diff main"]
    assert "CONFLICT" in said["git merge newer-torch || cwlock resolve"]
    for target in TARGETS:
        pins = cwlock.pins(f"pylock.{target}.toml")
        assert [pins[name][:4] for name in ("torch", "numpy", "tqdm")] == ["2.16", "2", "1"]
    assert succeed(cwlock, "git status --short") == ""
    succeed(cwlock, "uv sync --locked")
    assert installed(cwlock.folder / ".venv")["torch"] == "2.16.0+cu128"


def test_the_resolve_hook_mends_a_merge(team):
    hook_repository(team.folder.parent / "cwlock")
    hooks = {"repo": "../cwlock", "rev": "main", "hooks": [{"id": "cwlock-resolve"}]}
    team.write(".pre-commit-config.yaml", yaml.dump({"repos": [hooks]}))
    script = """git add .; git commit -qm hook
        git switch -qc other; cwlock resolve -qP tqdm; git commit -qam tqdm
        git switch -q main; cwlock resolve -qP numpy; git commit -qam numpy
        pre-commit install; git merge other || git commit -am merge || git commit -am merge"""
    assert "files were modified by this hook" in succeed(team, script)
    pins = team.pins("pylock.cpu.toml")
    assert (pins["tqdm"], pins["numpy"], pins["pytest"]) == ("2", "2", "1")
    assert succeed(team, "git status --short && cwlock check -q") == ""


def test_the_audit_hook_judges_uv_lock_on_each_target(cwlock, server):
    uv_project(cwlock, server)
    hook_repository(cwlock.folder.parent / "cwlock")
    hooks = {"repo": "../cwlock", "rev": "main", "hooks": [{"id": "cwlock-audit"}]}
    cwlock.write(".pre-commit-config.yaml", yaml.dump({"repos": [hooks]}))
    cwlock.write("pyproject.toml", PROJECT + SETTINGS)
    said = succeed(cwlock, "git add . && ! pre-commit run --all-files")
    assert re.findall(r"uv\.lock, on (\w+):", said) == ["h100"]
    assert "error[driver-too-old]" in said
    cwlock.write("pyproject.toml", PROJECT + SETTINGS.replace("570", "580"))
    assert "Passed" in succeed(cwlock, "pre-commit run --all-files")
