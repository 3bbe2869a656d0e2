"""Choosing the one file that would be installed for a candidate."""

from cwlock.compat.cpu import leave_out
from cwlock.findings import Remedy
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.causes import HYPOTHETICAL, NO_FILE, Refused
from cwlock.solve.candidates.context import Context
from cwlock.solve.candidates.eligible_files import FileListings
from cwlock.solve.candidates.listing import CandidateLists
from cwlock.solve.candidates.sdist_policy import SdistPolicy

ONLY_VARIANTS = "it has only variant wheels (PEP 825) for this target, and cwlock passes those over"


class FileChooser:
    """Picks a candidate's wheel, or else its sdist. It opens neither."""

    def __init__(self, context: Context, candidates: CandidateLists) -> None:
        self._context = context
        self._candidates = candidates
        self._roots = context.roots
        self._host = context.target.host
        self._recipes = context.knowledge.recipes
        self.listings = FileListings(context)
        self.sdists = SdistPolicy(context, candidates, self.listings)

    def file(self, candidate: Candidate) -> File | None:
        """The candidate's file, or None for git, folders and the base. May raise Refused."""
        if candidate.is_only_in_base:
            return None
        if candidate.direct or candidate.locked_nightly:
            file = candidate.direct.file if candidate.direct else candidate.locked_nightly
            if file and file.is_wheel and not best_wheel([file], self._host):
                raise self._no_wheel(candidate.name, [file])
            return file
        return self._file_to_build(candidate) if candidate.build else self._listed_file(candidate)

    def file_or_none(self, candidate: Candidate) -> File | None:
        try:
            return self.file(candidate)
        except Refused:
            return None

    def _file_to_build(self, candidate: Candidate) -> File | None:
        files = self.listings[candidate]
        recipe = self._recipes.find(candidate.name, candidate.version)
        if recipe and recipe.git:
            return None
        if not files.sdist:
            code = NO_FILE if candidate.name in self._roots.build else HYPOTHETICAL
            raise Refused(code, "it has no source archive")
        return files.page.locate(files.sdist)

    def _listed_file(self, candidate: Candidate) -> File:
        name = candidate.name
        page, files, wheel, sdist = self.listings[candidate]
        if name in self._roots.build:
            raise Refused(HYPOTHETICAL, "a build was asked for")
        if wheel and candidate.index:
            return self._context.registry.at_commit_address(
                candidate.index, page, page.locate(wheel), name
            )
        if sdist and self._may_install_sdist(candidate):
            return page.locate(sdist)
        if self.listings.has_only_variants(candidate):
            raise Refused(NO_FILE, ONLY_VARIANTS)
        has_wheels = not candidate.release or candidate.release.has_wheels
        if not has_wheels and any(c.build for c in self._candidates.same_release(candidate)):
            raise Refused(HYPOTHETICAL, "it has no wheels")
        raise self._no_wheel(name, files)

    def _may_install_sdist(self, candidate: Candidate) -> bool:
        """The sdist of a pure-Python project is as good as a wheel. Any other needs a compiler."""
        name = candidate.name
        if name in self._recipes or name in self._roots.no_build:
            return False
        if not any(other.page.native for other in self._candidates[name] if not other.is_prebuilt):
            return True
        is_cuda_only = self._host.platform.is_mac and self._context.knowledge.is_for_gpus(name)
        return not is_cuda_only and self.sdists.allows(candidate)

    def _no_wheel(self, name: str, files: list[File]) -> Refused:
        host = self._host
        remedy: Remedy = ""
        if not all(file.is_wheel for file in files):
            remedy = f"--build {name} builds it from source"
        if host.platform.is_mac:
            newest = host._replace(system=host.system._replace(major=99))
            if best_wheel(files, newest):
                remedy = "a newer --macos has one"
            elif self._context.knowledge.is_for_gpus(name) or not remedy:
                remedy = leave_out(name, host)
        reason = f"no wheel for Python {host.python_text} on {host.described}"
        return Refused(NO_FILE, reason, remedy)
