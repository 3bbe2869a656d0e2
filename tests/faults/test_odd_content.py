"""What an index or a file says is text, of a bounded size, and never a command."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.pages import JSON_TYPE
from support.project import TARGET, ext
from support.wheels import library, wheel, zipped

ESCAPE = "\x1b]0;title\x07\x1b[2J"
SHELL = "$(touch marker)`touch marker`';touch marker;'\"\ntouch marker\nRUN touch marker"


def serve_row(server, dist, **changes):
    row = {"filename": dist.filename, "url": server.add(dist), "hashes": {"sha256": dist.sha256}}
    page = {"meta": {"api-version": "1.1"}, "files": [row | changes]}
    server.put(f"/simple/{dist.project}/", json.dumps(page), JSON_TYPE)


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_a_url_stays_text_in_the_lock_the_script_and_the_exports(cwlock, server, tmp_path):
    dist = ext("1.0")
    serve_row(server, dist, url=f"{server.add(dist)}?{SHELL}{ESCAPE}")
    resolved = cwlock("resolve", "ext", *TARGET)
    assert resolved.status == 0, resolved
    assert cwlock.pins() == {"ext": "1.0"}
    exports = {
        form: cwlock("export", "--format", form) for form in ("requirements", "uv", "dockerfile")
    }
    script = cwlock("commands")
    for result in (resolved, script, *exports.values()):
        assert result.status == 0, result
        assert "\x1b" not in result.out + result.err
        assert not [line for line in result.out.splitlines() if line.startswith(("touch", "RUN t"))]
    assert tomllib.loads(exports["uv"].out)["tool"]["uv"]

    (tmp_path / "uv").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "uv").chmod(0o755)
    env = cwlock.env | {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    ran = subprocess.run(["sh", "-c", script.out], cwd=cwlock.folder, env=env, capture_output=True)
    assert b"ran" in ran.stdout
    assert not (cwlock.folder / "marker").exists()


@pytest.mark.parametrize(
    "filename",
    [
        "../../ext-9.0-py3-none-any.whl",
        "ext-9.0-py3-none-any.whl/../../x.whl",
        "ext-9.0;touch marker-py3-none-any.whl",
        f"ext-9.0+{ESCAPE}-py3-none-any.whl",
    ],
)
def test_a_file_with_an_unsafe_name_is_not_a_candidate(cwlock, server, filename):
    serve_row(server, ext("1.0"), filename=filename)
    result = cwlock("resolve", "ext", *TARGET)
    assert result.status == 1, result
    assert "\x1b" not in result.text
    assert server.requests("^/files/") == []


def test_a_page_cannot_point_at_a_local_file(cwlock, server, tmp_path):
    dist = ext("1.0")
    serve_row(server, dist, url=dist.save(tmp_path).as_uri())
    result = cwlock("resolve", "ext", *TARGET)
    assert result.status == 3, result
    assert "unusable link" in result.text


@pytest.mark.parametrize(
    "changes",
    [
        {"upload-time": "2025-02-31T99:99:99Z"},
        {"upload-time": "0000-01-01T00:00:00Z"},
        {"requires-python": f">=3.6.*{ESCAPE}"},
        {"hashes": {"sha256": "../../../x"}},
        {"size": -5},
    ],
    ids=str,
)
def test_a_senseless_detail_counts_as_not_given(cwlock, server, changes):
    serve_row(server, ext("1.0"), **changes)
    result = cwlock("resolve", "ext", *TARGET)
    assert result.status == 0, result
    assert "\x1b" not in result.text


@pytest.mark.parametrize("line", [f"dep{ESCAPE}", "../../dep", "dep; os_name ~= 'x'", "(" * 5000])
def test_an_unreadable_dependency_is_not_dropped(cwlock, server, line):
    server.add(wheel("app", "1.0", [line]))
    result = cwlock("resolve", "app", *TARGET)
    assert result.status in (1, 3), result
    assert "app" in result.text
    assert "\x1b" not in result.text


def test_a_path_inside_a_wheel_stays_text(cwlock, server):
    files = {f'ext/{ESCAPE}"""\n[x].so': library("sm_80 compute_80", abi="")}
    url = server.add(wheel("ext", "1.0", files=files))
    for command in (["inspect", url, *TARGET], ["resolve", "ext", *TARGET], ["why", "ext"]):
        result = cwlock(*command)
        assert result.status == 0, result
        assert "\x1b" not in result.text
    assert cwlock.pins() == {"ext": "1.0"}
    assert cwlock("check").status == 0


@pytest.mark.parametrize(
    "content", [b"", ext("1.0").content[:-30], zipped({"a.so": library("sm_80")[:1000]})], ids=len
)
def test_a_damaged_local_wheel_is_bad_input(cwlock, content):
    path = cwlock.write("ext-1.0-py3-none-any.whl", content)
    for command in (["inspect", path], ["resolve", path, *TARGET]):
        result = cwlock(*command)
        assert result.status == 2, result
        assert path.name in result.text


def test_an_include_cycle_is_named(cwlock):
    cwlock.write("a.txt", "-r b.txt\n")
    cwlock.write("b.txt", "-r ./a.txt\n")
    result = cwlock("resolve", "-r", "a.txt", *TARGET)
    assert result.status == 2, result
    assert "a.txt" in result.text
    assert "b.txt" in result.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
@pytest.mark.parametrize(
    ("layers", "phrase"),
    [(0, "larger than the limit of 128 MB"), (1, "larger than the limit"), (2, "encoding")],
)
def test_a_huge_page_is_refused_in_bounded_memory(outdated, server, layers, phrase):
    import gzip
    import resource

    body = bytes((140 if layers == 0 else 600) << 20)
    for _ in range(layers):
        body = gzip.compress(body, 1)
    headers = {"Content-Encoding": ", ".join(["gzip"] * layers)} if layers else {}
    server.put("/simple/ext/", body, "text/html", headers)
    cap = 500 << 20
    outdated.fails(phrase, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
