import gzip
import io
import os
import tarfile

import pytest

from cwlock.errors import FetchError, InputError, MalformedError, OfflineError
from cwlock.index.client import Client
from cwlock.index.model import Index
from cwlock.sources import git as repositories
from cwlock.sources import sdist as sources
from cwlock.sources.backend import run_backend
from cwlock.sources.declared import SourceInfo
from cwlock.sources.direct import BuildSetting
from cwlock.sources.sdist import read_sdist
from cwlock.sources.tree import read_tree
from support.locks import PYTHON, commit, git
from support.wheels import sdist, wheel, zipped

COMPUTED = "from setuptools import setup\nsetup(name='a', install_requires=compute())"
EGG = {"a.egg-info/PKG-INFO": "Name: a"}


def checkout(url, cache, offline):
    return repositories.checkout(url, cache, offline, os.environ)


def read(dist):
    return read_sdist(io.BytesIO(dist.content), dist.filename)


def tree(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return read_tree(str(folder))


def test_an_sdist_is_read_without_running_it(tmp_path):
    script = f"import torch\nopen({str(tmp_path / 'ran')!r}, 'w')"
    files = {"setup.py": script, "csrc/kernel.cu": ""}
    info = read(sdist("a", "1.0", ["torch>=2"], files, ">=3.9", dynamic=["Requires-Dist"]))
    expected = SourceInfo("a", "1.0", ("torch>=2",), ">=3.9", ("setuptools",), True, True)
    assert info == expected._replace(script=script, top_names=("a", "csrc", "setup"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": COMPUTED}, None),
        ({"setup.py": COMPUTED, **EGG}, ()),
        ({"setup.py": COMPUTED, "vendor/other.egg-info/requires.txt": "x"}, None),
        (
            {"setup.py": COMPUTED, "src/a.egg-info/requires.txt": "b\n[:os_name=='nt']\nc\n[x]\nd"},
            ("b", "c ; (os_name=='nt')", 'd ; extra == "x"'),
        ),
        ({"setup.py": "setup(install_requires=['b>=1'])"}, ("b>=1",)),
        ({"setup.py": "NEEDS = ['b']\nsetuptools.setup(install_requires=NEEDS)"}, ("b",)),
        ({"setup.py": "N = ['b']\nif gpu: N.append('c')\nsetup(install_requires=N)"}, None),
        ({"setup.py": "setup(**options)"}, None),
        ({"setup.py": "print 'two'"}, None),
        ({"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires =\n b\n c"}, ("b", "c")),
        ({"setup.py": None}, ()),
    ],
)
def test_old_metadata_that_lists_nothing_is_not_believed(files, expected):
    assert read(sdist("a", "1.0", files=files, metadata_version="2.1")).requires == expected


def test_new_metadata_that_lists_nothing_is_believed_unless_dynamic():
    files = {"setup.py": COMPUTED}
    assert read(sdist("a", "1.0", files=files)).requires == ()
    assert read(sdist("a", "1.0", files=files, dynamic=["requires-dist"])).requires is None


def test_a_zip_sdist():
    content = zipped({"a-1/setup.py": "setup(name='a', version='1', setup_requires=['ninja'])"})
    info = read_sdist(io.BytesIO(content), "a-1.zip")
    assert info[:7] == ("a", "1", (), "", ("setuptools>=40.8.0", "ninja"), False, False)


def claiming(size, kind=tarfile.REGTYPE, name="a-1/PKG-INFO"):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(2048))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Sign in</html>", "not a readable sdist"),
        (b"PK not really", "not a readable sdist"),
        (sdist("a", "1.0").content[:150], "not a readable sdist"),
        (zipped({"a-1/README": ""}), "no PKG-INFO"),
        (sdist("a", "1.0", files={"pyproject.toml": "project = 3"}).content, "cannot be read"),
        (claiming(1 << 30), "too large"),
        (claiming(1 << 30, tarfile.XHDTYPE), "a header claims"),
        (claiming(1 << 40, name="a-1/data"), "unpacks to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_huge_sdist_is_refused(content, cause):
    with pytest.raises(MalformedError, match=cause):
        read_sdist(io.BytesIO(content), "a-1.tar.gz")


def test_members_are_counted(monkeypatch):
    monkeypatch.setattr(sources, "MAX_MEMBERS", 3)
    with pytest.raises(MalformedError, match="more than 3 members"):
        read(sdist("a", "1.0"))


def test_a_tree_with_pointers_to_other_files(tmp_path):
    pyproject = """
    [project]
    name = "a"
    dynamic = ["version", "dependencies"]
    optional-dependencies.x = ["c; os_name == 'nt' or os_name == 'java'"]
    [tool.setuptools.dynamic]
    version.attr = "a.__version__"
    dependencies.file = "requirements.txt"
    """
    files = {"src/a/__init__.py": "__version__ = '2.1'", "requirements.txt": "b  # why\n"}
    elsewhere = {"env/pyvenv.cfg": "", "env/lib/other.cu": ""}
    info = tree(tmp_path, {"pyproject.toml": pyproject, **files, **elsewhere})
    assert (info.name, info.version, info.has_cuda) == ("a", "2.1", False)
    assert info.requires == ("b", "c ; (os_name == 'nt' or os_name == 'java') and extra == \"x\"")


def test_a_tree_is_not_read_beyond_its_folder(tmp_path):
    (tmp_path / "outside.txt").write_text("b")
    config = "[options]\ninstall_requires = file: ../outside.txt"
    assert tree(tmp_path / "a", {"setup.py": "setup()", "setup.cfg": config}).requires is None
    with pytest.raises(InputError, match="not a Python project"):
        read_tree(str(tmp_path))


def test_the_backend_is_asked_only_on_request(cwlock, server):
    backend = """
import os
def get_requires_for_build_wheel(config_settings=None):
    return ["helper"]
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    from helper import NEEDS
    os.mkdir(folder + "/a.dist-info")
    with open(folder + "/a.dist-info/METADATA", "w") as file:
        file.write(f"Name: a\\nVersion: 1.0\\nRequires-Dist: {NEEDS}\\n")
"""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    files = {"pyproject.toml": system, "backend.py": backend, "setup.py": COMPUTED}
    server.add(wheel("helper", "1.0", files={"helper.py": "NEEDS = 'b>=2'"}))

    def backend_of(dist):
        setting = BuildSetting(PYTHON, [Index("pypi", f"{server.url}/simple", "default")], "")
        return run_backend(str(dist.save(cwlock.folder)), setting, Client(cwlock.env))

    dist = sdist("a", "1.0", files=files, metadata_version="2.1")
    assert read(dist).requires is None
    info = backend_of(dist)
    assert (info.requires, info.build_requires) == (("b>=2",), ("helper",))

    broken = sdist("a", "2.0", files={**files, "backend.py": "raise SystemExit('no GPU here')"})
    with pytest.raises(InputError, match="no GPU here"):
        backend_of(broken)


@pytest.fixture
def cache(tmp_path):
    return str(tmp_path / "cache")


def test_each_kind_of_revision_becomes_a_commit(tmp_path, cache):
    repo = tmp_path / "repo"
    first = commit(repo, {"sub/setup.py": "setup(version='1')"})
    git(repo, "tag", "--annotate", "--message=one", "v1")
    second = commit(repo, {"sub/setup.py": "setup(version='2')"})
    revisions = {"": second, "@main": second, "@v1": first, f"@{first[:9]}": first}
    for revision, expected in {**revisions, f"@{first}": first}.items():
        found = checkout(f"git+{repo.as_uri()}{revision}#egg=a&subdirectory=sub", cache, False)
        assert found[:3] == (repo.as_uri(), expected, "sub")
        assert read_tree(found.folder).version == ("1" if expected == first else "2")


def test_a_branch_is_followed_online_and_remembered_offline(tmp_path, cache):
    repo = tmp_path / "repo"
    url = f"git+{repo.as_uri()}@main"
    first = commit(repo, {"a": "1"})
    with pytest.raises(OfflineError):
        checkout(url, cache, True)
    assert checkout(url, cache, False).commit == first
    second = commit(repo, {"a": "2"})
    assert checkout(url, cache, True).commit == first
    assert checkout(url, cache, False).commit == second


def test_bad_git_requirements(tmp_path, cache):
    commit(tmp_path / "repo", {"a": "1"})
    url = f"git+{(tmp_path / 'repo').as_uri()}"
    with pytest.raises(FetchError, match="cannot fetch absent from"):
        checkout(f"{url}@absent", cache, False)
    with pytest.raises(InputError, match="has no folder"):
        checkout(f"{url}#subdirectory=..", cache, False)
    with pytest.raises(InputError, match="cannot use the git requirement"):
        checkout(f"{url}@--help", cache, False)


@pytest.mark.parametrize("credentials", ["user:s3cret", "s3cret"])
def test_a_refused_login_neither_prompts_nor_leaks(server, tmp_path, cache, credentials):
    server.auth = ("user", "another")
    url = server.url.replace("://", f"://{credentials}@")
    with pytest.raises(FetchError) as caught:
        checkout(f"git+{url}/repo.git@main", cache, False)
    assert server.requests("/repo.git")
    assert f"{server.url}/repo.git" in caught.value.message
    assert "s3cret" not in caught.value.message
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
