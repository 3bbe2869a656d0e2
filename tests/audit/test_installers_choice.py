"""What is not pinned is audited at the version that an installer would take."""

import pytest

from support.answers import ask, publish
from support.team import succeed
from support.wheels import extension, torch, wheel

RULE = '[[rule]]\nid = "own"\nseverity = "error"\nreason = "it corrupts data"\nsource = "us"\n'


@pytest.mark.parametrize(
    "rule",
    [
        'package = "dep"\nversions = "==2"\nforbid = true\ncode = "our-own-code"\n',
        'package = "dep"\nversions = "==2"\nforbid = true\n',
        'package = "app"\nconstrains = "dep<2"\n',
    ],
)
def test_an_installer_knows_none_of_the_projects_rules(cwlock, server, rule):
    publish(server, wheel("app", "1", ["dep"]), wheel("dep", "1"), wheel("dep", "2"))
    cwlock.write("cwlock.toml", RULE + rule)
    cwlock.write("requirements.txt", "app\ndep\n")
    assert "dep==2" in succeed(cwlock, "uv pip compile -q requirements.txt")
    answer = ask(cwlock, "audit", "requirements.txt", "--sm=120")
    assert answer.versions["dep"] == "2"
    assert any("it corrupts data" in finding["message"] for finding in answer.findings), answer


@pytest.mark.parametrize(
    ("extra", "is_checked"),
    [("device-gfx942", True), ("docker", True), ("dev", False), ("gpu-tests", False)],
)
def test_only_a_developers_extra_may_have_broken_pins(cwlock, server, extra, is_checked):
    needs = [f"amd-torch-device-gfx942==2.14.0; extra == '{extra}'"]
    publish(server, torch("2.9.0"), extension("ext", "1", "sm_120", requires=["torch", *needs]))
    publish(server, wheel("amd-torch-device-gfx942", "2.13.0"))
    pins = "ext==1\ntorch==2.9.0\namd-torch-device-gfx942==2.13.0\n"
    answer = ask(cwlock, "audit", "-", "--sm=120", stdin=pins)
    assert (("unmet-requirement", "amd-torch-device-gfx942") in answer.codes()) == is_checked


@pytest.mark.parametrize("pin", ["tool==2.22.1ubuntu1", "tool==0.23ubuntu1", "tool===1.0foo"])
@pytest.mark.parametrize("is_needed", [True, False])
def test_a_systems_own_version_counts_as_installed(cwlock, server, pin, is_needed):
    """Debian's and Ubuntu's Python packages have such versions, and pip freeze lists them."""
    publish(server, wheel("app", "1", ["dep", "tool>=1"] if is_needed else ["dep"]))
    publish(server, wheel("dep", "1"), wheel("tool", "3"))
    answer = ask(cwlock, "audit", "-", "--sm=120", stdin=f"app==1\n{pin}\n")
    assert (answer.status, answer.versions) == (0, {"app": "1", "dep": "1", "tool": "?"})
    assert "its version is not a standard one" in answer.finding("unverified")["message"]
