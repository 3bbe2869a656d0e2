"""Indexes that are blocked, half down or gone."""

import os

import pytest

from support.answers import EVERY_INDEX, ask, publish, resolve
from support.server import closed_port
from support.wheels import torch, wheel

SKIPPED = {("index-skipped", None)}
NO_PIP_OVERRIDE = {"PIP_CONFIG_FILE": None}
QUICK_TIMEOUT = {"CWLOCK_HTTP_TIMEOUT": "2"}


def test_403_for_all_of_pytorchs_index_is_not_taken_for_absence(cwlock, server):
    server.add(torch("2.10.0", "12.8"))
    server.add_pytorch(torch("2.11.0+cu128", "12.8"), "cu128")
    server.fault("^/whl", 403)
    answer = resolve(cwlock, "torch", env=EVERY_INDEX)
    assert (answer.versions, answer.codes()) == ({"torch": "2.10.0"}, SKIPPED)
    assert "HTTP 403" in answer.result.text
    assert resolve(cwlock, "--offline", env=EVERY_INDEX).codes() == SKIPPED
    for naming in ("--indexes=pypi,pytorch", f"--extra-index-url={server.url}/whl/cu128"):
        assert cwlock("resolve", "torch", naming, env=EVERY_INDEX).status == 3

    server.mend()
    answer = resolve(cwlock, "torch", "-U", env=EVERY_INDEX)
    assert (answer.versions, answer.codes()) == ({"torch": "2.11.0+cu128"}, set())


def test_a_mirror_without_a_front_page_is_not_blocked(cwlock, server):
    server.add(wheel("triton", "3.6.0"))
    server.add_pytorch(torch("2.11.0+cu128", "12.8", requires=["triton"]), "cu128")
    server.fault("^/whl/(torch/)?$", 403)
    answer = resolve(cwlock, "torch", env=EVERY_INDEX)
    assert (answer.versions["torch"], answer.codes()) == ("2.11.0+cu128", set())


def test_an_index_of_your_own_that_forbids_everything_is_pointed_out(cwlock, server, other_server):
    server.add(torch("2.10.0", "12.8"))
    other_server.fault("", 403)
    answer = resolve(cwlock, "torch", f"--extra-index-url={other_server.url}/whl/cu128")
    assert (
        f"{other_server.url}/whl/cu128 answered every request with HTTP 403" in answer.result.text
    )


@pytest.fixture
def two_hosts(server, other_server):
    """PyTorch's index has the newest torch, and keeps its files on the other server."""
    server.add(torch("2.10.0", "12.8"))
    server.add_pytorch(torch("2.11.0+cu128", "12.8"), "cu128", host=other_server)


@pytest.mark.parametrize("fault", ["drop", "login", 403, 503])
def test_pypis_build_is_taken_when_only_the_files_host_is_down(
    cwlock, other_server, two_hosts, fault
):
    other_server.fault("", fault)
    answer = resolve(cwlock, "torch", env=EVERY_INDEX)
    assert (answer.status, answer.versions, answer.codes()) == (0, {"torch": "2.10.0"}, SKIPPED)
    assert other_server.url in answer.result.text
    assert cwlock.lock()["tool"]["cwlock"]["skipped-indexes"] == ["pytorch"]


def test_a_flavour_that_was_lost_with_the_files_host_is_reported(cwlock, server, other_server):
    server.add(torch("2.10.0", "12.8"))
    server.add_pytorch(torch("2.11.0+cu130", "13.0"), "cu130", host=other_server)
    other_server.fault("", 503)
    answer = resolve(cwlock, "torch", "--driver=580", cuda=None, env=EVERY_INDEX)
    assert (answer.versions, answer.codes()) == ({"torch": "2.10.0"}, SKIPPED)


def test_the_files_host_is_not_asked_while_pypi_serves(cwlock, other_server, two_hosts):
    other_server.fault("", 503)
    answer = resolve(cwlock, "torch<2.11", env=EVERY_INDEX)
    assert (answer.versions, answer.codes(), other_server.log) == ({"torch": "2.10.0"}, set(), [])


def test_without_a_fitting_build_the_files_host_is_named_as_the_cause(
    cwlock, other_server, two_hosts
):
    other_server.fault("", 503)
    answer = resolve(cwlock, "torch>=2.11", env=EVERY_INDEX)
    assert answer.codes() == SKIPPED | {("no-solution", "torch")}
    assert "the files of the pytorch index could not be reached" in answer.result.text


