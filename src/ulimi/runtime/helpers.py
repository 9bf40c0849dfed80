"""Processes that take work off this one's threads.

Decoding and finding speech make thousands of short calls, which the threads of one interpreter can only make in turn.
`multiprocessing` would either fork, which is unsafe in a program that has threads, or run the user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, cast

from ulimi.runtime import cache

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_FAILURES = (OSError, EOFError, ValueError, pickle.PickleError)  # ValueError is a pipe that `close` has closed

Work = Callable[[Any], Any]


class _Helper:
    """A request is the work, or None for the same again, and a list of items. The answer is their outcomes, or []."""

    def __init__(self) -> None:
        inherited = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "ULIMI_CACHE": str(cache.folder())}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | ONE_THREAD | inherited,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._work: Work | None = None

    def ask(self, work: Work, items: list[Any]) -> list[Any]:
        try:
            request = pickle.dumps((None if work is self._work else work, items))
        except (TypeError, AttributeError, pickle.PicklingError):  # such as an open file
            return []
        requests, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        requests.write(request)
        requests.flush()
        self._work = work
        return pickle.load(answers)

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Helpers:
    """Whatever a helper cannot do is done in the calling thread, so that is also where errors are raised."""

    def __init__(self, count: int) -> None:
        self._unstarted, self._closed, self._lock = count, False, threading.Lock()
        self._started: list[_Helper] = []
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()

    def run(self, work: Work, item: Any) -> Any:
        """The first call starts the processes. None is given an item until it has imported what `work` needs."""
        with self._lock, suppress(OSError):
            while self._unstarted and not self._closed:
                self._unstarted -= 1
                self._started.append(helper := _Helper())
                threading.Thread(target=self._ask, args=(helper, work, []), daemon=True).start()
        with suppress(queue.Empty):
            if outcomes := self._ask(self._idle.get_nowait(), work, [item]):
                return outcomes[0]
        return None if self._closed else work(item)

    def _ask(self, helper: _Helper, work: Work, items: list[Any]) -> list[Any]:
        outcomes = []
        with suppress(*_FAILURES):  # a helper that has died is not used again
            outcomes = helper.ask(work, items)
            self._idle.put(helper)
        return outcomes

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for helper in self._started:
            helper.close()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing a library prints is taken for an answer
    cache.recent.max_bytes = 0  # any helper may get any item, so each would soon hold everything

    def answer(work: Work, items: list[Any]) -> None:
        try:
            outcomes = pickle.dumps([work(item) for item in items])
        except Exception:
            outcomes = pickle.dumps([])
        answers.write(outcomes)
        answers.flush()

    # This thread only listens, so that it ends the process at once when the parent has gone.
    worker, (work, items) = ThreadPoolExecutor(1), pickle.load(sys.stdin.buffer)
    try:
        while True:
            worker.submit(answer, work, items)
            fresh, items = pickle.load(sys.stdin.buffer)
            work = fresh or work
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
