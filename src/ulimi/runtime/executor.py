"""Where work runs: this machine's cores, or a Dask cluster."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Protocol, TypeVar

from ulimi.common.errors import UsageError
from ulimi.common.extras import require_extra
from ulimi.runtime import blas
from ulimi.runtime.cores import core_count, default_jobs, using_a_core
from ulimi.runtime.helpers import HelperPool

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

TASKS_AHEAD = 4  # for each thread: enough to ride out one slow item, few enough that memory stays flat
HELP_AFTER_SECONDS = 0.5  # about what a helper takes to start, so shorter work is left to threads
_BATCH_SECONDS = 1.0  # a quicker batch is doubled, so that cores seldom wait for a batch's last item
_MAX_BATCH_ITEMS = 1024


class Executor(Protocol):
    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        """Yield `work(item)` in order, taking items as they are needed.

        Items with the same `home` run on the same machine, whose cache holds their data.
        """


class LocalExecutor:
    """Runs a thread for each job. In long work, all but one of them pass their items to helper processes."""

    def __init__(self, jobs: int, helpers: int) -> None:
        self._jobs, self._window = jobs, TASKS_AHEAD * jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._helpers = HelperPool(helpers)

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        return self._map_on_threads(self._with_helpers(work), items)

    def map_in_batches(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Work as `map` does, except that nothing runs and BLAS is not limited while the caller holds an outcome."""
        run, remaining, size = self._with_helpers(work), iter(items), self._window
        while batch := list(itertools.islice(remaining, size)):
            started = time.monotonic()
            with blas.one_blas_thread():
                outcomes = list(self._map_on_threads(run, batch))
            if time.monotonic() - started < _BATCH_SECONDS and size < _MAX_BATCH_ITEMS:
                size *= 2
            yield from outcomes

    def _with_helpers(self, work: Callable[[Item], Outcome]) -> Callable[[Item], Outcome]:
        help_at = time.monotonic() + HELP_AFTER_SECONDS

        def run(item: Item) -> Outcome:
            with using_a_core(self._jobs):
                return work(item) if time.monotonic() < help_at else self._helpers.run(work, item)

        return run

    def _map_on_threads(self, run: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(self._threads.submit(run, item))
            if len(running) >= self._window:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._helpers.close()


def _start(jobs: int | None, scheduler: str | None, device: str) -> AbstractContextManager[Executor]:
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs is {jobs}. Give 1 or more")
    if scheduler:
        require_extra("cluster", "a scheduler")
        from ulimi.runtime.cluster import connect

        return connect(scheduler)
    jobs = jobs or default_jobs()
    helpers = min(jobs, core_count()) - 1 if device == "cpu" else 0  # each would want its own copy on a GPU
    return closing(LocalExecutor(jobs, helpers))


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None, device: str = "cpu") -> Iterator[Executor]:
    """Run on `jobs` cores (default: all that a container's limits allow), or on the Dask scheduler at that address.

    BLAS has one thread throughout the block, so a generator that yields to the user calls `map_lazily` instead.
    """
    with blas.one_blas_thread(), _start(jobs, scheduler, device) as executor:
        yield executor


def map_lazily(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
) -> Iterator[Outcome]:
    """Map for a generator that the user drives, so that their loop runs with their own number of BLAS threads.

    That takes a pause between batches. A caller inside `one_blas_thread`, such as a command, is spared the pauses.
    """
    with _start(jobs, scheduler, device) as executor:
        if isinstance(executor, LocalExecutor) and not blas.limited_by_this_thread():
            yield from executor.map_in_batches(work, items)
        else:
            yield from executor.map(work, items)
