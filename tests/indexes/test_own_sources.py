"""The user's own indexes, folders, files and repositories, and catalogues."""

import subprocess

from packaging.pylock import Pylock

from support.answers import EVERY_INDEX, ask, publish, resolve
from support.project import ext
from support.wheels import extension, torch, wheel

NEW = "sm_80 sm_90 sm_120"


def test_the_first_index_that_has_a_project_wins(cwlock, server):
    publish(server, wheel("a", "9", ["b"]), wheel("b", "1"))
    server.add(wheel("a", "1", ["b"]), at="team")
    answer = resolve(cwlock, "a", "--extra-index-url", f"{server.url}/team")
    assert answer.versions == {"a": "1", "b": "1"}


def test_a_failing_index_is_not_an_absent_package(cwlock, server):
    server.add(wheel("a", "9"))
    server.fault("^/team", 403)
    result = cwlock("resolve", "a", "--gpu", "h100", "--extra-index-url", f"{server.url}/team")
    assert result.status == 3


def test_an_index_is_a_few_lines_of_toml(cwlock, server):
    publish(server, wheel("jit-cache", "9"), wheel("a", "9"), wheel("b", "9"))
    for name in ("jit-cache", "a"):
        server.add(wheel(name, "1"), at="infer/cu128")
    server.add(wheel("b", "1"), at="team")
    cwlock.write(
        "cwlock.toml",
        f'bind = {{ b = "team" }}\n[index.team]\nurl = "{server.url}/team"\nexplicit = true\n'
        f'[index.infer]\nurl = "{server.url}/infer/{{flavour}}"\nprojects = ["jit-cache"]\n',
    )
    assert resolve(cwlock, "jit-cache", "a", "b").versions == {"jit-cache": "1", "a": "9", "b": "1"}


def test_a_pytorch_url_implies_cuda_and_serves_only_its_own(cwlock, server):
    publish(server, wheel("requests", "2.32"), torch("2.10.0", "12.8", NEW))
    server.add_pytorch(wheel("requests", "2.28"), "cu130")
    server.add_pytorch(torch("2.10.0+cu130", "13.0", NEW), "cu130")
    cwlock.write("requirements.txt", f"--index-url {server.url}/whl/cu130\ntorch\nrequests\n")
    clash = cwlock("resolve", "--cuda", "12.8", "--sm", "120", env=EVERY_INDEX)
    assert (clash.status, "requirements.txt:1" in clash.text) == (2, True)
    answer = resolve(cwlock, cuda=None, env=EVERY_INDEX)
    assert answer.versions == {"torch": "2.10.0+cu130", "requests": "2.32"}


def test_folders_files_and_urls_leave_no_host_path(cwlock, server):
    (cwlock.folder / "wheels").mkdir()
    wheel("a", "1").save(cwlock.folder / "wheels")
    local = extension("b", "1", NEW, abi="", requires=())
    local.save(cwlock.folder)
    url = server.add(wheel("c", "1"), at="elsewhere")
    cwlock.write("d/pyproject.toml", '[project]\nname = "d"\nversion = "1"\ndependencies = ["a"]\n')
    answer = resolve(
        cwlock, cwlock.folder / local.filename, url, "./d", "--find-links", cwlock.folder / "wheels"
    )
    assert answer.versions == dict.fromkeys("abcd", "1")
    assert answer.packages["b"]["verdict"] == "native"
    assert str(cwlock.folder) not in (cwlock.folder / "pylock.toml").read_text()
    Pylock.from_dict(cwlock.lock())
    assert cwlock("check").status == 0


def test_a_git_branch_stays_at_its_commit(cwlock, server):
    publish(server, wheel("six", "1"))
    repository = cwlock.write(
        "repo/pyproject.toml", '[project]\nname = "g"\nversion = "1"\n'
    ).parent

    def commit():
        git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.org"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x", "--allow-empty"]):
            subprocess.run([*git, *command], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def locked(*args):
        assert resolve(cwlock, f"g @ git+{repository.as_uri()}", *args).status == 0
        return cwlock.lock()["packages"][0]["vcs"]["commit-id"]

    first = commit()
    assert locked() == first
    second = commit()
    assert (locked("six"), locked("-P", "g")) == (first, second)


def test_given_hashes_are_enforced(cwlock, server):
    server.add(wheel("a", "1"))
    cwlock.write("requirements.txt", f"a==1 --hash=sha256:{'0' * 64}\n")
    assert "given hashes" in resolve(cwlock).finding("no-solution")["message"]


def test_a_catalogue_saves_the_scans_and_changes_no_byte(cwlock, server, tmp_path):
    for version, sms in (("1.0", NEW), ("1.1.0", NEW), ("1.1.1", NEW), ("2.0", "sm_80 sm_90")):
        server.add(ext(version, sms, size=600_000))
    build = ("index", "build", "ext", "-o", "team.txt", "--platform", "linux-x86_64", "--json")
    assert [cwlock(*build).json["added"] for _ in range(2)] == [3, 0]
    assert len(cwlock("index", "query", "ext<2", "-o", "team.txt", "--json").json["wheels"]) == 2

    locks, reads = [], []
    for catalogue in ("none", "team.txt"):
        server.log.clear()
        env = {"CWLOCK_CATALOGUE": catalogue, "CWLOCK_CACHE_DIR": tmp_path / catalogue}
        assert resolve(cwlock, "ext", "-U", env=env).versions == {"ext": "1.1.1"}
        locks.append((cwlock.folder / "pylock.toml").read_bytes())
        # Its modules are read in any case.
        reads.append(server.bytes_sent(r"\.whl$") > 300_000)
    assert (locks[0], reads) == (locks[1], [True, False])


def test_inspect_and_matrix(cwlock, server):
    old = extension("ext", "1.0", "sm_80 sm_90a compute_80", "sm_90a", "sm_90a")
    url = server.add(old)
    server.add(extension("ext", "2.0", NEW))
    old.save(cwlock.folder)
    for source in (url, old.filename, "ext==1.0"):
        found = ask(cwlock, "inspect", source, "--cuda", "12.8", "--sm", "120").json
        assert (found["sha256"], found["verdict"]) == (old.sha256, "jit")
        assert found["libraries"][0]["groups"] == [
            {"targets": ["sm_90a"], "count": 2},
            {"targets": ["sm_80", "sm_90a", "compute_80"], "count": 1},
        ]
    assert ask(cwlock, "inspect", url).json["verdict"] is None
    assert ask(cwlock, "inspect", url, "--sm", "75").status == 1
    assert cwlock(
        "matrix", "ext", "--sm", "75,90,120", "--markdown", "--platform", "linux-x86_64"
    ).out == (
        "| release | CUDA | sm_75 | sm_90 | sm_120 |\n"
        "| --- | --- | --- | --- | --- |\n"
        "| ext 2.0 | 12 | missing | native | native |\n"
        "| ext 1.0 | 12 | missing | native | jit |\n"
    )
