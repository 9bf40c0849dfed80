"""One server process, from warming up the model to the end of the drain."""

import asyncio
import functools
import logging
import multiprocessing
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import uvicorn

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.runtime.blas import one_blas_thread
from ulimi.server.api.app import create_app
from ulimi.server.api.uploads import Uploads
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event
from ulimi.server.process.connections import ACCEPT_BATCH, TimedHttpProtocol
from ulimi.server.process.state import SharedState
from ulimi.server.protocols import audiosocket
from ulimi.server.service import Service

POLL_SECONDS = 0.1
_TICKS_TO_CLOSE_AUDIOSOCKET = 3
"""A tick is 0.1 s. The supervisor closes its copy of the socket first, or it would queue calls that nobody takes."""
_BACKLOG = 4096
_MAX_MESSAGE_BYTES = 1 << 20
_LAST_RESPONSES_SECONDS = 1


@dataclass(frozen=True)
class Listeners:
    """The listening sockets, which every worker shares."""

    web: socket.socket
    audiosocket: socket.socket | None


class _Server(uvicorn.Server):
    """Uvicorn with the AudioSocket port beside it. It runs until the drain is over."""

    def __init__(self, service: Service, listeners: Listeners) -> None:
        self._service, self._listeners, self._uploads = service, listeners, Uploads(service)
        self._audiosocket: asyncio.Server | None = None
        self._draining_ticks = 0
        self.listening: Future[None] = Future()
        settings = uvicorn.Config(
            create_app(service, self._uploads),
            http=functools.partial(TimedHttpProtocol, service.idle),  # type: ignore[arg-type]
            loop="asyncio",  # uvloop, which is the default where it is installed, raises at a write after a reset
            lifespan="off",
            backlog=ACCEPT_BATCH,
            workers=service.config.processes,
            log_config=None,
            log_level="error",
            access_log=False,
            ws_max_size=_MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # compression would let a small message fill memory
            timeout_graceful_shutdown=_LAST_RESPONSES_SECONDS,
        )
        super().__init__(settings)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await self._service.start()
            await super().serve([self._listeners.web])
        except Exception as error:
            if self.listening.done():
                raise
            self.listening.set_exception(error)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._listeners.audiosocket:
            answer = functools.partial(audiosocket.serve_call, self._service)
            self._audiosocket = await asyncio.start_server(
                answer, sock=self._listeners.audiosocket, backlog=ACCEPT_BATCH
            )
        # asyncio takes one number for both its batch and the kernel's queue, which must be long.
        for listener in filter(None, (self._listeners.web, self._listeners.audiosocket)):
            listener.listen(_BACKLOG)
        self.listening.set_result(None)

    async def on_tick(self, counter: int) -> bool:
        """Return whether to stop. HTTP stays up through the drain, for /readyz and for fetching verdicts."""
        await super().on_tick(counter)
        if not self._service.state.draining:
            return False
        self._draining_ticks += 1
        if self._draining_ticks == _TICKS_TO_CLOSE_AUDIOSOCKET and self._audiosocket:
            self._audiosocket.close()  # a refused connection sends Asterisk, or a balancer, on to the next server
        closed = self._draining_ticks > _TICKS_TO_CLOSE_AUDIOSOCKET
        return closed and self._service.state.drained and not self._uploads.active

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        self._uploads.close()
        await self._service.close()


def run_worker(
    model: Model,
    config: ServerConfig,
    listeners: Listeners,
    state: SharedState,
    index: int,
    on_ready: Callable[[], None],
    poll_for_model: Callable[[Callable[[Model], None]], None],
) -> None:
    """Serve until `state` has drained. The event loop has its own thread, so probes are answered during warm-up.

    `poll_for_model` is called often, with the function that puts a new model to use.
    """
    service = Service(model, config, state, index)
    if state.started:  # the other workers are taking calls, which this one would refuse while it warms up
        service.use_model(model)
    server = _Server(service, listeners)
    loop_thread = threading.Thread(target=server.run, name="server", daemon=True)
    loop_thread.start()
    server.listening.result()
    try:
        service.use_model(model)
    except BaseException:
        state.drain(0)
        loop_thread.join()
        raise
    with one_blas_thread():
        on_ready()
        _wait_for_drain(loop_thread, config, state, lambda: poll_for_model(service.use_model))


def _wait_for_drain(
    loop_thread: threading.Thread, config: ServerConfig, state: SharedState, poll: Callable[[], None]
) -> None:
    """End the process if the drain overruns, since a thread that is deep in a model cannot be stopped."""
    supervisor = multiprocessing.parent_process()
    while loop_thread.is_alive():
        loop_thread.join(POLL_SECONDS)
        if not state.draining:
            poll()
        if supervisor and not supervisor.is_alive():
            state.drain(config.drain_seconds)
        if state.must_exit:
            log_event("drain_overran", logging.ERROR, open_calls=state.open_calls)
            logging.shutdown()
            os._exit(1)
    if not state.draining:
        raise UlimiError("the server stopped by itself. See the log above")
