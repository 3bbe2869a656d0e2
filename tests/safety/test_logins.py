"""A login reaches its index, from resolve and from uv, and shows nowhere else."""

import base64
import random
import shutil
import string
from pathlib import Path

import pytest

from support.answers import resolve
from support.locks import PYTHON, commit, git, installed, run
from support.wheels import sdist, wheel

MARKS = ("Zq7k", "Xw9j")
WAYS = ["flag", "file", "variable", "pip", "settings", "direct", "piped"]


def password(rng, symbols=string.punctuation):
    """Each end is a mark, so that half of it shows as well as the whole. Never a valid %XX."""
    middle = "".join(rng.choices(symbols, k=rng.randint(1, 4)))
    return rng.choice(["", "12/", "/", "#", "?"]) + MARKS[0] + middle + MARKS[1]


def leaks(cwlock, server, *results):
    secrets = [*(mark.encode() for mark in MARKS), base64.b64encode(":".join(server.auth).encode())]
    places = {repr(result): (result.out + result.err).encode() for result in results}
    for path in (*cwlock.folder.glob("pylock*"), *cwlock.cache.rglob("*")):
        places[str(path)] = path.read_bytes() if path.is_file() else b""
    return [place for place, text in places.items() if any(secret in text for secret in secrets)]


def configure(cwlock, server, way, secret):
    """Returns the arguments and the options of `resolve`. The public index has no `app`."""
    url = server.add(wheel("app", "1"))
    private = server.url.replace("://", f"://me:{secret}@")
    index, line = f"{private}/simple", f"--extra-index-url {private}/simple\napp\n"
    match way:
        case "flag":
            return ["app", "--extra-index-url", index], {}
        case "piped":
            return ["-r", "-"], {"stdin": line}
        case "file":
            cwlock.write("requirements.txt", line)
        case "direct":
            cwlock.write("requirements.txt", f"app @ {url.replace(server.url, private)}\n")
        case "pip":
            cwlock.env["PIP_INDEX_URL"] = index
            del cwlock.env["UV_DEFAULT_INDEX"]
        case "pip.conf":
            path = cwlock.write("pip.conf", f"[global]\nextra-index-url = {index}\n")
            cwlock.env["PIP_CONFIG_FILE"] = str(path)
        case "variable":
            cwlock.write("requirements.txt", line.replace(secret, "${TEAM_TOKEN}"))
            cwlock.env["TEAM_TOKEN"] = secret
        case "settings":
            url = index.replace(secret, "${TEAM_TOKEN}")
            cwlock.write("cwlock.toml", f'[index.team]\nurl = "{url}"\n')
            cwlock.env["TEAM_TOKEN"] = secret
    return [] if (cwlock.folder / "requirements.txt").exists() else ["app"], {}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(3))
def test_any_password_logs_in_and_shows_nowhere(cwlock, other_server, way, seed):
    secret = password(random.Random(f"{way}{seed}"), '/#?"@:' if seed < 2 else string.punctuation)
    args, options = configure(cwlock, other_server, way, secret)
    other_server.auth = ("me", "another")
    results = [cwlock("resolve", *args, "--sm=90", **options)]
    other_server.auth = ("me", secret)
    results.append(cwlock("resolve", *args, "--sm=90", "--cuda=12.8", "--verbose", **options))
    results += [cwlock("commands"), cwlock("export", "--format=dockerfile"), cwlock("check")]
    results.append(cwlock("export", "--format=uv"))
    assert leaks(cwlock, other_server, *results) == []
    assert [result.status for result in results] == [3, 0, 0, 0, 0, 0], (secret, results)


def test_any_password_is_told_from_its_url():
    from cwlock import logins

    rng = random.Random(0)
    for _ in range(5000):
        secret = password(rng, string.punctuation + " \u00e9")
        scheme = rng.choice(["https", "git+https"])
        host = rng.choice(["a.example", "a.example:8443", "10.0.0.1:81", "localhost"])
        rest = f"{host}/x.git@v1.2" if "git" in scheme else f"{host}/feed@Local/simple"
        url = f"{scheme}://me:{secret}@{rest}"
        for spelled in (url, logins.filled(url.replace(secret, "${T}"), {"T": secret})):
            parts = logins.split(logins.escaped(spelled))
            assert (parts.login, parts.rest) == (("me", secret), rest)
            assert (
                logins.without_credentials(f"at '{spelled}', then")
                == f"at '{scheme}://{rest}', then"
            )


@pytest.mark.parametrize("secret", ["Zq7k Xw9j", "Zq7k #Xw9j"])
def test_a_password_with_a_space_is_not_quoted_back(cwlock, other_server, secret):
    other_server.auth = ("me", secret)
    configure(cwlock, other_server, "file", secret)
    result = cwlock("resolve", "--sm=90")
    assert (result.status, leaks(cwlock, other_server, result)) == (2, [])


@pytest.mark.parametrize("make", [wheel, sdist])
def test_a_login_in_a_dependencys_url(cwlock, server, make):
    server.add(make("app", "1", ["dep @ https://me:Zq7k@a.example/dep-1-py3-none-any.whl"]))
    answer = resolve(cwlock, "app")
    server.auth = ("me", "Zq7k")
    assert "https://a.example/dep-1" in answer.finding("no-solution")["hint"]
    assert leaks(cwlock, server, answer.result) == []


