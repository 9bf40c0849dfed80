"""The server as a whole: its ports, its signals, and its worker processes where there are several."""

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.server import metrics
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event, logging_to_stderr
from ulimi.server.state import SharedState
from ulimi.server.worker import POLL_SECONDS, Listeners, run_worker

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve(model: Model, config: ServerConfig) -> None:
    """Serve until a signal, and then drain."""
    candidates = model.recognizer(**vars(config.recognition)).labels  # a wrong option fails before a port opens
    state = SharedState(config.processes)
    with contextlib.ExitStack() as stack:
        stack.enter_context(logging_to_stderr(config.log_format))
        web = stack.enter_context(_listen(config.host, config.port))
        wanted = config.audiosocket
        listeners = Listeners(web, None if wanted is None else stack.enter_context(_listen(config.host, wanted)))

        def on_ready() -> None:
            stack.enter_context(_draining_on_signals(state, config.drain_seconds))
            _announce(config, listeners, len(candidates))

        if config.processes == 1:
            run_worker(model, config, listeners, state, 0, on_ready)
        else:
            _supervise(model, config, listeners, state, on_ready)
        log_event("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UlimiError(f"cannot listen on {host}, port {port}: {error.strerror}. Choose another") from error


def _announce(config: ServerConfig, listeners: Listeners, languages: int) -> None:
    host = f"[{config.host}]" if ":" in config.host else config.host
    address = f"http://{host}:{listeners.web.getsockname()[1]}"
    audiosocket = listeners.audiosocket.getsockname()[1] if listeners.audiosocket else None
    if config.log_format == "json":
        log_event("ready", languages=languages, address=address, audiosocket=audiosocket, workers=config.processes)
    else:
        also = f", and AudioSocket on port {audiosocket}" if audiosocket else ""
        print(f"Serving {languages} language{'s' * (languages != 1)} at {address}{also}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _draining_on_signals(state: SharedState, seconds: float) -> Iterator[None]:
    """SIGTERM or Ctrl-C starts the drain. Ctrl-C during it ends the open calls at once, with their verdicts so far."""

    def on_signal(number: int, _: FrameType | None) -> None:
        allowed = 0 if state.draining and number == signal.SIGINT else seconds
        state.drain(allowed)
        log_event("draining", open_calls=state.open_calls, seconds=allowed)

    handled = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, on_signal) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _WorkerProcess:
    def __init__(self, model: Model, config: ServerConfig, listeners: Listeners, state: SharedState, index: int):
        context = multiprocessing.get_context("spawn")  # a forked child would inherit threads that no longer run
        self._report, childs_end = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(model, config, listeners, state, index, childs_end))
        with childs_end:
            self.process.start()

    def wait_until_ready(self) -> None:
        """Raises what stopped the worker from starting."""
        try:
            error = self._report.recv()
        except EOFError:
            error = UlimiError("a worker ended as it started, perhaps for lack of memory. Try fewer --workers")
        if error:
            raise error


def _work(
    model: Model, config: ServerConfig, listeners: Listeners, state: SharedState, index: int, report: Connection
) -> None:
    """A worker process's main function. Signals are the supervisor's to act on, even when the whole group gets them."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with logging_to_stderr(config.log_format), contextlib.suppress(BrokenPipeError):
        try:
            run_worker(model, config, listeners, state, index, lambda: report.send(None))
        except UlimiError as error:
            report.send(error)


@contextlib.contextmanager
def _shared_folder() -> Iterator[Path]:
    """A private, temporary folder for the workers' metrics, and for their verdicts if no store is named."""
    with tempfile.TemporaryDirectory(prefix="ulimi-serve-") as folder:
        os.environ[metrics.FOLDER_VARIABLE] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ[metrics.FOLDER_VARIABLE]


def _supervise(
    model: Model, config: ServerConfig, listeners: Listeners, state: SharedState, on_ready: Callable[[], None]
) -> None:
    """Start the workers, and replace any that dies, until the drain."""
    with _shared_folder() as folder:
        config = replace(config, store=config.store or str(folder / "verdicts.sqlite"))
        workers: list[_WorkerProcess] = []
        try:
            # The first one alone downloads the encoders and makes the store, and the others find them there.
            workers.append(_WorkerProcess(model, config, listeners, state, 0))
            workers[0].wait_until_ready()
            workers.extend(_WorkerProcess(model, config, listeners, state, n) for n in range(1, config.processes))
            for worker in workers[1:]:
                worker.wait_until_ready()
        except BaseException:
            for worker in workers:
                worker.process.kill()
            raise
        on_ready()
        try:
            while not state.draining:
                time.sleep(POLL_SECONDS)
                for index in _dead_workers(workers, state):
                    log_event("worker_died", logging.ERROR, worker=index, code=workers[index].process.exitcode)
                    workers[index] = _WorkerProcess(model, config, listeners, state, index)
                    workers[index].wait_until_ready()
        finally:
            state.drain(config.drain_seconds)
            if listeners.audiosocket:
                listeners.audiosocket.close()
            while len(_dead_workers(workers, state)) < len(workers):
                time.sleep(POLL_SECONDS)


def _dead_workers(workers: list[_WorkerProcess], state: SharedState) -> list[int]:
    """Their indexes. Their calls no longer count as open."""
    dead = [index for index, worker in enumerate(workers) if not worker.process.is_alive()]
    for index in dead:
        state.set_open_calls(index, 0)
    return dead
