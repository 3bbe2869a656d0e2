"""The variables under which a build runs, and the small programs that they point to."""

import glob
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

from cwlock import atomic
from cwlock.builds.compilers import Compilers
from cwlock.builds.toolkit import Toolkit
from cwlock.builds.toolkit_store import link_unversioned
from cwlock.lock.model import BuildPlan

_HELPERS = os.path.join(os.path.dirname(__file__), "helpers")
_PLUGIN = "cwlock_parallel"
# The toolkit has its own headers for these, which must match its nvcc.
_PARTS_OF_A_TOOLKIT = ("cuda_runtime", "cuda_nvcc")


class BuildEnvironment:
    """Collects the `variables` of one build. `folder` is scratch space that ends with the build."""

    def __init__(self, environ: Mapping[str, str], folder: str) -> None:
        self.variables = {**environ, "PYTHONUNBUFFERED": "1"}
        self._folder = folder
        programs = (shutil.which(name, path=environ.get("PATH")) for name in ("ccache", "sccache"))
        self._cache_program = [] if os.name == "nt" else list(filter(None, programs))[:1]

    def prepend(self, variable: str, *folders: str) -> None:
        self._join(variable, [*folders, self.variables.get(variable, "")])

    def _append(self, variable: str, folders: Iterable[str]) -> None:
        self._join(variable, [self.variables.get(variable, ""), *folders])

    def _join(self, variable: str, folders: list[str]) -> None:
        if any(folders):
            self.variables[variable] = os.pathsep.join(filter(None, folders))

    def keep_objects_apart(self) -> None:
        """Keeps setuptools from using the objects that an earlier build left in a user's folder."""
        path = os.path.join(self._folder, "setuptools.cfg")
        base = os.path.join(self._folder, "build").replace("%", "%%")
        atomic.replace(path, f"[build]\nbuild_base = {base}\n".encode())
        self.variables.setdefault("DIST_EXTRA_CONFIG", path)

    def follow(
        self, plan: BuildPlan, compilers: Compilers, sites: Sequence[str], jobs: int
    ) -> None:
        """Sets up a planned build. `sites` are the site-packages that may hold NVIDIA's wheels."""
        self.variables |= {**compilers.variables, **plan.env}
        if not self.variables.get(plan.jobs):
            self.variables[plan.jobs] = str(jobs)
        if os.name != "nt":
            self._add_plugin()
            self._cache_cxx()
        if compilers.toolkit and plan.sms:
            self._use_toolkit(compilers.toolkit, plan, sites)

    def _add_plugin(self) -> None:
        folder = os.path.join(self._folder, "plugin")
        info = {
            "METADATA": f"Metadata-Version: 2.1\nName: {_PLUGIN}\nVersion: 1\n",
            "entry_points.txt": "[setuptools.finalize_distribution_options]\n"
            f"{_PLUGIN} = {_PLUGIN}:activate\n",
        }
        for name, text in info.items():
            atomic.replace(os.path.join(folder, f"{_PLUGIN}-1.dist-info", name), text.encode())
        shutil.copy(os.path.join(_HELPERS, f"{_PLUGIN}.py"), folder)
        self.prepend("PYTHONPATH", folder)

    def _cache_cxx(self) -> None:
        program, *arguments = shlex.split(self.variables.get("CXX", "")) or ["c++"]
        compiler = shutil.which(program, path=self.variables.get("PATH"))
        if not (self._cache_program and compiler) or "ccache" in os.path.realpath(compiler):
            return
        # torch takes CXX for the path of one program.
        self.variables["CXX"] = self._script("bin/c++", *self._cache_program, compiler, *arguments)
        self.variables.setdefault("CCACHE_BASEDIR", self._folder)
        self.variables.setdefault("CCACHE_NOHASHDIR", "1")

    def _use_toolkit(self, toolkit: Toolkit, plan: BuildPlan, sites: Sequence[str]) -> None:
        if os.name == "nt":
            # Windows cannot run a script in place of nvcc.exe.
            home, nvcc = toolkit.root, toolkit.nvcc
        else:
            home = self._linked_copy(toolkit)
            # A build that gets only PTX has been told so by its own variables.
            is_kept = plan.per_file or "virtual" in plan.arch or "PTX" in plan.arch
            launcher = [sys.executable, "-I", "-S", os.path.join(_HELPERS, "nvcc_launcher.py")]
            sms = "" if is_kept else ",".join(map(str, plan.sms))
            command = [*launcher, sms, *self._cache_program, toolkit.nvcc, "--"]
            nvcc = self._script("cuda/bin/nvcc", *command)
            self._add_libraries(toolkit, sites)
        self.variables |= {"CUDA_HOME": home, "CUDA_PATH": home, "CUDACXX": nvcc}
        self.variables.pop("PYTORCH_NVCC", None)
        # cwlock has checked nvcc's real limit. torch's table refuses GCC 14 for CUDA 12.8.
        self.variables.setdefault("TORCH_DONT_CHECK_COMPILER_ABI", "1")
        self.prepend("PATH", os.path.join(home, "bin"))

    def _linked_copy(self, toolkit: Toolkit) -> str:
        """A folder of links to all of the toolkit but nvcc, whose place the launcher takes."""
        home = os.path.join(self._folder, "cuda")
        os.makedirs(os.path.join(home, "bin"))
        for name in set(os.listdir(toolkit.home)) - {"bin"}:
            os.symlink(os.path.join(toolkit.home, name), os.path.join(home, name))
        programs = os.path.dirname(toolkit.nvcc)
        for name in set(os.listdir(programs)) - {"nvcc"}:
            os.symlink(os.path.join(programs, name), os.path.join(home, "bin", name))
        return home

    def _add_libraries(self, toolkit: Toolkit, sites: Sequence[str]) -> None:
        """The headers of torch include cuBLAS's and others', which a small toolkit lacks."""
        wheels = [
            path for site in sites for path in sorted(glob.glob(f"{glob.escape(site)}/nvidia/*"))
        ]
        wheels = [path for path in wheels if os.path.basename(path) not in _PARTS_OF_A_TOOLKIT]
        headers = [f"{toolkit.home}/include", f"{toolkit.home}/include/cccl"]
        self._append("CPATH", filter(os.path.isdir, [*headers, *(f"{w}/include" for w in wheels)]))
        os.makedirs(links := os.path.join(self._folder, "lib"))
        for wheel in wheels:
            link_unversioned(glob.glob(f"{glob.escape(wheel)}/lib/*.so.*"), links)
        own = [f"{toolkit.home}/lib", f"{toolkit.home}/lib/stubs"]
        self._append("LIBRARY_PATH", filter(os.path.isdir, [*own, links]))

    def _script(self, name: str, *command: str) -> str:
        """Writes a program that runs this command with its own arguments added."""
        path = os.path.join(self._folder, name)
        atomic.replace(path, os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
        os.chmod(path, 0o755)
        return path
