"""The CUDA toolkits that a lock can name, and their copies in the cache.

`cwlock run` looks for a copy here, so this module imports little.
"""

import glob
import hashlib
import os
from collections.abc import Iterable, Sequence

from cwlock import data
from cwlock.dotted import Dotted
from cwlock.errors import MalformedError
from cwlock.lock.document import toolkit_in
from cwlock.lock.model import Lock, LockedToolkit


def for_lock(lock: Lock) -> tuple[LockedToolkit, ...]:
    """The shipped toolkits that a new lock's builds and run-time programs call for."""
    wanted = {setting.release for setting in lock.environment}
    plans = [entry.build for entry in lock.entries if entry.build and entry.build.sms]
    release = lock.target.device.cuda_toolkit
    if release and not all(plan.full_toolkit for plan in plans):
        wanted.add(release)
    if not wanted:
        return ()
    rows = data.table("toolkits").tables(lock.target.host.platform.name)
    shipped = list(map(toolkit_in, rows))
    return tuple(sorted(set(filter(None, (serving(each, shipped) for each in wanted)))))


def serving(release: Dotted, toolkits: Iterable[LockedToolkit]) -> LockedToolkit | None:
    """The toolkit of this release, or else of the next later one with the same major."""
    later = (t for t in toolkits if t.release.major == release.major and t.release >= release)
    return min(later, default=None)


def folder_name(toolkit: LockedToolkit) -> str:
    hashes = " ".join(sorted(file.sha256 for file in toolkit.files))
    return f"{toolkit.release}-{hashlib.sha256(hashes.encode()).hexdigest()[:16]}"


def home_in(cache_folder: str, toolkit: LockedToolkit) -> str:
    """Where the toolkit lies once it is fetched. The folder exists only if it is complete."""
    return os.path.join(os.path.abspath(cache_folder), "toolkits", folder_name(toolkit), "cuda")


def unpack(toolkit: LockedToolkit, paths: Sequence[str], home: str) -> None:
    """Unpacks the toolkit's files as `home`, laid out as NVIDIA's own installer would."""
    import tempfile

    with tempfile.TemporaryDirectory(dir=os.path.dirname(home), prefix=".") as draft:
        if toolkit.source == "pypi":
            root = _unpack_wheels(paths, draft, toolkit.release)
        else:
            root = _unpack_conda_packages(paths, draft)
        if not os.path.isfile(os.path.join(root, "bin", "nvcc")):
            raise MalformedError(f"the lock's CUDA {toolkit.release} toolkit has no nvcc")
        try:
            os.rename(root, home)
        except OSError:
            # Another run may have put the same toolkit there meanwhile.
            if not os.path.isdir(home):
                raise


def _unpack_wheels(paths: Sequence[str], draft: str, release: Dotted) -> str:
    import zipfile

    for path in paths:
        with zipfile.ZipFile(path) as wheel:
            for member in wheel.infolist():
                unpacked = wheel.extract(member, draft)
                # zipfile does not restore modes.
                if "/bin/" in member.filename:
                    os.chmod(unpacked, 0o755)
    root = os.path.join(draft, "nvidia", f"cu{release.major}")
    if os.path.isdir(libraries := os.path.join(root, "lib")):
        os.symlink("lib", os.path.join(root, "lib64"))
        link_unversioned(glob.glob("*.so.*", root_dir=libraries), libraries)
    return root


def _unpack_conda_packages(paths: Sequence[str], draft: str) -> str:
    """These packages name no prefix and have no scripts, so unpacking them installs them."""
    import pathlib

    from rattler.package_streaming import extract

    root = os.path.join(draft, "cuda")
    for path in paths:
        extract(pathlib.Path(path), pathlib.Path(root))
    for target in glob.glob("targets/*", root_dir=root):
        for link, folder in (("include", "include"), ("lib64", "lib")):
            os.symlink(os.path.join(target, folder), os.path.join(root, link))
    return root


def link_unversioned(libraries: Iterable[str], folder: str) -> None:
    """Links libcudart.so to libcudart.so.13, and so on. Wheels lack the names that linkers use."""
    for library in sorted(libraries):
        name = os.path.basename(library).partition(".so.")[0] + ".so"
        if not os.path.lexists(link := os.path.join(folder, name)):
            os.symlink(library, link)
