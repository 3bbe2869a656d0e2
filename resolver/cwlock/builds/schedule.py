"""Running several builds at once, as far as the cores and the memory allow."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import psutil

from cwlock.lock.model import Entry

T = TypeVar("T")

# The memory of a build that has no plan. Most of those compile little or nothing.
_PLAIN_JOB_GB = 1


class Capacity(NamedTuple):
    cores: int
    memory_gb: float

    @classmethod
    def detected(cls) -> "Capacity":
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return cls(cores, min([psutil.virtual_memory().available, *_cgroup_limits()]) / 2**30)


def _cgroup_limits() -> Iterator[int]:
    """The limits on memory that a container or a job scheduler has set."""
    groups = ["/"]
    with contextlib.suppress(OSError), open("/proc/self/cgroup", encoding="utf-8") as file:
        groups += [line.strip().split(":", 2)[2] for line in file]
    for group in set(groups):
        parts = group.strip("/").split("/")
        for depth in range(len(parts) + 1):
            path = "/".join(parts[:depth])
            for name in (f"{path}/memory.max", f"memory/{path}/memory.limit_in_bytes"):
                with contextlib.suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as f:
                    yield int(f.read())


def in_order(
    entries: Sequence[Entry],
    waits_for: Mapping[str, set[str]],
    work: Callable[[Entry, int], T],
    capacity: Capacity,
) -> Iterator[tuple[Entry, T]]:
    """Yields each entry with the result of `work`, which is given the entry and its number of jobs.

    An entry starts only after those that it `waits_for` have been yielded. After a failure, the
    builds that are running are allowed to end, so that their work is kept, and then it is raised.
    """
    waiting, running = {entry.name: entry for entry in entries}, dict[str, float]()
    ended: queue.SimpleQueue[tuple[Entry, T | Exception]] = queue.SimpleQueue()
    failures: list[Exception] = []

    def run(entry: Entry, jobs: int) -> None:
        try:
            ended.put((entry, work(entry, jobs)))
        except Exception as error:
            ended.put((entry, error))

    while running or (waiting and not failures):
        unfinished = {*waiting, *running}
        ready = [e for e in waiting.values() if unfinished.isdisjoint(waits_for.get(e.name, ()))]
        if not (ready or running):
            # They need each other, so some order must do.
            ready = list(waiting.values())[:1]
        for entry, jobs in () if failures else _shares(ready, list(running.values()), capacity):
            running[waiting.pop(entry.name).name] = jobs * _job_gb(entry)
            # An interrupted run does not wait for a daemon.
            threading.Thread(target=run, args=(entry, jobs), daemon=True).start()
        entry, result = ended.get()
        del running[entry.name]
        if isinstance(result, Exception):
            failures.append(result)
        else:
            yield entry, result
    if failures:
        raise failures[0]


def _shares(ready: list[Entry], in_use: list[float], capacity: Capacity) -> list[tuple[Entry, int]]:
    """The builds to start now, each with its jobs.

    They divide the memory. Each may use every core, since a build's last files leave most idle.
    """
    free, starting = capacity.memory_gb - sum(in_use), list[Entry]()
    for entry in ready[: capacity.cores - len(in_use)]:
        if _job_gb(entry) <= free or not (in_use or starting):
            starting.append(entry)
            free -= _job_gb(entry)
    planned = sum(1 for entry in starting if entry.build)
    spare = max(free, 0) / max(planned, 1)
    return [
        (entry, min(capacity.cores, 1 + int(spare // _job_gb(entry))) if entry.build else 1)
        for entry in starting
    ]


def _job_gb(entry: Entry) -> int:
    return entry.build.job_gb if entry.build else _PLAIN_JOB_GB
