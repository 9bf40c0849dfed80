"""Telnyx media streaming, whose frames can arrive out of order."""

from typing import Any

from ulimi.audio.raw import BYTES_PER_SAMPLE, Encoding
from ulimi.server.api.errors import ProtocolError
from ulimi.server.api.parameters import CallParameters
from ulimi.server.protocols.dialect import MediaStream, Start, text_field

_ENCODINGS: dict[str, Encoding] = {"PCMU": "mulaw", "PCMA": "alaw", "L16": "s16le"}
_REORDER_SECONDS = 1
_MAX_HELD_FRAMES = 200


class ReorderBuffer:
    """Puts frames numbered from 0 or 1 in order. It waits for a missing one until `max_bytes` of later ones have come.

    A frame that comes twice, or after its turn, is dropped.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._held: dict[int, bytes] = {}
        self._last_released = -1

    def add(self, number: int, audio: bytes) -> bytes:
        """Take a frame, and return the audio that is now in order."""
        if number > self._last_released:
            self._held[number] = audio
        released = []
        while self._held and (min(self._held) <= max(self._last_released, 0) + 1 or self._is_full):
            released.append(self._release_first())
        return b"".join(released)

    def flush(self) -> bytes:
        return b"".join(self._release_first() for _ in range(len(self._held)))

    @property
    def _is_full(self) -> bool:
        return len(self._held) > _MAX_HELD_FRAMES or sum(map(len, self._held.values())) > self._max_bytes

    def _release_first(self) -> bytes:
        self._last_released = min(self._held)
        return self._held.pop(self._last_released)


class Telnyx(MediaStream):
    """Telnyx media streaming, in PCMU, PCMA or L16. The id is the `call_control_id`. The inbound track is used, in the
    order of `chunk`, and nothing comes back. Give Telnyx the token as `stream_auth_token`.
    """

    name = "telnyx"
    path = "/v1/telnyx"
    example = (
        {
            "event": "start",
            "start": {"call_control_id": "v3:2EC-70", "media_format": {"encoding": "PCMU", "sample_rate": 8000}},
        },
        {"event": "media", "media": {"track": "inbound", "chunk": "1", "payload": "/////w=="}},
        {"event": "stop"},
    )
    token_header = "x-telnyx-streaming-auth-token"

    def __init__(self, parameters: CallParameters) -> None:
        super().__init__(parameters)
        self._frames = ReorderBuffer(0)

    def read_start(self, start: dict[str, Any]) -> Start:
        codec, rate = start["media_format"]["encoding"], int(start["media_format"]["sample_rate"])
        if (encoding := _ENCODINGS.get(codec.upper())) is None:
            raise ProtocolError(f"the codec {codec!r:.20} cannot be read. Set stream_codec to PCMU or PCMA")
        self._frames = ReorderBuffer(_REORDER_SECONDS * rate * BYTES_PER_SAMPLE[encoding])
        return Start(text_field(start, "call_control_id"), rate, encoding)

    def order_audio(self, media: dict[str, Any], audio: bytes) -> bytes:
        return self._frames.add(int(media["chunk"]), audio)

    def flush(self) -> bytes:
        return self._frames.flush()
