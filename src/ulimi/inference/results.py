"""What a model answers."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

Status = Literal["ok", "uncertain", "unknown", "no_speech", "error"]
_ONLY_WHEN_SET = ("shortlist", "mixed", "message", "track", "total_speech_seconds", "index", "start", "end")


@dataclass(frozen=True, kw_only=True)
class Result:
    """The language of a recording, or of one side of it."""

    path: str | None = None
    """The recording's path or name. None for samples and live calls."""
    channel: int | None = None
    """The channel, from 0. None for mono audio, and for stereo that holds one signal."""
    track: int | None = None
    """The audio track, from 0. None unless the file has several tracks."""
    status: Status
    """ok: a language is named. uncertain: no candidate reaches min_probability. unknown: the speech is probably in
    none of them. no_speech: nobody speaks. error: see message."""
    language: str | None = None
    """The language's BCP 47 code, or the model's own label. None unless the status is ok, or there is a fallback."""
    name: str | None = None
    """That language's name in English."""
    probability: float | None = None
    """The entry of `probabilities` for the language that is named."""
    speech_seconds: float = 0.0
    """How much speech the answer rests on."""
    total_speech_seconds: float | None = None
    """An estimate of all the speech, where only samples of it were heard."""
    probabilities: dict[str, float] = field(default_factory=dict)
    """Every candidate's probability, best first. With `unknown_probability` they add up to 1, if there is speech."""
    unknown_probability: float | None = None
    """The chance that the speech is in none of the candidates. None when there is no speech."""
    shortlist: list[str] = field(default_factory=list)
    """Where the status is uncertain: the two or three languages that it surely is one of, if any, best first."""
    mixed: dict[str, float] = field(default_factory=dict)
    """Each language's share of the speech, when there is more than one. Turns with no name count as unknown or
    uncertain."""
    message: str | None = None
    """The cause of an error, or a remark on the answer."""
    index: int | None = None
    """The place in its list, from 0, of a row that gives a part of a recording."""
    start: float | None = None
    """When that part starts, in seconds."""
    end: float | None = None
    """When that part ends, in seconds. None is the end of the recording."""
    channels: tuple["Result", ...] = ()
    """Every side's result, where `identify` had to choose one of several."""

    def with_notes(self, *notes: str) -> Self:
        """The same result, with these remarks after its message."""
        return replace(self, message="; ".join(filter(None, [self.message, *notes])) or None)

    def to_dict(self) -> dict[str, Any]:
        """The fields as the command line and the server write them."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "channels"}
        return {key: value for key, value in values.items() if key not in _ONLY_WHEN_SET or value not in (None, {}, [])}


@dataclass(frozen=True, kw_only=True)
class Verdict(Result):
    """A live call's result so far."""

    final: bool = False
    """Whether the verdict is settled. Route a call only on a final one."""
    changed: bool = False
    """Whether it replaces an earlier final verdict."""
    call_seconds: float = 0.0
    """The audio that had arrived when it was reached."""


@dataclass(frozen=True)
class Segment:
    """A stretch of one channel in one language."""

    start: float
    """When it starts, in seconds as a player shows them."""
    end: float
    """When it ends, in seconds."""
    language: str | None
    """The language's code or label. None unless the status is ok, or there is a fallback."""
    probability: float
    """The probability of the likeliest candidate, whether it is named or not."""
    channel: int | None
    """The channel, from 0. None unless channels hold different talkers."""
    status: Status = "ok"
    """It is ok, uncertain or unknown, as in a result. A span that the user gave may also be no_speech."""
    track: int | None = None
    """The audio track, from 0. None unless the file has several."""

    @property
    def label(self) -> str:
        """The language, or why there is none."""
        return self.language or self.status

    @property
    def name(self) -> str | None:
        """The language's name in English."""
        from ulimi.common.languages import name_of

        return name_of(self.language) if self.language else None

    @property
    def _caption(self) -> str:
        sides = {"track": self.track, "channel": self.channel}
        return self.label + "".join(f" ({name} {number})" for name, number in sides.items() if number is not None)

    def rttm(self, recording: str) -> str:
        """A line of NIST's RTTM, whose channels count from 1. Each of several tracks is a recording of its own."""
        recording += "" if self.track is None else f"-track{self.track}"
        file, label = ("_".join(text.split()) for text in (recording, self.label))
        times = f"{self.start:.2f} {self.end - self.start:.2f}"
        return f"SPEAKER {file} {(self.channel or 0) + 1} {times} <NA> <NA> {label} <NA> <NA>"

    def audacity(self) -> str:
        """A line of an Audacity label track."""
        return f"{self.start:.2f}\t{self.end:.2f}\t{self._caption}"


@dataclass(frozen=True)
class Timeline:
    """The segments of one recording of a batch."""

    path: str | None
    """The recording's path or name. None for samples."""
    segments: list[Segment]
    """It is empty where nobody speaks, and where there is an error."""
    error: str | None = None
    """Why the recording could not be read."""


def _clock(seconds: float, decimal_mark: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{decimal_mark}{milliseconds % 1000:03}"


def subtitles(segments: Iterable[Segment], form: Literal["vtt", "srt"]) -> str:
    """Return a WebVTT or SRT file with a cue for each segment, whose text is its language."""
    text, mark = (["WEBVTT\n\n"], ".") if form == "vtt" else ([], ",")
    for number, each in enumerate(sorted(segments, key=lambda segment: segment.start), 1):
        caption = html.escape(" ".join(each._caption.split()), quote=False)
        text.append(f"{number}\n{_clock(each.start, mark)} --> {_clock(each.end, mark)}\n{caption}\n\n")
    return "".join(text)
