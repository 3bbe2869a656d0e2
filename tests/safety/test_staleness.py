"""Nothing stale is called current, and no setting is dropped in silence."""

import random

import pytest

from support.answers import MACHINE, ask, publish, resolve
from support.locks import PYTHON
from support.wheels import extension, sdist, wheel

SETUP = "from setuptools import setup\n"
DYNAMIC = """[project]\nname = "x"\nversion = "1"\ndynamic = ["dependencies"]
[tool.setuptools.dynamic]\ndependencies.file = "needs.txt"\n"""
# The last file of each names the requirement.
FOLDERS = {
    "setup.py": {"setup.py": SETUP + "setup(name='x', version='1', install_requires=['NEED'])"},
    "setup.cfg": {
        "setup.py": SETUP + "setup(name='x', version='1')",
        "setup.cfg": "[options]\ninstall_requires = NEED",
    },
    "dynamic": {"pyproject.toml": DYNAMIC, "needs.txt": "NEED"},
    "PKG-INFO": {
        "PKG-INFO": "Metadata-Version: 2.4\nName: x\nVersion: 1\nRequires-Dist: a\n",
        "pyproject.toml": '[project]\nname = "x"\nversion = "1"\ndependencies = ["NEED"]',
    },
}


@pytest.fixture
def index(server):
    publish(server, wheel("a", "1"), wheel("b", "1"))


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_required_folders_new_dependencies(cwlock, index, kind):
    def write(need, remark=""):
        for name, text in FOLDERS[kind].items():
            cwlock.write(f"x/{name}", text.replace("NEED", need) + remark)

    write("a")
    assert set(resolve(cwlock, "./x").versions) == {"x", "a"}
    write("A", "\n# only a remark\n")
    assert cwlock("check").status == 0
    write("b")
    result = cwlock("check")
    assert (result.status, "the requirements of x changed" in result.text) == (1, True)
    assert (cwlock("resolve").status, set(cwlock.pins())) == (0, {"x", "b"})
    assert cwlock("check").status == 0


def test_a_folder_whose_dependencies_only_its_build_knows(cwlock, index):
    cwlock.write("x/setup.py", SETUP + "setup(name='x', install_requires=list(open('needs.txt')))")
    cwlock.write("x/needs.txt", "a")
    cwlock.write("cwlock.toml", '[[metadata]]\nname = "x"\nrequires-dist = ["a"]\n')
    assert (resolve(cwlock, "./x").status, cwlock("check").status) == (0, 0)
    cwlock.write("x/needs.txt", "b")
    assert cwlock("check").status == 1


@pytest.mark.parametrize("first", ["3.12\n", None])
def test_a_new_python_version_file(cwlock, index, first):
    if first:
        cwlock.write(".python-version", first)
    assert cwlock("resolve", "a", "--sm=90", "--cuda=12.8").status == 0
    cwlock.write(".python-version", f"# not 3.9\r\n{'3.12' if first else PYTHON}.4\r\n")
    assert cwlock("check").status == 0
    cwlock.write(".python-version", "cpython@3.10\n")
    assert ".python-version now says 3.10" in cwlock("check").text
    assert cwlock("resolve", "--json").json["target"]["python"] == "3.10"
    assert cwlock("check").status == 0


def test_a_named_python_stands_over_the_file(cwlock, index):
    assert resolve(cwlock, "a").status == 0
    cwlock.write(".python-version", "3.10\n")
    assert cwlock("check").status == 0


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [("--sm 80", "sm", [80]), ("--driver 590", "driver", "590"), ("--cuda 12.6", "cuda", "12.6")],
)
def test_a_flag_stands_over_the_settings_until_they_are_edited(cwlock, index, flags, key, value):
    cwlock.write("cwlock.toml", 'requirements = ["a"]\nsm = 120\ncuda = "12.8"\n')
    assert ask(cwlock, "resolve", *flags.split()).json["target"][key] == value
    assert cwlock("check").status == 0
    assert cwlock("resolve", "-U", "--json").json["target"][key] == value
    cwlock.write("cwlock.toml", 'requirements = ["a"]\nsm = 90\ncuda = "12.9"\n')
    assert cwlock("check").status == 1
    target = cwlock("resolve", "--json").json["target"]
    assert (target["sm"], target["cuda"], cwlock("check").status) == ([90], "12.9", 0)


