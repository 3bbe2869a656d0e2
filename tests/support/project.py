"""A project that is locked at one release, while its index has a newer one."""

import random

from support.wheels import extension, fatbin, wheel

TARGET = ("--cuda", "12.8", "--sm", "120", "--python", "3.12", "--platform", "linux-x86_64")
NEWEST = {"ext": "2.0", "dep": "1.0"}
# Paths on the server of what an upgrade must fetch.
PAGE, DEP_PAGE = "^/simple/ext/", "^/simple/dep/"
SIDECAR, WHEEL = r"ext-2\.0.*\.metadata$", r"ext-2\.0.*\.whl$"


def ext(version, sms="sm_80 sm_120", requires=(), size=100_000):
    """Its library is padded to `size` with bytes that do not compress."""
    padding = random.Random(0).randbytes(size)
    return extension("ext", version, padding, fatbin(sms), abi="", requires=requires)


class Project:
    """`ext` 1.0 stays on the index, so a fault that reads as "2.0 is absent" changes the pins."""

    def __init__(self, cwlock, server):
        self.cwlock, self.server = cwlock, server
        self.path = cwlock.folder / "pylock.toml"
        cwlock.write("requirements.in", "ext\n")
        server.add(ext("1.0"))
        first = cwlock("resolve", *TARGET)
        assert first.status == 0, first
        self.old_lock = self.path.read_bytes()
        server.add(wheel("dep", "1.0"))
        self.publish(ext("2.0", requires=["dep"]))
        server.log.clear()

    def publish(self, dist):
        self.newest = dist
        self.url = self.server.add(dist, uploaded="2025-01-02")

    def start_upgrade(self, *args, **options):
        return self.cwlock.start("resolve", "--upgrade", *TARGET, *args, **options)

    def upgrade(self, *args, **options):
        return self.cwlock.finish(self.start_upgrade(*args, **options))

    def upgrades(self, *args, **options):
        result = self.upgrade(*args, **options)
        assert result.status == 0, result
        assert self.cwlock.pins() == NEWEST
        assert self.newest.sha256 in self.path.read_text()
        return result

    def fails(self, phrase, *args, status=3, **options):
        result = self.upgrade(*args, **options)
        assert result.status == status, result
        assert phrase in result.text, result
        assert "error: " in result.err and "hint: " in result.err, result
        self.is_untouched()
        return result

    def is_untouched(self):
        assert self.path.read_bytes() == self.old_lock
        assert {path.name for path in self.cwlock.folder.iterdir()} == {
            "pylock.toml",
            "requirements.in",
        }
