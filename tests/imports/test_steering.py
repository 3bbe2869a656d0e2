"""Locks that import: the search avoids releases that lack what an import needs."""

import subprocess

import pytest
from packaging.pylock import Pylock

from support.answers import pin_runtime, publish, resolve
from support.native import library
from support.team import succeed
from support.wheels import extension, sdist, torch, wheel

OLD, NEW = "def old(): pass\n", "def new(): pass\n"


def package(name, version, code="", requires=(), **files):
    """`files` are further modules of the package."""
    modules = {f"{name}/{module}.py": text for module, text in files.items()}
    return wheel(name, version, requires, {f"{name}/__init__.py": code, **modules})


@pytest.fixture
def hub(server):
    """Releases 1 to 6 have `old`, and 4 to 9 have `new`. One came out in each month of 2024."""
    for number in range(1, 10):
        code = (OLD if number <= 6 else "") + (NEW if number >= 4 else "")
        server.add(package("hub", str(number), code), f"2024-{number:02}-01")


@pytest.fixture
def app(server, hub):
    server.add(package("app", "1", "from hub import old", ["hub"]), "2024-02-15")


def test_a_lock_takes_the_newest_provider_with_the_name_and_imports(cwlock, app):
    answer = resolve(cwlock, "app", "--python", "3.11", "--gpu", "none", cuda="", sm="")
    assert (answer.status, answer.versions["hub"], answer.codes()) == (0, "6", set())
    assert (
        answer.finding("held-back")["message"]
        == "hub 6, not 7: app 1 uses hub.old, which 7 removed"
    )
    assert (
        "7 to 9: app 1 needs hub<7 (it uses hub.old, which 7 removed)" in cwlock("why", "hub").text
    )
    assert cwlock("sync").status == 0
    subprocess.run([cwlock.folder / ".venv/bin/python", "-c", "import app"], check=True)


def test_a_requested_provider_moves_and_the_consumer_does_not(cwlock, server, app):
    server.add(package("app", "0.9", "", ["hub"]), "2024-02-14")
    assert resolve(cwlock, "app", "hub").versions == {"app": "1", "hub": "6"}


def test_pins_that_force_the_fault_give_an_error_that_can_be_accepted(cwlock, app):
    answer = resolve(cwlock, "app==1", "hub==8")
    error = answer.finding("import-error", "app")
    assert (answer.status, error["severity"], error["hint"]) == (1, "error", "use hub<7")
    assert error["message"] == (
        "`import app` fails: app 1 uses hub.old (app/__init__.py, line 1), which hub 8 lacks"
    )
    accept = '[[accept]]\ncode = "import-error"\npackage = "app"\nreason = "we patch it"'
    cwlock.write("cwlock.toml", accept)
    answer = resolve(cwlock, "app==1", "hub==8")
    assert (answer.status, answer.finding("import-error")["severity"]) == (0, "note")
    assert resolve(cwlock, "app==1", "-U").versions["hub"] == "9"


def test_beside_an_old_pinned_provider_the_consumer_goes_back(cwlock, server, hub):
    for number in range(1, 10):
        code = "import hub\nhub.new()" if number >= 5 else "import hub"
        server.add(package("plugin", str(number), code, ["hub"]), f"2024-{number:02}-10")
    answer = resolve(cwlock, "plugin", "hub==2")
    assert (answer.status, answer.versions["plugin"]) == (0, "4")
    assert answer.finding("held-back")["message"] == (
        "plugin 4, not 5: that release uses hub.new, which hub 2 lacks"
    )


def test_two_consumers_meet_in_the_releases_that_have_both_names(cwlock, server, app):
    server.add(package("modern", "1", "from hub import new", ["hub"]), "2024-10-01")
    assert resolve(cwlock, "app", "modern").versions["hub"] == "6"
    assert resolve(cwlock, "app", "modern", "hub<6", "-U").versions["hub"] == "5"


def test_few_releases_are_read_to_find_the_boundary(cwlock, server):
    for number in range(1, 201):
        server.add(package("hub", str(number), OLD if number <= 77 else NEW), "2024-01-01")
    server.add(package("app", "1", "from hub import old", ["hub"]), "2024-01-01")
    assert resolve(cwlock, "app").versions["hub"] == "77"
    assert len({request.path for request in server.requests(r"hub-.*\.whl$")}) < 20


