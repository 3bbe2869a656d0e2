"""What `sync` and its script may remove, and when they may say that an environment matches."""

import json
import shutil
import sys

import pytest

from support.answers import publish, resolve
from support.locks import PYTHON, installed, run
from support.wheels import extension, wheel

APP, STRAY = wheel("app", "1"), wheel("stray", "1")


@pytest.fixture(params=["sync", "sh", "powershell"])
def sync(request, cwlock):
    """Installs the lock in each way that there is. Gives the exit status and what was said."""
    pwsh = shutil.which("pwsh")
    if request.param == "powershell" and not pwsh:
        pytest.skip("pwsh is not on PATH")

    def go(venv, exact=False):
        if request.param == "sync":
            result = cwlock("sync", *["--exact"] * exact, env={"VIRTUAL_ENV": venv})
            return result.status, result.text
        text = cwlock("commands", "--shell", request.param).out
        path = cwlock.write("install.sh" if request.param == "sh" else "install.ps1", text)
        shell = ["sh"] if request.param == "sh" else [pwsh, "-NoProfile", "-File"]
        env = {"VIRTUAL_ENV": venv, "CWLOCK_EXACT": "1" if exact else None}
        env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        done = run(cwlock, *shell, path, env=env)
        return done.returncode, done.stderr

    return go


def lock(cwlock, *args):
    answer = resolve(cwlock, *args, "--python", PYTHON)
    assert answer.status == 0, answer


def environment(cwlock, folder, *dists):
    if not folder.exists():
        assert run(cwlock, "uv", "venv", "--python", sys.executable, folder).returncode == 0
    files = [dist.save(cwlock.cache.parent / "wheels") for dist in dists]
    done = run(cwlock, "uv", "pip", "install", "--reinstall", "--python", folder, *files)
    assert done.returncode == 0, done.stderr
    return folder


def site(venv):
    return next(venv.glob("lib/*/site-packages"))


def test_another_projects_environment_keeps_its_packages(cwlock, server, tmp_path, sync):
    server.add(APP)
    lock(cwlock, "app")
    venv = environment(cwlock, tmp_path / "other/.venv", STRAY)
    status, said = sync(venv)
    assert (status, set(installed(venv))) == (0, {"app", "stray"})
    assert "left in place: stray" in said and "matches" not in said
    status, said = sync(venv, exact=True)
    assert (status, set(installed(venv)), "matches" in said) == (0, {"app"}, True)


@pytest.mark.parametrize(
    ("place", "kept"), [(".venv", False), ("envs/rtx", False), ("vendored/.venv", True)]
)
def test_only_the_projects_own_environments_are_pruned(cwlock, server, place, kept):
    server.add(APP)
    lock(cwlock, "app")
    cwlock.write("vendored/pyproject.toml", "")
    venv = environment(cwlock, cwlock.folder / place, STRAY)
    answer = cwlock("sync", "--venv", place, "--json").json
    assert ("stray" in installed(venv)) == kept
    assert [(f["code"], f["package"]) for f in answer["findings"]] == [("differs", "stray")] * kept


def test_an_environment_that_sync_made_is_pruned_by_that_project_alone(cwlock, server, tmp_path):
    server.add(APP)
    lock(cwlock, "app")
    venv, second = tmp_path / "elsewhere", shutil.copytree(cwlock.folder, tmp_path / "second")
    assert cwlock("sync", "--venv", venv).status == 0
    environment(cwlock, venv, STRAY)
    assert cwlock("sync", "-q", "--venv", venv, cwd=second).status == 0
    assert "stray" in installed(venv)
    assert cwlock("sync", "--venv", venv).status == 0
    assert "stray" not in installed(venv)


def test_what_another_installer_owns_is_neither_removed_nor_replaced(cwlock, server, sync):
    publish(server, wheel("app", "1", ["shared"]), wheel("shared", "2"))
    lock(cwlock, "app")
    theirs = (wheel("conda", "25"), wheel("listed", "1"), wheel("shared", "1"))
    venv = environment(cwlock, cwlock.folder / ".venv", STRAY, *theirs)
    for name in ("conda-25", "shared-1"):
        (site(venv) / f"{name}.dist-info/INSTALLER").write_text("conda\n")
    files = ["lib/python3.11/site-packages/listed-1.dist-info/RECORD"]
    cwlock.write(".venv/conda-meta/listed-1-0.json", json.dumps({"files": files}))
    status, said = sync(venv, exact=True)
    assert installed(venv) == {"app": "1", "conda": "25", "listed": "1", "shared": "1"}
    assert (status, "shared stays at 1, not 2" in said, "matches" in said) == (0, True, False)


def test_another_installers_gpu_package_stops_the_install(cwlock, server, sync):
    publish(server, APP, extension("ext", "1", "sm_120", abi="", requires=()))
    lock(cwlock, "app", "ext")
    venv = environment(cwlock, cwlock.folder / ".venv", wheel("ext", "1"))
    (site(venv) / "ext-1.dist-info/INSTALLER").write_text("conda")
    status, said = sync(venv)
    assert (status, "another installer owns the ext" in said) == (2, True)
    assert installed(venv) == {"ext": "1"}


def test_a_failed_download_removes_nothing(cwlock, server):
    server.add(APP)
    lock(cwlock, "app")
    venv = environment(cwlock, cwlock.folder / ".venv", STRAY)
    server.fault(r"\.whl", 404)
    assert (cwlock("sync").status, installed(venv)) == (1, {"stray": "1"})


def test_removing_a_package_spares_the_files_that_it_shared(cwlock, server):
    server.add(wheel("ort-gpu", "1", files={"ort.py": "gpu"}))
    lock(cwlock, "ort-gpu")
    venv = environment(cwlock, cwlock.folder / ".venv", wheel("ort", "1", files={"ort.py": "cpu"}))
    assert cwlock("sync").status == 0
    assert (site(venv) / "ort.py").read_text() == "gpu"


def test_another_file_of_the_same_version_is_installed(cwlock, server, sync):
    builds = {name: wheel("app", "1", files={"app.py": name}) for name in ("cu126", "cu128")}
    venv = cwlock.folder / ".venv"
    for name, dist in builds.items():
        server.add(dist, at=name)
        lock(cwlock, "app", "--index-url", f"{server.url}/{name}")
        assert sync(venv)[0] == 0
        assert (site(venv) / "app.py").read_text() == name
    environment(cwlock, venv, builds["cu126"])
    assert sync(venv)[0] == 0
    assert (site(venv) / "app.py").read_text() == "cu128"


def test_a_local_wheel_is_found_by_its_relative_path(cwlock, sync):
    APP.save(cwlock.folder / "wh\u00e9els")
    lock(cwlock, f"./wh\u00e9els/{APP.filename}")
    assert (sync(cwlock.folder / ".venv")[0], installed(cwlock.folder / ".venv")) == (
        0,
        {"app": "1"},
    )
