"""What a wheel holds. Facts do not depend on a target."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from cwlock.binary.headers import Headers
from cwlock.binary.symbols import Exports
from cwlock.dotted import Dotted, cuda_in


class Image(NamedTuple):
    """One entry of a fatbin: machine code or PTX, for an SM with an optional a or f."""

    is_ptx: bool
    sm: int
    suffix: str

    @classmethod
    def parse(cls, text: str) -> "Image":
        kind, _, rest = text.partition("_")
        digits = rest.rstrip("af")
        return cls(kind == "compute", int(digits), rest[len(digits) :])

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.sm}{self.suffix}"


class Group(NamedTuple):
    """A number of fatbin `containers` that have the same images.

    The driver picks one image from each container.
    """

    images: tuple[Image, ...]
    ptx_isa: Dotted | None
    zstd: bool
    containers: int

    @property
    def span(self) -> int:
        """The number of GPU generations (majors of the SM) that it has machine code for."""
        return len({image.sm // 10 for image in self.images if not image.is_ptx})


class Bundle(NamedTuple):
    """A number of offload bundles that have the same `targets`.

    The runtime picks one target from each bundle. AMD's targets are written as gfx90a:xnack+ or
    amdgcnspirv, and Intel's as spir64 or spir64_gen.
    """

    targets: tuple[str, ...]
    containers: int

    @property
    def is_intels(self) -> bool:
        return self.targets[0].startswith("spir64")


class Library(NamedTuple):
    """A native file that holds GPU code, or that is, links or opens a GPU library or torch.

    `needs` are the GPU libraries that it links, and `opens` are those that it names without linking
    them. `uses` are the extension libraries of its own package that it links. `imports` are the
    symbols that it takes from outside its package, and `cut` says that they could not all be read.
    `abi` is the interface of torch that it calls: "c++", "stable" or "". `cxx11` says whether it
    uses the C++11 std::string. If it is `split`, its kernels lie in other wheels.
    """

    path: str
    groups: tuple[Group, ...] = ()
    needs: tuple[str, ...] = ()
    abi: str = ""
    cxx11: bool | None = None
    glibc: Dotted | None = None
    soname: str = ""
    imports: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()
    cut: bool = False
    uses: tuple[str, ...] = ()
    bundles: tuple[Bundle, ...] = ()
    split: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_vendored(self) -> bool:
        """Whether auditwheel or a similar tool copied it into the wheel."""
        return ".libs/" in self.path

    @property
    def amd_bundles(self) -> list[Bundle]:
        return [bundle for bundle in self.bundles if not bundle.is_intels]

    @property
    def kinds(self) -> list[tuple[tuple[str, ...], int]]:
        """Each set of targets with the number of containers that have it, the commonest first."""
        counts: Counter[tuple[str, ...]] = Counter()
        counts.update(dict(self.bundles))
        for group in self.groups:
            counts[tuple(map(str, group.images))] += group.containers
        return counts.most_common()

    @property
    def ptx_isas(self) -> list[Dotted]:
        return sorted({group.ptx_isa for group in self.groups if group.ptx_isa})


class Facts(NamedTuple):
    """What a scan found in a package.

    `cuda` and `framework` are the releases of CUDA and torch that the wheel says it was built with,
    and `cuda` may be "cpu". `compilers` names each ptxas in the wheel, with its release. `exports`
    are the symbols of its copies of torch and of GPU libraries. `marks` are the texts from
    signatures.toml that were found, other than names of libraries. `loose` counts, for each target,
    AMD's code objects that are files of their own.

    If the wheel was `sampled`, only its small libraries and the start of its core were read. Facts
    are `unlinked` if they come from an old catalogue, which has no symbols and only NVIDIA's code.

    `search_paths` gives the folders of NVIDIA's wheels in which each library has the loader look.
    It and `headers` are None if they were not recorded, as in a sample or an older cwlock's scan.
    """

    libraries: tuple[Library, ...] = ()
    cuda: str = ""
    framework: str = ""
    compilers: tuple[tuple[str, Dotted], ...] = ()
    sampled: bool = False
    exports: Exports | None = None
    marks: tuple[str, ...] = ()
    unlinked: bool = False
    loose: tuple[tuple[str, int], ...] = ()
    headers: Headers | None = None
    search_paths: tuple[tuple[str, tuple[str, ...]], ...] | None = None

    @property
    def has_kernels(self) -> bool:
        """Whether it has kernels for NVIDIA's GPUs."""
        return any(library.groups for library in self.libraries)

    @property
    def release(self) -> Dotted | None:
        """`cuda` as a number, or None for a CPU build or a wheel that does not say."""
        return cuda_in(f"cu{self.cuda}")

    def to_json(self) -> dict[str, Any]:
        """Return everything except the exports, which are stored separately."""
        row = _without_blanks(
            {
                "cuda": self.cuda,
                "torch": self.framework,
                "compilers": {name: str(release) for name, release in self.compilers},
                "sampled": self.sampled or None,
                "marks": " ".join(self.marks),
                "unlinked": self.unlinked or None,
                "loose": dict(self.loose),
                "libraries": {lib.path: _library_to_json(lib) for lib in self.libraries},
            }
        )
        # For these two, an empty value is a fact, and an absent one is not.
        if self.headers is not None:
            row["headers"] = self.headers.to_json()
        if self.search_paths is not None:
            row["search-paths"] = {path: " ".join(folders) for path, folders in self.search_paths}
        return row

    @classmethod
    def from_json(cls, row: Mapping[str, Any], exports: Exports | None = None) -> "Facts":
        search_paths = None
        if "search-paths" in row:
            search_paths = tuple((k, tuple(v.split())) for k, v in row["search-paths"].items())
        return cls(
            tuple(_library_from_json(*item) for item in row.get("libraries", {}).items()),
            row.get("cuda", ""),
            row.get("torch", ""),
            tuple((name, Dotted.parse(text)) for name, text in row.get("compilers", {}).items()),
            row.get("sampled", False),
            exports,
            tuple(row.get("marks", "").split()),
            row.get("unlinked", False),
            tuple(row.get("loose", {}).items()),
            Headers.from_json(row["headers"]) if "headers" in row else None,
            search_paths,
        )