def test_a_pin_or_a_named_index_is_not_given_up_with_the_files_host(
    cwlock, other_server, two_hosts
):
    assert resolve(cwlock, "torch", env=EVERY_INDEX).versions == {"torch": "2.11.0+cu128"}
    other_server.fault("", 403)
    assert cwlock("cache", "clear").status == 0
    assert cwlock("resolve", "-U", env=EVERY_INDEX).status == 3
    assert cwlock.pins() == {"torch": "2.11.0+cu128"}
    (cwlock.folder / "pylock.toml").unlink()
    named = cwlock("resolve", "torch", "--cuda=12.8", "--sm=120", "--indexes=pypi,pytorch")
    assert named.status == 3


@pytest.mark.parametrize("status", [401, 403, 500])
@pytest.mark.parametrize("file", ["pyproject.toml", "uv.toml"])
def test_uvs_ignore_error_codes(cwlock, server, other_server, file, status):
    other_server.add(wheel("private", "1", ["dep"]))
    other_server.fault("/dep/", status)
    server.add(wheel("dep", "1"))
    project = '[project]\nname = "demo"\nversion = "1"\ndependencies = ["private"]\n'
    header = f"{project}[[tool.uv.index]]" if file == "pyproject.toml" else "[[index]]"
    index = f'{header}\nname = "team"\nurl = "{other_server.url}/simple"\n'
    cwlock.write("pyproject.toml", project)
    cwlock.write(file, index)
    assert cwlock("resolve", "--gpu=none").status == 3
    cwlock.write(file, f"{index}ignore-error-codes = [{status}]")
    assert resolve(cwlock).versions == {"dep": "1", "private": "1"}


def test_a_dead_index_in_pips_files_names_each_file_and_a_way_out(cwlock, server, tmp_path):
    publish(server, wheel("app", "1"))
    paths = [tmp_path / "home/.pip/pip.conf", tmp_path / "home/.config/pip/pip.conf"]
    with closed_port() as dead:
        for path in paths:
            path.parent.mkdir(parents=True)
            path.write_text(f"[global]\nextra-index-url =\n  {dead}\n")
        result = cwlock("resolve", "app", "--gpu=none", env=NO_PIP_OVERRIDE | {"COLUMNS": 500})
        assert result.status == 3
        assert f"(this index is set in {paths[1]})" in result.text
        assert f"remove it from {paths[0]} and {paths[1]}" in result.text
        assert f"PIP_CONFIG_FILE={os.devnull}" in result.text
        assert resolve(cwlock, "app", env={"PIP_CONFIG_FILE": os.devnull}).status == 0


@pytest.mark.parametrize(
    ("variable", "path"),
    [("PIP_EXTRA_INDEX_URL", "simple"), ("UV_INDEX", "whl/cu128"), ("PIP_FIND_LINKS", "wheels")],
)
def test_a_dead_index_in_a_variable_names_it(cwlock, server, variable, path):
    publish(server, wheel("app", "1"))
    with closed_port() as dead:
        result = cwlock("resolve", "app", "--gpu=none", env={variable: f"{dead}/{path}"})
    assert result.status == 3
    assert f"if the index is gone, remove it from {variable}" in result.text


def test_a_dead_index_in_uvs_file_or_the_project_names_its_place(cwlock, server, tmp_path):
    publish(server, wheel("app", "1"))
    settings = tmp_path / "home/.config/uv/uv.toml"
    settings.parent.mkdir(parents=True)
    with closed_port() as dead:
        settings.write_text(f'extra-index-url = ["{dead}"]')
        result = cwlock("resolve", "app", "--gpu=none", env={"COLUMNS": 500})
        assert str(settings) in result.text and "UV_NO_CONFIG=1" in result.text
        assert resolve(cwlock, "app", env={"UV_NO_CONFIG": "1"}).status == 0
        cwlock.write("other.txt", f"app\n--extra-index-url {dead}/team\n")
        assert "set in other.txt:2" in cwlock("resolve", "-r", "other.txt").text


def test_an_index_that_stalls_is_not_waited_for_again_for_each_cuda_release(cwlock, server):
    server.add(torch("2.10.0", "12.8"))
    server.fault("^/whl/", "stall")
    answer = ask(cwlock, "resolve", "torch", "--gpu=h100", env=EVERY_INDEX | QUICK_TIMEOUT)
    assert (answer.versions, answer.codes()) == ({"torch": "2.10.0"}, SKIPPED)
    assert len({request.path.split("/")[2] for request in server.requests("^/whl/")}) == 1
