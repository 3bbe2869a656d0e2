"""What a build compiles for, how it uses the cores, and what it says when it fails."""

import shutil
import sys

import pytest

from cwlock.builds import failure, log, schedule
from cwlock.builds.compilers import Compilers
from cwlock.builds.environment import BuildEnvironment
from cwlock.builds.helpers.cwlock_parallel import Commands
from cwlock.builds.helpers.nvcc_launcher import narrowed
from cwlock.lock.model import Artifact, BuildPlan, Entry
from support.answers import resolve
from support.locks import PYTHON, builds, run
from support.sources import bare_path, gpu_project, gpu_source, nvcc_calls

HERE = ("--python", PYTHON)


def gencodes(*codes):
    return [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]


@pytest.mark.parametrize(
    ("given", "sms", "expected"),
    [
        (gencodes("sm_75", "sm_80", "sm_90", "sm_120"), [90], ["sm_90"]),
        (gencodes("sm_53", "sm_80", "compute_80"), [89, 120], ["sm_89", "sm_120"]),
        (gencodes("sm_80", "sm_90a"), [90], ["sm_90a"]),
        (gencodes("sm_80", "sm_90a"), [120], ["sm_120"]),
        (gencodes("compute_90"), [90], ["compute_90", "sm_90"]),
        (["-gencode", 'arch=compute_80,code="sm_80,compute_80"'], [80], ["sm_80", "compute_80"]),
        (["--generate-code=arch=compute_70,code=[compute_70,sm_70]"], [90], ["sm_90"]),
        (["-arch", "sm_70"], [90], ["sm_90"]),
        (["--gpu-architecture=compute_60", "-code=sm_60,sm_61"], [90], ["sm_90"]),
        (["-arch=native"], [90], ["sm_90"]),
        (["-arch=all-major"], [80, 90], ["sm_80", "sm_90"]),
        ([], [90], ["sm_90"]),
        (gencodes("sm_89", "sm_90"), [80, 90], ["sm_90"]),
    ],
)
def test_a_list_of_architectures_is_replaced(given, sms, expected):
    rest = ["-c", "a.cu", "-Xptxas", "-arch=x"]
    assert narrowed([*given, *rest], sms) == [*rest, *gencodes(*expected)]


@pytest.mark.parametrize(
    "arguments",
    [
        [*gencodes("sm_90a"), "-c", "hopper.cu"],
        [*gencodes("sm_100f", "sm_100a"), "-c", "blackwell.cu"],
        [*gencodes("sm_121"), "-c", "later.cu"],
        ["-gencode=arch=compute_80,code=lto_80", "-dc", "a.cu"],
        ["-arch=sm_70", "-ptx", "a.cu"],
        ["-gencode"],
        ["--version"],
        ["-shared", "a.o", "-o", "a.so"],
    ],
)
def test_a_file_for_other_gpus_is_left_alone(arguments):
    assert narrowed(arguments, [120]) == arguments


FIXED_LIST = "offers = [70, 80]\nfixed-list = true\n"


def add_to_recipe(cwlock, text):
    cwlock.write("cwlock.toml", (cwlock.folder / "cwlock.toml").read_text() + text)


