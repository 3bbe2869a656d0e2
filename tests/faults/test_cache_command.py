from support.project import WHEEL


def test_an_absent_cache_is_empty_and_stays_absent(cwlock):
    assert cwlock("cache", "dir").out == f"{cwlock.cache}\n"
    assert cwlock("cache", "--json").json["bytes"] == 0
    assert cwlock("cache", "clear").status == 0
    assert not cwlock.cache.exists()


def test_it_accounts_for_every_file(outdated, cwlock):
    report = cwlock("cache", "--json").json
    sizes = [path.stat().st_size for path in cwlock.cache.rglob("*") if path.is_file()]
    assert (report["bytes"], report["kinds"]["facts"]["files"]) == (sum(sizes), 1)
    assert "facts scanned wheels 1 " in cwlock("cache").text


def test_clearing_pages_keeps_the_scans(outdated, cwlock, server):
    outdated.upgrades()
    assert cwlock("cache", "clear", "pages").status == 0
    assert outdated.upgrade("--offline").status == 3
    server.log.clear()
    outdated.upgrades()
    assert server.requests(WHEEL) == []


def test_clearing_leaves_what_is_not_ours(outdated, cwlock):
    theirs = {cwlock.cache / "notes.txt", cwlock.cache / "files" / "notes.txt"}
    for path in theirs:
        path.write_text("mine")
    assert cwlock("cache", "clear").out.startswith("Removed ")
    assert {path for path in cwlock.cache.rglob("*") if path.is_file()} == theirs
