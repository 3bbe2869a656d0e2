import io
import random

from cwlock.binary.local import FileBlob
from cwlock.binary.shortcut import quick_metadata
from support.wheels import wheel


def quick(content):
    return quick_metadata(FileBlob(io.BytesIO(content)), 1 << 20)


def test_it_passes_over_vendored_metadata_and_a_long_directory():
    files = {"a/_vendor/b-9.dist-info/METADATA": "Name: b\n"}
    dist = wheel("a", "1", files=files | {f"a/module_{n}.py": "" for n in range(2000)})
    assert quick(dist.content) == dist.metadata


def test_damage_gives_the_right_bytes_or_nothing():
    dist, rng, answers = wheel("a", "1", ["b>=1"]), random.Random(0), set()
    for _ in range(3000):
        content = bytearray(dist.content[: rng.choice([None, rng.randrange(len(dist.content))])])
        for _ in range(3 if content else 0):
            content[rng.randrange(len(content))] = rng.choice([0, 255, rng.randrange(256)])
        answers.add(quick(bytes(content)))
    assert answers == {None, dist.metadata}
