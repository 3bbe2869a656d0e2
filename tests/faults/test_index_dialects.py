"""Indexes differ in what they offer. The lock must not."""

import pytest

from support.project import NEWEST, PAGE, SIDECAR, TARGET, WHEEL, ext
from support.wheels import wheel


@pytest.fixture
def resolve(cwlock, server):
    server.add(ext("2.0", requires=["dep"], size=500_000))
    server.add(wheel("dep", "1.0"))

    def run(*args, **options):
        (cwlock.folder / "pylock.toml").unlink(missing_ok=True)
        server.log.clear()
        result = cwlock("resolve", "ext", *TARGET, *args, **options)
        assert result.status == 0, result
        assert cwlock.pins() == NEWEST
        return cwlock.lock()

    return run


def evidence(lock):
    return [(p["wheels"][0]["url"], p["wheels"][0]["hashes"], p["tool"]) for p in lock["packages"]]


@pytest.mark.parametrize(
    "lacking",
    ["json", "sidecars", "hashes", "ranges", "json sidecars", "json sidecars hashes ranges"],
)
def test_a_plainer_index_gives_the_same_files(resolve, server, tmp_path, lacking):
    full = resolve()
    for switch in lacking.split():
        setattr(server, switch, False)
    assert evidence(resolve(env={"CWLOCK_CACHE_DIR": tmp_path / "empty"})) == evidence(full)


def test_a_sidecar_spares_the_wheel(resolve, server):
    resolve("--no-scan")
    assert (len(server.requests(SIDECAR)), server.requests(WHEEL)) == (1, [])


@pytest.mark.parametrize("json", [True, False])
def test_without_a_sidecar_only_a_part_of_the_wheel_is_read(resolve, server, json):
    server.sidecars, server.json = False, json
    resolve("--no-scan")
    assert 0 < server.bytes_sent(WHEEL) < 150_000


def test_without_range_a_wheel_is_downloaded_once(resolve, server):
    server.sidecars = server.ranges = False
    resolve()
    assert len(server.requests(WHEEL)) == 1


def test_without_cache_headers_only_pages_are_fetched_again(resolve, server):
    assert resolve() == resolve()
    assert sorted((r.path, r.status) for r in server.log) == [
        ("/simple/dep/", 200),
        ("/simple/ext/", 200),
    ]


def test_an_etag_spares_the_page(resolve, server):
    server.etag = True
    assert resolve() == resolve()
    assert [request.status for request in server.log] == [304, 304]


def test_max_age_spares_the_request(resolve, server):
    server.max_age = 600
    assert resolve() == resolve()
    assert server.log == []


def test_a_changed_etag_brings_the_new_release(cwlock, resolve, server):
    server.etag = True
    resolve()
    server.add(wheel("dep", "1.1"))
    assert cwlock("resolve", "ext", "--upgrade", *TARGET).status == 0
    assert cwlock.pins()["dep"] == "1.1"


@pytest.mark.parametrize("hashes", [True, False])
def test_offline_uses_the_cache_alone(resolve, server, hashes):
    server.hashes = hashes
    assert resolve() == resolve("--offline")
    assert server.log == []


def test_offline_names_what_the_cache_lacks(outdated, server, tmp_path):
    empty = {"CWLOCK_CACHE_DIR": tmp_path / "empty"}
    outdated.fails("/simple/ext/ is not in the cache", "--offline", env=empty)
    assert server.log == []


def test_offline_does_not_fall_back_to_a_release_that_is_cached(outdated, server):
    server.fault(WHEEL, 404)
    outdated.fails("HTTP 404")
    outdated.fails("is not in the cache", "--offline")


@pytest.mark.parametrize("name", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_proxy_variables(cwlock, server, other_server, name):
    other_server.add(wheel("dep", "1.0"))
    result = cwlock("resolve", "dep", *TARGET, env={name: other_server.url, "NO_PROXY": None})
    assert result.status == 0, result
    assert (other_server.log[0].target, server.log) == (f"{server.url}/simple/dep/", [])
    assert other_server.url not in (cwlock.folder / "pylock.toml").read_text()


def test_no_proxy(resolve, server, other_server):
    resolve(env={"HTTP_PROXY": other_server.url, "NO_PROXY": "127.0.0.1"})
    assert server.requests(PAGE)
    assert other_server.log == []


@pytest.mark.parametrize(
    ("name", "value", "phrase"),
    [
        ("HTTP_PROXY", "gopher://me:secret@127.0.0.1", "proxy"),
        ("HTTP_PROXY", "http://me:secret@127.0.0.1:port", "proxy"),
        ("CWLOCK_HTTP_TIMEOUT", "soon", "CWLOCK_HTTP_TIMEOUT"),
        ("CWLOCK_HTTP_TIMEOUT", "-1", "CWLOCK_HTTP_TIMEOUT"),
    ],
)
def test_bad_network_settings_are_bad_input(cwlock, name, value, phrase):
    result = cwlock("resolve", "ext", *TARGET, env={name: value})
    assert result.status == 2, result
    assert phrase in result.text
    assert "secret" not in result.text
