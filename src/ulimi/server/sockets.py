"""The two WebSocket protocols: raw samples, and Twilio Media Streams."""

import asyncio
import base64
import contextlib
import json
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from ulimi.common.errors import UlimiError
from ulimi.server.calls import Call, CallRegistry, Overloaded
from ulimi.server.guard import refusal

SUBPROTOCOL = "ulimi"
_NORMAL, _NOT_THE_PROTOCOL = 1000, 1008


async def _messages(socket: WebSocket, call: Call) -> AsyncIterator[bytes | str]:
    """Until the verdict, a hang-up, or too long a wait."""
    while not call.over and call.patience > 0:
        try:
            async with asyncio.timeout(call.patience):
                message = await socket.receive()
        except TimeoutError:
            return
        if message["type"] == "websocket.disconnect":
            return
        yield message.get("bytes") or message.get("text") or b""
        await asyncio.sleep(0)  # a flood of small messages would starve other calls


async def _send(socket: WebSocket, body: dict[str, Any] | None) -> None:
    if body and socket.client_state == WebSocketState.CONNECTED:
        await asyncio.wait_for(socket.send_json(body), 5)


async def _attend(
    calls: CallRegistry, socket: WebSocket, source: str, converse: Callable[[Call], Awaitable[None]]
) -> None:
    code = _NORMAL
    try:
        with calls.place(), contextlib.suppress(WebSocketDisconnect, OSError):
            await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope.get("subprotocols", ()) else None)
            call = Call(calls, source)
            try:
                await converse(call)
            except UlimiError as error:
                code = _NOT_THE_PROTOCOL
                await _send(socket, {"status": "error", "message": str(error)} if source == "websocket" else None)
            finally:
                await call.end()
    except Overloaded as error:
        await socket.send_denial_response(refusal(503, str(error)))
        return
    with contextlib.suppress(WebSocketDisconnect, OSError, RuntimeError):  # the client may have gone first
        await socket.close(code)


async def raw_stream(calls: CallRegistry, socket: WebSocket, asked: dict[str, Any]) -> None:
    """Binary messages are samples, and any text ends the call. Each new verdict goes back as JSON."""

    async def converse(call: Call) -> None:
        call.tune(**asked)
        call.begin(str(uuid.uuid4()))
        async for message in _messages(socket, call):
            if isinstance(message, str):
                break
            async for verdict in call.hear(message):
                await _send(socket, verdict)
        await _send(socket, await call.end())

    await _attend(calls, socket, "websocket", converse)


def read_twilio(message: bytes | str, track: str) -> tuple[str, Any]:
    """An event and what it brings: the call's id and track for `start`, and mu-law for `media` on `track`."""
    try:
        body = json.loads(message)
        event = body["event"]
        if event == "start":
            if not re.fullmatch(r"[\w-]{1,64}", body["start"]["callSid"], re.ASCII):
                raise ValueError("callSid")
            caller = "outbound" if body["start"].get("tracks") == ["outbound"] else "inbound"
            return event, (body["start"]["callSid"], caller)
        if event == "media" and body["media"].get("track", track) == track:
            return event, base64.b64decode(body["media"]["payload"], validate=True)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UlimiError("that is not a Twilio Media Streams message") from error
    return "stop" if event == "stop" else "other", None


async def twilio_stream(calls: CallRegistry, socket: WebSocket) -> None:
    """Closing the socket at the verdict lets the TwiML go on to its next verb."""

    async def converse(call: Call) -> None:
        track = "inbound"
        async for message in _messages(socket, call):
            event, content = read_twilio(message, track)
            if event == "start":
                call.begin(content[0])
                call.tune(8000, "mulaw")
                track = content[1]
            elif event == "media" and call.id:
                async for _ in call.hear(content):
                    pass
            elif event == "stop":
                break

    await _attend(calls, socket, "twilio", converse)