def test_an_old_release_gets_a_new_gpu_but_not_from_a_script(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    add_to_recipe(cwlock, FIXED_LIST)
    answer = resolve(cwlock, "ext", *HERE)
    assert "only `cwlock sync`" in answer.finding("source-build")["hint"]
    assert cwlock("sync").status == 0
    assert nvcc_calls(cwlock) == [f"12.8 -c kernel.cu {gencodes('sm_120')[0]}"]
    for command in (["commands"], ["commands", "--plain"], ["export", "--format=dockerfile"]):
        result = cwlock(*command)
        assert (result.status, "makes no code for this lock's GPU" in result.text) == (2, True)


def test_a_project_with_a_list_for_each_file_keeps_them(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    add_to_recipe(cwlock, "per-file = true\n")
    resolve(cwlock, "ext", *HERE)
    cwlock("sync")
    assert "code=sm_70" in nvcc_calls(cwlock)[0]


@pytest.mark.parametrize("name", ["ccache", "sccache"])
def test_a_compiler_cache_goes_in_front_of_both_compilers(cwlock, server, name):
    compiling = "subprocess.run([os.environ['CXX'], '--version'], check=True)"
    gpu_project(cwlock, server, gpu_source(**{"before.py": compiling}))
    resolve(cwlock, "ext", *HERE)
    script = '#!/bin/sh\necho "cached ${1##*/}" >>"$BUILD_LOG.nvcc"\n'
    cwlock.write(f"bin/{name}", script).chmod(0o755)
    cwlock.write("bin/c++", "#!/bin/sh\necho '#define __GNUC__ 12'").chmod(0o755)
    path = f"{cwlock.folder / 'bin'}:{bare_path(cwlock)}"
    assert cwlock("sync", env={"PATH": path, "CXX": None}).status == 0
    assert nvcc_calls(cwlock) == ["cached nvcc", "cached c++"]


# Each of two processes goes on only once the other has started.
MEETING = """\
import os, sys, time
def meet(name, other):
    open(f"{os.environ['BUILD_LOG']}.{name}", "w").close()
    for _ in range(600):
        if os.path.exists(f"{os.environ['BUILD_LOG']}.{other}"):
            return
        time.sleep(0.05)
    sys.exit("it ran alone")
"""


@pytest.mark.skipif(schedule.Capacity.detected() < (2, 2), reason="there is only one core")
def test_independent_builds_run_together(cwlock, server):
    def source(name, other):
        program = f"{MEETING}meet({name!r}, {other!r})"
        return gpu_source(name, **{"before.py": f"exec({program!r}, {{}})"})

    gpu_project(cwlock, server, source("a", "b"), source("b", "a"))
    settings = (cwlock.folder / "cwlock.toml").read_text()
    cwlock.write("cwlock.toml", settings.replace("syntax", "job-gb = 1\nsyntax"))
    resolve(cwlock, "a", "b", *HERE)
    result = cwlock("sync", env={"MAX_JOBS": None})
    assert result.status == 0, result


def entry(name, job_gb):
    plan = BuildPlan("9.0", (90,), (), {}, "MAX_JOBS", job_gb)
    return Entry(name, "1", Artifact("archive"), "pypi", "native", "build", build=plan)


@pytest.mark.parametrize(
    ("cores", "memory", "expected"),
    [(16, 128, [15, 7]), (16, 30, [3, 1]), (16, 12, [3, 1]), (1, 128, [1, 1]), (16, 2, [1, 1])],
)
def test_builds_divide_the_memory_or_take_turns(cores, memory, expected):
    entries, capacity = [entry("a", 4), entry("b", 9)], schedule.Capacity(cores, memory)
    jobs = sorted(schedule.in_order(entries, {}, lambda _, count: count, capacity))
    assert [count for _, count in jobs] == expected


def test_after_a_failure_nothing_that_waits_is_started():
    started = []

    def work(each, _):
        started.append(each.name)
        if each.name == "a":
            raise failure.BuildError("a failed")

    entries = [entry(name, 1) for name in "abc"]
    done = schedule.in_order(entries, {"c": {"a"}}, work, schedule.Capacity(4, 64))
    assert next(done)[0].name == "b"
    with pytest.raises(failure.BuildError):
        next(done)
    assert sorted(started) == ["a", "b"]


SETUP_WITHOUT_NINJA = """\
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class BuildExtension(build_ext):
    use_ninja = False

modules = [Extension(n, [f"{n}.c", "shared.c"], define_macros=[("NAME", n)]) for n in "ab"]
setup(name="ext", version="1.0", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on PATH")
def test_files_are_compiled_together_where_ninja_is_off(cwlock, tmp_path):
    """Both extensions compile shared.c, with different options, to the same object file."""
    cwlock.write("setup.py", SETUP_WITHOUT_NINJA)
    cwlock.write("shared.c", "#define JOIN(x) from_##x\n#define F(x) JOIN(x)\nint F(NAME);\n")
    for name in "ab":
        cwlock.write(f"{name}.c", "")
    waiting = "if 'a.c' in sys.argv: meet('a', 'b')\nif 'b.c' in sys.argv: meet('b', 'a')\n"
    script = f"#!{sys.executable}\n{MEETING}{waiting}os.execvp('gcc', ['gcc', *sys.argv[1:]])"
    (compiler := cwlock.write("cc", script)).chmod(0o755)
    environment = BuildEnvironment(cwlock.env, str(tmp_path / "work"))
    environment.follow(entry("ext", 1).build, Compilers(), "", 2)
    variables = environment.variables | {"CC": compiler, "MAX_JOBS": 2}
    done = run(cwlock, sys.executable, "setup.py", "build_ext", "-i", env=variables)
    assert (done.returncode, "[6/6]" in done.stdout) == (0, True), done.stdout + done.stderr
    for name in "ab":
        [library] = cwlock.folder.glob(f"{name}.*.so")
        assert f"from_{name}".encode() in library.read_bytes()


def test_a_failed_command_stops_those_that_wait_for_it(tmp_path):
    commands = Commands(2)
    commands.start(["false", "-o", "a.o"])
    commands.start(["sh", "-c", f"touch {tmp_path / 'linked'}", "a.o", "-o", "a.so"])
    with pytest.raises(SystemExit, match=r"a\.o failed"):
        commands.wait()
    assert not (tmp_path / "linked").exists()


def test_a_failure_gives_its_cause_a_remedy_and_the_log(cwlock, server):
    noise = "print('warning: unused variable\\n' * 1800)"
    error = "/a/long/path/scan.cu:3:10: fatal error: cusparse.h: No such file or directory"
    failing = f"{noise}; print({error!r}); {noise}; raise RuntimeError('Error compiling objects')"
    gpu_project(cwlock, server, gpu_source(**{"before.py": failing}))
    resolve(cwlock, "ext", *HERE)
    result = cwlock("sync", "--json")
    [finding] = result.json["findings"]
    assert (result.status, finding["code"], len(result.err) < 2000) == (1, "install-failed", True)
    assert finding["message"] == f"the build of ext failed:\n{error.removeprefix('/a/long/path/')}"
    assert finding["hint"].startswith("the header cusparse.h is missing: install NVIDIA's full")
    with open(finding["hint"].rpartition(" is in ")[2]) as kept:
        assert len(kept.readlines()) > 3600
    assert len(builds(cwlock)) == 1


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("c++: fatal error: Killed signal terminated program cc1plus", "as with JOBS=1"),
        ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", "out of memory"),
        ("cc1plus: out of memory allocating 65536 bytes", "out of memory"),
        (
            "a.h:1:2: error: #error -- gcc versions later than 14 are not supported!",
            "install GCC 14 or older",
        ),
        ("ATen.h:5:2: error: #error C++20 or later compatible compiler is required", "older torch"),
        ("a.c:1:10: fatal error: Python.h: No such file or directory", "python3-dev"),
        ("a.cu:1:10: fatal error: THC/THC.h: No such file or directory", "no header THC/THC.h"),
        ("a.c:1:10: fatal error: curl/curl.h: No such file or directory", "development package"),
        ("a.c:1:10: fatal error: 'libaio.h' file not found", "the header libaio.h is missing"),
        ("/usr/bin/ld: cannot find -laio: No such file or directory", "the library aio is"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_53'", "another --cuda"),
        ("ModuleNotFoundError: No module named 'Cython'", "its build imports Cython"),
        ("ValueError: unforeseen", "the whole log is in"),
    ],
)
def test_known_failures_have_a_remedy(tmp_path, line, remedy):
    (path := tmp_path / "build.log").write_text(f"running build_ext\n{line}\n")
    error = failure.from_log("ext", "JOBS", str(path))
    assert (line[-20:] in error.message, remedy in error.hint) == (True, True), error.hint


def test_progress_comes_from_the_builds_own_count(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_CHANGED_SECONDS", -1)
    said = []
    kept = log.BuildLog("ext", str(tmp_path / "build.log"), said.append, verbose=False)
    for text in ("[1/14] c++ a.cpp\n[2/14] nvcc b.cu", "a warning", "[ 42%] Building CUDA object"):
        kept.run(["echo", text], {})
    assert [line.partition(" after")[0] for line in said] == ["  ext: 2 of 14 steps", "  ext: 42%"]