def test_what_is_guarded_or_never_run_holds_nothing_back(cwlock, server, hub):
    code = "try:\n    from hub import old\nexcept ImportError:\n    from hub import new\n"
    code += "def later():\n    from hub import old\n"
    server.add(package("app", "1", code, ["hub"], extra="from hub import old"))
    answer = resolve(cwlock, "app")
    assert (answer.versions["hub"], answer.findings) == ("9", [])


def test_a_named_module_is_followed_and_remembered(cwlock, server, hub):
    server.add(package("app", "1", "", ["hub"], trainer="from hub import old"))
    assert resolve(cwlock, "app").versions["hub"] == "9"
    assert resolve(cwlock, "--import", "app.trainer").versions["hub"] == "6"
    assert resolve(cwlock, "-U").versions["hub"] == "6"
    assert resolve(cwlock, "app", "-U", "--reset").versions["hub"] == "9"

    cwlock.write("cwlock.toml", 'imports = ["app.trainer"]')
    assert cwlock("check").status == 1
    assert resolve(cwlock).versions["hub"] == "6"


def test_a_named_module_that_was_removed_or_never_was(cwlock, server):
    publish(server, package("app", "1", legacy=""), package("app", "2"))
    assert resolve(cwlock, "app", "--import", "app.legacy").versions["app"] == "1"
    answer = resolve(cwlock, "app", "--import", "app.typo", "-U")
    assert (answer.status, answer.finding("import-error")["message"]) == (
        1,
        "`import app.typo` fails: app 2 lacks the module app.typo",
    )
    result = cwlock("resolve", "app", "--import", "app/legacy.py")
    assert (result.status, "is not the name of a module" in result.text) == (2, True)


def test_the_projects_own_module_can_be_named(cwlock, hub):
    cwlock.write("train.py", "import local_helpers\nfrom hub import old\n")
    answer = resolve(cwlock, "hub", "--import", "train")
    assert (answer.versions["hub"], answer.codes()) == ("6", set())
    assert "your project uses hub.old" in answer.finding("held-back")["message"]


def test_an_sdist_is_read_too(cwlock, server, hub):
    server.add(sdist("app", "1", ["hub"], files={"app/__init__.py": "from hub import old"}))
    assert resolve(cwlock, "app").versions["hub"] == "6"


def test_an_undeclared_module_comes_from_what_was_brought_at_the_time(cwlock, server):
    server.add(wheel("fetch-kit", "1", files={"fetcher/__init__.py": ""}), "2023-01-01")
    server.add(wheel("fetch-kit", "2", files={"fetcher/__init__.py": ""}), "2025-01-01")
    server.add(package("fetcher", "1", "raise SystemExit"), "2023-01-01")
    server.add(package("hub", "1", requires=["fetch-kit"]), "2023-06-01")
    server.add(package("hub", "2"), "2025-01-01")
    server.add(package("app", "1", "import fetcher", ["hub"]), "2024-01-01")
    answer = resolve(cwlock, "app")
    assert answer.versions == {"app": "1", "hub": "2", "fetch-kit": "2"}
    assert answer.finding("undeclared-dependency")["message"] == (
        "fetch-kit is locked because app 1 imports fetcher in app/__init__.py, and does not "
        "declare it; its dependencies brought it when it was released"
    )
    assert not server.requests("/fetcher")
    Pylock.from_dict(cwlock.lock())
    assert "Needed by app: fetch-kit" in cwlock("why", "fetch-kit").text

    before = (cwlock.folder / "pylock.toml").read_bytes()
    assert resolve(cwlock, "-P", "hub").status == 0
    assert (cwlock.folder / "pylock.toml").read_bytes() == before


def test_an_undeclared_module_comes_from_the_packages_own_extra(cwlock, server):
    publish(server, package("plots", "1"), package("plots", "2"))
    server.add(package("app", "1", "import plots", ["plots<2; extra == 'viz'"]))
    assert resolve(cwlock, "app").versions == {"app": "1", "plots": "1"}


def test_a_project_is_never_guessed_from_a_modules_name(cwlock, server):
    publish(server, package("stranger", "1"), package("app", "1", "import stranger"))
    answer = resolve(cwlock, "app")
    assert (answer.status, list(answer.versions)) == (1, ["app"])
    assert "which no package in the stack has" in answer.finding("import-error")["message"]
    assert not server.requests("stranger")


