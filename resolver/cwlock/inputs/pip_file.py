"""Requirement files, in pip's syntax."""

import os
import re
from collections.abc import Iterable, Iterator

from cwlock.errors import error_at, quoted
from cwlock.inputs import requirement
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.model import IndexSetting, Line
from cwlock.inputs.text import label, refuse_conflicts
from cwlock.logins import without_credentials
from cwlock.table import suggestion
from cwlock.target.names import normalise

MAX_DEPTH = 50

_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
}
# Options that cannot make a lock wrong, with what to say about each.
_IGNORED = {
    "--pre": "to allow a pre-release, name one in the requirement",
    "--prefer-binary": "a wheel that fits is always preferred",
    "--trusted-host": "certificates are always checked; SSL_CERT_FILE names your own",
    "--use-feature": "it is for pip alone",
    "--config-settings": "a build takes its settings from its recipe",
    "--global-option": "a build takes its settings from its recipe",
    "--install-option": "a build takes its settings from its recipe",
    "--no-build-isolation": "GPU packages are built against the locked torch",
    "--no-cache-dir": "it is for the installer",
    "--upgrade": "pass it to `cwlock resolve`",
}
_SWITCHES = {"--no-index", "--require-hashes", "--pre", "--prefer-binary"}
_SWITCHES |= {"--no-build-isolation", "--no-cache-dir", "--upgrade"}
_OPTIONS = {*_SHORT.values(), *_IGNORED, *_SWITCHES}
_OPTIONS |= {"--extra-index-url", "--no-binary", "--only-binary", "--hash"}

_COMMENT = re.compile(r"(?:^|\s)#")
_FIRST_OPTION = re.compile(r"(?:^|\s)(?=--?[A-Za-z])")
_SHA256 = re.compile(r"\s--hash[= ]sha256:([0-9a-fA-F]{64})(?!\S)")
BANNER = r"Using Python (\d+\.\d+)\S* environment at"
_INSTALLER_MESSAGES = ("WARNING:", "DEPRECATION:", "warning:", "[notice]")
# pip renames a folder such as pip-20.2.1.dist-info to ~ip-20.2.1.dist-info while it uninstalls.
# If that is interrupted, lists show the package as -ip or ~ip, or with no name at all.
_LEFTOVER = re.compile(r"(?:[-~][\w.~=%+-]*?)?\s*==\s*(?:\d[\w.+!-]*)?|[-~][\w.~-]* @ \S+")