def _without_blanks(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value or value is False}


def _library_to_json(library: Library) -> dict[str, Any]:
    groups = {}
    for group in library.groups:
        words = [str(image) for image in group.images]
        if group.ptx_isa:
            words.append(f"isa={group.ptx_isa}")
        if group.zstd:
            words.append("zstd")
        groups[" ".join(words)] = group.containers
    return _without_blanks(
        {
            "groups": groups,
            "needs": " ".join(library.needs),
            "abi": library.abi,
            "cxx11": library.cxx11,
            "glibc": library.glibc and str(library.glibc),
            "soname": library.soname,
            "imports": list(library.imports),
            "opens": " ".join(library.opens),
            "cut": library.cut or None,
            "uses": list(library.uses),
            "bundles": {" ".join(targets): count for targets, count in library.bundles},
            "split": library.split or None,
        }
    )


def _library_from_json(path: str, row: Mapping[str, Any]) -> Library:
    groups = []
    for text, count in row.get("groups", {}).items():
        words = text.split()
        images = tuple(Image.parse(word) for word in words if "_" in word)
        isa = next((Dotted.parse(word[4:]) for word in words if word.startswith("isa=")), None)
        groups.append(Group(images, isa, "zstd" in words, count))
    return Library(
        path,
        tuple(groups),
        tuple(row.get("needs", "").split()),
        row.get("abi", ""),
        row.get("cxx11"),
        Dotted.parse(row["glibc"]) if "glibc" in row else None,
        row.get("soname", ""),
        tuple(row.get("imports", ())),
        tuple(row.get("opens", "").split()),
        row.get("cut", False),
        tuple(row.get("uses", ())),
        tuple(Bundle(tuple(text.split(" ")), n) for text, n in row.get("bundles", {}).items()),
        row.get("split", False),
    )
