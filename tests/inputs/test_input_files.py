"""Requirements in each of the forms that `collect` reads."""

import subprocess
import sys
import textwrap

import pytest
from packaging.requirements import Requirement

from cwlock.errors import InputError
from cwlock.inputs.collect import collect
from cwlock.inputs.digest import canonical_lines
from cwlock.inputs.model import Invocation, Line
from cwlock.inputs.settings import load

SHA = "ab" * 32
WHEEL = "https://a.example/Flash_Attn-2.8%2Bcu12-cp312-cp312-linux_x86_64.whl"
TXT, TOML = "requirements.txt", "pyproject.toml"


@pytest.fixture
def read(tmp_path):
    def run(contents, **options):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(content), encoding="utf-8")
        inputs = collect(Invocation(**options), load(str(tmp_path)), str(tmp_path))
        for line in inputs.requirements:
            if line.name:
                Requirement(line.text)
        return inputs

    return run


def indexes(inputs):
    return [(index.kind, index.url) for index in inputs.indexes]


@pytest.mark.parametrize(
    ("written", "name", "text", "path"),
    [
        ("Torch [a, b] == 2.7.*  #why", "torch", "Torch[a,b]== 2.7.*", ""),
        ("torch (>=2,<3)", "torch", "torch>=2,<3", ""),
        ("torch>=2, \\\n  <3", "torch", "torch>=2,   <3", ""),
        (f"{WHEEL};os_name=='nt'", "flash-attn", f"flash-attn @ {WHEEL} ; os_name=='nt'", ""),
        (
            f"flash-attn@{WHEEL}; os_name=='nt'",
            "flash-attn",
            f"flash-attn @ {WHEEL} ; os_name=='nt'",
            "",
        ),
        ("git+https://a.example/r/", "", "@ git+https://a.example/r", ""),
        (
            "-e git+https://a.example/r@1a#egg=p[x]&subdirectory=s",
            "p",
            "p[x] @ git+https://a.example/r@1a#subdirectory=s",
            "",
        ),
        ("git+git@a.example:o/r.git#egg=p", "p", "p @ git+ssh://git@a.example/o/r.git", ""),
        ("p @ https://${TOKEN}@a.example/p.zip", "p", "p @ https://${TOKEN}@a.example/p.zip", ""),
        (
            "https://a.example/o/r/archive/r-1.0.tar.gz",
            "",
            "@ https://a.example/o/r/archive/r-1.0.tar.gz",
            "",
        ),
        (".\\wheels\\p-1-py3-none-any.whl", "p", "p", "wheels/p-1-py3-none-any.whl"),
        ("p @ file:///${PROJECT_ROOT}/my%20p", "p", "p", "my p"),
        ('-e "./lib[a]" ; os_name == "nt"', "", '[a] ; os_name == "nt"', "lib"),
    ],
)
def test_one_requirement(read, written, name, text, path):
    (line,) = read({TXT: written}).requirements
    assert (line.name, line.text, line.path) == (name, text, path)


def test_a_whole_pip_file(read):
    inputs = read(
        {
            TXT: f"""\
                Using Python 3.12.11 environment at: .venv
                torch==2.7.0 \\
                    --hash=sha256:{SHA.upper()} \\
                    --hash sha256:{"c" * 64}
                    # via vllm
                -r sub/more.txt
                --index-url=https://a.example/simple  # ours
                --extra-index https://b.example/simple -fhttps://c.example/a+b.html
                --no-binary A_b,c --only-binary c
                --no-index
                --pre
                """,
            "sub/more.txt": "-e ./lib\n-c bounds.txt\n-f wheels\n",
            "sub/bounds.txt": "numpy<2.3\n",
            "sub/wheels/README": "",
        }
    )
    assert inputs.requirements == (
        Line("torch", "torch==2.7.0", "requirements.txt:2", hashes=(SHA, "c" * 64)),
        Line("", "", "sub/more.txt:1", "lib", editable=True),
    )
    assert inputs.constraints == (Line("numpy", "numpy<2.3", "sub/bounds.txt:1"),)
    assert indexes(inputs) == [
        ("find-links", "sub/wheels"),
        ("default", "https://a.example/simple"),
        ("extra", "https://b.example/simple"),
        ("find-links", "https://c.example/a+b.html"),
    ]
    assert (inputs.options.build, inputs.options.no_build) == (("a-b",), ("c",))
    assert inputs.no_index
    assert inputs.notices == (
        f"{TXT}:11: --pre is ignored: to allow a pre-release, name one in the requirement",
    )


