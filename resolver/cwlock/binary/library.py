"""From one file of a package to facts."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from cwlock.binary import elf, fatbin, offload, pe
from cwlock.binary.cursor import Cursor
from cwlock.binary.excerpts import Linkage
from cwlock.binary.facts import Bundle, Facts, Group, Library
from cwlock.binary.headers import HeadersBuilder, is_shared_library
from cwlock.binary.mentions import Mentions
from cwlock.binary.signatures import in_text
from cwlock.binary.symbols import Exports
from cwlock.dotted import Dotted, cuda_in
from cwlock.errors import MalformedError
from cwlock.paths import installed_path

MAX_KINDS = 4096
MAX_SYMBOLS = 500_000

_HEAD = 4096
# torch's and NVIDIA's own libraries are searched for text only up to this size.
_MAX_SEARCHED = 4 << 20
# A partial scan asks whether it has seen enough after this many containers of one kind.
_SAMPLE = 32
_BUNDLES = {offload.PLAIN: offload.plain, offload.COMPRESSED: offload.compressed}
_PTXAS_BANNER = b"Cuda compilation tools, release "


def is_build_record(path: str) -> bool:
    """Say whether a file records how its package was built, as torch/version.py does."""
    return bool(in_text("build-record").fullmatch(path))


class FactsBuilder:
    """Collects the facts of one package from its files, each of which is read as a stream."""

    def __init__(self) -> None:
        self._budget = fatbin.ImageLimit()
        # They are keyed by path, because an installer keeps the later of two files with one name.
        self._libraries: dict[str, Library] = {}
        self._compilers: dict[str, Dotted] = {}
        self._cuda = self._framework = ""
        self._marks: set[str] = set()
        # `_defined` has the symbols of every file, and `_exports` only those of torch and NVIDIA.
        self._defined: set[str] = set()
        self._exports: set[str] = set()
        self._imports = 0
        self._loose: Counter[str] = Counter()
        self._headers = HeadersBuilder()
        self._search_paths: dict[str, tuple[str, ...]] = {}
        self.sampled = False

    def add(self, path: str, size: int, chunks: Iterator[bytes], *, sample: bool = False) -> None:
        """Scan one file. If it is not native, only its first chunks are read.

        With `sample`, the scan of a library stops as soon as its groups of kernels agree.
        """
        if is_shared_library(path):
            chunks = self._headers.tap(path, chunks)
        try:
            self._add(path, size, chunks, sample)
        except MalformedError as error:
            raise MalformedError(f"{path}: {error.message}") from error

    def _add(self, path: str, size: int, chunks: Iterator[bytes], sample: bool) -> None:
        head = b""
        while len(head) < _HEAD and (chunk := next(chunks, None)) is not None:
            head += chunk
        whole = itertools.chain([head], chunks)
        name = path.rpartition("/")[2].removesuffix(".exe")
        if is_build_record(path):
            self._add_build_record(Cursor(whole).peek(1 << 16).decode("ascii", "replace"))
        elif head.startswith(tuple(_BUNDLES)):
            cursor = Cursor(whole)
            self._add_loose(_BUNDLES[cursor.find(*_BUNDLES)](cursor, size, self._budget))
        elif head.startswith(b"KPAK") and (pack := in_text("kernel-pack").fullmatch(name)):
            self._add_loose([pack[1]])
        elif head.startswith(elf.MAGIC) and (target := offload.loose_target(head)):
            self._add_loose([target])
        elif not head.startswith((elf.MAGIC, pe.MAGIC, fatbin.MAGIC)):
            return
        elif name.startswith("ptxas"):
            self._add_compiler(name, Cursor(whole))
        else:
            self._add_library(path, size, head, whole, sample)

    def _add_loose(self, targets: Iterable[str]) -> None:
        self._loose.update(targets)
        if len(self._loose) > MAX_KINDS:
            raise MalformedError(f"the package has code for more than {MAX_KINDS:,} targets")

    def _add_build_record(self, text: str) -> None:
        if match := re.search(r"""^__version__ = ['"][^'"+]+\+([\w.]+)['"]""", text, re.MULTILINE):
            self._cuda = "cpu" if match[1] == "cpu" else str(cuda_in(match[1]) or self._cuda)
        if match := re.search(
            r"""^cuda(?::[^=\n]+)? = (?:None|['"](\d\d?\.\d\d?))""", text, re.MULTILINE
        ):
            self._cuda = match[1] or "cpu"
        if match := re.search(r'"cuda": (\d\d)(\d\d)\b', text):
            self._cuda = f"{int(match[1])}.{int(match[2])}"
        if match := re.search(r"'cuda_version'[,:] '(\d\d\.\d)", text):
            self._cuda = match[1]
        if match := in_text("framework-release").search(text):
            self._framework = match[1]

    def _add_compiler(self, name: str, cursor: Cursor) -> None:
        while cursor.find(_PTXAS_BANNER):
            self._budget.spend()
            cursor.skip(len(_PTXAS_BANNER))
            if match := re.match(rb"(\d\d)\.(\d)", cursor.peek(4)):
                self._compilers[name] = Dotted(int(match[1]), int(match[2]))
                return

    def _add_library(
        self, path: str, size: int, head: bytes, chunks: Iterable[bytes], sample: bool
    ) -> None:
        reader = pe.Pe(head) if head.startswith(pe.MAGIC) else elf.Elf(head)
        known, mentions = in_text("libraries").fullmatch, Mentions()
        is_provider = bool(in_text("providers").fullmatch(path.rpartition("/")[2]))
        if size <= _MAX_SEARCHED or not is_provider:
            chunks = mentions.tap(chunks)
        cursor = Cursor(reader.tap(chunks))
        code = self._gpu_code(path, size, cursor, sample)
        self.sampled |= code.cut
        linkage = Linkage(cut=True) if code.cut else reader.linkage()
        self._imports += len(linkage.imports)
        if self._imports + len(self._defined) + len(linkage.exports) > MAX_SYMBOLS:
            linkage = linkage._replace(imports=(), exports=(), cut=True)
        self._defined.update(linkage.exports)
        if is_provider:
            self._exports.update(linkage.exports)
        named = set(filter(known, mentions.found))
        self._marks |= mentions.found - named
        library = code._replace(
            needs=tuple(filter(known, linkage.needs)),
            abi=linkage.abi,
            cxx11=linkage.cxx11,
            glibc=linkage.glibc,
            soname=linkage.soname if is_provider and known(linkage.soname) else "",
            imports=tuple(sorted(set(linkage.imports))),
            opens=tuple(sorted(named - {*linkage.needs, linkage.soname})),
            cut=linkage.cut,
            uses=linkage.needs,
            split=code.split or (head.startswith(pe.MAGIC) and offload.SPLIT_IN_PE in head[:_HEAD]),
        )
        has_code = library.groups or library.bundles or library.split
        if has_code or library.needs or library.abi or library.opens or is_provider:
            self._libraries[path] = library
        self._search_paths[path] = _wheel_folders(path, linkage.search_path)

    def _gpu_code(self, path: str, size: int, cursor: Cursor, sample: bool) -> Library:
        """Return a library with only its GPU code filled in. It is `cut` if it was sampled."""
        counts: Counter[Group] = Counter()
        bundles: Counter[offload.Targets] = Counter()
        is_split = False
        while magic := cursor.find(fatbin.MAGIC, offload.SPLIT_IN_ELF, *_BUNDLES):
            if magic == offload.SPLIT_IN_ELF:
                self._budget.spend()
                cursor.skip(len(magic))
                is_split = True
            elif magic in _BUNDLES:
                if targets := _BUNDLES[magic](cursor, size, self._budget):
                    bundles[targets] += 1
            elif group := fatbin.container(cursor, size, self._budget):
                counts[group] += 1
                if sample and counts[group] % _SAMPLE == 0 and _is_representative(group, counts):
                    return Library(path, _groups(counts), cut=True)
            if len(counts) + len(bundles) > MAX_KINDS:
                raise MalformedError(f"it has more than {MAX_KINDS:,} kinds of fatbin or bundle")
        kinds = tuple(Bundle(*kind) for kind in sorted(bundles.items()))
        return Library(path, _groups(counts), bundles=kinds, split=is_split)

    def facts(self) -> Facts:
        extensions = {
            library.name
            for library in self._libraries.values()
            if library.abi and not in_text("providers").fullmatch(library.name)
        }

        def without_inner_imports(library: Library) -> Library:
            """Drop the imports that the package's own files define."""
            imports = (
                symbol
                for symbol in library.imports
                if self._defined.isdisjoint((symbol, f"{symbol}@", symbol.rpartition("@")[0]))
            )
            return library._replace(
                imports=tuple(imports), uses=tuple(sorted(extensions.intersection(library.uses)))
            )

        return Facts(
            tuple(without_inner_imports(self._libraries[path]) for path in sorted(self._libraries)),
            self._cuda,
            self._framework,
            tuple(sorted(self._compilers.items())),
            self.sampled,
            Exports.of(self._exports) if self._exports else None,
            tuple(sorted(self._marks)),
            loose=tuple(sorted(self._loose.items())),
            headers=self._headers.headers(),
            search_paths=tuple(sorted(each for each in self._search_paths.items() if each[1])),
        )


def _wheel_folders(path: str, search_path: Iterable[str]) -> tuple[str, ...]:
    """Return the folders of NVIDIA's wheels that are on the search path of the file at `path`."""
    origin = posixpath.dirname(installed_path(path))
    matches = (re.match(r"\$(?:ORIGIN|\{ORIGIN\})/(.*)", folder) for folder in search_path)
    folders = {posixpath.normpath(posixpath.join(origin, match[1])) for match in matches if match}
    return tuple(sorted(filter(in_text("search-folders").fullmatch, folders)))


def _is_representative(candidate: Group, counts: Counter[Group]) -> bool:
    """Say whether one group of kernels can stand for the whole library.

    Three containers in four must be like it, and every group that covers as many GPU generations
    must have all of its images.
    """
    rivals = (group for group in counts if group.span >= candidate.span)
    return (
        candidate.span > 1
        and 4 * counts[candidate] >= 3 * counts.total()
        and all(
            group.span == candidate.span and {*candidate.images} <= {*group.images}
            for group in rivals
        )
    )


def _groups(counts: Counter[Group]) -> tuple[Group, ...]:
    groups = (group._replace(containers=count) for group, count in counts.items())
    return tuple(sorted(groups, key=lambda g: (-g.containers, g.images, g.ptx_isa or (), g.zstd)))
