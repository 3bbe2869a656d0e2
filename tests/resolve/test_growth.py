"""Searches that are long, or hopeless."""

from support import shapes
from support.answers import EVERY_INDEX, ask, publish, resolve
from support.wheels import extension, library, sdist, torch, wheel

# The real limits take seconds to reach.
LIMITED = """
from cwlock.auditing import remedies
from cwlock.cli import main
from cwlock.solve.engine import search
search.MAX_STEPS, search.FREE_STEPS, remedies.MAX_RELEASES = 50_000, 1000, 10
main.run()
"""


def test_a_long_walk_back_opens_each_release_once(cwlock, server):
    wheels, asked = shapes.backtracking(150)
    publish(server, *wheels)
    assert resolve(cwlock, *asked).versions["boto"] == "1.0.0"
    paths = [request.path for request in server.requests("metadata$")]
    assert len(paths) == len(set(paths)) <= len(wheels)


def test_a_hopeless_search_ends_at_the_limit_and_a_small_one_with_a_proof(cwlock, server):
    for holes, solver, code in [
        (3, "learning", "no-solution"),
        (13, "learning", "search-limit"),
        (13, "resolvelib", "search-limit"),
    ]:
        wheels, asked = shapes.pigeonholes(holes)
        publish(server, *wheels)
        answer = resolve(cwlock, *asked, "--solver", solver, cuda="", program=("-c", LIMITED))
        assert (answer.status, [f["code"] for f in answer.findings]) == (1, [code])


def unfit_releases(server):
    for version, sms in enumerate(["sm_80 sm_90"] * 15 + ["sm_90 sm_120"], 1):
        server.add(wheel("ext", str(version), files={"ext/_C.so": library(sms, needs=(), abi="")}))


def test_an_audit_prints_its_findings_before_it_looks_for_a_remedy(cwlock, server):
    unfit_releases(server)
    cwlock.write("pins.txt", "ext==1")
    server.fault("ext-16", "stall")
    with cwlock.start("audit", "pins.txt", "--sm=120") as process:
        assert server.stalled.wait(60)
        process.kill()
        assert b"error[no-kernel-image]" in process.stdout.read()
    server.mend()
    result = cwlock("audit", "pins.txt", "--sm=120")
    assert result.out.count("error[no-kernel-image]") == 1
    assert "remedy: change to ext==16\n" in result.out


def test_the_search_for_a_remedy_is_bounded(cwlock, server):
    unfit_releases(server)
    answer = ask(cwlock, "audit", "-", "--sm=120", stdin="ext==1", program=("-c", LIMITED))
    assert answer.codes() == {("no-kernel-image", "ext")}
    assert answer.finding("search-limit")["severity"] == "note"


def test_the_search_for_a_remedy_stops_downloading(cwlock, server):
    unfit_releases(server)
    program = LIMITED.replace("MAX_RELEASES", "MAX_BYTES")
    answer = ask(cwlock, "audit", "-", "--sm=120", stdin="ext==1", program=("-c", program))
    assert answer.finding("search-limit")["severity"] == "note"
    assert len({request.path for request in server.requests(r"\.whl$")}) == 2


def test_a_flavour_that_cannot_win_is_not_searched(cwlock, server):
    """Each old release of the app would be opened for the flavours that have no torch."""
    publish(server, torch("2.9.0", "12.8"), torch("2.6.0", "12.4", requires=["older"]))
    publish(server, wheel("older", "1"), *(wheel("app", str(n), ["torch"]) for n in range(30)))
    answer = resolve(cwlock, "app", cuda="", sm="90")
    assert (answer.versions, answer.json["target"]["cuda"]) == (
        {"app": "29", "torch": "2.9.0"},
        "12.8",
    )
    assert (len(server.requests("app-.*metadata")), server.requests("older")) == (1, [])


def test_old_sources_are_not_opened_for_a_torch_that_their_recipe_rules_out(cwlock, server):
    publish(server, torch("2.16.0", "13.2"), torch("2.13.0", "13.0"))
    publish(
        server,
        *(wheel(name, "1") for name in ("setuptools", "ninja", "packaging", "psutil", "wheel")),
    )
    publish(server, *(sdist("flash-attn", f"2.7.{n}", ["torch"]) for n in range(20)))
    answer = resolve(cwlock, "flash-attn", cuda="", sm="90")
    assert (answer.versions["flash-attn"], answer.versions["torch"]) == ("2.7.19", "2.13.0")
    assert len({request.path for request in server.requests("tar.gz")}) == 1


def test_a_torch_that_another_package_chose_spares_the_sdists_too(cwlock, server):
    """The newest torchvision needs a torch that no flash-attn builds against."""
    publish(server, torch("2.13.0"), torch("2.14.0"))
    tools = ("setuptools", "wheel", "ninja", "packaging", "psutil")
    publish(server, *(wheel(name, "1") for name in tools))
    publish(
        server, wheel("torchvision", "0.28.0", ["torch==2.13.0", "a", "b"]), uploaded="2024-01-01"
    )
    publish(server, wheel("torchvision", "0.29.0", ["torch==2.14.0", "a", "b"]))
    publish(server, wheel("a", "1"), wheel("b", "1"))
    publish(server, *(sdist("flash-attn", f"2.8.{n}", ["torch"]) for n in range(4)))
    answer = resolve(cwlock, "torchvision", "flash-attn")
    assert (answer.versions["flash-attn"], answer.versions["torch"]) == ("2.8.3", "2.13.0")
    assert {r.path for r in server.requests("tar.gz")} == {"/files/flash_attn-2.8.3.tar.gz"}


def test_an_open_cuda_asks_pytorchs_index_once_for_each_flavour(cwlock, server):
    """Only the flavours that have a torch are asked for more, and never for other projects."""
    publish(server, *(wheel(f"plain{n}", "1") for n in range(20)))
    needs = [f"plain{n}" for n in range(20)]
    publish(server, torch("2.10.0", "12.8"), wheel("app", "1", ["torch", "torchvision", *needs]))
    publish(server, extension("torchvision", "0.25.0", "sm_90", requires=["torch==2.10.0"]))
    for cuda in ("12.6", "12.8", "13.0"):
        flavour = f"cu{cuda.replace('.', '')}"
        server.add_pytorch(torch(f"2.10.0+{flavour}", cuda), flavour)
    assert ask(cwlock, "resolve", "app", "--gpu=h100", env=EVERY_INDEX).status == 0
    pages = [request.path.split("/")[2:4] for request in server.requests("^/whl/cu.*/$")]
    assert len(pages) == len(set(map(tuple, pages)))
    others = {flavour for flavour, project in pages if project != "torch"}
    assert others <= {"cu126", "cu128", "cu130", "cu132"}
    assert {project for _, project in pages} == {"torch", "torchvision"}
    assert len(server.requests("^/whl")) <= 30
