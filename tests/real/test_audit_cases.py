"""Public failures and working set-ups, audited on the PyPI wheels that they name.

Each case has `pins`, the target's `args`, and what is `expected`, which is model-labelled. A
failure also names its `culprit`. The cases are in audit_cases/, and in ../shared/data if it exists.
"""

import json
import os
import tomllib
from pathlib import Path

import pytest

from support.answers import Answer

pytestmark = [pytest.mark.pypi, pytest.mark.heavy]
HERE = Path(__file__).resolve().parent
MAX_WARNINGS = 3


def cases():
    for path in sorted(HERE.glob("audit_cases/*.toml")):
        for name, case in tomllib.loads(path.read_text()).items():
            yield pytest.param(case | {"pins": case["pins"].split()}, id=name)
    for path in sorted(HERE.parents[2].glob("shared/data/audit-cases*.jsonl")):
        for case in map(json.loads, path.read_text().splitlines()):
            yield pytest.param(case, id=case["id"])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """The cases share most of their wheels, so they share a cache: the user's, if one is named."""
    return os.environ.get("CWLOCK_CACHE_DIR") or tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("case", list(cases()))
def test_case(real_pypi, cache, case):
    args, pins = case["args"].split(), "\n".join(case["pins"])
    answer = Answer(
        real_pypi("audit", "-", *args, "--json", stdin=pins, env={"CWLOCK_CACHE_DIR": cache})
    )
    if case["expected"] == "no error":
        warnings = [f["message"] for f in answer.findings if f["severity"] == "warning"]
        assert not answer.codes("error"), answer.findings
        assert "import-error" not in dict(answer.codes()), warnings
        assert len(warnings) <= MAX_WARNINGS, warnings
        return
    severities = ("error", "warning") if "warning" in case["expected"] else ("error",)
    found = [f for f in answer.findings if f["severity"] in severities]
    assert any(case["culprit"] in f["message"] for f in found if f["code"] != "unverified"), found
