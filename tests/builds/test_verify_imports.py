"""`cwlock verify` on imports that fail, and the commands that it gives to cure them.

The packages make their names at run time, so no reading of their files could see these faults.
"""

import shlex
import subprocess
import sys

import pytest

from support.answers import Answer, pin_runtime, resolve
from support.locks import PYTHON
from support.wheels import torch, wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="runs commands in a POSIX shell")


def package(name, version, code="", requires=(), module=None):
    return wheel(name, str(version), requires, {f"{module or name}/__init__.py": code})


def computed(text):
    return f"bytes.fromhex({text.encode().hex()!r}).decode()"


def uses(module, name=""):
    code = f"import importlib\nfound = importlib.import_module({computed(module)})\n"
    return code + (f"getattr(found, {computed(name)})\n" if name else "")


def checks(name, condition, message):
    return (
        "import importlib.metadata\n"
        "def check(name):\n"
        "    major = int(importlib.metadata.version(name).split('.')[0])\n"
        f"    if not {condition}:\n"
        f"        raise ImportError({message!r})\n"
        f"check({computed(name)})\n"
    )


def publish_monthly(server, name, has_old_until, module=None, requires=lambda month: ()):
    """Release N comes out in month N of 2024. The later ones lack the name `old`."""
    for month in range(1, 13):
        code = "old = 1" if month <= has_old_until else ""
        server.add(package(name, month, code, requires(month), module), f"2024-{month:02}-01")


def install(cwlock, *args, **options):
    answer = resolve(cwlock, *args, "--python", PYTHON, "--gpu=none", cuda="", sm="", **options)
    assert answer.status == 0, answer
    assert cwlock("sync", answer.json["lock"]).status == 0


def verify(cwlock, *args):
    return Answer(cwlock("verify", *args, "--json"))


def run_fix(cwlock, answer):
    """Pastes the command that the hints give into a shell."""
    command = answer.json["fix"]["command"]
    assert any(f"`{command}`" in finding["hint"] for finding in answer.findings)
    script = f'cwlock() {{ {shlex.quote(sys.executable)} -m cwlock "$@"; }}\n{command}'
    done = subprocess.run(
        ["sh", "-c", script], cwd=cwlock.folder, env=cwlock.env, capture_output=True, text=True
    )
    assert done.returncode == 0, (command, done.stdout, done.stderr)


def assert_cured(cwlock, answer, requirements, *lock):
    assert (answer.status, (answer.json["fix"] or {}).get("requirements")) == (1, requirements), (
        answer
    )
    run_fix(cwlock, answer)
    assert cwlock("sync", *lock).status == 0
    after = verify(cwlock, *lock)
    assert (after.status, after.json["fix"]) == (0, None), after
    return after


@pytest.fixture
def outdated_app(server):
    """An app of March that uses a name which its provider drops in August."""
    publish_monthly(server, "the-hub", 7, module="hub")
    server.add(package("app", 1, uses("hub", "old"), ["the-hub"]), "2024-03-15")


def test_requested_packages_and_named_modules_are_imported(cwlock, server):
    spaced = {"space/inner/__init__.py": "", "space/inner/part.py": "", "tests/__init__.py": ""}
    server.add(wheel("space-inner", "1", ["unused"], spaced))
    server.add(wheel("pyfoo", "1", files={"foo/__init__.py": "", "foo/a.py": "", "_foo.py": "1/0"}))
    server.add(wheel("meta", "1", files={}))
    server.add(package("unused", 1, "raise SystemExit(1)"))
    cwlock.write("cwlock.toml", 'imports = ["foo.a"]')
    install(cwlock, "space-inner", "pyfoo", "meta", "--import", "space.inner.part")
    answer = verify(cwlock, "--import", "foo,json")
    assert [(r["package"], r["step"], r["status"]) for r in answer.json["checks"]] == [
        ("meta", "import", "skipped"),
        ("pyfoo", "import", "passed"),
        ("space-inner", "import", "passed"),
        ("space-inner", "import space.inner.part", "passed"),
        ("json", "import json", "passed"),
        ("pyfoo", "import foo.a", "passed"),
    ]
    assert "Only imported: json, pyfoo, space-inner." in cwlock("verify", "--import=json").text
    assert "is not the name of a module" in cwlock("verify", "--import", "os;1").text


