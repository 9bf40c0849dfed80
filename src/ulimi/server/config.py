"""The server's settings and their defaults. Those that would leave it open to other machines are refused."""

import ipaddress
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args

from ulimi.common.errors import UsageError
from ulimi.inference.options import RecognitionOptions
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.cores import core_count, default_jobs

LogFormat = Literal["text", "json"]
CALLS_PER_CORE = 64
UPLOADS_PER_CORE = 4
CORES_PER_WORKER = 4
"""This weighs the interpreter lock, which a process's threads share, against each process's copy of the encoders."""
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
_MAX_PORT = 65535
_POSITIVE = (
    "max_streams",
    "max_upload_mb",
    "max_audio_seconds",
    "idle_seconds",
    "drain_seconds",
    "jobs",
    "workers",
    "collect_mb",
    "collect_days",
)


def ip_address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the address that `host` spells, or None for any name but localhost."""
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = ip_address_of(host)
    return address is not None and address.is_loopback


def _split_at_commas(values: str | Iterable[object]) -> list[str]:
    joined = values if isinstance(values, str) else ",".join(map(str, values))
    return [part.strip() for part in joined.split(",") if part.strip()]


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """The server's settings, each of which `ulimi serve --help` describes."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str = field(default="", repr=False)
    allow_host: Sequence[str] = ()
    audiosocket: int | None = None
    allow_peer: Sequence[str] = ()
    twilio_url: str | None = None
    twilio_token: str = field(default="", repr=False)
    webhook: str | None = field(default=None, repr=False)
    store: str | None = field(default=None, repr=False)
    collect: str | os.PathLike[str] | None = None
    collect_share: float = 0.05
    collect_mb: float = 1000.0
    collect_days: float = 30.0
    recognition: RecognitionOptions = field(default_factory=RecognitionOptions)
    stopping: StoppingRule = field(default_factory=StoppingRule)
    max_streams: int | None = None
    max_upload_mb: float = 200.0
    max_audio_seconds: float = 4 * 3600.0
    idle_seconds: float = 15.0
    drain_seconds: float = 20.0
    log_format: LogFormat = "text"
    jobs: int | None = None
    workers: int | None = 1
    """The number of processes. None is one for every `CORES_PER_WORKER` cores, as far as memory allows."""

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Build it from flat keywords, among which are the fields of `RecognitionOptions` and `StoppingRule`."""

        def take(kind: Any) -> dict[str, Any]:
            return {each.name: options.pop(each.name) for each in fields(kind) if each.name in options}

        recognition, stopping = RecognitionOptions(**take(RecognitionOptions)), StoppingRule(**take(StoppingRule))
        config = cls(recognition=recognition, stopping=stopping, **take(cls))
        if options:
            raise UsageError(f"serve has no option {min(options)!r}. See: ulimi serve --help")
        return config

    def __post_init__(self) -> None:
        self._check_values()
        self._check_exposure()

    @property
    def recognition_keywords(self) -> dict[str, Any]:
        """The recognition options that the operator gave. The model has its own defaults for the others."""
        return {name: value for name, value in vars(self.recognition).items() if value is not None}

    @property
    def loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def host_names(self) -> list[str]:
        return [name.lower() for name in _split_at_commas(self.allow_host)]

    @property
    def peer_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(peer) for peer in _split_at_commas(self.allow_peer)]

    @property
    def cores(self) -> int:
        return self.jobs or core_count()

    @property
    def processes(self) -> int:
        return self.workers or min(math.ceil(self.cores / CORES_PER_WORKER), self.jobs or default_jobs())

    @property
    def cores_per_process(self) -> int:
        return math.ceil(self.cores / self.processes)

    def _check_values(self) -> None:
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} is {value}. Give a number above 0")
        if not 0 <= self.collect_share <= 1:
            raise UsageError(f"collect_share is {self.collect_share}. Give a number from 0 to 1")
        for port in (self.port, self.audiosocket or 0):
            if not 0 <= port <= _MAX_PORT:
                raise UsageError(f"there is no port {port}. Give one from 0 to {_MAX_PORT}")
        if self.log_format not in get_args(LogFormat):
            raise UsageError(f"the log format {self.log_format!r:.40} is not known. Give text or json")
        if self.twilio_url and not re.match(r"wss?://[^/]+/", self.twilio_url):
            raise UsageError("--twilio-url is not a WebSocket address. Write it as wss://calls.example.org/v1/twilio")
        if self.webhook and not re.fullmatch(r"https?://[^/\s]+\S*", self.webhook):
            raise UsageError("--webhook is not a web address. Write it as https://app.example.org/verdicts")
        if "://" in (store := str(self.store)) and not store.startswith(REDIS_SCHEMES):
            raise UsageError("--store is neither Redis nor a file. Write it as redis://host:6379/0, or give a path")
        try:
            _ = self.peer_networks
        except ValueError as error:
            raise UsageError(f"--allow-peer: {error}. Write it as 192.0.2.7 or 192.0.2.0/24") from None

    def _check_exposure(self) -> None:
        if not self.token and (not self.loopback or self.allow_host or self.twilio_url):
            raise UsageError("other machines could reach this server. Set a token with ULIMI_TOKEN or --token")
        if not self.loopback and self.audiosocket is not None and not self.peer_networks:
            raise UsageError("AudioSocket has no authentication. Name Asterisk's address with --allow-peer")
        if self.twilio_url and not self.twilio_token:
            raise UsageError("Twilio's signature cannot be checked. Set TWILIO_AUTH_TOKEN")
