"""Reading a failed import's traceback: what was missing, who wanted it, and who should have it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from cwlock.install.owners import Owners
from cwlock.knowledge.probes import Symptom, VersionMessage
from cwlock.target.names import normalise

_HEADING = "Traceback (most recent call last):\n"
_CAUSE = "The above exception was the direct cause of the following exception:"
_CONTEXT = "During handling of the above exception, another exception occurred:"
_FRAME = re.compile(r'^  File "(.+)", line \d+, in (.+)$', re.MULTILINE)
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")
_NO_NAME = re.compile(
    r"ImportError: cannot import name '\w+' from '([\w.]+)'"
    r"|AttributeError: module '([\w.]+)' has no attribute"
)
_ABOUT_VERSIONS = re.compile(
    r"\d\.\d|[<>=]=?\s*\d|\b(versions?|too (new|old)|incompatible|upgrade|downgrade)\b", re.I
)
# Python adds the module's file, or a guess at a misspelling.
_AFTERTHOUGHT = re.compile(r"(?<=') \((?:[/\\]|\w:|unknown location).*\)|\. Did you mean.*")


class ImportFault(NamedTuple):
    """A failure that other versions may cure.

    The code of `consumer` wants something of `provider`. Either is empty if no installed package
    is that. `module` is set if a whole module is absent, and `stated` is the specifier for the
    provider that the exception itself asks for.
    """

    text: str
    consumer: str
    provider: str
    module: str = ""
    stated: str = ""


class _Raised(NamedTuple):
    """One exception. `frames` has a file and a function for each call, the innermost last."""

    text: str
    frames: list[tuple[str, str]]


def _chain(output: str) -> list[_Raised]:
    """The exceptions that ended the process, beginning with the one that tells most.

    That is the first cause, since lazy loaders wrap it. An exception that was only being handled
    comes after the one that its handler raised.
    """
    causes: list[_Raised] = []
    handled: list[_Raised] = []
    into = causes
    while _HEADING in output:
        output, _, block = output.rpartition(_HEADING)
        text = re.search(r"(?ms)^\S.*", block)
        into.append(_Raised(" ".join(text[0].split()) if text else "", _FRAME.findall(block)))
        output = output.rstrip()
        if output.endswith(_CONTEXT):
            into = handled
        elif not output.endswith(_CAUSE):
            break
        output = output.removesuffix(_CAUSE).removesuffix(_CONTEXT)
    return [*reversed(causes), *handled]


class FaultReader(NamedTuple):
    """Reads tracebacks from one environment. `symptoms` explain failures of other kinds."""

    owners: Owners
    messages: Sequence[VersionMessage]
    symptoms: Sequence[Symptom]

    def read(self, output: str) -> ImportFault | None:
        """The fault in an import's output, or None if it failed for another kind of reason."""
        for raised in _chain(output):
            if raised.text.rstrip(":") == "ImportError":
                # A module built for NumPy 1 may print its reason, and then raise with no message.
                fault = self._stated(raised._replace(text=output))
                return fault._replace(text=raised.text) if fault else None
            if fault := self._stated(raised) or self._absent(raised) or self._mentioned(raised):
                return fault
            if any(symptom.pattern.search(raised.text) for symptom in self.symptoms):
                break
        return None

    def _callers(self, raised: _Raised) -> Iterator[str]:
        """The packages whose code was running, innermost first."""
        return filter(None, (self.owners.of_file(file) for file, _ in reversed(raised.frames)))

    def _fault(self, raised: _Raised, provider: str) -> ImportFault:
        consumer = next((name for name in self._callers(raised) if name != provider), "")
        return ImportFault(_AFTERTHOUGHT.sub("", raised.text)[:300], consumer, provider)

    def _stated(self, raised: _Raised) -> ImportFault | None:
        for name, specifier in filter(None, (row.bound_in(raised.text) for row in self.messages)):
            if package := self.owners.packages.get(normalise(name)):
                fault = self._fault(raised, package.name)
                with contextlib.suppress(ValueError):
                    if not SpecifierSet(specifier).contains(package.version, prereleases=True):
                        return fault._replace(stated=specifier)
                return fault
        return None

    def _absent(self, raised: _Raised) -> ImportFault | None:
        if match := _NO_MODULE.match(raised.text):
            return self._fault(raised, self.owners.of_module(match[1]))._replace(module=match[1])
        if match := _NO_NAME.match(raised.text):
            return self._fault(raised, self.owners.of_module(match[1] or match[2]))
        # A module's `__getattr__` words the removal of a name in its own way.
        file, function = raised.frames[-1] if raised.frames else ("", "")
        if function in ("__getattr__", "getattr") and re.match(
            r"(AttributeError|ImportError): (?!'\w+' object|type object)", raised.text
        ):
            return self._fault(raised, self.owners.of_file(file))
        return None

    def _mentioned(self, raised: _Raised) -> ImportFault | None:
        """A version check in unknown words, which names another installed package."""
        is_explained = any(symptom.pattern.search(raised.text) for symptom in self.symptoms)
        if is_explained or not _ABOUT_VERSIONS.search(raised.text):
            return None
        checker = next(self._callers(raised), "")
        without_paths = re.sub(r"\S*[/\\]\S*", "", raised.text)
        for name in map(normalise, re.findall(r"\w+(?:[.-]\w+)*", without_paths)):
            if name in self.owners.packages and name != checker:
                return self._fault(raised, name)
        return None
