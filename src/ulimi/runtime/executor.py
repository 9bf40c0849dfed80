"""Where work runs: this machine's cores, or a Dask cluster."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from ulimi.common.errors import UsageError
from ulimi.runtime.helpers import Helpers

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

TASKS_AHEAD = 4  # for each thread: enough to ride out one slow item, few enough that memory stays flat
HELP_AFTER_SECONDS = 0.5  # about what a helper takes to start, so shorter work is left to threads


class Executor(Protocol):
    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        """Yield `work(item)` in order, taking items as they are needed.

        Items with the same `home` run on the same machine, whose cache holds their data.
        """


class Cores:
    """A thread for each job. In long work, all but one of them pass their items to helpers."""

    def __init__(self, jobs: int, helpers: int) -> None:
        self._jobs, self._pool, self._helpers = jobs, ThreadPoolExecutor(jobs), Helpers(helpers)

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        running: deque[Future[Outcome]] = deque()
        help_at = time.monotonic() + HELP_AFTER_SECONDS

        def run(item: Item) -> Outcome:
            return work(item) if time.monotonic() < help_at else self._helpers.run(work, item)

        for item in items:
            running.append(self._pool.submit(run, item))
            if len(running) >= TASKS_AHEAD * self._jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._helpers.close()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None, device: str = "cpu") -> Iterator[Executor]:
    """Run on `jobs` cores (default: all), or on the Dask scheduler at that address."""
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
        jobs = jobs or core_count()
        helpers = min(jobs, core_count()) - 1 if device == "cpu" else 0  # each would want its own copy on a GPU
        with closing(Cores(jobs, helpers)) as cores:
            yield cores
