"""resolve, audit, inspect and matrix say the same of the same file."""

import random

import pytest

import cwlock as api
from cwlock.api.inspect import matrix
from support.answers import ask, publish, resolve
from support.native import fatbin, library
from support.wheels import extension, sdist, torch, wheel

NEW = "sm_80 sm_90 sm_120"
IMAGES = ["sm_70", "sm_75", "sm_80", "sm_90", "sm_90a", "sm_100", "sm_120", "sm_120a", "compute_80"]
HOST = {"python": "3.12", "platform": "linux-x86_64", "glibc": "2.35"}


def random_wheel(rng, name):
    groups = [
        fatbin(" ".join(rng.sample(IMAGES, rng.randint(1, 4))), rng.choice(["8.0", "8.7", "8.8"]))
        for _ in range(rng.randint(0, 3))
    ]
    abi = rng.choice(["", "c++", "stable"])
    return extension(name, "1", *groups, cuda=rng.choice([12, 12, 13]), abi=abi, requires=())


def problems(result):
    return {(f.code, f.severity) for f in result.findings if f.package and f.severity != "note"}


@pytest.mark.parametrize("block", range(3))
def test_the_four_commands_agree(cwlock, server, block):
    session, seen = api.Session(cwlock.folder, environ=cwlock.env), set()
    for seed in range(block * 25, block * 25 + 25):
        rng, name = random.Random(seed), f"p{seed}"
        server.add(random_wheel(rng, name))
        target = HOST | {"sm": rng.choice([75, 89, 90, 120]), "cuda": "12.8"}
        target["driver"] = rng.choice([570, 580])
        looked = api.inspect(f"{name}==1", session=session, **target)
        audited = api.audit("-", piped=f"{name}==1", session=session, **target)
        locked = api.resolve(name, session=session, reset=True, **target)
        (row,) = matrix(name, 1, session, **target).rows
        assert looked.verdict == audited.packages[0].verdict == row.verdicts[0], seed
        assert problems(looked) == problems(audited), seed
        assert looked.ok == locked.ok, seed
        if locked.ok:
            assert (locked.packages[0].verdict, problems(locked)) == (
                looked.verdict,
                problems(looked),
            ), seed
        seen.add(looked.verdict)
    assert seen >= {"native", "missing", "none"}


@pytest.mark.parametrize("name", ["numba", "opencv-python-headless"])
@pytest.mark.parametrize("way", ["url", "folder", "index", "default index"])
def test_a_plain_name_does_not_vouch_for_another_file(cwlock, server, name, way):
    dist = extension(name, "9", "sm_80", abi="", requires=())
    dist.save(cwlock.folder / "wheels")
    url = server.add(dist, at="simple" if way == "default index" else "own")
    args = {
        "url": [f"{name} @ {url}"],
        "folder": [name, "--find-links", "wheels"],
        "index": [name, "--extra-index-url", f"{server.url}/own"],
        "default index": [name],
    }[way]
    assert "no code for sm_120" in resolve(cwlock, *args).finding("no-solution")["message"]


def test_a_plain_name_spares_the_scan_of_pypis_own_file(cwlock, server):
    server.add(wheel("numba", "9", files={"numba/_C.so": library(needs=(), abi="")}))
    mirror = {"CWLOCK_PYPI_URL": f"{server.url}/simple"}
    assert resolve(cwlock, "numba", "--no-scan", env=mirror).packages["numba"]["verdict"] == "none"
    assert resolve(cwlock, "-U", "--no-scan").packages["numba"]["verdict"] == "unknown"


def test_a_rocm_build_is_not_taken_for_an_nvidia_gpu(cwlock, server):
    amd = {"ext/_C.so": library(needs=["libamdhip64.so.6"], abi="")}
    publish(server, wheel("ext", "1+rocm6.4", files=amd), wheel("ext", "2", files=amd))
    server.add(extension("ext", "1+cu128", NEW, abi="", requires=()))
    assert resolve(cwlock, "ext").versions == {"ext": "1+cu128"}
    assert ask(cwlock, "inspect", "ext==2", "--sm", "120").json["verdict"] == "missing"


def test_a_cuda_sdist_is_the_same_in_the_lock_and_in_its_audit(cwlock, server):
    publish(server, sdist("kern", "1", files={"kern/k.cu": "__global__ void k() {}"}))
    assert resolve(cwlock, "kern").packages["kern"]["verdict"] == "unknown"
    assert ask(cwlock, "audit", "pylock.toml").packages["kern"]["verdict"] == "unknown"


def test_inspect_and_resolve_agree_on_another_major(cwlock, server):
    publish(server, torch("2.10.0"), extension("ext", "1", NEW, cuda=13))
    target = ("--cuda", "12.8", "--driver", "580", "--sm", "120")
    assert ask(cwlock, "inspect", "ext==1", *target).codes() == {("cuda-mismatch", "ext")}
    assert "CUDA 13, not 12" in ask(cwlock, "resolve", "ext", *target).result.text


def test_inspect_blames_no_torch_that_nobody_named(cwlock, server):
    server.add(extension("shapes", "1", "sm_80 sm_90", cuda=11, requires=()))
    answer = ask(cwlock, "inspect", "shapes==1", "--sm", "89")
    assert (answer.json["verdict"], answer.findings) == ("native", [])


def test_a_foreign_pylock_is_read_by_platform_and_group(cwlock, server):
    text = 'lock-version = "1.0"\ncreated-by = "other"\ndependency-groups = ["gpu"]\n'
    for name, system in (("here", "linux"), ("there", "win32")):
        dist = extension(name, "1", "sm_80", abi="", requires=())
        text += f"""[[packages]]
name = "{name}"
version = "1"
marker = "'gpu' in dependency_groups and sys_platform == '{system}'"
wheels = [{{ url = "{server.add(dist)}", hashes = {{ sha256 = "{dist.sha256}" }} }}]
"""
    cwlock.write("pylock.toml", text)
    assert ask(cwlock, "audit", "--sm", "120").codes() == {("no-kernel-image", "here")}