def test_the_bound_is_the_release_that_dropped_the_name(cwlock, server, outdated_app):
    install(cwlock, "app")
    before = sorted((cwlock.folder / ".venv").rglob("*.dist-info"))
    answer = verify(cwlock)
    assert answer.finding("import-error") == {
        "code": "import-error",
        "severity": "error",
        "package": "app",
        "message": "app 1 fails at its import: AttributeError: module 'hub' has no attribute 'old' "
        "(app 1 does not work with the-hub 12)",
        "hint": "require the-hub<8. the-hub 7 cures it, and 8 does not. The import was tried with "
        "this, and passes. Run `cwlock resolve app 'the-hub<8'`",
    }
    assert sorted((cwlock.folder / ".venv").rglob("*.dist-info")) == before
    assert cwlock("verify").out.endswith("\n  cwlock resolve app 'the-hub<8'\n")
    assert_cured(cwlock, answer, ["the-hub<8"])
    assert (cwlock("resolve", "--upgrade").status, cwlock.pins()["the-hub"]) == (0, "7")


def test_the_command_keeps_the_locks_other_inputs(cwlock, server, outdated_app):
    for name in ("piped", "limited", "overridden"):
        server.add(package(name, 1))
        server.add(package(name, 2))
    cwlock.write("limits.txt", "limited<2")
    flags = ["-r", "-", "-c", "limits.txt", "--override", "overridden==1", "--import", "hub"]
    lock = "pylock.other.toml"
    install(cwlock, "app", "limited", *flags, "-o", lock, stdin="piped<2\noverridden\n")
    before = cwlock.lock(lock)["tool"]["cwlock"]
    assert_cured(cwlock, verify(cwlock, lock), ["the-hub<8"], lock)
    after = cwlock.lock(lock)["tool"]["cwlock"]
    command = before["inputs"]["command"] | {"requirements": ["app", "limited", "the-hub<8"]}
    assert (after["inputs"]["command"], after["target"]) == (command, before["target"])


def test_the_command_keeps_the_folders_own_file_and_a_named_target(cwlock, outdated_app):
    cwlock.write("requirements.txt", "app")
    cwlock.write("cwlock.toml", f'[targets.cpu]\ngpu = "none"\npython = "{PYTHON}"')
    assert (cwlock("resolve").status, cwlock("sync").status) == (0, 0)
    assert_cured(cwlock, verify(cwlock), ["the-hub<8"])
    assert (cwlock("resolve").status, cwlock("check").status) == (0, 0)
    assert cwlock.pins("pylock.cpu.toml") == {"app": "1", "the-hub": "7"}


def test_a_provider_moves_with_its_companion_and_faults_are_cured_in_turn(cwlock, server):
    for month in range(1, 13):
        code = checks("lib", f"major == {month}", "mismatch") + ("old = 1" if month < 6 else "")
        server.add(package("core", month, code, [f"lib=={month}"]), f"2024-{month:02}-01")
        server.add(package("lib", month), f"2024-{month:02}-01")
    publish_monthly(server, "hub", 9)
    code = uses("core", "old") + uses("hub", "old")
    server.add(package("app", 1, code, ["core", "hub"]), "2024-02-15")
    server.add(package("second", 1, uses("hub", "old"), ["hub"]), "2024-02-15")
    install(cwlock, "app", "second")
    answer = verify(cwlock)
    assert answer.codes() == {("import-error", "app"), ("import-error", "second")}
    assert_cured(cwlock, answer, ["core<6", "hub<10"])
    assert cwlock.pins()["lib"] == "5"


def test_a_provider_that_is_too_old_gets_a_lower_bound(cwlock, server):
    server.add(package("hub", 1), "2024-01-01")
    install(cwlock, "hub")
    for month in range(2, 9):
        server.add(package("hub", month, "new = 1" if month >= 4 else ""), f"2024-0{month}-01")
    server.add(package("app", 1, uses("hub", "new"), ["hub"]), "2024-07-15")
    install(cwlock, "app")
    assert_cured(cwlock, verify(cwlock), ["hub>=4"])


@pytest.mark.parametrize(
    ("message", "grounds"),
    [
        ("app needs Hub 4 or less. Got Hub 12", "The error itself states"),
        ("this hub is too new for app", "hub 4 cures it, and 5 does not"),
    ],
)
def test_a_packages_own_version_check(cwlock, server, message, grounds):
    publish_monthly(server, "hub", 0)
    server.add(package("app", 1, checks("hub", "major <= 4", message), ["hub"]), "2024-02-15")
    install(cwlock, "app")
    answer = verify(cwlock)
    assert grounds in answer.finding("import-error")["hint"]
    assert_cured(cwlock, answer, ["hub<5"])


def test_a_reason_that_is_printed_and_not_raised(cwlock, server):
    publish_monthly(server, "numpy", 0)
    code = checks("numpy", "(major < 2 or print('_ARRAY_API not found', flush=True))", "")
    server.add(package("app", 1, code, ["numpy"]), "2024-01-15")
    install(cwlock, "app")
    assert_cured(cwlock, verify(cwlock), ["numpy<2"])


