"""A fetch that fails is retried, then reported. It never changes which version is chosen."""

import pytest

from support.project import DEP_PAGE, PAGE, SIDECAR, TARGET, WHEEL, ext
from support.server import closed_port

IMPATIENT = {"CWLOCK_HTTP_TIMEOUT": "1"}


@pytest.mark.parametrize("kind", [429, 500, 503, "cut", "drop"])
def test_passing_faults_are_retried(outdated, server, kind):
    for path in (PAGE, SIDECAR, WHEEL):
        server.fault(path, kind, times=1)
    outdated.upgrades()


@pytest.mark.parametrize("kind", ["stall", "stall-body"])
def test_a_passing_stall_is_retried(outdated, server, kind):
    server.fault(WHEEL, kind, times=1, skip=1)
    outdated.upgrades(env=IMPATIENT)
    assert server.stalled.is_set()


@pytest.mark.parametrize(
    ("path", "kind", "phrase"),
    [
        (PAGE, 429, "answered with HTTP 429"),
        (PAGE, "cut", "cannot fetch"),
        (DEP_PAGE, 503, "answered with HTTP 503"),
        (SIDECAR, 500, "answered with HTTP 500"),
        (WHEEL, 502, "answered with HTTP 502"),
        (WHEEL, "drop", "cannot fetch"),
    ],
)
def test_lasting_faults_end_the_run_after_four_attempts(outdated, server, path, kind, phrase):
    server.fault(path, kind)
    outdated.fails(phrase)
    assert len(server.requests(path)) == 4


def test_a_lasting_stall_ends_the_run(outdated, server):
    server.fault(PAGE, "stall")
    outdated.fails("did not answer within 0.3 s", env={"CWLOCK_HTTP_TIMEOUT": "0.3"})


@pytest.mark.parametrize(
    ("path", "status"), [(DEP_PAGE, 401), (DEP_PAGE, 403), (WHEEL, 403), (WHEEL, 404)]
)
def test_a_refusal_does_not_mean_that_a_package_is_absent(outdated, server, path, status):
    server.fault(path, status)
    outdated.fails(f"answered with HTTP {status}")
    assert len(server.requests(path)) == 1


def test_a_long_retry_after_is_reported_and_not_waited_for(outdated, server):
    server.fault(PAGE, 429, retry_after=3600)
    outdated.fails("the server asks to wait 3600 s")
    assert len(server.requests(PAGE)) == 1


def test_an_index_that_is_down(outdated):
    with closed_port() as url:
        outdated.fails(f"cannot fetch {url}/simple/ext/", "--index-url", f"{url}/simple")


def test_a_cut_scan_resumes_where_it_stopped(outdated, server):
    outdated.publish(ext("2.0", requires=["dep"], size=12 << 20))
    server.fault(WHEEL, "cut", times=5, skip=1, after=(2 << 20) + 200_000)
    outdated.upgrades()
    assert len(server.requests(WHEEL)) > 5
    assert server.bytes_sent(WHEEL) < 1.1 * len(outdated.newest.content)


def test_a_cut_download_without_range_starts_again(outdated, server):
    server.ranges = False
    server.fault(WHEEL, "cut", times=2)
    outdated.upgrades()


def test_redirects_are_followed_and_a_files_own_address_is_locked(outdated, server, other_server):
    other_server.add(outdated.newest)
    server.fault(r"/files/ext-2", "redirect", to=other_server.url)
    outdated.upgrades()
    assert other_server.requests(WHEEL)
    assert outdated.url in outdated.path.read_text()


def test_links_are_relative_to_where_a_page_was_found(outdated, server, other_server):
    moved = other_server.add(outdated.newest)
    server.fault(PAGE, "redirect", to=other_server.url)
    outdated.upgrades()
    assert moved in outdated.path.read_text()


@pytest.mark.parametrize(
    ("to", "phrase"),
    [
        ("", "redirects more than 10 times"),
        ("http://127.0.0.1:port", "cannot fetch"),
        ("http://[", "cannot fetch"),
        ("file://", "cannot fetch"),
    ],
)
def test_redirects_that_lead_nowhere(outdated, server, to, phrase):
    server.fault(PAGE, "redirect", to=to)
    outdated.fails(phrase)


@pytest.mark.parametrize(
    ("path", "skip", "phrase"),
    [(DEP_PAGE, 0, "login page"), (WHEEL, 0, "a web page"), (WHEEL, 1, "a web page")],
)
def test_a_login_page_served_as_200(outdated, server, path, skip, phrase):
    server.fault(path, "login", skip=skip)
    outdated.fails(phrase)
    server.mend()
    outdated.upgrades()


def test_a_maintenance_page_is_not_an_empty_project(outdated, server):
    server.put("/simple/dep/", "<html><h1>We will be back soon</h1></html>", "text/html")
    outdated.fails("not a list of files")


@pytest.mark.parametrize("kind", ["login", "wrong-bytes", 404])
def test_a_bad_sidecar_gives_way_to_the_wheel(outdated, server, kind):
    server.fault(SIDECAR, kind)
    outdated.upgrades()


def test_a_wrong_hash_is_refused_and_not_remembered(outdated, server):
    server.fault(WHEEL, "wrong-bytes")
    outdated.fails(f"not the stated {outdated.newest.sha256}")
    server.mend()
    outdated.upgrades()


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("size", [1000, 99_000, 200_000])
def test_a_wrong_size_is_refused(outdated, server, size, ranges):
    server.ranges = ranges
    server.fault(WHEEL, "wrong-bytes", content=bytes(size))
    outdated.fails(f"has {size:,} bytes, and its index says {len(outdated.newest.content):,}")


def test_a_wheel_that_changes_during_a_scan(outdated, server):
    server.fault(WHEEL, "short", skip=1)
    outdated.fails("changed while it was read")


def test_a_damaged_wheel_is_named_and_not_passed_over(outdated):
    outdated.publish(outdated.newest.replace(content=outdated.newest.content[:-500]))
    outdated.fails(f"{outdated.newest.filename} cannot be read")


def test_json_output_stays_empty_on_a_network_failure(cwlock, server):
    server.fault(PAGE, 403)
    result = cwlock("resolve", "ext", "--json", *TARGET)
    assert (result.status, result.out) == (3, "")
    assert not list(cwlock.folder.iterdir())
