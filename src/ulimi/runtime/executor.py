"""Where work runs: this machine's threads, or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from ulimi.errors import UsageError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

TASKS_AHEAD = 4  # for each thread: enough to ride out one slow item, few enough that memory stays flat


class Executor(Protocol):
    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        """Yield `work(item)` in order, taking items as they are needed.

        Items with the same `home` run on the same machine, whose cache holds their data.
        """


class Threads:
    def __init__(self, pool: ThreadPoolExecutor, jobs: int) -> None:
        self._pool, self._jobs = pool, jobs

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(self._pool.submit(work, item))
            if len(running) >= TASKS_AHEAD * self._jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Run on `jobs` threads (default: all cores), or on the Dask scheduler at that address."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs is {jobs}. Give 1 or more")
    # Whole items run side by side. BLAS threads under them would fight for the same cores, and would make
    # rounding depend on how many there are.
    with threadpool_limits(1, user_api="blas"):
        if scheduler:
            from ulimi.runtime.cluster import connect

            with connect(scheduler) as cluster:
                yield cluster
            return
        pool = ThreadPoolExecutor(jobs or core_count())
        try:
            yield Threads(pool, jobs or core_count())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