def test_pkg_resources_brings_a_setuptools_that_still_has_it(cwlock, server):
    with_it = {"setuptools/__init__.py": "", "pkg_resources/__init__.py": ""}
    publish(server, wheel("setuptools", "80", files=with_it), wheel("setuptools", "82"))
    server.add(package("app", "1", "import pkg_resources"))
    answer = resolve(cwlock, "app")
    assert answer.versions["setuptools"] == "80"
    assert answer.codes("note") == {
        ("undeclared-dependency", "setuptools"),
        ("held-back", "setuptools"),
    }


def test_the_targets_standard_library_decides(cwlock, server):
    publish(server, wheel("setuptools", "82"), package("builder", "1", "import distutils.util"))
    publish(server, package("legacy", "1", "import imp"), package("typed", "1"))
    server.add(package("typed", "2", "from typing import Self"))
    assert list(resolve(cwlock, "builder", "legacy", "--python", "3.11").versions) == [
        "builder",
        "legacy",
    ]
    assert "setuptools" in resolve(cwlock, "builder", "--python", "3.12").versions
    error = resolve(cwlock, "legacy", "--python", "3.12").finding("import-error")
    assert "imports imp (legacy/__init__.py, line 1), which Python 3.12 lacks" in error["message"]
    assert resolve(cwlock, "typed", "--python", "3.10").versions == {"typed": "1"}
    assert resolve(cwlock, "typed", "--python", "3.11", "-U").versions == {"typed": "2"}


def test_no_sdist_is_built_for_an_imports_sake(cwlock, server):
    files = {"hub/__init__.py": OLD}
    for_other_python = wheel("hub", "1", files=files, tag="cp38-cp38-manylinux_2_28_x86_64")
    publish(server, sdist("hub", "1", files=files), for_other_python, uploaded="2024-01-01")
    server.add(package("hub", "2", NEW), "2024-02-01")
    server.add(package("app", "1", "from hub import old", ["hub"]), "2024-01-15")
    answer = resolve(cwlock, "app")
    assert (answer.versions["hub"], answer.codes()) == ("2", {("import-error", "app")})


def test_a_name_that_no_release_of_a_compiled_package_shows_is_not_reported(cwlock, server):
    for version in "12":
        files = {
            "native/__init__.py": "from . import _core",
            "native/_core.so": library(needs=(), abi=""),
        }
        server.add(wheel("native", version, files=files))
    server.add(package("app", "1", "from native import added_by_c", ["native"]))
    answer = resolve(cwlock, "app")
    assert (answer.versions["native"], answer.findings) == ("2", [])


def torch_with(version, cuda, code):
    dist = torch(version, cuda, requires=[pin_runtime(cuda)], files={"torch/jit.py": code})
    runtime, _, release = pin_runtime(cuda).partition("==")
    return dist, wheel(runtime, release)


def test_another_cuda_is_chosen_when_only_its_torch_has_the_name(cwlock, server):
    publish(server, *torch_with("2.10.0", "12.8", OLD), *torch_with("2.11.0", "13.0", OLD))
    publish(server, *torch_with("2.16.0", "13.2", NEW), uploaded="2025-06-01")
    server.add(package("app", "1", "from torch.jit import old", ["torch"]), "2025-02-01")
    answer = resolve(cwlock, "app", "--driver", "595", cuda="")
    assert (answer.status, answer.versions["torch"]) == (0, "2.11.0")
    assert (
        "app 1 uses torch.jit.old, which 2.16.0 removed" in answer.finding("held-back")["message"]
    )


def test_the_lock_is_the_same_from_the_cache_and_without_range(cwlock, server, app, tmp_path):
    def locked(*flags, **env):
        (cwlock.folder / "pylock.toml").unlink(missing_ok=True)
        assert resolve(cwlock, "app", *flags, env=env).status == 0
        return (cwlock.folder / "pylock.toml").read_bytes()

    first = locked()
    server.log.clear()
    assert (locked("--offline"), server.log) == (first, [])
    server.ranges = server.sidecars = False
    assert locked(CWLOCK_CACHE_DIR=tmp_path / "other") == first


