import pytest
import tomlkit
from packaging.requirements import Requirement
from packaging.version import Version

from cwlock import data
from cwlock.compat import recipes
from cwlock.target import cuda, gpus
from support.locks import target

RECIPES = data.table("recipes")["recipe"]


def find(pin):
    name, version = pin.split("==")
    return recipes.find(name, Version(version))


@pytest.mark.parametrize(
    ("pin", "sm", "toolkit", "torch", "arch", "note"),
    [
        ("xformers==0.0.35", 120, "12.8", "2.10", "12.0", ""),
        ("xformers==0.0.35", 121, "12.8", "2.10", "12.0", "toolkit 12.8 cannot compile 12.1"),
        ("xformers==0.0.35", 121, "13.0", "2.10.0+cu130", "12.1", ""),
        ("xformers==0.0.30", 121, "12.9", "2.7.1", "12.0", "torch does not accept 12.1"),
        ("xformers==0.0.35", (86, 100, 120), "12.8", "2.10", "8.6;10.0;12.0", ""),
        ("xformers==0.0.35", 110, "13.0", "2.9.0.dev1", "11.0", ""),
        ("flash-attn==2.8.3", 89, "12.8", "2.8", "80", "its build has no 89"),
        ("flash-attn==2.8.3", (120, 121), "13.0", "2.9", "120", "its build has no 121"),
        ("mamba-ssm==2.3.2.post1", 121, "12.9", "2.8", "120", "its build has no 121"),
        ("mamba-ssm==2.3.2.post1", 121, "13.0", "2.9", "121", ""),
        ("llama-cpp-python==0.3.38", (89, 120), "12.8", None, "89-real;120-real", ""),
    ],
)
def test_the_arch_suits_project_toolkit_and_torch(pin, sm, toolkit, torch, arch, note):
    goal = target(sm, toolkit)
    assert recipes.obstacle(find(pin), goal) == ""
    plan = recipes.plan(find(pin), goal, torch and Version(torch))
    assert (plan.arch, plan.note, plan.verdict) == (arch, note, "native")


@pytest.mark.parametrize(
    ("pin", "sm", "toolkit", "expected"),
    [
        ("xformers==0.0.35", 120, "12.6", "too old to compile for sm_120; --cuda 12.8 can"),
        ("xformers==0.0.35", 61, "13.0", "too new to compile for sm_61; --cuda 12.9 can"),
        ("flash-attn==2.8.3", 75, "12.8", "sm_75 cannot run FA2 kernels"),
        ("flash-attn==2.8.3", 110, "13.0", "none of that loads on sm_110; take another release"),
        ("mamba-ssm==2.2.5", 120, "12.8", "none of that loads on sm_120; take another release"),
        ("causal-conv1d==1.5.2", 90, "13.0", "no longer compiles; --cuda 12.9 can"),
        ("mamba-ssm==2.2.4", 90, "12.8", "its sdist holds no CUDA sources"),
        ("sageattention==2.2.0", 100, "12.8", "none of that loads on sm_100"),
        ("vllm==0.11.0", 61, "12.6", "need sm_70 or newer"),
    ],
)
def test_a_build_that_cannot_help_says_why(pin, sm, toolkit, expected):
    assert expected in recipes.obstacle(find(pin), target(sm, toolkit))


def test_llama_cpp_reaches_sm_121_on_an_old_toolkit_only_through_ptx():
    plan = recipes.plan(find("llama-cpp-python==0.3.38"), target(121, "12.8"), None)
    assert plan.verdict == "jit"
    assert dict(plan.env) == {"CMAKE_ARGS": "-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=90-virtual"}


def test_deepspeed_promises_no_kernels():
    assert recipes.plan(find("deepspeed==0.20.3"), target(), Version("2.10")).verdict == "none"


def test_only_xformers_with_kernels_is_built_unasked():
    assert [name for name, row in RECIPES.items() if row.get("automatic")] == ["xformers"]
    assert find("xformers==0.0.35").automatic
    assert find("xformers==0.0.36") is None
    assert recipes.has_recipe("xformers") and not recipes.has_recipe("numpy")


def test_releases_are_laid_over_their_recipe():
    old, new = find("xformers==0.0.30"), find("xformers==0.0.35")
    assert dict(old.env) == {**dict(new.env), "XFORMERS_DISABLE_FLASH_ATTN": "1"}
    assert ("torch<2.14" in old.requires, "C++17" in old.why_bounds) == (True, True)
    assert ("torch" in new.requires, new.why_bounds) == (True, "")


def test_the_plan_is_the_table_in_the_lock():
    table = recipes.plan(find("flash-attn==2.8.3"), target(), Version("2.8")).to_json()
    assert tomlkit.parse(tomlkit.dumps(table)) == {
        "arch": "120",
        "sms": [120],
        "requires": ["ninja", "packaging", "psutil", "setuptools", "torch", "wheel"],
        "env": {
            "FLASH_ATTENTION_FORCE_BUILD": "TRUE",
            "FLASH_ATTN_CUDA_ARCHS": "120",
            "NVCC_THREADS": "4",
        },
        "jobs": "MAX_JOBS",
        "job-gb": 9,
    }


@pytest.mark.parametrize("name", RECIPES)
def test_every_row_is_sound(name):
    keys = {field.replace("_", "-") for field in recipes.Recipe._fields} | {"versions", "release"}
    assert RECIPES[name]["source"]
    for row in (RECIPES[name], *RECIPES[name].get("release", ())):
        assert set(row) <= keys
        assert set(row.get("offers", ())) <= set(gpus.table())
        bounded = any("<" in str(Requirement(text).specifier) for text in row.get("requires", ()))
        assert bounded == ("why-bounds" in row)


@pytest.mark.parametrize("name", RECIPES)
def test_no_plan_asks_a_toolkit_for_what_it_cannot_compile(name):
    recipe = recipes.find(name, Version("0.0.35" if "versions" in RECIPES[name] else "999"))
    goals = [target(sm, str(toolkit)) for sm in gpus.table() for toolkit in cuda.flavours()]
    possible = [goal for goal in goals if not recipes.obstacle(recipe, goal)]
    assert possible
    for goal in possible:
        for sm in recipes.plan(recipe, goal, None).sms:
            assert gpus.table()[sm].compiled_by(goal.flavour), goal
