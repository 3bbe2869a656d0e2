"""A sample of each catalogued torch, against that wheel's full scan."""

import collections
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.version import Version

from cwlock import Session
from cwlock.api.options import parsed
from cwlock.binary.archive import Archive
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Scanned
from cwlock.errors import InputError
from cwlock.evidence import shortcuts
from cwlock.index.filenames import project_of
from cwlock.inputs.collect import collect
from cwlock.target.spec import TargetSpec

pytestmark = pytest.mark.heavy


@pytest.fixture
def opened(tmp_path):
    session = Session(tmp_path, cache=tmp_path / "cache")
    settings = session.settings()
    invocation = parsed({"indexes": "pypi"}, session, settings)[1]
    inputs = collect(invocation, settings, tmp_path, locking=False)
    with session.opened(inputs, settings) as services:
        yield services, services.lookup(inputs)


def abridged(services, lookup, row, core):
    """The facts, the shortcut and the bytes read; None for a file that PyPI lacks."""
    name, version = project_of(row.filename), Version(row.filename.split("-")[1])
    for listed in lookup.exactly(name, version, ""):
        for file in (file for file in listed.files if file.sha256 == row.sha256):
            with services.reader.files.reading(listed.page.locate(file)) as blob:
                steps = []
                found = shortcuts.scan_partially(Archive(blob), core, steps.append)
                return found and (*found, sum(steps))
    return None


def targets(filename, cuda, hardware):
    platform = {"amd64.whl": "windows-x86_64", "aarch64.whl": "linux-aarch64"}.get(
        filename.rpartition("_")[2], "linux-x86_64"
    )
    yield TargetSpec.parse({"gpu": "none", "platform": platform}).targets()[0]
    for sm, driver in itertools.product(hardware.gpus, ("525", "570", "595")):
        try:
            row = {"sm": str(sm), "driver": driver, "platform": platform}
            yield TargetSpec.parse(row | {"cuda": cuda.replace("cpu", "12.8")}).targets()[0]
        except InputError:
            continue


def test_a_sample_of_torch_is_judged_as_the_whole_is(opened):
    services, lookup = opened
    catalogue, knowledge = services.reader.catalogue, services.knowledge
    rows, core = list(catalogue.of_project("torch").values()), knowledge.traits("torch").core
    samples = ThreadPoolExecutor(3).map(lambda row: abridged(services, lookup, row, core), rows)
    sizes, differing = {}, collections.Counter()
    for row, (facts, shortcut, size) in filter(all, zip(rows, samples, strict=True)):
        assert shortcut == shortcuts.SAMPLED, row.filename
        sizes[row.filename] = size
        version, whole = Version(row.filename.split("-")[1]), catalogue.facts(row)
        for target in targets(row.filename, whole.cuda, knowledge.hardware):
            judge = Judge(target, knowledge)
            part, full = (
                judge.judged(Member("torch", version, Scanned(f))) for f in (facts, whole)
            )
            if not judge.full_scan_reason({"torch": part}, is_whole=False):
                # An older one is only ever rejected by a sample.
                judgements = (member.judgement._replace(loaded=()) for member in (part, full))
                same = [each if version.major >= 2 else each.verdict for each in judgements]
                differing.update([row.filename] if same[0] != same[1] else [])
    print(*(f"{size / 1e6:4.0f} MB {name}" for name, size in sizes.items()), sep="\n")
    assert not differing and len(sizes) > 80
