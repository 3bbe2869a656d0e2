import subprocess
import sys
import zipfile

from support.answers import EVERY_INDEX, ask, publish, resolve
from support.wheels import extension, sdist, torch, wheel

NEW, OLD = "sm_80 sm_90 sm_120", "sm_70 sm_80 sm_90"


def install(cwlock, *dists):
    for dist in dists:
        with zipfile.ZipFile(cwlock.write(dist.filename, dist.content)) as archive:
            archive.extractall(cwlock.folder / "env/lib/python3.12/site-packages")


def test_an_error_comes_with_the_smallest_change(cwlock, server):
    for version, sms in (("2.7.0", OLD), ("2.8.0", NEW), ("2.9.0", NEW)):
        publish(
            server,
            torch(version, "12.8", sms),
            extension("ext", version, NEW, requires=[f"torch=={version}"]),
        )
    cwlock.write("requirements.txt", "torch==2.7.0\next==2.7.0\n")
    answer = ask(cwlock, "audit", "requirements.txt", "--gpu", "rtx-5090")
    assert answer.status == 1
    assert answer.finding("no-kernel-image")["hint"] == "change to ext==2.8.0, torch==2.8.0"
    assert "ext, torch" in answer.finding("assumed-pypi")["message"]


def test_the_same_release_from_the_pytorch_index_is_the_smaller_change(cwlock, server):
    publish(server, torch("2.7.0", "12.6", OLD), torch("2.8.0", "12.8", NEW))
    server.add_pytorch(torch("2.7.0+cu128", "12.8", NEW), "cu128")
    answer = ask(
        cwlock, "audit", "-", "--sm", "120", "--cuda", "12.8", stdin="torch==2.7.0", env=EVERY_INDEX
    )
    assert (
        answer.finding("no-kernel-image")["hint"]
        == "change to torch==2.7.0+cu128 from the pytorch index"
    )


def test_what_cannot_be_found_is_never_called_fine(cwlock, server):
    publish(server, torch("2.8.0"), wheel("loose", "1"))
    pins = "Using Python 3.12.11 environment at: x\ntorch==2.8.0+cu128\nloose\n"
    pins += "xformers==0.0.32+ff490c3.d20250626\nvllm==0.9.2.dev280+g04e1642e3\n"
    result = cwlock("audit", "-", "--sm", "120", "--platform", "linux-x86_64", stdin=pins)
    assert result.status == 0
    assert result.out.endswith("No error was found, but 2 packages could not be verified.\n")
    assert "it is a local build" in result.text


def test_a_lock_is_judged_by_its_own_files_and_target(cwlock, server):
    server.add(torch("2.8.0", "12.8", NEW))
    resolve(cwlock, "torch")
    own = cwlock("audit", "--json").json
    assert (own["target"]["sm"], own["findings"]) == ([120], [])
    assert cwlock("audit", "pylock.toml", "--gpu", "v100").status == 1


def test_an_environment_is_read_and_never_imported(cwlock, server):
    bomb = {"ext/__init__.py": "raise SystemExit('imported')"}
    install(cwlock, torch("2.8.0", "12.8", NEW), extension("ext", "1+local", OLD, files=bomb))
    assert ask(cwlock, "audit", "--env", "env", "--sm", "90").codes() == set()
    assert not server.log
    answer = ask(cwlock, "audit", "--env", "env", "--sm", "120")
    assert answer.codes() == {("no-kernel-image", "ext")}


def test_against_lists_the_differences_even_without_a_gpu(cwlock):
    install(cwlock, wheel("same", "1"), wheel("other", "1"), wheel("extra", "1"))
    cwlock.write("freeze.txt", "Same==1.0\nother==2\ngone==1\n")
    for target in (["--sm", "90"], []):
        answer = ask(cwlock, "audit", "--env", "env", "--against", "freeze.txt", *target)
        assert [f["message"] for f in answer.findings] == [
            "gone 1 is in freeze.txt, and not here",
            "other is 1 here, and 2 in freeze.txt",
            "extra 1 is here, and not in freeze.txt",
        ]


def test_the_nearest_release_wins_over_a_newer_cuda(cwlock, server):
    publish(
        server,
        torch("2.7.0", "12.6", OLD),
        torch("2.8.0", "12.8", NEW),
        wheel("torchcodec", "0.7.0"),
    )
    publish(
        server, torch("2.15.0", "13.2", NEW), wheel("torchcodec", "0.11.0"), uploaded="2026-10-28"
    )
    for pins, change in (
        ("torch==2.7.0", "torch==2.8.0"),
        ("torch==2.8.0\ntorchcodec==0.11.0", "torchcodec==0.7.0"),
    ):
        answer = ask(cwlock, "audit", "-", "--sm", "120", stdin=pins)
        assert answer.findings[0]["hint"] == f"change to {change}"


def test_unsloths_published_environment(cwlock, shared):
    answer = ask(
        cwlock, "audit", shared / "blackwell.requirements.txt", "--cuda", "12.8", "--sm", "120"
    )
    assert (answer.status, len(answer.packages)) == (0, 179)
    messages = [f["message"] for f in answer.findings if f["code"] == "unverified"]
    assert any(m.startswith("xformers") and "local build" in m for m in messages)
    assert any("vllm 0.9.2" in m for m in messages) and ("nightly", "vllm") in answer.codes()


def test_a_real_uv_lock_with_a_pure_sdist(cwlock, server):
    publish(server, torch("2.7.0", "12.6", OLD), sdist("docopt", "0.6.2"))
    project = '[project]\nname = "x"\nversion = "1"\ndependencies = ["torch", "docopt"]\n'
    cwlock.write("pyproject.toml", project)
    subprocess.run(
        ["uv", "lock", "-p", sys.executable], cwd=cwlock.folder, env=cwlock.env, check=True
    )
    answer = ask(cwlock, "audit", "--sm", "120")
    assert answer.codes() == {("no-kernel-image", "torch")}
    assert (answer.packages["torch"]["index"], answer.codes("note")) == ("pypi", set())
