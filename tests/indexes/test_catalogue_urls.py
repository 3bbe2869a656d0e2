"""Catalogues that a setting names by URL, and catalogue files as people keep them."""

import os
import random
import zipfile

import pytest

from cwlock import Session
from cwlock.api.survey import surveying
from cwlock.index.cache import Cache
from support.answers import publish, resolve
from support.native import library
from support.server import closed_port
from support.wheels import extension, wheel

NEW, SIZE = "sm_80 sm_90 sm_120", 600_000


def large_extension(version):
    return extension("ext", version, random.Random(0).randbytes(SIZE), NEW, requires=())


def share(cwlock, server, host):
    """Builds a catalogue of all that `server` has, and puts it on `host`."""
    assert cwlock("index", "build", "ext", "-o", "team.txt").status == 0
    for name in ("team.txt.symbols", "team.txt"):
        url = host.put(f"/c/{name}", (cwlock.folder / name).read_bytes())
    server.log.clear()
    return url


@pytest.fixture
def url(cwlock, server, other_server):
    server.add(large_extension("1"))
    return share(cwlock, server, other_server)


def locked(cwlock, server, *args, cache="fresh", **env):
    """The answer, and whether a wheel was scanned for it. Its modules are read in any case."""
    server.log.clear()
    answer = resolve(
        cwlock, "ext", "-U", *args, env={"CWLOCK_CACHE_DIR": cwlock.cache / cache, **env}
    )
    assert answer.status == 0, answer
    return answer, server.bytes_sent(r"\.whl$") > SIZE / 2


def test_it_is_cached_revalidated_and_used_offline(cwlock, server, other_server, url):
    cwlock.write("cwlock.toml", f'catalogues = ["{url}"]')
    other_server.etag = True
    assert [locked(cwlock, server)[1] for _ in range(2)] == [False, False]
    assert [request.status for request in other_server.log] == [200, 200, 304, 304]
    assert "catalogue" not in locked(cwlock, server, "--offline")[0].result.err

    server.add(large_extension("2"))
    share(cwlock, server, other_server)
    answer, is_read = locked(cwlock, server)
    assert (answer.versions, is_read) == ({"ext": "2"}, False)
    assert len(cwlock("index", "query", "ext", "--json").json["wheels"]) == 2


def test_it_is_not_asked_for_again_within_its_age(cwlock, server, other_server, url):
    content = (cwlock.folder / "team.txt").read_bytes()
    other_server.put("/c/team.txt", content, headers={"Cache-Control": "max-age=600"})
    for sm in ("90", "120"):
        assert (
            resolve(cwlock, "ext", sm=sm, env={"CWLOCK_CATALOGUE": f"none:{url}:team.txt"}).status
            == 0
        )
    assert len(other_server.requests(r"\.txt$")) == 1


@pytest.mark.parametrize("fault", [404, 401, 503, "login", "cut", "drop", "redirect"])
def test_one_that_fails_costs_a_note_and_a_scan(cwlock, server, other_server, url, fault):
    locked(cwlock, server, cache="kept", CWLOCK_CATALOGUE=url)
    lock = (cwlock.folder / "pylock.toml").read_bytes()
    other_server.fault("team", fault)
    for cache, is_read in (("fresh", True), ("kept", False)):
        answer, read = locked(cwlock, server, "--strict", cache=cache, CWLOCK_CATALOGUE=url)
        assert f"note: the catalogue at {url} could not be fetched" in answer.result.text
        assert (read, (cwlock.folder / "pylock.toml").read_bytes()) == (is_read, lock)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-20],
        lambda content: content[:-2],
        lambda content: content.replace(b'"sm_80', b'"sm_x') + b"plain other\n",
        lambda content: content + b"plain ext",
    ],
    ids=["cut", "cut-at-a-brace", "garbled", "cut-in-a-name"],
)
def test_a_damaged_row_costs_a_note_and_a_scan(cwlock, server, other_server, url, damage):
    other_server.put("/c/team.txt", damage((cwlock.folder / "team.txt").read_bytes()))
    answer, is_read = locked(cwlock, server, CWLOCK_CATALOGUE=url)
    assert is_read and f"note: the catalogue at {url} could not be fetched" in answer.result.text
    assert "cut short" in answer.result.text


def test_a_damaged_copy_in_the_cache_is_fetched_again(cwlock, server, url):
    cut = (cwlock.folder / "team.txt").read_bytes()[:-20]
    Cache(str(cwlock.cache / "kept")).put("catalogues", url, (float("inf"), {}, cut))
    assert not locked(cwlock, server, cache="kept", CWLOCK_CATALOGUE=url)[1]


def test_a_file_that_is_cut_or_too_large_is_named(cwlock, url):
    path = cwlock.folder / "team.txt"
    for size, cause in (
        (path.stat().st_size - 20, "team.txt:2 is damaged or cut short"),
        ((128 << 20) + 1, "team.txt is larger than 128 MB"),
    ):
        os.truncate(path, size)
        for arguments in ("resolve ext --sm=120", "index query", "index build ext -o team.txt"):
            result = cwlock(*arguments.split(), env={"CWLOCK_CATALOGUE": "team.txt"})
            assert (result.status, cause in result.text) == (2, True), result
        assert path.stat().st_size == size