def test_an_index_beside_a_requirement_serves_it_alone(read):
    inputs = read({TXT: "torch --index-url https://me:pw@a.example/whl/cu128\nnumpy"})
    assert [line.index for line in inputs.requirements] == ["a-example-whl-cu128", ""]
    assert [(i.kind, i.name) for i in inputs.indexes] == [("explicit", "a-example-whl-cu128")]


def test_the_command_lines_index_replaces_a_files(read):
    inputs = read({TXT: "-i https://a.example\ntorch"}, index_url="https://me:pw@b.example")
    assert indexes(inputs) == [("default", "https://me:pw@b.example")]
    assert inputs.notices == (f"{TXT}:1: https://b.example is used instead of https://a.example",)


@pytest.mark.parametrize(
    ("written", "message", "hint"),
    [
        ("torch=2.7", "'torch=2.7' is not a requirement", "write torch==2.7"),
        ("torch vllm", "'torch vllm' is not a requirement", "write one per line"),
        ("torch @", "a URL or path is missing", "name @ URL"),
        ("pip install torch", "'pip install torch' is not a requirement", "leave out the command"),
        ("git@a.example:o/r", "'git@a.example:o/r' is not a URL", "git+ssh://git@a.example/o/r"),
        ("--index_url x", "unknown option '--index_url'", "did you mean '--index-url'?"),
        ("-f", "--find-links needs a value", "same line"),
        ("torch --hash=md5:1", "'md5:1' is not a sha256 hash", "64"),
        (f"--hash=sha256:{SHA}", "--hash belongs to no requirement", "backslash"),
        (f"  --hash=sha256:{SHA} --hash=sha256:{SHA}", "--hash belongs to no requirement", "back"),
        ("-r gone.txt", "there is no file 'gone.txt' to include", "folder"),
        ("-r ./requirements.txt", f"the includes form a cycle: {TXT} -> {TXT}", "remove"),
        (
            "-r https://me:pw@a.example/r",
            "cannot include 'https://a.example/r': it is not a path",
            "copy",
        ),
        ("hg+https://me:pw@a.example/r", "cannot fetch 'hg+https://a.example/r'", "git+"),
        (
            "-i https://a.example -i https://b.example",
            f"a second default index, after the one at {TXT}:2",
            "extra",
        ),
    ],
)
def test_a_bad_line_is_named(read, written, message, hint):
    with pytest.raises(InputError) as caught:
        read({TXT: f"numpy\n{written}\n"})
    assert caught.value.message == f"{TXT}:2: {message}"
    assert hint in caught.value.hint


def test_default_inputs(read):
    inputs = read({})
    assert (inputs.options.stack, inputs.described) == ("unsloth", "the unsloth stack")
    assert "the unsloth stack is used" in inputs.notices[0]
    assert "torch>=2.2" in [line.text for line in inputs.constraints]
    assert read({TXT: "a"}).described == TXT
    assert read({"requirements.in": "b"}).described == "requirements.in"
    assert read({TOML: '[project]\ndependencies = ["c"]'}).described == TOML
    assert canonical_lines(read({}, requirements=("d",))) == ["d"]


