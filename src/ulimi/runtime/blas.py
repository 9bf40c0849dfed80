"""Limits BLAS to one thread while Ulimi runs whole items side by side, and then restores the caller's setting.

BLAS threads would compete for the same cores, and would make rounding depend on how many there are. The setting is
global to the process, so overlapping calls share one limit: the first to start sets it and the last to end lifts it.
"""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[int] = []  # the thread of each open `one_blas_thread` block
_original_threads: dict[str, tuple[Any, int]] = {}  # by library path: its controller and the caller's setting


@functools.lru_cache(maxsize=1)
def _blas_libraries(modules_imported: int) -> list[Any]:
    """The search takes milliseconds, so it is repeated only after an import, which may have loaded another BLAS."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Safe to nest, and to enter from many threads. A public generator must not yield inside it."""
    holder = threading.get_ident()
    with _lock:
        for library in _blas_libraries(len(sys.modules)):
            _original_threads.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
        _holders.append(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                for library, threads in _original_threads.values():
                    library.set_num_threads(threads)
                _original_threads.clear()


def limited_by_this_thread() -> bool:
    """Whether the calling thread is inside `one_blas_thread`."""
    return threading.get_ident() in _holders
