"""What a model answers."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

Status = Literal["ok", "unknown", "no_speech", "error"]


@dataclass(frozen=True, kw_only=True)
class Result:
    path: str | None = None
    channel: int | None = None
    """From 0. None for mono audio, and for stereo that holds one signal."""
    status: Status
    language: str | None = None
    """None unless the status is ok, like `name` and `probability`."""
    name: str | None = None
    probability: float | None = None
    speech_seconds: float = 0.0
    probabilities: dict[str, float] = field(default_factory=dict)
    """Of every candidate, best first. Empty when there is no speech."""
    mixed: dict[str, float] = field(default_factory=dict)
    """Each language's share of the speech, when there is more than one."""
    message: str | None = None
    channels: tuple["Result", ...] = ()
    """Every side's result, where `identify` had to choose one of several."""

    def to_dict(self) -> dict[str, Any]:
        """As the command line and the server write it."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "channels"}
        return {key: value for key, value in values.items() if value or key not in ("mixed", "message")}


@dataclass(frozen=True, kw_only=True)
class Verdict(Result):
    """A live call's result so far."""

    final: bool = False
    changed: bool = False
    """Whether it replaces an earlier final verdict."""
    call_seconds: float = 0.0
    """The audio that had arrived when it was reached."""


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    """Seconds, in the recording's own time."""
    language: str | None
    """None for speech in none of the candidates."""
    probability: float
    channel: int | None

    def rttm(self, recording: str) -> str:
        """NIST's RTTM, whose channels count from 1."""
        file, label = ("_".join(text.split()) for text in (recording, self.language or "unknown"))
        times = f"{self.start:.2f} {self.end - self.start:.2f}"
        return f"SPEAKER {file} {(self.channel or 0) + 1} {times} <NA> <NA> {label} <NA> <NA>"

    def audacity(self) -> str:
        side = "" if self.channel is None else f" (channel {self.channel})"
        return f"{self.start:.2f}\t{self.end:.2f}\t{self.language or 'unknown'}{side}"
