"""What a resolution is given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.evidence.reader import Reader
from cwlock.findings import Code, Finding
from cwlock.index.client import Client
from cwlock.index.definitions import IndexPlan
from cwlock.index.lookup import Lookup, cutoff
from cwlock.inputs.model import Inputs
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Entry, Lock
from cwlock.sources.direct import BuildSetting, Locator
from cwlock.table import suggestion
from cwlock.target.host import Host
from cwlock.target.markers import normalise


class Request(NamedTuple):
    """A project's inputs, the means to look things up, and what should stay as it is.

    `pins` are the entries of the `previous` lock that stay, and `upgrade` those let go by name.
    After a merge, `rivals` are the other side's versions, for pins that cannot stay.
    `adopted_from` is another tool's file, if the pins come from one.
    `shared` are the versions of other targets, which count after the pins. With `nearest`, one of
    those that must move goes to a neighbouring release and not to the newest. Packages
    that are `given` are there already, at those versions, and are left out of the answer.
    `left_out` are optional ones that this attempt does without.
    """

    root: str
    inputs: Inputs
    knowledge: Knowledge
    plan: IndexPlan
    reader: Reader
    pins: Mapping[str, Entry] = {}
    upgrade: Sequence[str] = ()
    rivals: Mapping[str, Version] = {}
    adopted_from: str = ""
    shared: Mapping[str, Version] = {}
    nearest: bool = False
    previous: Lock | None = None
    given: Mapping[str, Version | None] | None = None
    left_out: frozenset[str] = frozenset()

    @property
    def client(self) -> Client:
        return self.reader.files.client

    @property
    def cutoff(self) -> str:
        return cutoff(self.inputs.options.exclude_newer)

    def lookup(self) -> Lookup:
        return Lookup(self.client, self.plan.indexes, self.inputs.bindings)

    def locator(self, host: Host | None = None) -> Locator:
        """Only for a `host` is any back end run."""
        run_setup = set(map(normalise, self.inputs.options.run_setup))
        setting = host and BuildSetting(host.python_text, self.plan.indexes, self.cutoff)
        return Locator(self.reader.files, run_setup, self.pins, self.inputs.metadata, setting)

    def accepted(self, finding: Finding) -> Finding:
        return finding.accepted(self.inputs.reason_to_accept(finding.code, finding.package))

    def idle_acceptances(self) -> Iterator[Finding]:
        """A warning for each accepted code that no finding has."""
        codes = {*Code, *self.knowledge.codes}
        for row in self.inputs.accepted:
            if row.code not in codes:
                message = f"the settings accept {row.code!r}, which is no finding's code"
                hint = suggestion(row.code, [code.value for code in codes])
                yield Finding(Code.IGNORED_SETTING, "warning", None, message, hint)
