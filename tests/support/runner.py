"""Running the real command line in a scratch project."""

import dataclasses
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

_SETTINGS = ("PIP_", "UV_", "CWLOCK_", "XDG_", "GIT_", "NETRC", "VIRTUAL_ENV", "CONDA_PREFIX")
_COLOURS = ("FORCE_COLOR", "NO_COLOR", "CLICOLOR", "TTY_")


@dataclasses.dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.strip(), f"exit status {self.status} and no output:\n{self.err}"
        return json.loads(self.out)

    @property
    def text(self):
        """Both streams on one line, to look for a phrase wherever it was wrapped."""
        return " ".join(f"{self.out} {self.err}".split())

    def __repr__(self):
        return f"exit status {self.status}\n{self.out}{self.err}"


def wait_until(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def isolated_environment(root, url):
    """None of the user's settings, and every index on the loopback server at `url`."""
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.upper().startswith(_SETTINGS + _COLOURS) and not key.upper().endswith("_PROXY")
    }
    home = root / "home"
    home.mkdir(exist_ok=True)
    return inherited | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_CONFIG_DIRS": str(root / "etc"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "PIP_CONFIG_FILE": os.devnull,
        "UV_DEFAULT_INDEX": f"{url}/simple",
        "UV_PYTHON_DOWNLOADS": "never",
        "CCACHE_DISABLE": "1",
        "CWLOCK_PYTORCH_URL": f"{url}/whl",
        "CWLOCK_VLLM_URL": f"{url}/vllm",
        "CWLOCK_CONDA_FORGE_URL": f"{url}/conda-forge",
        # The server refuses to tunnel, so a stray request cannot reach a real index.
        "HTTPS_PROXY": url,
        "NO_PROXY": "127.0.0.1,localhost",
    }


class Runner:
    """Call it with cwlock's arguments. In `env`, None removes a variable."""

    def __init__(self, root, environment, timeout=120):
        self.folder = root / "project"
        self.folder.mkdir(exist_ok=True)
        self.cache = root / "cache"
        self.timeout = timeout
        self.env = environment | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]]),
            "CWLOCK_CACHE_DIR": str(self.cache),
            "CWLOCK_INDEXES": "pypi",
            "COLUMNS": "80",
        }

    def start(self, *args, env=None, cwd=None, program=("-m", "cwlock"), **options):
        merged = self.env | (env or {})
        return subprocess.Popen(
            [sys.executable, *program, *map(str, args)],
            cwd=cwd or self.folder,
            env={key: str(value) for key, value in merged.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )

    def finish(self, process, stdin=""):
        """A traceback fails the test, whatever else it expects."""
        given = stdin.encode() if isinstance(stdin, str) else stdin
        with process:
            try:
                streams = process.communicate(given, self.timeout)
            finally:
                process.kill()
        result = Result(process.returncode, *(s.decode(errors="replace") for s in streams))
        assert "Traceback (most recent call last)" not in result.err, result.err
        return result

    def __call__(self, *args, stdin="", **options):
        return self.finish(self.start(*args, **options), stdin)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def lock(self, name="pylock.toml"):
        return tomllib.loads((self.folder / name).read_text(encoding="utf-8"))

    def pins(self, name="pylock.toml"):
        return {row["name"]: row.get("version") for row in self.lock(name)["packages"]}
