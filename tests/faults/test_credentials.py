"""Credentials go to their own origin, and nowhere else."""

import base64
from pathlib import Path
from urllib.parse import quote

import pytest

from support.project import TARGET, ext

LOGIN = ("alice", "hunter2/@x")
SECRETS = [b"hunter2", base64.b64encode(":".join(LOGIN).encode())]


def with_login(url, password=LOGIN[1]):
    return url.replace("://", f"://{LOGIN[0]}:{quote(password, safe='')}@")


def assert_no_leak(cwlock, *results):
    places = {f"output {n}": (r.out + r.err).encode() for n, r in enumerate(results)}
    for path in (*cwlock.folder.glob("pylock*"), *cwlock.cache.rglob("*")):
        places[str(path)] = bytes(path) + (path.read_bytes() if path.is_file() else b"")
    assert [place for place, text in places.items() if any(s in text for s in SECRETS)] == []


def netrc(cwlock, text):
    Path(cwlock.env["HOME"], ".netrc").write_bytes(text)


@pytest.fixture
def private(server):
    server.auth = LOGIN
    return server.add(ext("1.0"))


@pytest.mark.parametrize(
    "way", ["flag", "variable", "file", "find-links", "direct", "netrc", "NETRC"]
)
def test_each_way_logs_in_and_leaves_no_trace(cwlock, server, private, other_server, way):
    index = with_login(f"{server.url}/simple")
    args, env = ["ext"], {}
    entry = f"machine 127.0.0.1 login {LOGIN[0]} password {LOGIN[1]}\n".encode()
    match way:
        case "flag":
            args += ["--index-url", index]
        case "variable":
            env = {"UV_DEFAULT_INDEX": index}
        case "file":
            args = ["-r", cwlock.write("requirements.in", f"--extra-index-url {index}\next\n")]
        case "find-links":
            args += ["--index-url", other_server.url, "--find-links", f"{index}/ext/"]
        case "direct":
            args = [f"ext @ {with_login(private)}"]
        case "netrc":
            netrc(cwlock, entry)
        case "NETRC":
            env = {"NETRC": cwlock.write("logins", entry)}
    result = cwlock("resolve", *args, *TARGET, "--verbose", env=env)
    assert result.status == 0, result
    assert cwlock.pins() == {"ext": "1.0"}
    assert_no_leak(cwlock, result, cwlock("commands"))
    assert not any("authorization" in request.headers for request in other_server.log)


@pytest.mark.parametrize("suffix", ["", ":port"])
def test_a_failure_does_not_show_the_password(cwlock, server, private, suffix):
    index = with_login(f"{server.url}{suffix}/simple", "hunter2-wrong")
    result = cwlock("resolve", "ext", "--index-url", index, *TARGET)
    assert result.status == (2 if suffix else 3), result
    assert_no_leak(cwlock, result)


def test_inspecting_a_private_url(cwlock, private):
    result = cwlock("inspect", with_login(private), "--json")
    assert result.status == 0, result
    assert_no_leak(cwlock, result)


def test_a_missing_login_says_where_to_put_one(cwlock, private):
    netrc(cwlock, b"\xff\xfe machine")
    result = cwlock("resolve", "ext", *TARGET)
    assert result.status == 3, result
    assert "HTTP 401" in result.text
    assert ".netrc" in result.text


@pytest.mark.parametrize("way", ["link", "redirect"])
def test_another_host_gets_no_credentials(cwlock, server, private, other_server, way):
    elsewhere = other_server.add(ext("1.0"))
    if way == "link":
        server.put("/simple/ext/", f'<a href="{elsewhere}">ext</a>', "text/html")
    else:
        server.fault("^/files/", "redirect", to=other_server.url)
    netrc(cwlock, b"default login alice password hunter2\n")
    result = cwlock("resolve", "ext", "--index-url", with_login(f"{server.url}/simple"), *TARGET)
    assert result.status == 0, result
    assert {request.headers.get("authorization") for request in other_server.log} == {None}


@pytest.mark.parametrize("form", ["absolute", "no scheme", "base"])
def test_credentials_in_a_pages_links_are_not_kept(cwlock, server, other_server, form):
    other_server.auth = LOGIN
    link = with_login(other_server.add(ext("1.0")))
    folder, _, filename = link.rpartition("/")
    pages = {
        "absolute": f'<a href="{link}">ext</a>',
        "no scheme": f'<a href="{link.removeprefix("http:")}">ext</a>',
        "base": f'<base href="{folder}/"><a href="{filename}">ext</a>',
    }
    server.put("/simple/ext/", pages[form], "text/html")
    result = cwlock("resolve", "ext", *TARGET)
    assert result.status == 0, result
    assert_no_leak(cwlock, result)
