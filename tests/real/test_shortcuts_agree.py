"""Each shortcut, on every catalogued wheel that it applies to, against that wheel's full scan."""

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
from cwlock.evidence.catalogue import project_of
from cwlock.evidence.store import release_of
from cwlock.inputs.collect import collect
from cwlock.target.spec import TargetSpec

pytestmark = pytest.mark.heavy


@pytest.fixture
def opened(tmp_path):
    session = Session(tmp_path, cache=tmp_path / "cache")
    settings = session.settings()
    invocation = parsed({"indexes": "pypi"}, session, settings)[1]
    with session.opened(
        collect(invocation, settings, tmp_path, locking=False), settings
    ) as request:
        yield request


def abridged(request, row, relatives=(), core=None):
    """The facts, the shortcut and the bytes read; None for a file that PyPI lacks."""
    name, version = project_of(row.filename), Version(row.filename.split("-")[1])
    for listed in request.lookup().exactly(name, version, ""):
        for file in (file for file in listed.files if file.sha256 == row.sha256):
            with request.reader.files.reading(listed.page.locate(file)) as blob:
                steps = []
                found = shortcuts.abridged(Archive(blob), relatives, core, steps.append)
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
    catalogue, knowledge = opened.reader.catalogue, opened.knowledge
    rows, core = list(catalogue.of_project("torch").values()), knowledge.traits("torch").core
    samples = ThreadPoolExecutor(3).map(lambda row: abridged(opened, row, core=core), rows)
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
            if not judge.sample_doubt({"torch": part}, is_whole=False):
                # An older one is only ever rejected by a sample.
                judgements = (member.judgement._replace(loaded=()) for member in (part, full))
                same = [each if version.major >= 2 else each.verdict for each in judgements]
                differing.update([row.filename] if same[0] != same[1] else [])
    print(*(f"{size / 1e6:4.0f} MB {name}" for name, size in sizes.items()), sep="\n")
    assert not differing and len(sizes) > 80


def test_a_twin_has_the_facts_of_a_full_scan(opened):
    catalogue, releases = opened.reader.catalogue, collections.defaultdict(dict)
    for row in catalogue.everything():
        releases[release_of(row.filename)][row] = catalogue.facts(row)
    cases = {
        row: [facts for other, facts in release.items() if other != row]
        for release in releases.values()
        for row, own in release.items()
        if sum(not set(own.sizes).isdisjoint(facts.sizes) for facts in release.values()) > 1
    }
    found = ThreadPoolExecutor(3).map(lambda row: abridged(opened, row, cases[row]), cases)
    scans = (facts for release in releases.values() for facts in release.values())
    imported = {name for facts in scans for each in facts.libraries for name in each.imports}
    taken, differing = collections.Counter(), []
    for row, (facts, shortcut, _) in filter(all, zip(cases, found, strict=True)):
        whole = catalogue.facts(row)
        taken[shortcut] += 1
        # Names in anonymous namespaces hold a hash of the build, and nothing can import them.
        supplied = [set(filter(f.exports.supplies, imported)) for f in (whole, facts) if f.exports]
        is_same = facts._replace(exports=None, sizes=()) == whole._replace(exports=None, sizes=())
        differing += [] if is_same and supplied[:1] == supplied[1:] else [row.filename]
    print(f"{len(cases)} wheels have a relative: {dict(taken)}")
    assert not differing and taken[shortcuts.SAME_BUILD] > 20
