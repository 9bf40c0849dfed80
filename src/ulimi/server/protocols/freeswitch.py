"""Two FreeSWITCH modules that send an optional text message of metadata, and then 16-bit samples."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ulimi.server.api.errors import ProtocolError
from ulimi.server.api.parameters import CallParameters
from ulimi.server.protocols.dialect import Dialect, Event, Start

_STEREO_FRAME_BYTES = 4


def _read_metadata(text: str) -> dict[str, Any]:
    """Parse the first text message. The dialplan may put anything there, so all but a JSON object is ignored."""
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


class AudioStream(Dialect):
    """FreeSWITCH's mod_audio_stream. Give `id` and `rate` in the address, or `uuid` and `sampleRate` in metadata that
    is a JSON object. Each verdict comes back, and is raised as the event mod_audio_stream::json. Send the token with
    STREAM_EXTRA_HEADERS.
    """

    name = "freeswitch"
    path = "/v1/freeswitch"
    example: ClassVar[tuple[object, ...]] = ({"uuid": "call-42", "sampleRate": 8000}, "(binary samples)")
    id_keys: ClassVar[tuple[str, ...]] = ("id", "uuid", "callSid")
    """The keys of the metadata that can name the call, of which the first that is present does."""

    def __init__(self, parameters: CallParameters) -> None:
        super().__init__(parameters)
        self._started = self._stereo = False
        self._partial_frame = b""

    def on_message(self, message: bytes | str) -> Iterator[Event]:
        if not self._started:
            self._started = True
            yield self._read_start(_read_metadata(message) if isinstance(message, str) else {})
        if isinstance(message, bytes):  # later text is a key press or a parting note, and does not end the call
            yield self._first_channel(message) if self._stereo else message

    def reply(self, body: dict[str, Any]) -> dict[str, Any]:
        return body

    def _read_start(self, metadata: dict[str, Any]) -> Start:
        self._stereo = metadata.get("mixType") == "stereo"
        call_id = next((str(metadata[key]) for key in self.id_keys if metadata.get(key)), None)
        try:
            return Start(call_id, int(metadata.get("sampleRate", self.parameters.rate)), "s16le")
        except (ValueError, TypeError, OverflowError):
            raise ProtocolError("the metadata's sampleRate is not a number. Give it in Hz, such as 8000") from None

    def _first_channel(self, interleaved: bytes) -> bytes:
        """Return the samples of the first channel, which is the caller's."""
        data = self._partial_frame + interleaved
        whole = len(data) - len(data) % _STEREO_FRAME_BYTES
        self._partial_frame = data[whole:]
        return np.frombuffer(data[:whole], "<i2")[::2].tobytes()


class AudioFork(AudioStream):
    """jambonz's listen verb, and mod_audio_fork under it. The id is the `callSid`. Of stereo, the caller's channel is
    used. Each verdict comes back with `type` set to json. Make the token the password of `wsAuth`.
    """

    name = "jambonz"
    path = "/v1/jambonz"
    example = ({"callSid": "9fb35c28", "sampleRate": 8000, "mixType": "mono"}, "(binary samples)")
    subprotocols = ("audio.jambonz.org", "audio.drachtio.org")
    id_keys = ("callSid", "id", "uuid")  # jambonz puts the application's own metadata beside `callSid`

    def reply(self, body: dict[str, Any]) -> dict[str, Any]:
        return {"type": "json", **body}  # the module logs an error for a message with no type that it knows