@pytest.mark.parametrize("way", ["file", "pip.conf", "pip", "variable", "settings", "direct"])
def test_sync_logs_in_where_resolve_did(cwlock, other_server, way):
    other_server.auth = ("me", secret := "Zq7k/#$'Xw9j")
    args, _ = configure(cwlock, other_server, way, secret)
    assert resolve(cwlock, *args, "--python", PYTHON).status == 0
    result = cwlock("sync", "--verbose")
    assert (result.status, installed(cwlock.folder / ".venv")) == (0, {"app": "1"}), result
    assert leaks(cwlock, other_server, result) == []


@pytest.mark.parametrize("shell", ["sh", "powershell"])
@pytest.mark.parametrize("way", ["settings", "file"])
def test_the_script_names_the_variable_that_it_needs(cwlock, other_server, way, shell):
    if shell == "powershell" and not shutil.which("pwsh"):
        pytest.skip("pwsh is not on PATH")
    other_server.auth = ("me", secret := "Zq7k/Xw9j")
    args, _ = configure(cwlock, other_server, way, secret)
    assert resolve(cwlock, *args, "--python", PYTHON).status == 0
    path = cwlock.write("install.ps1", cwlock("commands", "--shell", shell).out)
    command = ["sh", path] if shell == "sh" else ["pwsh", "-NoProfile", "-File", path]
    prefix = f"UV_INDEX_127_0_0_1_{other_server.url.rpartition(':')[2]}"
    login = {f"{prefix}_USERNAME": "me", f"{prefix}_PASSWORD": secret}
    login = {"TEAM_TOKEN": secret} if way == "settings" else login
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    without = run(cwlock, *command, env={"TEAM_TOKEN": None, **quiet})
    assert (without.returncode, f"set {' and '.join(login)}" in without.stderr) == (1, True)
    done = run(cwlock, *command, env=login | quiet)
    assert done.returncode == 0, done.stderr


def test_a_login_that_was_only_typed_is_asked_for_by_name(cwlock, other_server):
    other_server.auth = ("me", "Zq7k")
    args, _ = configure(cwlock, other_server, "flag", "Zq7k")
    assert resolve(cwlock, *args, "--python", PYTHON).status == 0
    prefix = f"UV_INDEX_127_0_0_1_{other_server.url.rpartition(':')[2]}"
    login = {f"{prefix}_USERNAME": "me", f"{prefix}_PASSWORD": "Zq7k"}
    for command in (["sync"], ["resolve", "-U"]):
        assert f"{prefix}_PASSWORD" in cwlock(*command).text
        assert cwlock(*command, env=login).status == 0


def test_sync_logs_in_to_a_git_repository(cwlock, other_server, tmp_path):
    dist = wheel("app", "1")
    backend = f"""import shutil
def build_wheel(folder, *_, **__):
    shutil.copy({str(dist.save(tmp_path))!r}, folder)
    return {dist.filename!r}
"""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project = system + '[project]\nname = "app"\nversion = "1"\n'
    sha = commit(
        repository := tmp_path / "repo", {"pyproject.toml": project, "backend.py": backend}
    )
    git(repository, "update-server-info")
    for path in filter(Path.is_file, (repository / ".git").rglob("*")):
        other_server.put(f"/app.git/{path.relative_to(repository / '.git')}", path.read_bytes())
    other_server.auth = ("me", "Zq7k/Xw9j")
    cwlock.env["TOKEN"] = other_server.auth[1]
    address = other_server.url.replace("://", "://me:${TOKEN}@")
    cwlock.write("requirements.txt", f"app @ git+{address}/app.git@{sha}\n")
    answer = resolve(cwlock, "--python", PYTHON)
    result = cwlock("sync")
    assert (result.status, installed(cwlock.folder / ".venv")) == (0, {"app": "1"}), result
    assert leaks(cwlock, other_server, answer.result, result) == []


@pytest.mark.parametrize(
    "piped",
    [
        "--extra-index-url {}/team  # ours\napp\n",
        "app --index-url {}/team\n",
        '[project]\ndependencies = ["app"]\n[[tool.uv.index]]\nurl = "{}/team"\n',
    ],
)
def test_piped_index_options_are_remembered(cwlock, server, piped):
    server.add(wheel("app", "9"))
    server.add(wheel("app", "1"), at="team")
    assert resolve(cwlock, "-r", "-", stdin=piped.format(server.url)).versions == {"app": "1"}
    assert cwlock("check").status == 0
    assert (cwlock("resolve", "-U").status, cwlock.pins()) == (0, {"app": "1"})


def test_piped_constraints_and_paths_are_remembered(cwlock, server):
    for version in "12":
        server.add(wheel("app", version))
    path = wheel("local", "1").save(cwlock.folder / "wheels")
    piped = f"app<2\nlocal @ {path.as_uri()}\n"
    assert resolve(cwlock, "app", "local", "-c", "-", stdin=piped).status == 0
    assert (cwlock("resolve", "-U").status, cwlock.pins()["app"]) == (0, "1")
    assert str(cwlock.folder) not in (cwlock.folder / "pylock.toml").read_text()
