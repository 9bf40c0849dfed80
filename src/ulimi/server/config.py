"""The server's settings. Those that would leave it open to strangers are refused."""

import ipaddress
from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from ulimi.common.settings import Settings
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.executor import core_count

STREAMS_FOR_EACH_CORE, UPLOADS_FOR_EACH_CORE = 32, 4
KEPT_VERDICTS, KEPT_SECONDS = 10_000, 3600.0


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None


class Config(Settings):
    host: str = "127.0.0.1"
    port: int = 8000
    token: str = ""
    allow_host: tuple[str, ...] = ()
    audiosocket: int | None = None
    allow_peer: tuple[IPvAnyNetwork, ...] = ()
    twilio_url: str | None = Field(None, pattern=r"^wss?://[^/]+/")
    twilio_token: str = ""
    webhook: str | None = Field(None, pattern=r"^https?://[^/\s]+\S*$")
    languages: str | None = None
    prior: str | None = None
    closed_set: bool = False
    target: float = StoppingRule.target
    max_speech: float = StoppingRule.max_speech
    deadline: float = StoppingRule.deadline
    max_streams: int | None = None
    max_upload_mb: float = 200.0
    max_audio_seconds: float = 4 * 3600.0
    idle_seconds: float = 15.0
    jobs: int = Field(default_factory=core_count, ge=1)

    @property
    def loopback(self) -> bool:
        address = address_of(self.host)
        return address is not None and address.is_loopback

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not self.token and (not self.loopback or self.allow_host or self.twilio_url):
            raise ValueError("other machines could reach this server. Set a token with ULIMI_TOKEN or --token")
        if not self.loopback and self.audiosocket is not None and not self.allow_peer:
            raise ValueError("AudioSocket has no authentication. Name Asterisk's address with --allow-peer")
        if self.twilio_url and not self.twilio_token:
            raise ValueError("Twilio's signature cannot be checked. Set TWILIO_AUTH_TOKEN")
        return self