def test_the_checking_package_moves_if_its_provider_cannot(cwlock, server):
    server.add(package("arrays", 1), "2024-02-15")
    server.add(package("arrays", 2), "2024-06-15")
    check = checks("arrays", "major >= 2", "arrow requires Arrays 2.0 or newer, found 1")
    for month in range(1, 13):
        server.add(package("arrow", month, check if month >= 10 else ""), f"2024-{month:02}-01")
    install(cwlock, "arrow==12", "arrays<2")
    answer = verify(cwlock)
    assert (answer.json["fix"], answer.finding("import-error")["hint"]) == (
        None,
        "it needs arrays>=2.0, which the target or the other requirements rule out; "
        "loosen them, or allow another release of arrow",
    )
    install(cwlock, "arrow", "arrays<2")
    assert_cured(cwlock, verify(cwlock), ["arrow<10"])


@pytest.mark.parametrize(("last_with_module", "requirement"), [(12, "tools"), (8, "tools<9")])
def test_an_undeclared_module_comes_from_what_the_dependencies_once_brought(
    cwlock, server, last_with_module, requirement
):
    publish_monthly(server, "hub", 0, requires=lambda month: ["tools"] if month < 6 else [])
    for month in range(1, 13):
        module = "fetch" if month <= last_with_module else "other"
        server.add(package("tools", month, module=module), f"2024-{month:02}-01")
    server.add(package("fetch", 1), "2024-01-01")
    server.add(package("app", 1, uses("fetch"), ["hub"]), "2024-03-15")
    install(cwlock, "app")
    answer = verify(cwlock)
    assert "tools 3 has fetch, and came with app 1" in answer.finding("import-error")["hint"]
    assert_cured(cwlock, answer, [requirement])
    assert not server.requests("/fetch")


def test_a_project_is_never_guessed_from_a_modules_name(cwlock, server):
    server.add(package("fetch", 1), "2024-01-01")
    server.add(package("app", 1, uses("fetch")), "2024-03-15")
    install(cwlock, "app")
    answer = verify(cwlock)
    assert "cannot tell which project has fetch" in answer.finding("import-error")["hint"]
    assert (answer.status, answer.json["fix"], server.requests("/fetch")) == (1, None, [])


def test_a_provider_too_large_to_try_is_bounded_by_dates(cwlock, outdated_app):
    install(cwlock, "app")
    answer = verify(cwlock, "--max-download", "0")
    hint = answer.finding("import-error")["hint"]
    assert ("comes from dates alone" in hint, "was not tried" in hint) == (True, True)
    assert_cured(cwlock, answer, ["the-hub<4"])


def test_an_older_torch_may_need_an_older_cuda(cwlock, server):
    for version, cuda, day in (("2.7.0", "12.6", "2025-04-01"), ("2.11.0", "13.0", "2026-03-01")):
        runtime = pin_runtime(cuda)
        server.add(wheel(*runtime.split("==")), day)
        server.add(torch(version, cuda, "sm_90", [runtime]), day)
    code = checks("torch", "importlib.metadata.version(name) == '2.7.0'", "torch is too new")
    server.add(package("app", 1, code, ["torch"]), "2025-05-01")
    flags = ["app", "--python", PYTHON, "--driver=580"]
    assert (resolve(cwlock, *flags, cuda="13.0", sm="90").status, cwlock("sync").status) == (0, 0)
    hint = verify(cwlock).finding("import-error")["hint"]
    assert hint.startswith("by release dates alone, it needs torch<2.11.0, which the target")
    assert resolve(cwlock, *flags, "--reset", cuda="", sm="90").versions["torch"] == "2.11.0"
    answer = verify(cwlock)
    assert "--cuda 12." in answer.json["fix"]["command"]
    assert_cured(cwlock, answer, ["torch<2.11.0"])


def test_a_second_fault_without_a_cure_is_named(cwlock, server):
    publish_monthly(server, "hub", 7)
    server.add(package("app", 1, uses("hub", "old") + uses("fetch"), ["hub"]), "2024-03-15")
    install(cwlock, "app")
    answer = verify(cwlock)
    assert (answer.json["fix"], answer.finding("import-error")["hint"]) == (
        None,
        "with hub==3 the import fails in another way, for which cwlock found no cure: "
        "ModuleNotFoundError: No module named 'fetch'",
    )


