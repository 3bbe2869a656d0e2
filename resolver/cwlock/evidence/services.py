"""The means to look packages up for one project, apart from any question about them."""

from collections.abc import Mapping
from typing import NamedTuple

from cwlock.evidence.imports import ImportReader
from cwlock.evidence.reader import Reader
from cwlock.index.client import Client
from cwlock.index.lookup import Lookup, cutoff
from cwlock.index.plan import IndexPlan
from cwlock.inputs.model import Inputs
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Entry
from cwlock.sources.direct import BuildSetting, Locator
from cwlock.target.host import Host
from cwlock.target.names import normalise


class Services(NamedTuple):
    """A project's folder and settings, its indexes, and the reader of the files on them.

    `knowledge` lacks the rules that are named in `rules_off`.
    """

    root: str
    settings: Settings
    knowledge: Knowledge
    rules_off: tuple[str, ...]
    plan: IndexPlan
    reader: Reader
    imports: ImportReader

    @property
    def client(self) -> Client:
        return self.reader.files.client

    def for_inputs(self, inputs: Inputs) -> "Services":
        """The same network and cache, with the indexes and the rules that these inputs choose."""
        knowledge, rules_off = self.knowledge, inputs.options.no_rules
        if rules_off != self.rules_off:
            knowledge = Knowledge(self.settings.table, self.settings.hardware, rules_off)
        plan = IndexPlan(inputs, self.root, self.client)
        return self._replace(knowledge=knowledge, rules_off=rules_off, plan=plan)

    def lookup(self, inputs: Inputs) -> Lookup:
        """Finds a release by its name, for the commands that resolve nothing."""
        return Lookup(self.client, self.plan.indexes, inputs.bindings)

    def locator(
        self, inputs: Inputs, host: Host | None = None, pins: Mapping[str, Entry] | None = None
    ) -> Locator:
        """Opens sdists, folders and git repositories. Build back ends run only for a `host`."""
        run_setup = set(map(normalise, inputs.options.run_setup))
        newest = cutoff(inputs.options.exclude_newer)
        setting = BuildSetting(host.python_text, self.plan.indexes, newest) if host else None
        return Locator(self.reader.files, run_setup, pins or {}, inputs.metadata, setting)
