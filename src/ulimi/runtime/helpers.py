"""Helper processes, which take work off this one's threads.

Decoding and finding speech make thousands of short calls, which the threads of one interpreter can only make in turn.
Each helper is a fresh interpreter, started in the same way on every platform. The usual pools do not fit:
`ProcessPoolExecutor` either forks, which is unsafe in a program that has threads, or runs the user's script again,
and `loky` leaves its workers running when their parent is killed.
"""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, cast

from ulimi.common.errors import UlimiError
from ulimi.runtime import cache
from ulimi.runtime.blas import ONE_THREAD

Work = Callable[[Any], Any]

_STDIN, _STDOUT = 0, 1
_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/")  # paths that mean another file in another process
_PROTOCOL = 5  # of pickle: the first that does not copy an array before it writes it
_PICKLING_ERRORS = (TypeError, AttributeError, pickle.PicklingError)


class _NotSent(Exception):
    """The work or its item exists only in this process, as an open file or a class of the user's script does."""


class _Helper:
    """One process. A request is the work (None repeats the last) and its items. A reply is outcomes or an error."""

    def __init__(self) -> None:
        inherited = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "ULIMI_CACHE": str(cache.folder())}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            env=os.environ | ONE_THREAD | inherited,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # a terminal's Ctrl-C is for the parent to act on
        )
        self._work: Work | None = None

    def map(self, work: Work, items: list[Any]) -> list[Any]:
        """Return the outcomes, or raise what the work raised."""
        try:
            request = pickle.dumps((None if work is self._work else work, items), _PROTOCOL)
        except _PICKLING_ERRORS as error:
            raise _NotSent from error
        requests, replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._work = None
        try:
            pickle.dump(request, requests)  # as bytes, so that the helper can read past a request that it cannot load
            requests.flush()
            reply: list[Any] | BaseException = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            raise UlimiError(
                f"a helper process ended with status {self._process.returncode}, perhaps for lack of memory. "
                "Run again with fewer --jobs"
            ) from error
        if isinstance(reply, BaseException):
            raise reply
        self._work = work
        return reply

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class HelperPool:
    """Does each item once, in a helper or in the calling thread. An error, or a helper's death, is the caller's."""

    def __init__(self, count: int) -> None:
        # In a bundled program, such as PyInstaller makes, `sys.executable` would start the user's program again.
        self._unstarted = 0 if getattr(sys, "frozen", False) else count
        self._closed = False
        self._lock = threading.Lock()
        self._started: list[_Helper] = []
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()

    def run(self, work: Work, item: Any) -> Any:
        """Return `work(item)`, from an idle helper if there is one. The first call starts the helpers."""
        if isinstance(item, str | os.PathLike) and str(item).startswith(_OWN_DESCRIPTORS):
            return work(item)
        with self._lock:
            for _ in range(self._unstarted):
                threading.Thread(target=self._start, args=(work,), daemon=True).start()
            self._unstarted = 0
            helper = None if self._idle.empty() else self._idle.get()
        if helper:
            try:
                with suppress(_NotSent):
                    return helper.map(work, [item])[0]
            finally:
                self._idle.put(helper)
        return work(item)

    def _start(self, work: Work) -> None:
        """Start a helper, which is given no item until it has imported what `work` needs."""
        try:
            with self._lock:
                if self._closed:
                    return
                self._started.append(helper := _Helper())
            with suppress(_NotSent):
                helper.map(work, [])
            self._idle.put(helper)
        except Exception as error:  # no item is lost, and this thread has no caller to raise it to
            if not self._closed:
                logging.getLogger("ulimi").warning("the work goes on without one of its helpers: %s", error)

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


def _pickled_error(error: BaseException) -> bytes:
    """Pickle an error with its traceback as a note. One that would not survive the journey goes as text."""
    where = f"In a helper process:\n{''.join(traceback.format_exception(error))}"
    error.add_note(where)
    with suppress(Exception):
        pickle.loads(pickled := pickle.dumps(error))
        return pickled
    return pickle.dumps(RuntimeError(where))


def _serve() -> None:
    """Answer requests until the parent has gone. This is a helper's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process of a console
    requests, replies = _detach(_STDIN, "rb"), _detach(_STDOUT, "wb")
    cache.recent.max_bytes = 0  # any helper may get any item, so each would soon hold everything
    work: Work

    def answer(request: bytes) -> None:
        nonlocal work
        try:
            try:
                new_work, items = pickle.loads(request)
            except (AttributeError, ImportError) as error:
                raise _NotSent from error
            work = new_work or work
            reply = pickle.dumps([work(item) for item in items], _PROTOCOL)
        except BaseException as error:  # the parent waits for a reply, whatever went wrong
            reply = _pickled_error(error)
        replies.write(reply)
        replies.flush()

    # This thread is the watchdog. It only reads, so it ends the process as soon as the parent's end of the pipe closes.
    worker = ThreadPoolExecutor(1)
    try:
        while True:
            worker.submit(answer, pickle.load(requests))
    finally:
        os._exit(0)
