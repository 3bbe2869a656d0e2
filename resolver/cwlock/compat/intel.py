"""The judge for Intel's GPUs."""

import re
from collections.abc import Iterable, Iterator

from cwlock import data
from cwlock.binary.facts import Facts, Library
from cwlock.compat import torch
from cwlock.compat.flavoured import FlavouredJudge
from cwlock.compat.model import Bound, Fault, Judgement, Member, Stack, Unread
from cwlock.findings import Code, Finding
from cwlock.knowledge.base import Knowledge
from cwlock.target.host import Host
from cwlock.target.model import Intel

_SYCL = re.compile(r"(?:lib)?sycl(?:\.so\.)?(\d+)")
_SPIRV = "spir64"


def _sycls(libraries: Iterable[Library]) -> set[int]:
    """The numbers of the SYCL runtimes that they link."""
    matches = (_SYCL.match(name) for library in libraries for name in library.needs)
    return {int(match[1]) for match in matches if match}


def _targets(library: Library) -> set[str]:
    return {target for bundle in library.bundles if bundle.is_intels for target in bundle.targets}


class IntelJudge(FlavouredJudge):
    """Which GPUs a library has machine code for is not read. Its SPIR-V serves any."""

    def __init__(self, host: Host, device: Intel, knowledge: Knowledge) -> None:
        super().__init__(host, device, knowledge)
        self._device = device

    def by_facts(self, member: Member, facts: Facts) -> Judgement | None:
        libraries = tuple(
            library
            for library in facts.libraries
            if _targets(library) or _sycls([library]) or "xpu" in torch.gpu_builds(library.needs)
        )
        if not libraries:
            return None
        targets = {target for library in libraries for target in _targets(library)}
        if tabled := self.tabled(member)[0]:
            return self._by_targets(member.name, tabled)._replace(loaded=libraries)
        if _SPIRV in targets:
            text = (
                "{it} holds SPIR-V, which is compiled at its first use where it has no machine code"
            )
            finding = Finding.about(member.name, Code.SPIRV_ONLY, "note", text)
            return Judgement("jit", (finding,), tuple(sorted(targets)), loaded=libraries)
        text = "{it} is built for Intel's GPUs, and cwlock cannot tell for which"
        finding = Finding.about(
            member.name, Code.UNVERIFIED, "warning", text, "try it on the machine"
        )
        return Judgement("unknown", (finding,), tuple(sorted(targets)), loaded=libraries)

    def by_label(self, member: Member, evidence: Unread) -> Judgement:
        targets, source = self.tabled(member)
        judgement = self._by_targets(member.name, targets) if targets else Judgement()
        return self.on_the_word_of(member, source, judgement)

    def _by_targets(self, name: str, targets: tuple[str, ...]) -> Judgement:
        unserved = [g.name for g in self._device.gpus if {g.name, *g.served_by}.isdisjoint(targets)]
        if not unserved:
            return Judgement("native", images=targets)
        if _SPIRV not in targets:
            text = f"{{it}} has no code for {', '.join(unserved)}"
            return Judgement(
                "missing", (Finding.about(name, Code.NO_KERNEL_IMAGE, "error", text),), targets
            )
        text = f"{{it}} reaches {', '.join(unserved)} only as SPIR-V, compiled at its first use"
        return Judgement("jit", (Finding.about(name, Code.SPIRV_ONLY, "warning", text),), targets)

    def review(self, stack: Stack) -> Iterator[Finding]:
        return iter(())

    def faults(self, stack: Stack, is_whole: bool) -> Iterator[Fault]:
        """A package with a library for each of several runtimes takes the one that is there."""
        table = data.table("intel")
        numbers = {int(year): table.table("sycl").number(year) for year in table.table("sycl")}
        runtime = stack.get(name := table.required("runtime"))
        present = numbers.get(runtime.version.major) if runtime else None
        for member in stack.values():
            if not (wanted := _sycls(member.judgement.loaded)) or present in wanted:
                continue
            why = f"it links libsycl.so.{max(wanted)}"
            if runtime and present:
                message = f"{member} does not link: {why}, and {runtime} has libsycl.so.{present}"
                hint = f"take a release that is built for the oneAPI of this {torch.NAME}"
                finding = Finding(Code.RUNTIME_MISMATCH, "error", member.name, message, hint)
                years = [year for year in numbers if numbers[year] in wanted]
                yield Fault(finding, (_same_year(member, name, why, years),))
            elif is_whole:
                code = Code.UNVERIFIED if runtime else Code.MISSING_LIBRARY
                supplier = f"{runtime} may lack" if runtime else "nothing in this stack supplies"
                message = f"{member} links libsycl.so.{max(wanted)}, which {supplier}"
                yield Fault(Finding(code, "warning", member.name, message, f"match it with {name}"))


def _same_year(member: Member, runtime: str, why: str, years: list[int]) -> Bound:
    text = f"a {runtime} that has it"
    return Bound(member.name, runtime, text, why, lambda version, _: version.major in years, True)
