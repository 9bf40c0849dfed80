"""The executor on a Dask cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import distributed

import ulimi
from ulimi.common.errors import UlimiError
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.cache import digest

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
_POLL_SECONDS = 1.0
_TASKS_AHEAD = 16  # for each thread: pinned items load the workers unevenly, so each needs a long queue
_ATTEMPTS = 3  # an item that has outlived this many workers is what kills them


class _Opaque:
    """Hides a value from Dask, which would search tuples and dataclasses for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task(NamedTuple):
    item: Any
    worker: str | None
    future: "distributed.Future[Any]"


def _identity(value: _Opaque) -> _Opaque:
    return value


def _run(work: _Opaque, item: _Opaque) -> Any:
    with one_blas_thread():  # as on this machine's cores, so that the rounding is the same
        return work.value(item.value)


class Cluster:
    """Pins each item to one worker, since Dask's own work stealing cannot see the cache on that worker's disk."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], home: Callable[[Item], str] | None = None
    ) -> Iterator[Outcome]:
        workers = self._workers()
        # A task's result, not scattered data: it goes to each worker once, and Dask can make it again after a loss.
        shared = self._client.submit(_identity, _Opaque(work), key=f"ulimi-{uuid.uuid4().hex}")
        running: deque[_Task] = deque()

        def submit(item: Item) -> _Task:
            # Rendezvous hashing: when a worker leaves, only its own items move.
            worker = max(workers, key=lambda address: digest(address, home(item))) if home else None
            future = self._client.submit(_run, shared, _Opaque(item), key=f"ulimi-{uuid.uuid4().hex}", workers=worker)
            return _Task(item, worker, future)

        def finish_oldest() -> Outcome:
            nonlocal workers, running
            attempts = 0
            while True:
                try:
                    outcome: Outcome = running[0].future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    pass
                except distributed.KilledWorker as error:
                    raise UlimiError(f"a task keeps killing workers. Give them more memory ({error})") from error
                else:
                    running.popleft()
                    return outcome
                workers = self._workers()
                alive = {None, *workers}
                attempts += running[0].worker not in alive
                if attempts > _ATTEMPTS:
                    raise UlimiError("a task keeps killing workers. Give them more memory")
                running = deque(task if task.worker in alive else submit(task.item) for task in running)

        for item in items:
            running.append(submit(item))
            if len(running) >= _TASKS_AHEAD * sum(workers.values()):
                yield finish_oldest()
        while running:
            yield finish_oldest()

    def _workers(self) -> dict[str, int]:
        """Wait for a worker, and return each live one's number of threads by its address."""
        try:
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise UlimiError("the scheduler has no workers. Start some with: dask worker ADDRESS") from error
        return dict(self._client.nthreads()) or self._workers()


def _check_installed(client: distributed.Client) -> None:
    """Refuse a cluster that lacks this version. On the scheduler, that would show only as a lost connection."""
    found: Any = client.get_versions(packages=["ulimi"])
    for name, about in {"the scheduler": found["scheduler"], **found["workers"]}.items():
        if about["packages"]["ulimi"] != ulimi.__version__:
            raise UlimiError(f"{name} does not have Ulimi {ulimi.__version__}. Install that version there")


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UlimiError(f"no Dask scheduler answers at {address}. Start one with: dask scheduler") from error
    with client:
        _check_installed(client)
        try:
            yield Cluster(client)
        except (CancelledError, distributed.comm.core.CommClosedError, distributed.client.ClosedClientError) as error:
            raise UlimiError(f"the scheduler at {address} has gone. Start it, and run again to resume") from error
