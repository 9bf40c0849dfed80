"""Helper processes, which take work off this one's threads.

Decoding and finding speech make thousands of short calls, which the threads of one interpreter can only make in turn.
Each helper is a fresh interpreter, started in the same way on every platform. The usual pools do not fit:
`multiprocessing` either forks, which is unsafe in a program that has threads, or runs the user's script again,
and `loky` is no faster and leaves its workers running when their parent is killed.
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
_STDIN, _STDOUT = 0, 1

Work = Callable[[Any], Any]


class _Helper:
    """A request is the work, or None for the same again, and a list of items. The reply is their outcomes, or []."""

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

    def request(self, work: Work, items: list[Any]) -> list[Any]:
        try:
            message = pickle.dumps((None if work is self._work else work, items))
        except (TypeError, AttributeError, pickle.PicklingError):  # such as an open file
            return []
        requests, replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        requests.write(message)
        requests.flush()
        self._work = work
        return pickle.load(replies)

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class HelperPool:
    """Whatever a helper cannot do is done in the calling thread, so that is also where errors are raised."""

    def __init__(self, count: int) -> None:
        # In a bundled program, such as PyInstaller makes, `sys.executable` would start the user's program again.
        self._unstarted = 0 if getattr(sys, "frozen", False) else count
        self._closed = False
        self._lock = threading.Lock()
        self._started: list[_Helper] = []
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()

    def run(self, work: Work, item: Any) -> Any:
        """`work(item)`, in an idle helper if there is one.

        The first call starts the processes. None is given an item until it has imported what `work` needs.
        """
        with self._lock, suppress(OSError):
            while self._unstarted and not self._closed:
                self._unstarted -= 1
                helper = _Helper()
                self._started.append(helper)
                threading.Thread(target=self._request, args=(helper, work, []), daemon=True).start()
        with suppress(queue.Empty):
            if outcomes := self._request(self._idle.get_nowait(), work, [item]):
                return outcomes[0]
        return None if self._closed else work(item)

    def _request(self, helper: _Helper, work: Work, items: list[Any]) -> list[Any]:
        outcomes = []
        with suppress(*_FAILURES):  # a helper that has died is not used again
            outcomes = helper.request(work, items)
            self._idle.put(helper)
        return outcomes

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for helper in self._started:
            helper.close()


def _detach(descriptor: int, mode: str) -> IO[bytes]:
    """Move the pipe on a standard stream to a private descriptor, and leave the null device in its place.

    Then nothing that a library prints is taken for a reply. And on Windows, a DLL that inspects standard input as
    it loads does not wait for ever behind the thread that is reading requests.
    """
    pipe = os.fdopen(os.dup(descriptor), mode)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, descriptor)
    os.close(null)
    return pipe


def _serve() -> None:
    requests, replies = _detach(_STDIN, "rb"), _detach(_STDOUT, "wb")
    cache.recent.max_bytes = 0  # any helper may get any item, so each would soon hold everything

    def reply(work: Work, items: list[Any]) -> None:
        try:
            outcomes = pickle.dumps([work(item) for item in items])
        except BaseException:  # the parent waits for a reply, whatever went wrong, and then does the item itself
            outcomes = pickle.dumps([])
        replies.write(outcomes)
        replies.flush()

    # This thread only reads, so that it ends the process at once when the parent has gone.
    worker = ThreadPoolExecutor(1)
    try:
        work, items = pickle.load(requests)
        while True:
            worker.submit(reply, work, items)
            new_work, items = pickle.load(requests)
            work = new_work or work
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
