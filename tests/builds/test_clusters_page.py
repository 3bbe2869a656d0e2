"""The manual's page for clusters and air gaps, run as it is written."""

import re
from pathlib import Path

from support.locks import PYTHON, builds, installed
from support.sources import forget_caches, gpu_project, gpu_source
from support.team import succeed

PAGE = Path(__file__).parents[2] / "docs/clusters.md"
ALL = {"ext": "1.0", "headers": "1.0", "torch": "2.9.0"}


def test_every_command_of_the_page(cwlock, server):
    gpu_project(cwlock, server, gpu_source())
    cwlock.write("requirements.txt", "ext\n")
    settings = f'python = "{PYTHON}"\n' + (cwlock.folder / "cwlock.toml").read_text()
    cwlock.write("cwlock.toml", settings)
    said = {}
    for kind, text in re.findall(r"(?s)```(\w+)\n(.*?)```", PAGE.read_text()):
        if kind == "toml":
            cwlock.write("cwlock.toml", text + settings)
        for line in text.splitlines() if kind == "sh" else ():
            forget_caches(cwlock)
            before = len(server.log)
            said[line] = succeed(cwlock, line)
            assert "--offline" not in line or len(server.log) == before

    assert len(builds(cwlock)) == 1
    for venv in (".venv", ".venv-job", ".venv-offline"):
        assert installed(cwlock.folder / venv) == ALL
    assert "ext is not built, since" in said["cwlock bundle pylock.arm.toml -o bundle-arm"]
    assert list(cwlock.folder.glob("bundle-arm/files/*/ext-1.0.tar.gz"))
    assert cwlock("check").status == 0