@pytest.mark.parametrize(
    ("contents", "options", "words"),
    [
        ({}, {"stack": "unslot"}, "did you mean 'unsloth'"),
        ({TXT: "# nothing"}, {}, "asks for no Python package"),
        ({TXT: "a"}, {"requirements": (TXT,)}, "read it with -r"),
        ({TXT: "a"}, {"extras": ("gpu",)}, "there is no extra 'gpu' in requirements.txt"),
        ({TXT: "a"}, {"build": ("A",), "no_build": ("a",)}, "both build and no-build"),
        ({"uv.lock": "version = 1\n[[package]]\n"}, {"files": ("uv.lock",)}, "cwlock audit"),
        ({"Pipfile": ""}, {"files": ("Pipfile",)}, "pipenv requirements"),
        ({TOML: '[project.optional-dependencies]\ngpu = ["a"]'}, {}, "choose from: --extra gpu"),
        ({TOML: '[project]\ndependencies = "a"'}, {}, "project.dependencies: expected a list"),
        ({TOML: '[dependency-groups]\na = [{include-group = "a"}]'}, {"groups": ("a",)}, "a -> a"),
        ({TOML: '[tool.poetry.dependencies]\na = "1 || 2"'}, {}, "no standard form"),
        (
            {"e.yml": "dependencies:\n- a\n- npm: [b]"},
            {"files": ("e.yml",)},
            "e.yml:3: this is neither",
        ),
    ],
)
def test_refusals(read, contents, options, words):
    with pytest.raises(InputError) as caught:
        read(contents, **options)
    assert words in f"{caught.value.message} {caught.value.hint}"


def test_extras_and_groups_refer_to_each_other(read):
    project = """\
        [project]
        name = "My_App"
        requires-python = ">=3.11"
        dependencies = ["a"]
        [project.optional-dependencies]
        all = ["my-app[GPU_x]; os_name == 'posix'"]
        gpu-x = ["b; python_version < '3.13' or os_name == 'nt'", "my-app[all]"]
        other = ["unused"]
        [dependency-groups]
        dev = ["c", {include-group = "Lint"}]
        lint = ["d"]
        [tool.uv]
        dev-dependencies = ["e"]
        """
    inputs = read({TOML: project}, extras=("all",), groups=("dev",))
    b = "b ; (python_version < '3.13' or os_name == 'nt') and os_name == 'posix'"
    assert canonical_lines(inputs) == ["a", b, "c", "d", "e"]
    assert inputs.requirements[0].origin == "pyproject.toml: project.dependencies"
    assert inputs.requires_python == ">=3.11"


def test_dynamic_dependencies(read):
    project = """\
        [project]
        dynamic = ["dependencies", "optional-dependencies"]
        [tool.setuptools.dynamic]
        dependencies = {file = ["base.txt"]}
        optional-dependencies.gpu = {file = "gpu.txt"}
        """
    inputs = read({TOML: project, "base.txt": "a", "gpu.txt": "\nb"}, extras=("gpu",))
    assert [line.origin for line in inputs.requirements] == ["base.txt:1", "gpu.txt:2"]


UV = """\
    [project]
    dependencies = ["torch==2.7.0"]
    optional-dependencies = {cpu = ["torch"], gpu = ["torch"]}
    [tool.uv.sources]
    torch = [{index = "cpu", extra = "cpu"}, {index = "cu", extra = "gpu"}]
    [[tool.uv.index]]
    name = "cpu"
    url = "https://a.example/cpu"
    explicit = true
    [[tool.uv.index]]
    name = "cu"
    url = "https://a.example/cu128"
    explicit = true
    """


def test_an_extra_picks_the_index(read):
    assert read({TOML: UV}).indexes == ()
    inputs = read({}, extras=("gpu",))
    assert {line.index for line in inputs.requirements} == {"cu"}
    assert indexes(inputs) == [("explicit", "https://a.example/cu128")]
    with pytest.raises(InputError, match="torch has more than one source"):
        read({}, extras=("cpu", "gpu"))


