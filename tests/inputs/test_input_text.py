import io
import sys

import pytest

from cwlock.errors import InputError
from cwlock.inputs import text
from cwlock.logins import without_credentials


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, end):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    (tmp_path / "r").write_bytes(f"{mark}torch # café{end}vllm{end}".encode(encoding))
    assert text.read_text(str(tmp_path / "r")) == "torch # café\nvllm\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"torch\n# caf\xe9\n", "r:2: this is not UTF-8 text"),
        (b"torch\0\0\1", "r is binary, or in an unknown encoding"),
        (b"#" * ((1 << 20) + 1), "r is larger than 1 MB"),
    ],
    ids=["latin-1", "binary", "huge"],
)
def test_unreadable_content(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(text, "MAX_BYTES", 1 << 20)
    (tmp_path / "r").write_bytes(data)
    with pytest.raises(InputError) as caught:
        text.read_text(str(tmp_path / "r"), "r")
    assert caught.value.message == message


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot read r: No such file"):
        text.read_text(str(tmp_path / "r"), "r")


def test_standard_input_is_read_as_a_file_is(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("torch\r\n".encode("utf-16"))))
    assert text.read_text("-") == "torch\n"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://me:pw@a.example/x", "https://a.example/x"),
        ("https://token@a.example/x", "https://a.example/x"),
        ("https://me@corp:p@w@a.example/x@v1", "https://a.example/x@v1"),
        ("https://me:p/w?#@a.example/x", "https://a.example/x"),
        ("https://me:1a/w@a.example/x", "https://a.example/x"),
        ("https://${USER}:pw@a.example", "https://a.example"),
        ("git+ssh://git:pw@a.example/x", "git+ssh://git@a.example/x"),
        ("http://a:b@c.example and http://d:e@f.example", "http://c.example and http://f.example"),
        ("git+ssh://git@a.example/x.git@v1", None),
        ("git+https://a.example:8443/x.git@v1", None),
        ("https://${TOKEN}@a.example", None),
        ("https://me:${TOKEN}@a.example", None),
        ("x @ https://a.example/x.whl", None),
        ("https://me:12/4@a.example/x", "https://a.example/x"),
        ("https://to/ken@a.example/x", "https://a.example/x"),
        ('https://me:p"w x@intranet/x', "https://intranet/x"),
        ("https://me:pw@a.example/feed@Local/pypi", "https://a.example/feed@Local/pypi"),
        ("https://a.example/me@corp.com/simple", None),
        ("git+https://intranet/x.git@rel.next", None),
        ("see https://a.example, or ask me@corp.com", None),
    ],
)
def test_without_credentials(given, expected):
    assert without_credentials(given) == (expected or given)


def test_expand():
    assert (
        text.expand("https://${TOKEN}@a.example/$TOKEN", {"TOKEN": "t"})
        == "https://t@a.example/$TOKEN"
    )
    with pytest.raises(InputError) as caught:
        text.expand("https://me:pw@a.example/${ABSENT}", {})
    assert caught.value.message == (
        "https://a.example/${ABSENT} needs the variable ABSENT, which is not set"
    )
