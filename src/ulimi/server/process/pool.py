"""Several worker processes on the same ports."""

import contextlib
import logging
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.server import metrics
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event, logging_to_stderr
from ulimi.server.process.reloading import RELOAD_SIGNALS, Reloader
from ulimi.server.process.state import SharedState
from ulimi.server.process.worker import POLL_SECONDS, Listeners, run_worker

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RESTART_SECONDS = 1.0


class WorkerPool:
    """The worker processes, as a context manager that on leaving drains them and waits for them.

    They share a private, temporary folder for their metrics, and for their verdicts if no store is named.
    """

    def __init__(self, model: Model, config: ServerConfig, listeners: Listeners, state: SharedState) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ulimi-serve-")
        self._config = replace(config, store=config.store or str(Path(self._folder.name, "verdicts.sqlite")))
        self._model, self._listeners, self._state = model, listeners, state
        self._processes: dict[int, BaseProcess] = {}
        self._pipes: dict[int, Connection] = {}

    def __enter__(self) -> Self:
        os.environ[metrics.FOLDER_VARIABLE] = self._folder.name
        return self

    def __exit__(self, *_: object) -> None:
        self._state.drain(self._config.drain_seconds)
        if self._listeners.audiosocket:
            self._listeners.audiosocket.close()
        while len(self._find_dead()) < len(self._processes) and not self._state.must_exit:
            time.sleep(POLL_SECONDS)
        for process in self._processes.values():
            process.kill()
            process.join()
        del os.environ[metrics.FOLDER_VARIABLE]
        self._folder.cleanup()

    def start(self, indexes: Sequence[int]) -> None:
        """Start these workers, and wait until they are ready or a drain begins. Raises what stopped one of them."""
        context = multiprocessing.get_context("spawn")  # a forked child would inherit threads that no longer run
        for index in indexes:
            self._pipes[index], childs_end = context.Pipe()
            arguments = (self._model, self._config, self._listeners, self._state, index, childs_end)
            with childs_end:
                process = context.Process(target=_work, args=arguments)
                process.start()
            self._processes[index] = process
        try:
            for index in indexes:
                self._wait_for_report(index)
        except BaseException:
            for index in indexes:
                self._processes[index].kill()
            raise

    def keep_running(self, reloader: Reloader) -> None:
        """Replace any worker that dies, and give the workers each new model, until a drain begins."""
        while not self._state.draining:
            for index in self._find_dead():
                log_event("worker_died", logging.ERROR, worker=index, code=self._processes[index].exitcode)
                try:
                    self.start([index])
                except UlimiError as error:  # the other workers go on, and this one is tried again
                    log_event("worker_not_started", logging.ERROR, worker=index, cause=str(error))
                    time.sleep(_RESTART_SECONDS)
            reloader.poll(self._use_model)
            time.sleep(POLL_SECONDS)

    def _use_model(self, model: Model) -> None:
        """Give each worker `model` in turn. If one cannot use it, those before it go back to the old one."""
        switched = []
        try:
            for index in self._processes:
                self._send_model(index, model)
                switched.append(index)
        except UlimiError:
            for index in switched:
                self._send_model(index, self._model)
            raise
        self._model = model

    def _send_model(self, index: int, model: Model) -> None:
        with contextlib.suppress(OSError):  # a worker that has died is replaced, with the model then in use
            self._pipes[index].send(model)
            self._wait_for_report(index)

    def _wait_for_report(self, index: int) -> None:
        while not self._pipes[index].poll(POLL_SECONDS):
            if self._state.draining:
                return
        try:
            error = self._pipes[index].recv()
        except (EOFError, ConnectionError):
            error = UlimiError("a worker ended as it opened the model, perhaps for lack of memory. Try fewer --workers")
        if error:
            raise error

    def _find_dead(self) -> list[int]:
        """Return the indexes of the workers that have ended, and stop counting their calls as open."""
        dead = [index for index, process in self._processes.items() if not process.is_alive()]
        for index in dead:
            self._state.set_open_calls(index, 0)
        return dead


def _work(
    model: Model, config: ServerConfig, listeners: Listeners, state: SharedState, index: int, pipe: Connection
) -> None:
    """Run a worker process. It reports None, or else an error, once it is ready and for each model that it is sent."""
    for number in (*STOP_SIGNALS, *RELOAD_SIGNALS):  # the supervisor acts on them, even when the whole group gets them
        signal.signal(number, signal.SIG_IGN)

    def report(outcome: UlimiError | None) -> None:
        with contextlib.suppress(OSError):  # the supervisor has gone
            pipe.send(outcome)

    def poll_for_model(use_model: Callable[[Model], None]) -> None:
        try:
            if pipe.poll():
                use_model(pipe.recv())
                report(None)
        except Exception as error:  # the old model must go on serving
            report(UlimiError(str(error) or type(error).__name__))

    with logging_to_stderr(config.log_format):
        try:
            run_worker(model, config, listeners, state, index, lambda: report(None), poll_for_model)
        except UlimiError as error:
            report(error)
