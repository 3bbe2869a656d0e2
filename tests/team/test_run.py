"""`cwlock run`, and which lock a command takes on this machine."""

import re
import signal

import pytest

from support.answers import publish, resolve
from support.locks import PYTHON, installed, snapshot
from support.team import succeed, with_gpu
from support.wheels import fatbin, library, wheel

HERE = ("--python", PYTHON)


@pytest.fixture
def locked(cwlock, server):
    publish(server, wheel("a", "1", ["b"]), wheel("b", "1"), wheel("c", "1"))
    assert resolve(cwlock, "a", *HERE).status == 0


def test_arguments_input_and_status_pass_through(cwlock, locked):
    cwlock.write("job.py", "import a, sys; print(sys.argv[1:], input()); sys.exit(7)")
    result = cwlock("run", "-q", "job.py", "--target", "-v", "--", "x y", stdin="fed")
    assert (result.status, result.out) == (7, "['--target', '-v', '--', 'x y'] fed\n")
    assert cwlock("run", "--", "sh", "-c", "echo $VIRTUAL_ENV").out == f"{cwlock.folder}/.venv\n"
    assert [cwlock("run", *words).status for words in (["absent"], ["./pylock.toml"], [])] == [
        127,
        126,
        2,
    ]


def test_signals_reach_the_command(cwlock, locked):
    process = cwlock.start("run", "-q", "sh", "-c", "trap 'exit 9' TERM; echo up; read x")
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.SIGTERM)
    assert (process.wait(), cwlock.finish(process).status) == (9, 9)
    assert cwlock("run", "sh", "-c", "kill -PIPE $$").status == -signal.SIGPIPE


def test_a_current_environment_costs_no_install_and_no_heavy_import(cwlock, server, locked):
    cwlock("sync")
    before = snapshot(cwlock.folder / ".venv")
    server.log.clear()
    imports = cwlock("run", "true", program=("-X", "importtime", "-m", "cwlock")).err
    assert "cwlock.install.stamp" in imports
    assert not re.search(r"\| +(packaging|httpx|rich|tomlkit|subprocess|dataclasses)\b", imports)
    assert (server.log, snapshot(cwlock.folder / ".venv")) == ([], before)


def test_it_mends_the_environment_and_leaves_what_others_added(cwlock, locked):
    cwlock("run", "true")
    succeed(cwlock, "uv pip uninstall -q b && uv pip install -q c")
    assert cwlock("run", "--no-sync", "true").status == 0
    assert "b" not in installed(cwlock.folder / ".venv")
    assert cwlock("run", "python", "-c", "import b, c").status == 0
    resolve(cwlock, "b", *HERE)
    cwlock("run", "true")
    assert set(installed(cwlock.folder / ".venv")) == {"b", "c"}


def test_processes_that_start_together_install_once(cwlock, locked):
    processes = [cwlock.start("run", "python", "-c", "import a, b") for _ in range(3)]
    results = list(map(cwlock.finish, processes))
    assert [result.status for result in results] == [0, 0, 0]
    assert sum("matches" in result.err for result in results) == 1


def test_a_stale_lock_warns_and_under_strict_stops(cwlock, locked):
    cwlock.write("cwlock.toml", "requirements = ['c']")
    assert "is stale" in cwlock("run", "true").err
    result = cwlock("run", "--strict", "echo", "ran")
    assert (result.status, result.out) == (1, "")


def test_tritons_variable_names_a_ptxas_that_will_do(cwlock, server):
    server.add(wheel("triton", "3.3.1"))
    resolve(cwlock, "triton", *HERE, sm="121")
    variable = "TRITON_PTXAS-BLACKWELL_PATH"
    ptxas = cwlock.write("cuda/bin/ptxas", "#!/bin/sh\necho 'tools, release 12.8, V12.8.93'")
    ptxas.chmod(0o755)

    def seen(**env):
        return cwlock("run", "printenv", variable, env={"CUDA_HOME": ptxas.parents[1], **env})

    assert "warning: no ptxas of CUDA 12.9 was found" in seen().text
    ptxas.write_text(ptxas.read_text().replace("12.8", "12.9"))
    assert (seen().out, seen(**{variable: "mine"}).out) == (f"{ptxas}\n", "mine\n")


def test_libraries_that_a_package_opens_by_name_are_on_the_path(cwlock, server):
    opener = library(fatbin("sm_120"), needs=(), abi="") + b"\0libcublas.so.12\0"
    server.add(wheel("whisper", "1", files={"whisper/_C.so": opener}))
    server.add(wheel("nvidia-cublas-cu12", "12.8", files={"nvidia/cublas/lib/x": ""}))
    resolve(cwlock, "whisper", "nvidia-cublas-cu12", *HERE)
    folder = f"/lib/python{PYTHON}/site-packages/nvidia/cublas/lib"
    result = cwlock("run", "printenv", "LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": "/mine"})
    assert result.out == f"{cwlock.folder}/.venv{folder}:/mine\n"
    assert f"ENV LD_LIBRARY_PATH=/opt/venv{folder}" in cwlock("export", "--format=dockerfile").out


def test_each_machine_takes_its_own_lock(team):
    def chosen(**options):
        return team("why", "numpy", "--json", **options).json["lock"]

    for answer, target in (("", "cpu"), ("9.0, 570.86", "h100"), ("12.0, 590.1", "rtx")):
        with_gpu(team, answer)
        assert chosen() == f"pylock.{target}.toml"
    for command in (["sync"], ["run", "true"], ["verify"]):
        assert "using pylock.rtx.toml, since this machine has sm_120" in team(*command).text
    assert chosen(env={"CWLOCK_TARGET": "mac"}) == "pylock.mac.toml"


def test_none_or_several_are_listed(team):
    for answer in ("8.6, 580.1", "12.0, 570.1"):
        with_gpu(team, answer)
        result = team("sync")
        assert (result.status, "no lock fits this machine" in result.text) == (2, True)
        assert "pylock.h100.toml: sm_90, CUDA 12.8, driver 570" in result.text
    with_gpu(team, "9.0, 580.1")
    assert team("resolve", "--target=other", "--gpu=h100", "--driver=580").status == 0
    text = team("run", "true").text
    assert "several locks fit" in text
    assert re.findall(r"pylock\.(\w+)\.toml", text) == ["h100", "other"]


@pytest.mark.parametrize(
    ("answer", "severities"),
    [("12.0, 580.1", []), ("9.0, 580.1", ["warning"]), ("12.0, 550.1", ["warning"]), ("", [])],
)
def test_sync_tells_when_the_machine_is_not_the_locks(cwlock, locked, answer, severities):
    with_gpu(cwlock, answer)
    findings = cwlock("sync", "--json").json["findings"]
    assert [f["severity"] for f in findings if f["code"] == "differs"] == severities
    assert ("is for sm_120 and driver 570" in cwlock("sync").text) == (answer != "12.0, 580.1")
