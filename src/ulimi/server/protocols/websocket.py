"""The one reader under every WebSocket dialect."""

import asyncio
import contextlib
import uuid
from collections.abc import Iterable
from typing import Any

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from ulimi.common.errors import UlimiError
from ulimi.server.api.errors import UnavailableError, error_body, error_response
from ulimi.server.api.parameters import CallParameters
from ulimi.server.calls.call import Call
from ulimi.server.logs import log_event
from ulimi.server.protocols.dialect import Dialect, EndOfTurn, Event, Start, Stop
from ulimi.server.service import Service

_SEND_SECONDS = 2.0
_MAX_REASON_BYTES = 123  # of a close frame
_CLIENT_GONE = (WebSocketDisconnect, OSError, RuntimeError)


async def serve_call(service: Service, kind: type[Dialect], socket: WebSocket) -> None:
    """Serve one connection. Closing it at the verdict lets the platform go on to its next step."""
    try:
        with service.call_slot():
            offered = socket.scope.get("subprotocols", ())
            with contextlib.suppress(*_CLIENT_GONE):
                await socket.accept(next((each for each in offered if each in kind.subprotocols), None))
            error = await _Reader(service, kind, socket).run()
    except UnavailableError as refusal:
        await socket.send_denial_response(error_response(503, str(refusal)))
        return
    with contextlib.suppress(*_CLIENT_GONE):
        await socket.close(*_close_frame(error))


def _close_frame(error: UlimiError | None) -> tuple[int, str]:
    if error is None:
        return status.WS_1000_NORMAL_CLOSURE, ""
    code = status.WS_1013_TRY_AGAIN_LATER if isinstance(error, UnavailableError) else status.WS_1008_POLICY_VIOLATION
    return code, str(error).encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")


class _Reader:
    def __init__(self, service: Service, kind: type[Dialect], socket: WebSocket) -> None:
        self._service, self._kind, self._socket = service, kind, socket
        self._dialect = kind(CallParameters())  # until the parameters have been read

    async def run(self) -> UlimiError | None:
        """Take the call to its final verdict. Returns the error that ended it, which the client has been sent."""
        try:
            given = self._socket.query_params.multi_items()
            parameters = CallParameters.parse(given, ignore_unknown=self._kind.adds_own_parameters)
        except UlimiError as error:
            log_event("call", protocol=self._kind.name, ended="error", error=str(error))
            await self._send(error_body(str(error)))
            return error
        self._dialect = self._kind(parameters)
        with contextlib.closing(Call(self._service, self._kind.name, parameters, self._send)) as call:
            try:
                await self._read_messages(call)
            except UlimiError as error:
                await self._send(error_body(str(error)))
                await call.end(str(error))
                return error
            await call.end()
        return None

    async def _read_messages(self, call: Call) -> None:
        async def flush() -> None:
            await call.feed(self._dialect.flush())

        going_on = await self._apply(call, self._dialect.on_open())
        while going_on:
            message = await call.receive(self._socket.receive, flush)
            if message is None or message["type"] == "websocket.disconnect":
                break
            content = message["text"] if message.get("text") is not None else message["bytes"]
            going_on = await self._apply(call, self._dialect.on_message(content))
        await flush()

    async def _apply(self, call: Call, events: Iterable[Event]) -> bool:
        """Pass the events to the call, and return whether it goes on."""
        for event in events:
            if isinstance(event, Stop):
                return False
            if isinstance(event, Start):
                call.set_parameters(self._dialect.parameters)
                await call.set_format(event.rate, event.encoding)  # first, so that a refused call uses up no id
                await call.begin(self._dialect.parameters.id or event.call_id or str(uuid.uuid4()))
            elif isinstance(event, EndOfTurn):
                await call.end_turn()
            else:
                await call.feed(event)
        return True

    async def _send(self, body: dict[str, Any]) -> None:
        """Send a verdict or an error, if the protocol can. A client that has gone, or does not read, is no failure."""
        if message := self._dialect.reply(body):
            with contextlib.suppress(*_CLIENT_GONE):
                await asyncio.wait_for(self._socket.send_json(message), _SEND_SECONDS)
