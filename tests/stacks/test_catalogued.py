"""The shipped catalogue, and what the shortcuts assume of every wheel in it."""

import zipfile
import zlib
from pathlib import Path

import pytest
from packaging.version import Version

import cwlock
from cwlock import data
from cwlock.binary.wheel import may_be_native
from cwlock.compat import links, torch
from cwlock.compat.model import Member, Scanned
from cwlock.evidence import catalogue_files
from cwlock.evidence.catalogue import Catalogue
from cwlock.evidence.rows import joined
from cwlock.index.filenames import project_of
from cwlock.knowledge.base import Knowledge

PATH = data.path("catalogue.txt")


@pytest.fixture(scope="module")
def wheels():
    catalogue = Catalogue([catalogue_files.shipped()])
    return {row.filename: catalogue.facts(row) for row in catalogue.everything()}


def of(wheels, project):
    return {name: facts for name, facts in wheels.items() if project_of(name) == project}


def test_it_is_in_the_order_that_a_lookup_relies_on():
    with open(PATH, "rb") as file:
        content = file.read()
    assert joined(content.decode().splitlines()[1:]) == content


def test_cwlocks_own_wheel_stays_under_8_mb():
    folders = (Path(cwlock.__file__).parent, Path(PATH).parent)
    files = (path for folder in folders for path in folder.rglob("*.*") if path.suffix != ".pyc")
    assert sum(len(zlib.compress(path.read_bytes())) for path in files) < 8_000_000


def test_a_lookup_finds_every_row_and_decodes_no_other(wheels):
    rows, catalogue = (
        Catalogue([catalogue_files.shipped()]).everything(),
        Catalogue([catalogue_files.shipped()]),
    )
    assert all(catalogue.of_project(project_of(row.filename))[row.sha256] == row for row in rows)
    assert not catalogue.of_project("torch-") and {"numpy", "six"} <= catalogue.plain


def test_every_row_is_a_whole_scan_with_its_symbols(wheels):
    assert [name for name, facts in wheels.items() if facts.sampled or facts.unlinked] == []


def test_no_library_has_a_name_that_a_read_by_range_passes_over(wheels):
    paths = {library.path for facts in wheels.values() for library in facts.libraries}
    members = [zipfile.ZipInfo(path) for path in paths]
    for member in members:
        member.file_size = 1000
    assert len(members) > 500
    assert [member.filename for member in members if not may_be_native(member)] == []


def test_no_triton_has_a_mark_that_its_unread_files_could_hide(wheels):
    assert {facts.marks for facts in of(wheels, "triton").values()} == {()}


def test_torch_needs_no_more_glibc_than_a_sample_assumes(wheels):
    needed = {each.glibc for facts in of(wheels, "torch").values() for each in facts.libraries}
    assert max(needed - {None}) == Knowledge().framework.glibc


def test_torch_has_kernels_that_only_one_gpu_loads_for_the_listed_sms(wheels):
    """Those for sm_90 are left aside, since no later GPU shares its major."""
    libraries = (each for facts in of(wheels, "torch").values() for each in facts.libraries)
    groups = {group.images for each in libraries if "torch" in each.name for group in each.groups}
    alone = {
        image.sm
        for images in groups
        for image in images
        if image.suffix == "a"
        and all(other.suffix == "a" for other in images if other.sm // 10 == image.sm // 10)
    }
    assert alone - {90} == set(Knowledge().framework.specific_sms)


def test_each_of_torchs_family_links_with_its_own_release(wheels):
    def place(filename):
        _, version, *_, platform = filename.split("-")
        return Version(version), platform.rpartition("_")[2]

    torches = {place(name): facts for name, facts in of(wheels, "torch").items()}
    pairs = 0
    for project in Knowledge().framework.family:
        for name, facts in of(wheels, project).items():
            version, platform = place(name)
            if version < Version("0.15.1" if project == "torchvision" else "2.0.1"):
                continue
            if project == "torchvision":
                own = Version(f"2.{version.minor - 15}.{version.micro - (version.minor == 15)}")
            else:
                own = Version(f"2.0.{version.micro - 1}") if version < Version("2.1") else version
            if framework := torches.get((own, platform)):
                users = links._users(Member(project, version, Scanned(facts)), own, framework)
                assert not any(links.undefined(library, framework) for library in users), name
                pairs += any(map(torch.links, users))
    assert pairs > 100


def test_every_row_has_its_headers(wheels):
    assert [name for name, facts in wheels.items() if facts.headers is None] == []


def test_cusolvers_symbols_can_be_held_against_cublas_without_a_download(wheels):
    def one(start):
        return next(facts for name, facts in wheels.items() if name.startswith(start))

    wanted = [s for each in one("nvidia_cusolver_cu12-11.7.4.40").libraries for s in each.imports]
    (symbol,) = {each for each in wanted if each.startswith("cublasSetEnvironmentMode")}
    assert not one("nvidia_cublas_cu12-12.8.4.1").exports.supplies(symbol)
    assert one("nvidia_cublas_cu12-12.9.0.13").exports.supplies(symbol)


def test_the_files_that_tensorflow_opens_are_those_of_its_cuda(wheels):
    traits = Knowledge().traits("tensorflow")
    built = {name: facts for name, facts in of(wheels, "tensorflow").items() if facts.release}
    for name, facts in built.items():
        runtime = traits.opened_by(Version(name.split("-")[1])).files[0]
        assert runtime.startswith(f"libcudart.so.{facts.release.major}"), name
    assert len(built) > 9
