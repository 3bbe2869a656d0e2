import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from cwlock import data
from cwlock.compat.judge import Judge
from cwlock.compat.nvidia.builds import Builder
from cwlock.knowledge.base import Knowledge
from cwlock.target.hardware import SHIPPED
from support.answers import publish, resolve
from support.locks import KNOWLEDGE, target
from support.wheels import sdist, torch, wheel

RECIPES = data.table("recipes").data["recipe"]


def find(pin):
    name, version = pin.split("==")
    return KNOWLEDGE.recipes.find(name, Version(version))


def obstacle(recipe, goal):
    return Builder(recipe, goal.device, KNOWLEDGE).obstacle()


def planned(recipe, goal, framework):
    return Builder(recipe, goal.device, KNOWLEDGE, framework).plan()


@pytest.mark.parametrize(
    ("pin", "sm", "toolkit", "framework", "arch", "note"),
    [
        ("xformers==0.0.35", 120, "12.8", "2.10", "12.0", ""),
        ("xformers==0.0.35", 121, "12.8", "2.10", "12.0", "toolkit 12.8 cannot compile 12.1"),
        ("xformers==0.0.35", 121, "13.0", "2.10.0+cu130", "12.1", ""),
        ("xformers==0.0.30", 121, "12.9", "2.7.1", "12.0", "torch does not accept 12.1"),
        ("xformers==0.0.35", (86, 100, 120), "12.8", "2.10", "8.6;10.0;12.0", ""),
        ("xformers==0.0.35", 110, "13.0", "2.9.0.dev1", "11.0", ""),
        ("flash-attn==2.8.3", 89, "12.8", "2.8", "80", "its build script does not offer 89"),
        (
            "flash-attn==2.8.3",
            (120, 121),
            "13.0",
            "2.9",
            "120",
            "its build script does not offer 121",
        ),
        (
            "mamba-ssm==2.3.2.post1",
            121,
            "12.9",
            "2.8",
            "120",
            "its build script does not offer 121",
        ),
        ("mamba-ssm==2.3.2.post1", 121, "13.0", "2.9", "121", ""),
        ("llama-cpp-python==0.3.38", (89, 120), "12.8", None, "89-real;120-real", ""),
    ],
)
def test_the_arch_suits_project_toolkit_and_torch(pin, sm, toolkit, framework, arch, note):
    goal = target(sm, toolkit)
    assert obstacle(find(pin), goal) == ""
    plan = planned(find(pin), goal, framework and Version(framework))
    assert (plan.arch, plan.note, plan.verdict) == (arch, note, "native")


@pytest.mark.parametrize(
    ("pin", "sm", "toolkit", "expected"),
    [
        ("xformers==0.0.35", 120, "12.6", "too old to compile for sm_120; --cuda 12.8 can"),
        ("xformers==0.0.35", 61, "13.0", "too new to compile for sm_61; --cuda 12.9 can"),
        ("flash-attn==2.8.3", 75, "12.8", "sm_75 cannot run FA2 kernels"),
        ("flash-attn==2.8.3", 110, "13.0", "none of that loads on sm_110; use another release"),
        ("mamba-ssm==2.2.5", 120, "12.8", "none of that loads on sm_120; use another release"),
        ("causal-conv1d==1.5.2", 90, "13.0", "no longer supports; --cuda 12.9 can"),
        ("mamba-ssm==2.2.4", 90, "12.8", "its sdist holds no CUDA sources"),
        ("sageattention==2.2.0", 100, "12.8", "none of that loads on sm_100"),
        ("vllm==0.11.0", 61, "12.6", "need sm_70 or newer"),
    ],
)
def test_a_build_that_cannot_help_says_why(pin, sm, toolkit, expected):
    assert expected in obstacle(find(pin), target(sm, toolkit))


@pytest.mark.parametrize(
    ("pin", "sm", "toolkit", "retargets"),
    [
        ("mamba-ssm==2.2.5", 120, "12.8", True),
        ("causal-conv1d==1.5.2", 120, "12.9", True),
        ("causal-conv1d==1.7.0", 90, "13.0", False),
    ],
)
def test_a_fixed_list_is_no_obstacle_where_it_can_be_replaced(pin, sm, toolkit, retargets):
    linux, windows = (
        Judge(target(sm, toolkit, f"{system}-x86_64"), KNOWLEDGE).device
        for system in ("linux", "windows")
    )
    plan = linux.plan(find(pin), None)
    assert (linux.obstacle(find(pin)), plan.sms, plan.retargets) == (None, (sm,), retargets)
    assert bool(windows.obstacle(find(pin))) == retargets


def test_llama_cpp_reaches_sm_121_on_an_old_toolkit_only_through_ptx():
    plan = planned(find("llama-cpp-python==0.3.38"), target(121, "12.8"), None)
    assert (plan.verdict, plan.arch) == ("jit", "90-virtual")


def test_deepspeed_promises_no_kernels():
    assert planned(find("deepspeed==0.20.3"), target(), Version("2.10")).verdict == "none"


def test_only_xformers_with_kernels_is_built_unasked():
    assert [name for name, row in RECIPES.items() if row.get("automatic")] == ["xformers"]
    assert find("xformers==0.0.35").automatic
    assert find("xformers==0.0.36") is None
    assert "xformers" in KNOWLEDGE.recipes and "numpy" not in KNOWLEDGE.recipes


def test_releases_are_laid_over_their_recipe():
    old, new = find("xformers==0.0.30"), find("xformers==0.0.35")
    assert dict(old.env) == {**dict(new.env), "XFORMERS_DISABLE_FLASH_ATTN": "1"}
    assert ("torch<2.14" in old.requires, "C++17" in old.why_bounds) == (True, True)
    assert ("torch" in new.requires, new.why_bounds) == (True, "")


def test_the_plan_is_the_table_in_the_lock(cwlock, server):
    publish(server, torch("2.8.0"), sdist("flash-attn", "2.8.3"))
    tools = ["ninja", "packaging", "psutil", "setuptools", "wheel"]
    publish(server, *(wheel(name, "1") for name in tools))
    resolve(cwlock, "flash-attn")
    assert cwlock.lock()["packages"][0]["tool"]["cwlock"]["build"] == {
        "arch": "120",
        "sms": [120],
        "requires": sorted([*tools, "torch"]),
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
    assert RECIPES[name]["source"]
    for row in (RECIPES[name], *RECIPES[name].get("release", ())):
        bounded = any("<" in str(Requirement(text).specifier) for text in row.get("requires", ()))
        assert bounded == ("why-bounds" in row)


@pytest.mark.parametrize("name", RECIPES)
def test_no_plan_asks_a_toolkit_for_what_it_cannot_compile(name):
    recipe = KNOWLEDGE.recipes.find(
        name, Version("0.0.35" if "versions" in RECIPES[name] else "999")
    )
    goals = [
        target(sm, str(toolkit)) for sm in SHIPPED.gpus for toolkit in SHIPPED.toolkits.flavours
    ]
    possible = [goal for goal in goals if not obstacle(recipe, goal)]
    assert possible
    for goal in possible:
        for sm in planned(recipe, goal, None).sms:
            assert SHIPPED.gpus[sm].compiled_by(goal.device.flavour), goal


def test_every_shipped_recipe_is_well_formed():
    recipes = Knowledge().recipes
    recipes.check("recipes.toml")
    assert "xformers" in recipes
