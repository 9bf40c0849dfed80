"""Closing connections that do no work, so that they cannot use up the file descriptors that callers need."""

import asyncio
import contextlib
import sys
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

ACCEPT_BATCH = 16
"""How many connections one turn of the event loop accepts. They hold descriptors before anything counts them."""
_WANTED_DESCRIPTORS = 10_240  # the most that macOS gives
_MAX_IDLE_CONNECTIONS = 4096


def raise_descriptor_limit() -> int:
    """Raise the soft limit on open files towards the hard one, and return it."""
    if sys.platform == "win32":
        return _WANTED_DESCRIPTORS
    import resource

    soft, hard = (sys.maxsize if each < 0 else each for each in resource.getrlimit(resource.RLIMIT_NOFILE))
    if soft < (wanted := min(hard, _WANTED_DESCRIPTORS)):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            return wanted
    return soft


class IdleConnections:
    """The connections with no request or call under way. Each is closed after `seconds`, or sooner if it is the
    oldest of too many: they may hold a quarter of the process's `descriptors`.
    """

    def __init__(self, seconds: float, descriptors: int) -> None:
        self._seconds, self._limit = seconds, min(descriptors // 4, _MAX_IDLE_CONNECTIONS)
        self._timers: dict[asyncio.WriteTransport, asyncio.TimerHandle] = {}  # oldest first

    def add(self, transport: asyncio.WriteTransport) -> None:
        """Start a connection's clock unless it is running, so that a trickle of header bytes gains nothing."""
        if transport not in self._timers:
            self._timers[transport] = asyncio.get_running_loop().call_later(self._seconds, self._close, transport)
        if len(self._timers) > self._limit:
            self._close(next(iter(self._timers)))

    def discard(self, transport: asyncio.WriteTransport) -> None:
        if timer := self._timers.pop(transport, None):
            timer.cancel()

    def close_all(self) -> None:
        for transport in list(self._timers):
            self._close(transport)

    def _close(self, transport: asyncio.WriteTransport) -> None:
        self.discard(transport)
        transport.abort()


class TimedHttpProtocol(H11Protocol):
    """Uvicorn's HTTP/1.1, which by itself waits for ever for a request's headers or for a client to read."""

    def __init__(self, idle: IdleConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._idle = idle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._update_idle()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_idle()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._update_idle()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._update_idle()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._update_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._idle.discard(self.transport)

    def _update_idle(self) -> None:
        upgraded = self.transport.get_protocol() is not self
        answering = self.cycle is not None and not self.cycle.response_complete and not self.flow.write_paused
        if upgraded or answering:
            self._idle.discard(self.transport)
        else:
            self._idle.add(self.transport)
