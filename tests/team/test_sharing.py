"""Several targets take one version where one fits all, and else each its own newest."""

import pytest

from support.answers import pin_runtime, publish
from support.wheels import extension, torch, wheel

SETTINGS = """
requirements = ["torch", "a"]
python = "3.12"
platform = "linux-x86_64"
targets.h100 = { gpu = "h100", driver = 570 }
targets.rtx = { gpu = "rtx-5090" }
"""


@pytest.fixture(autouse=True)
def index(server):
    """As on PyPI: CUDA 12 ends with torch 2.10, and 2.11 takes the same triton."""
    for version, cuda, triton in (
        ("2.10.0", "12.8", 6),
        ("2.11.0", "13.0", 6),
        ("2.16.0", "13.0", 9),
    ):
        needs = [pin_runtime(cuda), f"tri=={triton}"]
        dists = torch(version, cuda, requires=needs), wheel("tri", str(triton))
        publish(server, *dists, wheel(*pin_runtime(cuda).split("==")))
    publish(server, wheel("a", "1"))


def versions(cwlock, settings, name, *options):
    cwlock.write("cwlock.toml", settings)
    result = cwlock("resolve", *options)
    assert result.status == 0, result
    assert "you asked for" not in result.text
    return [cwlock.pins(f"pylock.{target}.toml")[name] for target in ("h100", "rtx")]


def test_a_target_changes_its_cuda_to_share_a_version(cwlock):
    assert versions(cwlock, SETTINGS, "torch") == ["2.10.0", "2.10.0"]


def test_a_target_that_cannot_share_takes_its_own_newest(cwlock):
    settings = SETTINGS.replace('"rtx-5090"', '"rtx-5090", cuda = "13.0"')
    assert versions(cwlock, settings, "torch") == ["2.10.0", "2.16.0"]


def test_the_shared_version_may_be_the_newest_of_neither(cwlock, server):
    for version, sms in (("2", "sm_90 sm_120"), ("3", "sm_90"), ("4", "sm_120")):
        server.add(extension("a", version, sms, abi="", requires=()))
    assert versions(cwlock, SETTINGS, "a") == ["2", "2"]


def test_a_new_target_follows_the_pins_of_the_others_and_moves_none(cwlock, server):
    cwlock.write("cwlock.toml", SETTINGS)
    assert cwlock("resolve", "--target=h100").status == 0
    server.add(wheel("a", "2"))
    assert versions(cwlock, SETTINGS, "a", "--target=rtx") == ["1", "1"]
    assert versions(cwlock, SETTINGS, "a", "--target=rtx", "-P", "a") == ["1", "2"]
    assert versions(cwlock, SETTINGS + "constraints = ['b']", "a") == ["1", "2"]
