"""Twilio Media Streams."""

import base64
import hmac
from collections.abc import Mapping
from typing import Any

from ulimi.audio.resample import PHONE_RATE
from ulimi.server.protocols.dialect import MediaStream, Start, text_field


class Twilio(MediaStream):
    """Twilio Media Streams. The id is the `callSid`, and each Parameter element gives a parameter. The inbound track
    is used, and nothing comes back. With TWILIO_AUTH_TOKEN set, Twilio's signature takes the place of the token.
    """

    name = "twilio"
    path = "/v1/twilio"
    parameters_key = "customParameters"
    example = (
        {"event": "start", "start": {"callSid": "CA7f3e", "tracks": ["inbound"], "customParameters": {"top": "3"}}},
        {"event": "media", "media": {"track": "inbound", "payload": "/////w=="}},
        {"event": "stop"},
    )

    def read_start(self, start: dict[str, Any]) -> Start:
        return Start(text_field(start, "callSid"), PHONE_RATE, "mulaw")


def is_signed(headers: Mapping[str, str], address: str, auth_token: str) -> bool:
    """Whether the handshake holds the HMAC-SHA1 of the address that Twilio dialled, with or without a final slash."""
    given = headers.get("x-twilio-signature", "").encode("latin-1")
    spellings = (address.rstrip("/") + ending for ending in ("", "/"))
    signatures = (base64.b64encode(hmac.digest(auth_token.encode(), each.encode(), "sha1")) for each in spellings)
    return any(hmac.compare_digest(given, signature) for signature in signatures)
