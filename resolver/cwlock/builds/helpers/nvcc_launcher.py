"""Runs nvcc for only the target's GPUs, whatever list of them a project passes.

Usage: nvcc_launcher.py SM,SM... COMMAND... -- ARGUMENT...
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_GENCODE = ("-gencode", "--generate-code")
_ARCH = ("-arch", "--gpu-architecture")
_CODE = ("-code", "--gpu-code")
# These make one file of one architecture, which the project then loads by itself.
_SINGLE_OUTPUTS = ("-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir", "-E")
_ANY_GPU = ("native", "all", "all-major")


class Request(NamedTuple):
    """One architecture that a command asks for: a virtual one, and a code to make from it."""

    virtual: str
    code: str

    @property
    def sm(self) -> int:
        return int(re.sub(r"\D", "", self.code))

    @property
    def is_specific(self) -> bool:
        """Whether it uses instructions that only one GPU or one family has, as sm_90a does."""
        return self.code.endswith(("a", "f"))


def narrowed(arguments: Sequence[str], sms: Sequence[int]) -> list[str]:
    """nvcc's arguments with `sms` as the architectures, or unchanged where that could do harm."""
    options, others = _split(arguments)
    compiles = "-dlink" in others or "cu" in others or any(a.endswith(".cu") for a in others)
    if not sms or not (options or compiles) or any(a in _SINGLE_OUTPUTS for a in others):
        return list(arguments)
    requests = list(_requests(options))
    if not all(re.fullmatch(r"(sm|compute)_\d+[af]?", each.code) for each in requests):
        return list(arguments)
    chosen = [request for sm in sms for request in _for_gpu(sm, requests)]
    if not chosen:
        # The file is for other GPUs alone. It must still be compiled, or its symbols are missing.
        return list(arguments)
    return [*others, *(f"-gencode=arch={each.virtual},code={each.code}" for each in chosen)]


def _for_gpu(sm: int, requests: Sequence[Request]) -> list[Request]:
    own = [request for request in dict.fromkeys(requests) if request.sm == sm]
    if any(request.code.startswith("sm_") for request in own):
        return own
    # Code that compiles for one GPU compiles for later ones too, but perhaps not for earlier ones.
    if requests and not any(each.sm <= sm and not each.is_specific for each in requests):
        return own
    return [*own, Request(f"compute_{sm}", f"sm_{sm}")]


def _split(arguments: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The options that name architectures, with their values, and all other arguments."""
    options, others = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in (*_GENCODE, *_ARCH, *_CODE):
            options.append((name, value if equals else next(remaining, "")))
        else:
            others.append(argument)
            if argument.startswith("-X") and not equals:
                # The next word is an option of another tool, as in `-Xptxas -arch=sm_80`.
                others.append(next(remaining, ""))
    return options, others


def _requests(options: Sequence[tuple[str, str]]) -> Iterator[Request]:
    codes = [code for name, value in options if name in _CODE for code in _names(value)]
    for name, value in options:
        if name in _GENCODE:
            virtual, *made = _names(re.sub(r"\b(arch|code)=", "", value)) or [""]
            yield from (Request(virtual, code) for code in made or [""])
        elif name in _ARCH and value not in _ANY_GPU:
            virtual = value.replace("sm_", "compute_")
            yield from (Request(virtual, code) for code in codes or [value, virtual])


def _names(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def main(sms: str, *words: str) -> None:
    command, arguments = words[: words.index("--")], words[words.index("--") + 1 :]
    wanted = [int(sm) for sm in sms.split(",") if sm]
    os.execv(command[0], [*command, *narrowed(arguments, wanted)])


if __name__ == "__main__":
    main(*sys.argv[1:])
