"""Random stacks through the whole program, with dates, cycles and unfit wheels."""

import itertools
import random

import pytest
from packaging.requirements import Requirement

from support.answers import resolve
from support.wheels import extension

NAMES = "abcde"
VERSIONS = ("1", "2", "3")


def requirement(rng):
    return rng.choice(NAMES) + rng.choice(["", ">=2", "<3", "==1", "==2", "==3", "!=2"])


def holds(roots, releases, chosen):
    pending, seen = list(roots), set()
    while pending:
        wanted = Requirement(pending.pop())
        key = (wanted.name, chosen.get(wanted.name))
        if key not in releases or not wanted.specifier.contains(key[1]) or not releases[key][1]:
            return False
        if key not in seen:
            seen.add(key)
            pending += releases[key][0]
    return True


@pytest.mark.parametrize("seed", range(24))
def test_the_answer_is_brute_forces_in_any_order(cwlock, server, seed):
    rng, releases = random.Random(seed), {}
    for name, version in itertools.product(NAMES, VERSIONS):
        needs, fits = [requirement(rng) for _ in range(rng.randint(0, 2))], rng.random() < 0.85
        releases[name, version] = needs, fits
        sms = "sm_90 sm_120" if fits else "sm_80 sm_90"
        day = f"202{version}-{rng.randint(1, 12):02}-01"
        server.add(extension(name, version, sms, abi="", requires=needs), day)
    roots = [requirement(rng) for _ in range(3)]
    every = (dict(zip(NAMES, pick, strict=True)) for pick in itertools.product(VERSIONS, repeat=5))
    possible = any(holds(roots, releases, chosen) for chosen in every)

    answer = resolve(cwlock, *roots)
    assert answer.status == (0 if possible else 1), answer
    if possible:
        assert holds(roots, releases, answer.versions)
        path = cwlock.folder / "pylock.toml"
        first = path.read_bytes()
        path.unlink()
        resolve(cwlock, *reversed(roots))
        assert path.read_bytes() == first
    else:
        assert answer.finding("no-solution")["message"]
