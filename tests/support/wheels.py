"""Tiny wheels and sdists that real installers accept. The same arguments give the same bytes."""

import base64
import dataclasses
import gzip
import hashlib
import io
import re
import tarfile
import zipfile
from pathlib import Path

from support.native import dll, fatbin, for_arm, library

__all__ = ["Dist", "dll", "extension", "fatbin", "library", "sdist", "torch", "wheel", "zipped"]

NATIVE_TAG = "py3-none-manylinux_2_28_x86_64"


@dataclasses.dataclass(frozen=True)
class Dist:
    name: str
    version: str
    filename: str
    content: bytes = dataclasses.field(repr=False)
    metadata: bytes = dataclasses.field(repr=False)
    requires_python: str | None = None

    @property
    def project(self):
        return re.sub(r"[-_.]+", "-", self.name).lower()

    @property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    def save(self, folder):
        path = Path(folder, self.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content)
        return path

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)


def _module(name):
    return re.sub(r"[-_.]+", "_", name).lower()


def _encoded(files):
    return {path: c.encode() if isinstance(c, str) else c for path, c in (files or {}).items()}


def _metadata(name, version, requires, requires_python, format="2.4", dynamic=()):
    extras = {e for line in requires for e in re.findall(r"""extra\s*==\s*['"](.+?)['"]""", line)}
    lines = [f"Metadata-Version: {format}", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {requires_python}"] if requires_python else []
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    lines += [f"Requires-Dist: {line}" for line in requires]
    lines += [f"Dynamic: {field}" for field in dynamic]
    return "".join(f"{line}\n" for line in lines).encode()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in _encoded(files).items():
            member = zipfile.ZipInfo(path, (2020, 1, 1, 0, 0, 0))
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, compression)
    return buffer.getvalue()


def wheel(name, version, requires=(), files=None, tag=None, requires_python=None, build=None):
    """Without `files` it holds one empty package. Extras are declared from the markers."""
    files = _encoded({f"{_module(name)}/__init__.py": ""} if files is None else files)
    native = any(content.startswith((b"\x7fELF", b"MZ")) for content in files.values())
    tag = tag or (NATIVE_TAG if native else "py3-none-any")
    if tag.endswith("aarch64"):
        files = {path: for_arm(content) for path, content in files.items()}
    pythons, abis, platforms = (part.split(".") for part in tag.split("-"))
    pure = "false" if native else "true"
    lines = ["Wheel-Version: 1.0", "Generator: tests", f"Root-Is-Purelib: {pure}"]
    lines += [f"Build: {build}"] if build else []
    lines += [f"Tag: {p}-{a}-{s}" for p in pythons for a in abis for s in platforms]

    stem = f"{_module(name)}-{version}"
    metadata = _metadata(name, version, requires, requires_python)
    files[f"{stem}.dist-info/METADATA"] = metadata
    files[f"{stem}.dist-info/WHEEL"] = "".join(f"{line}\n" for line in lines).encode()
    record = ""
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(content)}\n"
    files[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    filename = f"{stem}-{build}-{tag}.whl" if build else f"{stem}-{tag}.whl"
    return Dist(name, version, filename, zipped(files), metadata, requires_python)


def sdist(
    name,
    version,
    requires=(),
    files=None,
    requires_python=None,
    build_requires=("setuptools",),
    metadata_version="2.4",
    dynamic=(),
):
    """A setuptools project. `dynamic` names PKG-INFO's fields to mark so, as in "Requires-Dist".

    `files` are added to PKG-INFO, pyproject.toml and setup.py, or replace them; None omits one.
    """
    module = _module(name)
    metadata = _metadata(name, version, requires, requires_python, metadata_version, dynamic)
    contents = {
        "PKG-INFO": metadata,
        "pyproject.toml": f"[build-system]\nrequires = {list(build_requires)!r}\n"
        'build-backend = "setuptools.build_meta"\n',
        "setup.py": f"from setuptools import setup\nsetup(name={name!r}, version={version!r}, "
        f"packages=[{module!r}], install_requires={list(requires)!r})\n",
        f"{module}/__init__.py": "",
        **(files or {}),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in _encoded(contents).items():
            if content is not None:
                member = tarfile.TarInfo(f"{module}-{version}/{path}")
                member.size, member.mtime = len(content), 1577836800
                archive.addfile(member, io.BytesIO(content))
    content = gzip.compress(buffer.getvalue(), mtime=0)
    return Dist(name, version, f"{module}-{version}.tar.gz", content, metadata, requires_python)


def torch(version, cuda="12.8", sms="sm_80 sm_90 sm_120", requires=(), tag=None, **options):
    """A stand-in with torch's layout. `cuda=None` makes the CPU build; a win tag makes DLLs."""
    flavour = f"cu{cuda.replace('.', '')}" if cuda else "cpu"
    files = {
        "torch/__init__.py": "from . import version\nfrom .version import __version__\n",
        "torch/version.py": "from typing import Optional\n\n"
        f"__version__ = '{version.partition('+')[0]}+{flavour}'\n"
        f"cuda: Optional[str] = {cuda!r}\nhip: Optional[str] = None\n",
    }
    files |= options.pop("files", {})
    major = cuda and cuda.partition(".")[0]
    if "-win" in (tag or ""):
        files["torch/lib/torch_cpu.dll"] = dll(needs=())
        if cuda:
            files["torch/lib/torch_cuda.dll"] = dll(sms, needs=[f"cudart64_{major}.dll"])
    else:
        files["torch/lib/libtorch_cpu.so"] = library(needs=["libc10.so"])
        if cuda:
            needs = [f"libcudart.so.{major}", "libc10.so"]
            files["torch/lib/libtorch_cuda.so"] = library(_for_toolkit(sms, cuda), needs=needs)
    return wheel("torch", version, requires, files, tag, **options)


def _for_toolkit(group, cuda):
    """PTX gets the ISA that this toolkit writes."""
    isa = {"11.8": "7.8", "12.1": "8.1", "12.4": "8.4", "12.6": "8.5", "12.9": "8.8"}
    default = {"11": "7.8", "12": "8.7", "13": "9.0"}[cuda.partition(".")[0]]
    return fatbin(group, isa.get(cuda, default)) if isinstance(group, str) else group


def extension(name, version, *groups, cuda=12, abi="c++", requires=("torch",), **options):
    """A wheel with one library, `<name>/_C.so`. Other options are those of `wheel`."""
    module = _module(name)
    groups = [_for_toolkit(group, str(cuda)) for group in groups]
    files = {f"{module}/__init__.py": "", **options.pop("files", {})}
    if "-win" in (options.get("tag") or ""):
        files[f"{module}/_C.pyd"] = dll(*groups, needs=[f"cudart64_{cuda}.dll"], abi=abi)
    else:
        needs = [f"libcudart.so.{cuda}", *(["libtorch.so"] if abi else [])]
        files[f"{module}/_C.so"] = library(*groups, needs=needs, abi=abi)
    return wheel(name, version, requires, files, **options)
