"""How many cores and jobs this process may use, within the limits of its container."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

BYTES_PER_JOB = 850_000_000
"""The memory that one job takes with all of the built-in model's encoders."""
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_lock = threading.Lock()
_busy_cores = 0
_core_limit: ContextVar[int | None] = ContextVar("core_limit", default=1)


def core_count() -> int:
    """Count the cores that this process may run on, or those that its cgroup's CPU quota pays for, if fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def default_jobs() -> int:
    """Allow a job for each core, but only as many as fit under the cgroup's memory limit, and at least one."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return max(min([core_count(), *(limit // BYTES_PER_JOB for (limit,) in limits)]), 1)


@contextmanager
def using_a_core(jobs: int | None = None) -> Iterator[None]:
    """Count the calling thread as busy, and let it borrow idle cores while fewer than `jobs` are in use."""
    token = _core_limit.set(jobs)
    try:
        with _taking_cores(1, math.inf):
            yield
    finally:
        _core_limit.reset(token)


def map_on_idle_cores(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Return `work(item)` for each item, side by side if the caller is inside `using_a_core` and cores are idle.

    The last items are started first, so the slowest should come last.
    """
    jobs = _core_limit.get()
    if len(items) > 1 and jobs != 1:
        with _taking_cores(len(items) - 1, min(jobs or math.inf, core_count())) as borrowed:
            if borrowed:
                with ThreadPoolExecutor(1 + borrowed) as threads:
                    return list(threads.map(work, reversed(items)))[::-1]
    return [work(item) for item in items]


@contextmanager
def _taking_cores(wanted: int, limit: float) -> Iterator[int]:
    """Count up to `wanted` more cores as busy, as far as `limit` in all, and yield how many."""
    global _busy_cores
    with _lock:
        taken = int(max(0, min(wanted, limit - _busy_cores)))
        _busy_cores += taken
    try:
        yield taken
    finally:
        with _lock:
            _busy_cores -= taken


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in `files` for this process's cgroup and each one above it that sets a limit.

    Version 1 has a tree for each controller. Version 2 has one tree, whose controller is "". A container may see its
    own cgroup at the top of the tree while its membership gives the host's path, so missing folders are passed over.
    """
    with suppress(OSError):  # only Linux has cgroups
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    with suppress(OSError, ValueError):  # no limit is "max" in version 2, and -1 in version 1
                        texts = [(_CGROUPS / controller / group / name).read_bytes() for name in files]
                        numbers = [int(word) for word in b" ".join(texts).split()]
                        if numbers and numbers[0] > 0:
                            yield numbers
