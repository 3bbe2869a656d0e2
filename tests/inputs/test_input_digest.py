import pytest

from cwlock.errors import InputError
from cwlock.inputs.collect import collect
from cwlock.inputs.digest import digest, invocation_from_json, invocation_to_json
from cwlock.inputs.model import Invocation
from cwlock.inputs.settings import load

BASE = """\
--extra-index-url https://a.example/simple
--extra-index-url https://b.example/simple
torch>=2.7,<3 ; os_name == "posix"
unsloth_zoo[a,b]
p @ git+https://c.example/p@v1
"""


@pytest.fixture
def meaning(tmp_path):
    def run(text=BASE, settings="", name="r.txt", target=None):
        (tmp_path / name).write_text(text)
        (tmp_path / "cwlock.toml").write_text(settings)
        inputs = collect(Invocation(files=(name,)), load(str(tmp_path)), str(tmp_path))
        return digest(inputs, target or {"sm": "120"})

    return run


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch>=2.7,<3", "# why\n\nTorch < 3 , >= 2.7"),
        ('; os_name == "posix"', ";(os_name=='posix')  # note"),
        ("unsloth_zoo[a,b]", "Unsloth-Zoo[B, a]\nunsloth.zoo[a,b]\n--pre"),
        ("https://a.example/simple", "https://me:pw@a.example/simple/"),
        ("p @ git+https://c.example/p@v1", "git+https://${TOKEN}@c.example/p@v1#egg=P"),
    ],
)
def test_rewording_is_no_change(meaning, old, new):
    assert old in BASE
    assert meaning(BASE.replace(old, new)) == meaning()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.7", "2.8"),
        ("posix", "Posix"),
        ("[a,b]", "[a]"),
        ("@v1", "@v2"),
        ("[a,b]", f"[a,b] --hash=sha256:{'a' * 64}"),
        ("--extra-index-url https://a", "--index-url https://a"),
        (
            "--extra-index-url https://a",
            "--extra-index-url https://b.example/simple\n--extra-index-url https://a",
        ),
        ("torch", "--no-index\ntorch"),
        ("torch", "--no-binary torch\ntorch"),
    ],
)
def test_a_change_of_meaning(meaning, old, new):
    assert meaning(BASE.replace(old, new)) != meaning()


def test_each_setting_and_the_target_count(meaning):
    keys = ("constraints", "overrides", "build", "no-build", "nightly", "run-setup", "no-rules")
    settings = [f'{key} = ["a"]' for key in (*keys, "indexes", "find-links")]
    settings += ['exclude-newer = "2026-01-01"', 'bind.a = "b"', 'index.a.url = "b"', "rule.a = 1"]
    settings += ['metadata.name = "a"', 'accept = [{code = "a", reason = "b"}]', ""]
    digests = {meaning(settings=text) for text in settings} | {meaning(target={"sm": "90"})}
    assert len(digests) == len(settings) + 1


def test_every_format_means_the_same(meaning):
    forms = {
        "r.txt": "torch>=2.7,<3\nnumpy==2.2.6\n",
        "a.toml": '[project]\ndependencies = ["numpy (==2.2.6)", "torch<3,>=2.7"]',
        "b.toml": '[tool.poetry.dependencies]\ntorch = "^2.7"\nnumpy = "2.2.6"',
        "e.yml": "dependencies:\n- pip\n- pip:\n  - numpy==2.2.6\n  - torch>=2.7,<3",
    }
    assert len({meaning(text, name=name) for name, text in forms.items()}) == 1


def test_a_local_folders_dependencies_count(meaning, tmp_path):
    def with_needs(needs):
        (tmp_path / "pyproject.toml").write_text(f'[project]\nname = "a"\ndependencies = {needs}')
        return meaning("-e .")

    assert with_needs(["b", "c"]) == with_needs(["C", "b"]) != with_needs(["b"])


def test_invocation_as_json():
    typed = Invocation(no_build=("a",), index_url="https://me:pw@a.example")
    document = invocation_to_json(typed)
    assert document == {"no-build": ["a"], "index-url": "https://a.example"}
    assert invocation_from_json(document) == typed._replace(index_url="https://a.example")
    for damaged in ({"files": "a"}, {"stack": ["a"]}, {"new": "a"}):
        with pytest.raises(InputError, match="cannot read"):
            invocation_from_json(damaged)