def logical_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, its text with continuations joined, and the comment above it."""
    pieces: list[str] = []
    first, comment = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        # Files that were joined with `cat` keep a byte order mark at each seam.
        line = line.lstrip("\ufeff").rstrip()
        if "#" in line and (start := _COMMENT.search(line)):
            if not pieces and not line[: start.start()].strip():
                comment = line
                continue
            line = line[: start.start()].rstrip()
        if not pieces:
            first = number
        if line.endswith("\\"):
            pieces.append(line[:-1])
            continue
        if joined := ("".join(pieces) + line).strip():
            yield first, joined, comment
        pieces, comment = [], ""


def _options(text: str, origin: str) -> Iterator[tuple[str, str]]:
    """Yield each option with its value. shlex would remove the backslashes of a Windows path."""
    words = iter(re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", text))
    for word in words:
        if "@" in word and "://" in text and not word.startswith("-"):
            # The word may be the end of a password, so it is not quoted.
            raise error_at(origin, "a URL has a space in it", "write the space as %20")
        if word[:2] in _SHORT:
            option, value = _SHORT[word[:2]], word[2:].removeprefix("=")
        else:
            option, _, value = word.partition("=")
        if not option.startswith("-"):
            hint = "put it on a line of its own, or quote a path that has spaces"
            raise error_at(origin, f"unexpected {quoted(word)} after an option", hint)
        if option not in _OPTIONS:
            # pip takes any unambiguous beginning, and --extra-index is a common one.
            longer = [known for known in _OPTIONS if known.startswith(option)]
            if len(longer) != 1:
                hint = suggestion(option, _OPTIONS)
                raise error_at(origin, f"unknown option {quoted(option)}", hint)
            option = longer[0]
        if option not in _SWITCHES:
            value = value or next(words, "")
            if not value.strip("\"'") or (value.startswith("--") and option not in _IGNORED):
                raise error_at(origin, f"{option} needs a value", "put it on the same line")
        yield option, value.strip("\"'")


class RequirementsFileReader:
    """Reads a file and those that it includes.

    As in pip, an include starts from the including file's folder, but the path of a requirement
    starts from `base`, the folder where pip would run.
    """

    def __init__(self, found: InputsBuilder, base: str = "") -> None:
        self.found = found
        self.base = base
        self._open: list[tuple[str, str]] = []
        self._done: set[tuple[str, bool]] = set()

    def read(self, path: str, text: str, constraining: bool = False) -> None:
        refuse_conflicts(text, label(path))
        self.read_lines(path, logical_lines(text), constraining)

    def read_lines(
        self, path: str, lines: Iterable[tuple[int, str, str]], constraining: bool = False
    ) -> None:
        self._open.append((self._identity(path), path))
        for number, text, comment in lines:
            origin = f"{label(path)}:{number}"
            if not self._skips(text, origin):
                self._read_line(text, origin, comment, constraining)
        self._done.add((self._open.pop()[0], constraining))

    def _identity(self, path: str) -> str:
        return os.path.realpath(os.path.join(self.found.root, path))

    @property
    def _folder(self) -> str:
        return os.path.dirname(self._open[-1][1])

    def _skips(self, text: str, origin: str) -> bool:
        """Whether a line is no requirement or option, but something that came with a freeze."""
        found = self.found
        if text.startswith("Using Python") and (banner := re.match(BANNER, text)):
            found.python = banner[1]
        elif text.startswith(_INSTALLER_MESSAGES):
            found.notice(origin, "skipped a message from the installer")
        elif _LEFTOVER.fullmatch(text):
            found.notice(origin, f"skipped {quoted(text)}, which names no package")
        else:
            return False
        return True

    def _read_line(self, text: str, origin: str, comment: str, constraining: bool) -> None:
        found = self.found
        hashes: list[str] = []
        if "--hash" in text:
            pieces = _SHA256.split(text)
            text, hashes = "".join(pieces[::2]), pieces[1::2]
        editable = text.startswith(("-e", "--editable"))
        if editable:
            text = re.sub(r"^(-e|--editable)[=\s]*", "", text)
        start = _FIRST_OPTION.search(text) if "-" in text else None
        wanted = text[: start.start()].strip() if start else text
        options = list(_options(text[start.end() :], origin)) if start else []
        if not wanted and not editable:
            for option, value in options:
                self._apply_option(option, value, origin, constraining)
            return

        if editable and wanted[:1] in ("'", '"'):
            wanted = wanted[1:].replace(wanted[0], "", 1)
        line = found.parse(wanted, origin, self.base, editable)
        if editable:
            line = self._editable(line, comment)
        if hashes:
            line = line._replace(hashes=tuple(sorted({*line.hashes, *map(str.lower, hashes)})))
        for option, value in options:
            if option == "--hash":
                line = self._with_hash(line, value)
            elif option == "--index-url":
                line = self._bind_to_index(line, value)
            else:
                self._apply_option(option, value, origin, constraining)
        (found.constraints if constraining else found.requirements).append(line)

    def _editable(self, line: Line, comment: str) -> Line:
        if not line.path:
            self.found.notice(line.origin, "-e is ignored: only a local folder can be editable")
        # `pip freeze` names an editable folder only in the comment above it.
        told = re.search(rf"Editable .*\(({requirement.NAME})==(\S+)\)", comment)
        if not told or line.name:
            return line
        self.found.versions[line.origin] = told[2]
        parts = requirement.split(line.text)._replace(name=told[1])
        return line._replace(name=normalise(told[1]), text=str(parts))

    def _with_hash(self, line: Line, value: str) -> Line:
        if re.fullmatch(r"sha256:[0-9a-fA-F]{64}", value):
            return line._replace(hashes=tuple(sorted({*line.hashes, value[7:].lower()})))
        if line.hashes and value.startswith(("sha384:", "sha512:")):
            self.found.notice(line.origin, f"the {value[:6]} hash is ignored; sha256 is checked")
            return line
        hint = "write --hash=sha256: and 64 hexadecimal digits"
        raise error_at(line.origin, f"{quoted(value)} is not a sha256 hash", hint)

    def _bind_to_index(self, line: Line, url: str) -> Line:
        """Bind the package to the index on its line. pip ignores that, but the intent is clear."""
        place = without_credentials(url).rpartition("@")[2].rpartition("://")[2]
        name = re.sub(r"[^a-z0-9]+", "-", place.lower()).strip("-") or "local"
        self.found.add_index(IndexSetting("explicit", url, line.origin, name), self.base)
        self.found.notice(line.origin, f"--index-url on this line applies only to {line.name}")
        return line._replace(index=name)

    def _apply_option(self, option: str, value: str, origin: str, constraining: bool) -> None:
        found = self.found
        if option in ("--requirement", "--constraint"):
            self._include(value, origin, constraining or option == "--constraint")
        elif option == "--index-url":
            found.add_index(IndexSetting("default", value, origin), self.base)
        elif option == "--extra-index-url":
            found.add_index(IndexSetting("extra", value, origin), self.base)
        elif option == "--find-links":
            beside = os.path.exists(os.path.join(found.root, self._folder, value))
            base = self._folder if beside else self.base
            found.add_index(IndexSetting("find-links", value, origin), base)
        elif option == "--no-index":
            found.no_index = True
        elif option in ("--no-binary", "--only-binary"):
            self._read_binary_option(option, value, origin)
        elif option in _IGNORED:
            found.notice(origin, f"{option} is ignored: {_IGNORED[option]}")
        elif option == "--hash":
            hint = "end the line above with a backslash"
            raise error_at(origin, "--hash belongs to no requirement", hint)
        elif option == "--editable":
            raise error_at(origin, "-e must start its line", "put it on a line of its own")
        # --require-hashes asks for nothing more: every file in a lock is hashed.

    def _read_binary_option(self, option: str, value: str, origin: str) -> None:
        found = self.found
        chosen, other = found.build, found.no_build
        if option == "--only-binary":
            chosen, other = other, chosen
        for word in filter(None, value.split(",")):
            if word == ":none:":
                chosen.clear()
            elif word == ":all:":
                found.notice(origin, f"{option} :all: is ignored: name the packages instead")
            else:
                name = requirement.package_name(word, origin)
                chosen.append(name)
                other[:] = [each for each in other if each != name]

    def _include(self, target: str, origin: str, constraining: bool) -> None:
        if requirement.is_url(target) and not target.startswith("file:"):
            hint = "save a copy in the project, so that `cwlock check` can read it offline"
            raise error_at(origin, f"cannot include {quoted(target)}: it is not a path", hint)
        path = requirement.relative(requirement.local_path(target), self.found.root, self._folder)
        if "\0" in path or not os.path.isfile(os.path.join(self.found.root, path)):
            hint = "an include's path starts from the folder of the file that holds it"
            raise error_at(origin, f"there is no file {quoted(path)} to include", hint)
        identity = self._identity(path)
        if any(identity == opened for opened, _ in self._open):
            chain = " -> ".join([*(label(shown) for _, shown in self._open), path])
            raise error_at(origin, f"the includes form a cycle: {chain}", "remove one of them")
        if len(self._open) >= MAX_DEPTH:
            raise error_at(origin, f"includes nest more than {MAX_DEPTH} deep", "flatten them")
        if (identity, constraining) not in self._done:
            self.read(path, self.found.read(path), constraining)
