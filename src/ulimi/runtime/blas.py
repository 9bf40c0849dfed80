"""Limits BLAS to one thread while Ulimi runs whole items side by side, and then restores the caller's setting.

BLAS threads would compete for the same cores, and would make rounding depend on how many there are. The setting is
global to the process, so overlapping calls share one limit: the first to start sets it and the last to end lifts it.
"""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from threadpoolctl import ThreadpoolController

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""The environment that gives a new process the same limit, before it starts any threads."""

_lock = threading.Lock()
_holders: list[int] = []  # the thread of each open `one_blas_thread` block
_limited: list[tuple[Any, int]] = []  # each library under the shared limit, and the caller's number of threads


@functools.lru_cache(maxsize=1)
def _find_blas(modules_imported: int) -> Any:
    """Find the loaded BLAS libraries. That takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")


def _set_threads(library: Any, threads: int) -> None:
    """Change the setting from a short-lived thread, since threadpoolctl obeys only the last setter while it lives."""
    setter = threading.Thread(target=library.set_num_threads, args=(threads,))
    setter.start()
    setter.join()


@contextmanager
def _shared_limit(libraries: list[Any]) -> Iterator[None]:
    holder = threading.get_ident()
    with _lock:
        for library in libraries:
            if (threads := library.num_threads) != 1:
                _set_threads(library, 1)
                if library.num_threads == 1:
                    _limited.append((library, threads))
        _holders.append(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            while _limited and not _holders:
                _set_threads(*_limited.pop())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. Blocks may nest and overlap, but a public generator must not yield inside one."""
    blas = _find_blas(len(sys.modules))
    with _shared_limit(blas.lib_controllers):
        # Only this thread can change a setting that is per thread, or one that it has set with threadpoolctl itself.
        still_threaded = any(library.num_threads != 1 for library in blas.lib_controllers)
        with blas.limit(limits=1) if still_threaded else nullcontext():
            yield


def limited_by_this_thread() -> bool:
    """Whether the calling thread is inside `one_blas_thread`."""
    return threading.get_ident() in _holders
