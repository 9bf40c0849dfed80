"""Exotel's Voicebot and Stream applets."""

from typing import Any

from ulimi.server.protocols.dialect import MediaStream, Start, text_field


class Exotel(MediaStream):
    """Exotel's Voicebot and Stream applets. The id is the `call_sid`, and nothing comes back. Exotel sends the user
    name and password of the applet's address as Basic authentication, so make the token the password.
    """

    name = "exotel"
    path = "/v1/exotel"
    example = (
        {"event": "start", "start": {"call_sid": "b6cf41", "media_format": {"sample_rate": "8000"}}},
        {"event": "media", "media": {"chunk": 1, "payload": "AAAAAA=="}},
        {"event": "stop"},
    )

    def read_start(self, start: dict[str, Any]) -> Start:
        media_format = start.get("media_format") or {}
        # Linear PCM goes by several names here, "base64" among them. Only mu-law is named reliably.
        mulaw = "ulaw" in media_format.get("encoding", "").lower()
        rate = int(media_format.get("sample_rate") or self.parameters.rate)
        return Start(text_field(start, "call_sid"), rate, "mulaw" if mulaw else self.parameters.encoding)