def test_no_bound_is_given_if_no_release_cures_it(cwlock, server):
    publish_monthly(server, "hub", 0)
    server.add(package("app", 1, uses("hub", "old"), ["hub"]), "2024-03-15")
    install(cwlock, "app")
    answer = verify(cwlock)
    assert "found no release of hub or app" in answer.finding("import-error")["hint"]
    assert answer.json["fix"] is None


def test_a_lazy_loaders_cause_in_a_named_module(cwlock, server):
    publish_monthly(server, "hub", 7)
    wrapped = "".join(f"    {line}\n" for line in uses("hub", "old").splitlines())
    lazy = f"try:\n{wrapped}except Exception as error:\n    raise RuntimeError('no') from error\n"
    server.add(
        wheel("app", "1", ["hub"], {"app/__init__.py": "", "app/lazy.py": lazy}), "2024-03-15"
    )
    install(cwlock, "app", "--import", "app.lazy")
    answer = verify(cwlock)
    assert answer.finding("import-error")["message"].startswith("`import app.lazy` fails: Attrib")
    assert assert_cured(cwlock, answer, ["hub<8"]).json["checks"][-1]["step"] == "import app.lazy"


def test_an_environment_without_a_lock_gets_a_command_for_uv(cwlock, outdated_app):
    install(cwlock, "app")
    (cwlock.folder / "pylock.toml").unlink()
    answer = verify(cwlock, "--import", "app")
    assert answer.json["fix"]["requirements"] == ["the-hub<8"]
    run_fix(cwlock, answer)
    assert verify(cwlock, "--import", "app").status == 0


def test_an_environment_that_left_its_lock_is_told_to_sync(cwlock, outdated_app):
    install(cwlock, "app")
    assert cwlock("resolve", "app", "the-hub<8").status == 0
    answer = verify(cwlock)
    assert ("run `cwlock sync`" in answer.finding("import-error")["hint"], answer.status) == (
        True,
        1,
    )


def test_an_index_that_is_down_does_not_change_the_status(cwlock, server, outdated_app):
    install(cwlock, "app")
    server.fault("the_hub-3-", 403)
    answer = verify(cwlock)
    assert (answer.status, "cannot tell" in answer.finding("import-error")["hint"]) == (1, True)


def test_an_accepted_fault_and_a_projects_own_symptom_start_no_search(cwlock, server, outdated_app):
    install(cwlock, "app")
    asked = len(server.requests())
    cwlock.write("cwlock.toml", '[[accept]]\ncode = "import-error"\nreason = "unused"')
    assert verify(cwlock).status == 0
    cwlock.write("cwlock.toml", '[[symptom]]\npattern = "no attribute"\ncause = "ours"')
    assert verify(cwlock).finding("run-failed")["message"] == "app 1 fails at its import: ours"
    assert len(server.requests()) == asked


def test_every_part_of_a_locks_command_can_be_said_again():
    import argparse

    from cwlock.cli import resolve as command
    from cwlock.inputs.model import Invocation
    from cwlock.install.cure_command import words_of

    defaults = Invocation()._asdict()
    del defaults["piped"]
    given = {key: key if value == "" else (f"{key}1", f"{key}2") for key, value in defaults.items()}
    parser = argparse.ArgumentParser(allow_abbrev=False)
    command.configure(parser)
    parsed = vars(parser.parse_args(list(words_of(Invocation(**given)))))
    parsed["indexes"] = parsed["indexes"].split(",")
    assert {key: parsed[key] for key in given} == {
        key: value if isinstance(value, str) else list(value) for key, value in given.items()
    }


@pytest.mark.parametrize(
    ("text", "bound"),
    [
        ("Numba needs NumPy 2.2 or less. Got NumPy 2.3.", ("NumPy", "<2.3")),
        ("pyarrow requires NumPy 2.0 or newer, found 1.26.4", ("NumPy", ">=2.0")),
        (
            "tokenizers>=0.14,<0.19 is required for a normal functioning of this module, but found",
            ("tokenizers", ">=0.14,<0.19"),
        ),
        (
            "jaxlib is version 0.4.1, but this version of jax requires version >= 0.4.19.",
            ("jaxlib", ">=0.4.19"),
        ),
        ("was deprecated in JAX v0.8.2 and removed in JAX v0.10.0.", ("JAX", "<0.10.0")),
        ("`np.float_` was removed in the NumPy 2.0 release.", ("NumPy", "<2.0")),
        ("1. Downgrade the protobuf package to 3.20.x or lower.", ("protobuf", "<3.21")),
        ("numpy.core.multiarray failed to import", ("numpy", "<2")),
    ],
)
def test_the_shipped_messages_give_their_bounds(text, bound):
    from cwlock.knowledge.probes import version_messages

    assert list(filter(None, (row.bound_in(text) for row in version_messages()))) == [bound]
