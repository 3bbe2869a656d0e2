"""A remedy, once applied, passes the audit, and every project that a hint names exists."""

import itertools
import random
import re

import pytest
from packaging.version import Version

from cwlock import ChangePins, Session, audit
from cwlock.binary.facts import Facts
from cwlock.compat.model import Judgement, Member, Scanned
from cwlock.compat.nvidia.supply import Supply
from cwlock.knowledge.base import Knowledge
from cwlock.target.spec import TargetSpec
from support.answers import ask, publish
from support.bundles import bundle
from support.native import library
from support.wheels import extension, torch, wheel

NEW, OLD = "sm_80 sm_90 sm_120", "sm_70 sm_80 sm_90"
RELEASES = {"2.7.0": ("12.6", OLD), "2.8.0": ("12.8", NEW), "2.9.0": ("13.0", NEW)}
# NVIDIA's projects on PyPI that the hints may name.
PUBLISHED = re.compile(
    r"nvidia-(cuda-runtime|cuda-nvrtc|cublas|cufft|curand|cusolver|cusparse)(-cu11|-cu12)?"
    r"|nvidia-nvjitlink(-cu12)?|nvidia-(cudnn|nccl)-cu1[123]"
)


@pytest.fixture
def index(server):
    """Each torch has its own NCCL and torchaudio. Only the later two need triton."""
    dists = [wheel("triton", version) for version in ("3.4.0", "3.5.0")]
    for number, (version, (cuda, sms)) in enumerate(RELEASES.items()):
        major, nccl = int(cuda[:2]), f"nvidia-nccl-cu{cuda[:2]}"
        requires = [f"{nccl}==2.{number}", *([f"triton==3.{3 + number}.0"] if number else [])]
        dists += [torch(version, cuda, sms, requires), wheel(nccl, f"2.{number}")]
        stamp = {"torchaudio/version.py": f"__version__ = '{version}+cu{cuda.replace('.', '')}'\n"}
        pin = [f"torch=={version}"]
        dists.append(extension("torchaudio", version, sms, cuda=major, requires=pin, files=stamp))
        dists.append(extension("fast", str(number), sms, cuda=major, abi="stable"))
    publish(server, *dists)
    return {(dist.project, dist.version) for dist in dists}


def random_case(seed):
    choose = random.Random(seed).choice
    pins = {
        "torch": choose(list(RELEASES)) + choose(["", "", "+cu129", "+cu118"]),
        "torchaudio": choose([None, "", *RELEASES]),
        "fast": choose([None, "", "0", "1", "2"]),
        "triton": choose([None, None, "3.4.0"]),
        "nvidia-nccl-cu12": choose([None, "2.0", "2.1"]),
    }
    machine = {"sm": choose(["70", "90", "120"]), "driver": choose(["570", "580"])}
    return {name: version for name, version in pins.items() if version is not None}, machine


def test_a_remedy_passes_the_audit_and_names_what_exists(cwlock, index):
    session = Session(cwlock.folder, cache=cwlock.cache, environ=cwlock.env)

    def audited(pins, machine):
        text = "\n".join(
            f"{name}=={version}" if version else name for name, version in pins.items()
        )
        host = {"python": "3.12", "platform": "linux-x86_64"}
        return audit("-", piped=text, session=session, **host, **machine)

    tried = 0
    for pins, machine in map(random_case, range(40)):
        remedies = {finding.remedy for finding in audited(pins, machine).findings}
        for remedy in (each for each in remedies if isinstance(each, ChangePins)):
            assert {(pin.name, pin.version) for pin in remedy.pins} <= index
            driver = {"driver": str(remedy.driver)} if remedy.driver else {}
            after = audited(pins | {pin.name: pin.version for pin in remedy.pins}, machine | driver)
            assert after.ok, (pins, machine, str(remedy), after.findings)
            tried += 1
    assert tried >= 15


def hint(cwlock, pins, *flags):
    answer = ask(cwlock, "audit", "-", *flags, stdin=pins.replace(" ", "\n"))
    return next(f["hint"] for f in answer.findings if f["severity"] == "error")


def test_a_torch_that_no_index_has_moves_if_it_must(cwlock, index):
    assert hint(
        cwlock, "torch==2.8.0+cu129 torchaudio==2.9.0", "--sm", "90", "--driver", "570"
    ) == ("change to torch==2.8.0 from the pypi index, torchaudio==2.8.0")


def test_no_triton_is_added_for_a_torch_that_needs_none(cwlock, index):
    assert hint(cwlock, "torch==2.9.0", "--sm", "70", "--driver", "580") == "change to torch==2.7.0"


def test_a_torch_that_no_index_can_replace_stays(cwlock, server):
    server.add(torch("2.11.0"))
    server.add(wheel("bitsandbytes", "0.40.0"))
    for version, rocm in (("0.49.2", "72"), ("0.51.0", "714")):
        content = library(bundle("gfx942"), needs=["libamdhip64.so.7"], abi="")
        files = {f"bitsandbytes/libbitsandbytes_rocm{rocm}.so": content}
        server.add(wheel("bitsandbytes", version, ["torch"], files))
    pins = "bitsandbytes==0.49.2 torch==2.11.0+rocm7.14.0"
    assert hint(cwlock, pins, "--gfx", "gfx942") == "change to bitsandbytes==0.51.0"


def test_every_wheel_that_a_hint_can_name_exists():
    target, knowledge = TargetSpec.parse({"sm": "80", "cuda": "12.8"}).targets()[0], Knowledge()
    supply = Supply({}, target.host, target.device, knowledge)
    stems = "cudart cublas cudnn nvrtc nccl cufft curand cusolver cusparse"
    filenames = [
        f"lib{stem}.so.{number}" for stem in stems.split() for number in (2, *range(7, 14))
    ]
    files = supply.files_among([*filenames, "libnvJitLink.so.12", "libnvJitLink.so.13"])
    names = set()
    for majors, file in itertools.product(([], [9], [10], [10, 11], [11], [12], [13]), files):
        judgement = Judgement(majors=frozenset(majors))
        consumer = Member("x", Version("1"), Scanned(Facts()), judgement=judgement)
        names.add(supply.wheel_name(file, consumer))
    assert [name for name in names if not PUBLISHED.fullmatch(name)] == [""]
    assert "nvidia-curand-cu11" in names


def test_json_announces_the_search_for_a_remedy_which_can_be_skipped(cwlock, server, index):
    cwlock.write("pins.txt", "torch==2.7.0\nnvidia-nccl-cu12==2.0\n")
    quick = ask(cwlock, "audit", "pins.txt", "--sm=120", "--no-remedy")
    assert not server.requests("torch-2.[89]") and "searching" not in quick.result.err
    full = ask(cwlock, "audit", "pins.txt", "--sm=120")
    assert "found errors in torch; searching for versions that work" in full.result.err
    assert (quick.status, quick.codes()) == (1, full.codes())
    hints = [answer.finding("no-kernel-image")["hint"] for answer in (quick, full)]
    assert ["torch==2." in hint for hint in hints] == [False, True]


def test_a_search_that_decides_the_verdict_is_never_skipped(cwlock, server, index):
    """An installer would take the newest `slow`, which misses the GPU, but an older one runs."""
    publish(server, extension("slow", "1", NEW, abi="", requires=()))
    publish(server, extension("slow", "2", OLD, abi="", requires=()))
    cwlock.write("pins.txt", "slow\n")
    answer = ask(cwlock, "audit", "pins.txt", "--sm=120", "--no-remedy")
    assert (answer.status, answer.finding("no-kernel-image")["severity"]) == (0, "warning")
