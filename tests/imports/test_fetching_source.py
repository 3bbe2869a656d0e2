"""How the source for the check of imports is fetched: together, ahead of need, and once."""

import random
import threading
from collections import Counter

import pytest

from support.answers import publish, resolve
from support.wheels import wheel


def padding(seed, kilobytes):
    """Text that does not compress much."""
    return f"TABLE = '{random.Random(seed).randbytes(kilobytes << 10).hex()}'\n"


def bulky(name, requires=()):
    """A wheel too large to come whole with its list of files."""
    files = {f"{name}/__init__.py": "", f"{name}/table.py": padding(0, 100)}
    return wheel(name, "1", requires, files)


def in_blocks(name, count):
    """Each of its modules fills a block, and imports the next."""
    files = {f"{name}/__init__.py": f"import {name}.m0\n"}
    for number in range(count):
        following = f"import {name}.m{number + 1}" if number + 1 < count else "import absent"
        files[f"{name}/m{number}.py"] = f"{following}\n{padding(number, 600)}"
    return wheel(name, "1", files=files)


def meeting(server, count, is_awaited):
    """Holds such requests back until `count` of them have come. The event says that they did."""
    met, waiting, reply = threading.Event(), [], server._reply

    def held_back(request, *fault):
        if is_awaited(request):
            waiting.append(request)
            if len(waiting) >= count:
                met.set()
            met.wait(10)
            waiting.remove(request)
        return reply(request, *fault)

    server._reply = held_back
    return met


def first_byte(request):
    return int(request.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")[0])


def test_wheels_are_listed_at_the_same_time(cwlock, server):
    """The catalogue knows these projects, so only the check of imports opens their wheels."""
    names = ["attrs", "click", "idna", "jinja2", "six"]
    publish(server, wheel("app", "1", names), *map(bulky, names))
    met = meeting(server, len(names), lambda r: r.path.endswith(".whl") and "/app" not in r.path)
    env = {"CWLOCK_CATALOGUE": None, "CWLOCK_PYPI_URL": f"{server.url}/simple"}
    assert resolve(cwlock, "app", env=env).status == 0
    assert met.is_set()


@pytest.mark.parametrize(("asked", "together"), [("big", 6), ("app", 4)])
def test_blocks_are_fetched_ahead_of_the_walk(cwlock, server, asked, together):
    """All are for a requested package, and the rest for one that has taken some blocks."""
    big = in_blocks("big", 6)
    publish(server, big, wheel("app", "1", ["big"], {"app/__init__.py": "import big"}))
    first = 0 if asked == "big" else 1 << 20
    last = len(big.content) - (100 << 10)
    met = meeting(
        server, together, lambda r: r.path.endswith(big.filename) and first <= first_byte(r) < last
    )
    answer = resolve(cwlock, asked)
    assert "big/m5.py" in answer.finding("import-error")["message"]
    assert met.is_set()


@pytest.mark.parametrize("ranges", [True, False])
def test_no_part_of_a_wheel_is_asked_for_twice(cwlock, server, ranges):
    server.sidecars, server.ranges = False, ranges
    publish(server, in_blocks("big", 4))
    assert "big/m3.py" in resolve(cwlock, "big").finding("import-error")["message"]
    asked = Counter(request.headers.get("range") for request in server.requests("whl"))
    assert set(asked.values()) == {1}
    assert ranges or len(asked) == 1
