"""An audit follows imports through pins and through installed files."""

import pytest

from support.answers import ask, publish, resolve
from support.wheels import extension, wheel


def package(name, version, code="", requires=(), **files):
    modules = {f"{name}/{module}.py": text for module, text in files.items()}
    return wheel(name, version, requires, {f"{name}/__init__.py": code, **modules})


def audit(cwlock, pins, *flags):
    return ask(cwlock, "audit", "-", "--sm", "120", *flags, stdin=pins.replace(" ", "\n"))


@pytest.fixture(autouse=True)
def index(server):
    publish(server, package("hub", "1", "old = 1"), package("hub", "2", "old = 1"))
    publish(server, package("hub", "3"), package("app", "1", "from hub import old", ["hub"]))


def test_pins_that_do_not_import_get_an_error_and_a_remedy_that_passes(cwlock):
    answer = audit(cwlock, "app==1 hub==3")
    error = answer.finding("import-error", "app")
    assert (answer.status, error["severity"], error["hint"]) == (1, "error", "change to hub==2")
    assert "app 1 uses hub.old (app/__init__.py, line 1), which hub 3 lacks" in error["message"]
    assert audit(cwlock, "app==1 hub==2").findings == []


def test_an_unpinned_provider_makes_it_a_warning(cwlock):
    answer = audit(cwlock, "app==1")
    assert (answer.status, answer.codes()) == (0, {("import-error", "app")})
    assert answer.finding("import-error")["message"].startswith("unless more is pinned")


def test_pins_need_not_list_all_that_is_installed(cwlock, server):
    publish(server, package("fetcher", "1", "import requests"), wheel("requests", "2"))
    publish(server, package("plugin", "1", "import pkg_resources"), wheel("setuptools", "82"))
    missing = audit(cwlock, "fetcher==1").finding("undeclared-dependency")
    assert (missing["severity"], missing["hint"]) == (
        "warning",
        "add requests to your requirements",
    )
    assert audit(cwlock, "plugin==1").findings == []
    assert audit(cwlock, "plugin==1 setuptools==82").codes("error") == {("import-error", "plugin")}


def test_named_modules_say_what_the_environment_is_for(cwlock, server):
    server.add(package("trainer", "1", "", ["hub"], loop="from hub import old"))
    server.add(extension("stale", "1", "sm_70 sm_80", abi="", requires=()))
    pins = "app==1 trainer==1 stale==1 hub==3"
    assert audit(cwlock, pins).codes("error") == {
        ("import-error", "app"),
        ("no-kernel-image", "stale"),
    }
    answer = audit(cwlock, pins, "--import", "trainer")
    assert (answer.status, answer.codes()) == (0, set())
    assert (
        "the modules that you named do not use it" in answer.finding("no-kernel-image")["message"]
    )
    assert audit(cwlock, pins, "--import", "trainer.loop").codes() == {("import-error", "trainer")}


def test_the_standard_library_counts_only_if_the_python_is_known(cwlock, server):
    server.add(package("legacy", "1", "import imp"))
    assert audit(cwlock, "legacy==1").codes() == {("import-error", "legacy")}
    unknown = cwlock("audit", "-", "--sm", "120", "--json", stdin="legacy==1")
    assert unknown.json["findings"] == []


def test_an_environment_is_read_from_its_files_even_offline(cwlock):
    resolve(cwlock, "app", "--python", "3.11", "--gpu", "none", "--no-scan", cuda="", sm="")
    assert cwlock("sync").status == 0
    command = ("audit", "--env", ".venv", "--gpu", "none", "--json")
    cwlock("cache", "clear")
    assert cwlock(*command, "--offline").json["findings"][0]["code"] == "import-error"
    (init,) = cwlock.folder.glob(".venv/lib/*/site-packages/app/__init__.py")
    init.unlink()
    init.write_text("import hub")
    assert cwlock(*command).json["findings"] == []


def test_no_scan_says_that_imports_were_not_checked(cwlock):
    answer = audit(cwlock, "app==1 hub==3", "--no-scan")
    assert [f["message"] for f in answer.findings] == [
        "imports were not checked, because of --no-scan"
    ]
