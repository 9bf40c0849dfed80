"""Ulimi's own protocol, which the web page uses."""

from collections.abc import Iterator
from typing import Any

from ulimi.server.protocols.dialect import Dialect, EndOfTurn, Event, Start, Stop


class RawSamples(Dialect):
    """Send mono samples as binary messages of any size up to 1 MB. The text `end_turn` has the caller's turn judged at
    once, and any other text ends the call. Each new verdict comes back. Without `id`, the server makes one up.
    """

    name = "websocket"
    path = "/v1/stream"
    example = ("(connect to /v1/stream?rate=8000&encoding=s16le&id=call-42)", "(binary samples)", "end_turn", "end")
    subprotocols = ("ulimi",)
    adds_own_parameters = False

    def on_open(self) -> Iterator[Event]:
        yield Start(None, self.parameters.rate, self.parameters.encoding)

    def on_message(self, message: bytes | str) -> Iterator[Event]:
        if isinstance(message, bytes):
            yield message
        else:
            yield EndOfTurn() if message.strip() == "end_turn" else Stop()

    def reply(self, body: dict[str, Any]) -> dict[str, Any]:
        return body