@pytest.mark.parametrize("fault", ["misshapen", "too-large"])
def test_symbols_that_cannot_be_used_cost_a_scan(cwlock, server, url, fault):
    path = cwlock.folder / "team.txt.symbols"
    with zipfile.ZipFile(path) as archive:
        exports, index = archive.read("exports"), archive.read("index")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("exports", exports)
        archive.writestr("index", b"[]" if fault == "misshapen" else index + b" " * (128 << 20))
    assert locked(cwlock, server, CWLOCK_CATALOGUE="team.txt")[1]


def test_its_login_is_used_and_never_shown(cwlock, server, other_server, url):
    other_server.auth = ("me", "hush")
    secret = url.replace("://", "://me:hush@")
    assert not locked(cwlock, server, CWLOCK_CATALOGUE=secret)[1]
    with closed_port() as closed:
        gone = closed.replace("://", "://me:hush@") + "/c.txt?token=hush"
        answer, _ = locked(cwlock, server, CWLOCK_CATALOGUE=gone)
    assert "could not be fetched" in answer.result.text and "hush" not in answer.result.text


def test_a_token_comes_from_the_environment_and_a_teammate_can_do_without(
    cwlock, server, other_server, url
):
    other_server.auth = ("me", "hush")
    named = url.replace("://", "://me:${TOKEN}@")
    cwlock.write("cwlock.toml", f'catalogues = ["{named}"]')
    assert not locked(cwlock, server, TOKEN="hush")[1]
    answer, is_read = locked(cwlock, server)
    assert is_read and "needs the variable TOKEN" in answer.result.text


def test_a_file_url_is_a_path(cwlock, server, url):
    assert not locked(cwlock, server, CWLOCK_CATALOGUE=(cwlock.folder / "team.txt").as_uri())[1]


def test_one_that_is_no_longer_named_is_no_longer_trusted(cwlock, server, url):
    assert not locked(cwlock, server, CWLOCK_CATALOGUE=url)[1]
    assert locked(cwlock, server)[1]


def test_without_its_symbols_the_wheels_that_link_are_scanned(cwlock, server, other_server, url):
    other_server.fault("symbols", 404)
    answer, is_read = locked(cwlock, server, CWLOCK_CATALOGUE=url)
    assert is_read and "team.txt.symbols could not be fetched" in answer.result.text


def test_a_file_out_of_order_and_saved_on_windows_gives_the_same(cwlock, server):
    names = ["ext", "ext-a", "Ext.B", "ext2", "e"]
    publish(server, *(wheel(n, "1", files={"x.so": library(NEW, abi="")}) for n in names))
    assert cwlock("index", "build", *names, "-o", "team.txt").status == 0
    header, *rows = (cwlock.folder / "team.txt").read_text().splitlines()
    cwlock.write("team.txt", "\ufeff" + " \r\n".join([header, "", *reversed(rows)]))
    assert not locked(cwlock, server, *names, CWLOCK_CATALOGUE="team.txt")[1]


def test_an_empty_row_of_format_1_does_not_replace_a_fuller_one(cwlock, server):
    dist = extension("ext", "1", NEW, requires=())
    server.add(dist)
    assert cwlock("index", "build", "ext", "-o", "team.txt").status == 0
    header = "# cwlock catalogue, format 1. Written by `cwlock index`."
    cwlock.write("old.txt", f"{header}\nwheel {dist.filename} {dist.sha256} {{}}\n")
    answer, _ = locked(cwlock, server, CWLOCK_CATALOGUE="team.txt:old.txt")
    assert answer.packages["ext"]["verdict"] == "native"


@pytest.mark.parametrize(
    ("python", "tag"), [("3.10", "cp310"), ("3.12", "cp312"), ("3.9", "cp312")]
)
def test_the_wheel_for_the_named_python_is_catalogued_if_there_is_one(cwlock, server, python, tag):
    for each in ("cp310", "cp312"):
        server.add(extension("ext", "1", NEW, tag=f"{each}-{each}-manylinux_2_28_x86_64"))
    assert cwlock("index", "build", "ext", "--python", python, "-o", "team.txt").status == 0
    _, row = (cwlock.folder / "team.txt").read_text().splitlines()
    assert row.startswith(f"wheel ext-1-{tag}-")


def test_a_popular_project_is_plain_only_if_it_was_two_years_ago_too(cwlock, server):
    for name, then, now in [("never", "", ""), ("once", NEW, ""), ("lately", "", NEW)]:
        for version, kernels, uploaded in [("1", then, "2022-01-01"), ("2", now, "2025-01-01")]:
            code = library(kernels, abi="") if kernels else library(needs=(), abi="")
            server.add(wheel(name, version, files={f"{name}.so": code}), uploaded)
    server.add(wheel("near", "1", ["torch"], {"near.so": library(needs=(), abi="")}))
    environ = {"CWLOCK_CACHE_DIR": str(cwlock.cache), "CWLOCK_INDEXES": "pypi"}
    session = Session(cwlock.folder, environ=environ | {"CWLOCK_PYPI_URL": f"{server.url}/simple"})
    with surveying(session, str(cwlock.folder / "team.txt"), print) as survey:
        survey.add_popular(["never", "once", "lately", "near", "unknown"])
    assert survey.catalogue.plain == {"never"}
