"""A line on standard error for each call and request, as text or JSON. No line holds audio, a query or a header."""

import contextlib
import json
import logging
import os
import queue
import re
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ulimi.server.config import LogFormat

logger = logging.getLogger("ulimi.server")
_STANDARD_ERROR = 2
_MAX_QUEUED_LINES = 10_000
_FLUSH_SECONDS = 0.5
_PLAIN_VALUE = re.compile(r"[\w./:@+-]{1,200}", re.ASCII)
_POLLED_PATHS = ("/healthz", "/readyz", "/metrics")
_REQUEST_ID = "x-request-id"
_VERDICT_FIELDS = ("status", "language", "probability", "speech_seconds", "call_seconds", "model")


def log_event(event: str, level: int = logging.INFO, **fields: Any) -> None:
    """Log one line, without the fields that are None."""
    logger.log(level, event, extra={"fields": {name: value for name, value in fields.items() if value is not None}})


def verdict_fields(body: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a result's JSON that is worth logging."""
    return {name: body[name] for name in _VERDICT_FIELDS if name in body}


class _LineFormatter(logging.Formatter):
    def __init__(self, log_format: LogFormat) -> None:
        super().__init__()
        self._log_format = log_format

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": when, "level": record.levelname.lower(), "event": record.getMessage().strip()}
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._log_format == "json":
            return json.dumps(head | fields)
        return " ".join([*head.values(), *(f"{name}={self._quoted(value)}" for name, value in fields.items())])

    @staticmethod
    def _quoted(value: object) -> str:
        """Quote any value but a plain one, so that a client's text cannot start a line or a field of its own."""
        return str(value) if _PLAIN_VALUE.fullmatch(str(value)) else json.dumps(value)


class _BackgroundHandler(logging.Handler):
    """Writes from a thread, and drops lines when too many wait: a stalled log collector must not stall calls."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()  # safe in a signal handler
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() < _MAX_QUEUED_LINES:
            self._lines.put(self.format(record))

    def close(self) -> None:
        self._lines.put(None)
        self._writer.join(_FLUSH_SECONDS)
        super().close()

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            with contextlib.suppress(OSError):
                os.write(_STANDARD_ERROR, f"{line}\n".encode(errors="backslashreplace"))


@contextlib.contextmanager
def logging_to_stderr(log_format: LogFormat) -> Iterator[None]:
    """Write the server's events, and the warnings of the libraries under it."""
    handler = _BackgroundHandler()
    handler.setFormatter(_LineFormatter(log_format))
    loggers = [logger, logging.getLogger("uvicorn.error"), logging.getLogger("asyncio")]
    logger.setLevel(logging.INFO)
    for each in loggers:
        each.addHandler(handler)
    try:
        yield
    finally:
        for each in loggers:
            each.removeHandler(handler)
        handler.close()


class RequestLog:
    """ASGI middleware: logs each HTTP request and refused WebSocket, with what a route put in `request.state.log`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] in _POLLED_PATHS:
            await self._app(scope, receive, send)
            return
        started, given_id = time.monotonic(), Headers(scope=scope).get(_REQUEST_ID, "")
        request_id = given_id if _PLAIN_VALUE.fullmatch(given_id) else uuid.uuid4().hex
        outcome: dict[str, Any] = {}
        scope.setdefault("state", {})["log"] = outcome

        async def send_and_log(message: Message) -> None:
            if message["type"].endswith("http.response.start"):
                MutableHeaders(scope=message)[_REQUEST_ID] = request_id
                log_event(
                    "request",
                    id=request_id,
                    client=(scope.get("client") or [None])[0],
                    method=scope.get("method", "GET"),
                    path=scope["path"][:200],
                    code=message["status"],
                    **outcome,
                    seconds=round(time.monotonic() - started, 3),
                )
            await send(message)

        await self._app(scope, receive, send_and_log)