def test_no_scan_says_so_once_and_the_next_resolve_moves_only_what_must(cwlock, server, app):
    publish(server, package("other", "1"))
    answer = resolve(cwlock, "app", "other", "--no-scan")
    said = [f["message"] for f in answer.findings if "imports" in f["message"]]
    assert (answer.versions["hub"], said) == (
        "9",
        ["imports were not checked, because of --no-scan"],
    )
    assert cwlock("check").status == 0

    publish(server, package("other", "2"))
    assert resolve(cwlock).versions == {"app": "1", "hub": "6", "other": "1"}


def test_odd_source_is_unknown_and_never_a_fault(cwlock, server, hub):
    odd = {
        "syntax": "from hub import old\nprint 'two'",
        "encoding": b"# coding: nope\nfrom hub import old",
        "nul": "from hub import old\n\0",
        "deep": "x = " + "(" * 5000 + ")" * 5000,
        "long": "x = " + " + ".join(["1"] * 20_000),
        "bomb": "x = 'a'\n" + "x = x + x\ny = [x] * 9**9**9\n" * 100 + "'%999999999999d' % 1",
        "spin": "def f(): f(); f(); f()\nf()\nwhile True: pass",
    }
    server.add(package("app", "1", f"from . import {', '.join(odd)}", ["hub"], **odd))
    answer = resolve(cwlock, "app")
    assert (answer.versions["hub"], answer.findings) == ("9", [])


@pytest.mark.parametrize(
    ("name", "kernels", "code", "severity"),
    [
        ("mla", "sm_100a sm_103a", "def later(): import mla", "note"),
        ("mla", "sm_90 sm_100", "", "note"),
        ("mla", "sm_100a sm_103a", "import mla", "error"),
        ("mla", "sm_70 sm_75", "", "error"),
        ("sgl-kernel", "sm_90a sm_100a", "", "error"),
    ],
)
def test_a_dependency_for_other_gpus_is_a_note_unless_it_is_needed(
    cwlock, server, name, kernels, code, severity
):
    server.add(extension(name, "1", kernels, abi="", requires=()))
    server.add(package("server", "1", code, [name]))
    answer = resolve(cwlock, "server", sm="80")
    (finding,) = (f for f in answer.findings if "no code for sm_80" in f["message"])
    assert (finding["severity"], answer.status) == (severity, severity == "error")
    assert resolve(cwlock, name, sm="80").status == 1


def test_uv_installs_an_undeclared_dependency_after_the_export(cwlock, server):
    publish(server, wheel("requests", "2"), package("app", "1", "import requests"))
    project = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.11"\n'
    cwlock.write("pyproject.toml", f'{project}dependencies = ["app"]\n')
    succeed(cwlock, "cwlock resolve --gpu none && cwlock export --format uv --merge")
    succeed(cwlock, "uv run python -c 'import app' && cwlock check")


def test_a_requested_package_goes_back_years_with_the_provider_that_pins_it(cwlock, server):
    for version, code, year in (("1", OLD, 2021), ("2", NEW, 2025)):
        provider = package("vision", version, code, [f"base=={version}"])
        publish(server, package("base", version), provider, uploaded=f"{year}-01-01")
    server.add(package("app", "1", "from vision import old", ["vision"]), "2021-06-01")
    assert resolve(cwlock, "app", "base").versions == {"app": "1", "base": "1", "vision": "1"}


def test_namespaces_are_shared_between_packages(cwlock, server):
    for name in ("cublas", "cudnn"):
        server.add(wheel(f"nvidia-{name}-cu12", "12", files={f"nvidia/{name}/lib/__init__.py": ""}))
    for name in ("proto", "auth"):
        server.add(wheel(f"corp-{name}", "1", files={f"corp/{name}/__init__.py": ""}))
    needs = ["nvidia-cublas-cu12", "nvidia-cudnn-cu12", "corp-proto"]
    code = "import nvidia.cublas.lib\nfrom nvidia import cudnn\nfrom corp import proto, auth"
    server.add(package("app", "1", code, needs))
    assert resolve(cwlock, "app", "corp-auth").codes() == set()
    error = resolve(cwlock, "app").finding("import-error")["message"]
    assert "app 1 imports corp.auth (app/__init__.py, line 3), which no package" in error