@pytest.mark.parametrize("command", ["sync", "commands", "export"])
@pytest.mark.parametrize("name", ["requirements.txt", "pylock.toml"])
def test_a_stale_or_edited_lock_is_not_used_in_silence(cwlock, index, command, name):
    cwlock.write("requirements.txt", "a\n")
    assert resolve(cwlock, "--python", PYTHON).status == 0
    assert cwlock(command, "--strict", *["--venv=first"] * (command == "sync")).status == 0
    path = cwlock.folder / name
    path.write_text(path.read_text().replace("a\n", "b\n").replace('"570"', '"575"'))
    refused = cwlock(command, "--strict")
    assert (refused.status, refused.out, (cwlock.folder / ".venv").exists()) == (1, "", False)
    warned = cwlock(command, "--json")
    assert (warned.status, "warning: pylock.toml is stale" in warned.text) == (0, True)
    assert [finding["code"] for finding in warned.json["findings"]] == ["stale-lock"]


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("first", [[], ["--no-scan"]], ids=["failed its hash", "not checked"])
def test_metadata_from_a_wrong_file_is_forgotten(cwlock, server, index, size, first):
    def ext(need):
        """Padded by the zip's comment, so that both have one size."""
        content = random.Random(0).randbytes(size)
        dist = extension("ext", "1", content, "sm_120", abi="", requires=[need])
        gap = size + 9000 - len(dist.content)
        return dist.replace(content=dist.content[:-2] + gap.to_bytes(2, "little") + bytes(gap))

    right, wrong = ext("a"), ext("b")
    server.sidecars = False
    server.add(right)
    server.fault(r"ext-1.*whl$", "wrong-bytes", content=wrong.content)
    cwlock("resolve", "ext", "--sm=120", "--cuda=12.8", *MACHINE, *first)
    server.mend()
    if cwlock("resolve", "ext", "--sm=120", "--cuda=12.8", *MACHINE).status:
        assert first and resolve(cwlock, "ext").status == 0
    assert set(cwlock.pins()) == {"ext", "a"}


@pytest.mark.parametrize("end", ['<a href="/files/a-2', "<a", "", "</a><br/>\n"])
def test_a_page_that_just_stops_is_not_taken_as_whole(cwlock, server, index, end):
    server.add(wheel("a", "2"), "2026-01-01")
    server.json = False
    text = '<html><body><a href="/files/a-1-py3-none-any.whl">a</a>' + end
    server.fault("^/simple/a/", "unframed", content=text.encode(), times=2)
    assert resolve(cwlock, "a").versions == {"a": "2"}


def test_a_whole_page_needs_no_length(cwlock, server, index):
    server.json = False
    server.fault("^/simple/a/", "unframed")
    assert resolve(cwlock, "a").versions == {"a": "1"}


def test_accepting_rule_applied_leaves_the_rules_on(cwlock, server):
    publish(server, wheel("mslk", "0.0.0"), wheel("numba", "0.61", ["numpy"]))
    publish(server, wheel("numpy", "2.2"), wheel("numpy", "2.3"))
    cwlock.write("cwlock.toml", '[[accept]]\ncode = "rule-applied"\nreason = "noise"\n')
    assert resolve(cwlock, "mslk").status == 1
    assert resolve(cwlock, "numba").versions["numpy"] == "2.2"


def test_an_unknown_accepted_code_is_pointed_out(cwlock, index):
    cwlock.write("cwlock.toml", '[[accept]]\ncode = "partial-kernel"\nreason = "x"\n')
    for answer in (resolve(cwlock, "a"), ask(cwlock, "audit", "pylock.toml")):
        assert answer.finding("ignored-setting")["hint"] == "did you mean 'partial-kernels'?"


@pytest.mark.parametrize("when", ['sms = "120"', 'sms = ["sm_120"]', 'platforms = "linux-x86_64"'])
def test_a_rules_condition_may_be_one_value(cwlock, index, when):
    rule = f'[[rule]]\nid = "r"\npackage = "a"\nforbid = true\nreason = "it leaks"\n{when}\n'
    cwlock.write("cwlock.toml", rule)
    assert "it leaks" in resolve(cwlock, "a").finding("no-solution")["message"]


def test_a_declared_requires_python_counts(cwlock, server):
    publish(server, sdist("a", "1"), sdist("a", "2"))
    cwlock.write(
        "cwlock.toml", '[[metadata]]\nname = "a"\nversion = "2"\nrequires-python = ">=3.13"'
    )
    assert resolve(cwlock, "a").versions == {"a": "1"}


def test_exclude_newer_says_when_an_index_has_no_dates(cwlock, server):
    server.add(wheel("a", "1"), uploaded=None)
    server.add(wheel("b", "1"))
    finding = resolve(cwlock, "a", "b", "--exclude-newer", "2026-01-01").finding("ignored-setting")
    assert finding["message"] == "--exclude-newer cannot hold back a: pypi gives no upload times"
