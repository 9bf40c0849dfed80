"""What a WebSocket call protocol must provide: a parser from its messages to a start, audio and a stop."""

import abc
import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ulimi.audio.raw import Encoding
from ulimi.common.errors import UsageError
from ulimi.server.api.errors import ProtocolError
from ulimi.server.api.parameters import CallParameters


@dataclass(frozen=True)
class Start:
    """The call's id, if the protocol gives one, and the format of the mono audio that follows. `rate` is in Hz."""

    call_id: str | None
    rate: int
    encoding: Encoding


@dataclass(frozen=True)
class Stop:
    """The client has no more audio."""


@dataclass(frozen=True)
class EndOfTurn:
    """The caller has stopped for now, and the call goes on."""


Event = Start | bytes | EndOfTurn | Stop


class Dialect(abc.ABC):
    """Parses one connection, and does no I/O. A subclass's docstring and `example` are shown at /docs."""

    name: ClassVar[str]
    """What logs and metrics call the protocol."""
    path: ClassVar[str]
    example: ClassVar[tuple[object, ...]]
    """What a client sends, message by message."""
    subprotocols: ClassVar[tuple[str, ...]] = ()
    token_header: ClassVar[str | None] = None
    """Where the platform sends the token, if that is not the Authorization header."""
    adds_own_parameters: ClassVar[bool] = True
    """Whether the address can hold parameters that are meant for the platform, and so are no error."""

    def __init__(self, parameters: CallParameters) -> None:
        self.parameters = parameters

    def on_open(self) -> Iterator[Event]:
        """Yield the events that need no message."""
        return iter(())

    @abc.abstractmethod
    def on_message(self, message: bytes | str) -> Iterator[Event]:
        """Yield a message's events, with one `Start` before the call's audio. A bad message raises `ProtocolError`."""

    def flush(self) -> bytes:
        """Return the audio that was held back for frames that may never come."""
        return b""

    def reply(self, body: dict[str, Any]) -> dict[str, Any] | None:
        """Return the message that carries a verdict or an error to the client, if the protocol has one."""
        return None


class MediaStream(Dialect):
    """Twilio's layout, which others copy: JSON events named start, media and stop, with the audio in base64."""

    parameters_key: ClassVar[str] = "custom_parameters"
    """The key under which the start event holds the call's parameters, which go before those of the address."""

    def __init__(self, parameters: CallParameters) -> None:
        super().__init__(parameters)
        self.start: Start | None = None
        self._track = "inbound"

    @abc.abstractmethod
    def read_start(self, start: dict[str, Any]) -> Start:
        """Read the call's id and audio format from the start event's `start` object."""

    def order_audio(self, media: dict[str, Any], audio: bytes) -> bytes:
        """Return the audio that can be used, now that this frame has come."""
        return audio

    def on_message(self, message: bytes | str) -> Iterator[Event]:
        try:
            event = self._read(json.loads(message))
        except UsageError:  # a wrong parameter, which has a message of its own
            raise
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ProtocolError(f"that is not a message of the {self.name} protocol. See /docs") from error
        if event is not None:
            yield event

    def _read(self, body: dict[str, Any]) -> Event | None:
        if body["event"] == "start":
            if self.start:
                raise ProtocolError("the stream has started already. Open a connection for each call")
            self.parameters = self.parameters.updated(body["start"].get(self.parameters_key) or {})
            self.start = self.read_start(body["start"])
            self._track = "outbound" if body["start"].get("tracks") == ["outbound"] else "inbound"
            return self.start
        if body["event"] == "media" and self.start:
            media = body["media"]
            if media.get("track", self._track).removesuffix("_track") == self._track:
                return self.order_audio(media, base64.b64decode(media["payload"], validate=True))
        return Stop() if body["event"] == "stop" else None


def text_field(values: dict[str, Any], name: str) -> str:
    """Return `values[name]`, which must be text."""
    if not isinstance(values[name], str):
        raise TypeError(name)
    return values[name]
