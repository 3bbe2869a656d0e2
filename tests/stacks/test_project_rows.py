"""A project adds rows of every kind that ships, and a wrong one is named when it is loaded."""

import re
from pathlib import Path

import pytest

import cwlock as package
from support.answers import publish, resolve
from support.native import library
from support.wheels import extension, sdist, torch, wheel

NEW = "sm_80 sm_90 sm_120"
COMPILER = 'packages = ["jit"]\nrows = [{ file = "ptxas", ptxas = "12.4", variable = "PTXAS" }]'


def test_traits(cwlock, server):
    files = {"ours/core.so": library("sm_90", abi=""), "ours/rest.so": library(NEW, abi="")}
    server.add(wheel("ours", "1", files=files))
    assert resolve(cwlock, "ours").status == 0
    cwlock.write("cwlock.toml", '[package.ours]\ncore = "core.so"')
    assert (cwlock("check").status, resolve(cwlock, "ours").status) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "asked", "expected"),
    [
        ('[[clash]]\nnames = "(cv)-.*"', ["cv-a", "cv-b"], ("file-clash", "cv-a")),
        (f"[[compiler]]\n{COMPILER}", ["jit"], ("jit-toolchain", "jit")),
        ('[[maker]]\nname = "X"\nlabel = "xx"\nlibraries = "libxx"', ["odd"], "no-solution"),
        ('[toolkit]\nlibraries = "our-blas"', ["our-blas"], "no-solution"),
        ('[framework]\ncxx11-from = "3.0"', ["ext"], "no-solution"),
    ],
)
def test_rows_about_packages(cwlock, server, rows, asked, expected):
    publish(server, *(wheel(name, "1") for name in ("cv-a", "cv-b", "jit", "our-blas")))
    publish(server, wheel("odd", "1+xx"), torch("2.10.0"))
    server.add(wheel("ext", "1", ["torch<3"], {"ext/_C.so": library(NEW, cxx11=True)}))
    assert resolve(cwlock, *asked).codes() == set()
    cwlock.write("cwlock.toml", rows)
    found = resolve(cwlock, *asked).codes()
    assert expected in found or expected in dict(found)


def test_a_stack_a_gpu_and_a_toolkit(cwlock, server):
    server.add(extension("ext", "1", NEW, cuda=13, abi="", requires=()))
    cwlock.write(
        "cwlock.toml",
        """
        stacks.ours.requirements = ["ext"]
        gpus = [{ sm = 125, architecture = "Next", first = "14.0", products = ["X9000"] }]
        cuda-releases = [{ cuda = "14.0", driver = 700, ptx = "10.0", flavour = true }]
        """,
    )
    answer = resolve(cwlock, "--stack", "ours", "--gpu", "x9000", cuda="14.0", sm=None)
    assert (answer.json["target"]["driver"], answer.packages["ext"]["verdict"]) == ("700", "native")
    assert (cwlock("check").status, cwlock("commands").status) == (0, 0)


def test_a_recipe_with_its_own_syntax(cwlock, server):
    publish(server, sdist("ours", "1", files={"k.cu": ""}), wheel("setuptools", "80"))
    cwlock.write(
        "cwlock.toml",
        """
        syntax.ours = { code = "gpu{sm}" }
        recipe.ours = { source-only = true, syntax = "ours", env = { ARCH = "{arch}" } }
        """,
    )
    assert resolve(cwlock, "ours").packages["ours"]["arch"] == "gpu120"


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ('[package.a]\ncores = "x"', "package.a"),
        ('[package.a]\ncore = "("', "package.a.core"),
        ('[[clash]]\nnames = "a"', "clash[0].names"),
        ('[[compiler]]\npackages = ["a"]\nrows = [{ file = "p", ptxas = "x" }]', "rows[0].ptxas"),
        ('[[maker]]\nname = "X"', "maker[0]"),
        ("[toolkit]\nlibraries = 1", "toolkit.libraries"),
        ('[framework]\ncxx11-from = "soon"', "framework.cxx11-from"),
        ('[[library]]\nwheel = "a"\nfiles = "("', "library[0].files"),
        ('[[interface]]\nmark = "a"\nuntil = "soon"', "interface[0].until"),
        ('[recipe.a]\nsyntax = "nope"', "recipe.a.syntax"),
        ('gpus = [{ sm = "x" }]', "gpus[0]"),
        ('cuda-releases = [{ cuda = "14.0" }]', "cuda-releases[0]"),
    ],
)
def test_a_wrong_row_is_named(cwlock, server, rows, place):
    server.add(wheel("b", "1"))
    cwlock.write("cwlock.toml", rows)
    result = cwlock("resolve", "b", "--cuda", "12.8", "--sm", "90")
    assert (result.status, place in result.err, "hint" in result.err) == (2, True, True), result


def test_code_names_torch_in_one_module():
    """Stored facts and `inspect --json` have a key of that name."""
    root = Path(package.__file__).parent
    naming = (
        path for path in root.rglob("*.py") if re.search(r"[\"']torch[\"']", path.read_text())
    )
    assert {path.relative_to(root).as_posix() for path in naming} == {
        "compat/torch.py",
        "binary/facts.py",
        "api/results.py",
    }
