"""Asking cwlock for JSON, and reading it."""

MACHINE = ("--python", "3.12", "--platform", "linux-x86_64", "--glibc", "2.35")
ARM = "py3-none-manylinux_2_28_aarch64"
WINDOWS = "py3-none-win_amd64"
EVERY_INDEX = {"CWLOCK_INDEXES": None}


class Answer:
    def __init__(self, result):
        self.result = result
        self.status = result.status
        self.json = result.json
        self.findings = self.json["findings"]
        self.packages = {row["name"]: row for row in self.json.get("packages", ())}
        self.versions = {name: row["version"] for name, row in self.packages.items()}

    def codes(self, *severities):
        """(code, package) of each finding; by default, of errors and warnings."""
        wanted = severities or ("error", "warning")
        return {(f["code"], f["package"]) for f in self.findings if f["severity"] in wanted}

    def finding(self, code, package=None):
        (found,) = (
            f for f in self.findings if f["code"] == code and package in (None, f["package"])
        )
        return found

    def __repr__(self):
        return repr(self.result)


def ask(cwlock, command, *args, **options):
    """Later options win, so `args` can replace those of MACHINE."""
    return Answer(cwlock(command, *MACHINE, *args, "--json", **options))


def resolve(cwlock, *args, cuda="12.8", sm="120", **options):
    target = [*(["--cuda", cuda] if cuda else []), *(["--sm", sm] if sm else [])]
    return ask(cwlock, "resolve", *target, *args, **options)


def publish(server, *dists, uploaded="2025-01-01"):
    for dist in dists:
        server.add(dist, uploaded)


def pin_runtime(cuda):
    """How torch's metadata gives its flavour away."""
    if cuda.startswith("12"):
        return f"nvidia-cuda-runtime-cu12=={cuda}.1"
    return f"nvidia-cuda-runtime=={cuda}.1"