def test_uv_sources_and_settings(read):
    project = """\
        [project]
        dependencies = ["a[x]>=1", "b", "c", "d>=2", "member"]
        [tool.uv]
        constraint-dependencies = ["numpy<2.3"]
        override-dependencies = ["triton==3.3.1"]
        no-build-package = ["Vllm"]
        exclude-newer = "2025-06-27"
        resolution = "lowest"
        workspace.members = ["libs/*"]
        dependency-metadata = [{name = "A", requires-dist = ["torch"]}]
        index = [{name = "ours", url = "https://a.example/simple", default = true}]
        [tool.uv.sources]
        a = {git = "https://a.example/r.git", tag = "v1", subdirectory = "s"}
        b = {url = "https://a.example/b.zip"}
        c = {path = "../c", editable = true}
        d = {index = "ours", marker = "os_name == 'nt'"}
        member = {workspace = true}
        """
    files = {"app/pyproject.toml": project, "app/libs/m/pyproject.toml": 'project.name = "member"'}
    inputs = read(files, files=("app/pyproject.toml",))
    assert canonical_lines(inputs) == [
        "-e c @ c",
        "-e member @ app/libs/m",
        "a[x] @ git+https://a.example/r.git@v1#subdirectory=s",
        "b @ https://a.example/b.zip",
        "d>=2",
        "d>=2 ; os_name == 'nt' (from ours)",
    ]
    assert [x.text for x in inputs.constraints + inputs.overrides] == ["numpy<2.3", "triton==3.3.1"]
    assert (inputs.options.no_build, inputs.options.exclude_newer) == (("vllm",), "2025-06-27")
    assert inputs.metadata == {"a": [{"version": "", "requires-dist": ["torch"]}]}
    assert inputs.notices == ("app/pyproject.toml: tool.uv: not applied: resolution",)


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [
        ("2.1.0+cu121", "==2.1.0+cu121"),
        ("^2.1.0+cu121", ">=2.1.0,<3"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.*", "==1.*"),
        (">= 1.2 < 2, != 1.5", ">=1.2,<2,!=1.5"),
        ("*", ""),
    ],
)
def test_poetry_constraints(read, constraint, specifier):
    (line,) = read({TOML: f'[tool.poetry.dependencies]\na = "{constraint}"'}).requirements
    assert line.text == f"a{specifier}"


def test_poetry_project(read):
    project = """\
        [tool.poetry]
        extras.fast = ["xformers"]
        source = [
            {name = "cpu", url = "https://a.example/cpu", priority = "explicit"},
            {name = "cu", url = "https://a.example/cu128", priority = "explicit"},
        ]
        group.gpu.dependencies.torch = {version = "2.7.0", source = "cu"}
        [tool.poetry.dependencies]
        python = "^3.10"
        torch = {version = "2.7.0", source = "cpu"}
        xformers = {version = "*", optional = true}
        a = {git = "https://a.example/r.git", extras = ["x"]}
        b = [{version = "1", python = "<3.12"}, {version = "2", platform = "win32"}]
        """
    common = [
        "a[x] @ git+https://a.example/r.git",
        "b==1 ; python_version < '3.12'",
        "b==2 ; sys_platform == 'win32'",
    ]
    assert canonical_lines(read({TOML: project})) == [*common, "torch==2.7.0 (from cpu)"]
    inputs = read({}, extras=("fast",), groups=("gpu",))
    assert canonical_lines(inputs) == [
        *common,
        "torch==2.7.0",
        "torch==2.7.0 (from cu)",
        "xformers",
    ]
    assert indexes(inputs) == [("explicit", "https://a.example/cu128")]
    assert inputs.requires_python == ">=3.10,<4"


def test_conda_file(read):
    environment = """\
        channels: [pytorch]
        dependencies:
          - python=3.10
          - pytorch::pytorch=2.0.0
          - pip
          - pip:
            - --extra-index-url https://a.example/simple
            - cuml-cu11 # GPU
            - -e ..
        """
    inputs = read({"env/conda.yaml": environment}, files=("env/conda.yaml",))
    assert inputs.requirements == (
        Line("cuml-cu11", "cuml-cu11", "env/conda.yaml:8"),
        Line("", "", "env/conda.yaml:9", ".", editable=True),
    )
    assert indexes(inputs) == [("extra", "https://a.example/simple")]
    assert inputs.requires_python == "==3.10.*"
    assert inputs.notices == (
        "env/conda.yaml:4: conda packages are neither locked nor checked: pytorch",
        "env/conda.yaml:4: the lock keeps to conda's torch==2.0.0.*; to use conda's own builds, "
        "give --base",
    )


def test_what_check_imports_stays_light(tmp_path):
    (tmp_path / TOML).write_text(textwrap.dedent(UV))
    program = (
        "import sys; before = set(sys.modules)\n"
        "from cwlock.inputs import collect, digest, model, settings\n"
        "digest.digest(collect.collect(model.Invocation(), settings.load('.'), '.'), {})\n"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert not {"packaging", "yaml", "dataclasses", "pathlib", "difflib"} & set(loaded.split())
