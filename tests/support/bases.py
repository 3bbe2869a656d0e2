"""Environments that exist before cwlock comes."""

import sys

from support.locks import run
from support.wheels import torch

NGC = "2.8.0a0+5228986c39.nv25.6"


def vendors_torch(requires=()):
    return torch(NGC, "12.9", requires=requires, tag="py3-none-any")


def make_base(cwlock, *dists, name="base"):
    folder = cwlock.folder.parent / name
    assert not run(cwlock, "uv", "venv", "--python", sys._base_executable, folder).returncode
    install_into(cwlock, folder, *dists)
    return folder


def install_into(cwlock, folder, *dists):
    paths = [dist.save(cwlock.folder.parent / "wheels") for dist in dists]
    done = run(cwlock, "uv", "pip", "install", "--no-deps", "--python", folder, *paths)
    assert done.returncode == 0, done.stderr
