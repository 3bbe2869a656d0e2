"""The manual's page of common tasks, run as it is written."""

import re
import sys
from pathlib import Path

from support.bases import make_base, vendors_torch
from support.locks import installed
from support.team import release, succeed

PAGE = Path(__file__).parents[2] / "docs/how-to.md"
SCRIPT = '# /// script\n# dependencies = ["torch"]\n# ///\nimport torch\nprint(torch.__version__)'


def test_every_command_of_the_page(cwlock, server):
    cwlock.env |= {"CWLOCK_INDEXES": "pypi,pytorch", "UV_PYTHON": sys._base_executable}
    release(server, "2.13.0", "1", "2026-01-01")
    base = make_base(cwlock, vendors_torch())
    cwlock.write("train.py", SCRIPT)
    said = {}
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE.read_text())).splitlines():
        if "-P torch" in line:
            release(server, "2.16.0", "2", "2026-06-01")
        said[line] = succeed(cwlock, line.replace("/opt/conda", str(base)))

    pins = {name: cwlock.pins()[name] for name in ("torch", "scipy", "pytest")}
    assert pins == {"torch": "2.16.0+cu128", "scipy": "1", "pytest": "1"}
    names = {name.replace("_", "-") for name in installed(cwlock.folder / ".venv")}
    assert names == set(cwlock.pins()) - {"tqdm"}
    assert set(installed(cwlock.folder / ".venv-image")) == {"scipy"}
    assert "2.16.0+cu128" in said["cwlock run --target train --venv .venv-train train.py"]
    assert "drifted" not in said["cwlock check"]
