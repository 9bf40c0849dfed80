"""A labelled stretch of a recording."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio
from ulimi.common.errors import AudioError
from ulimi.vad.detector import Method
from ulimi.vad.windows import Window, windows_of

Split = Literal["train", "dev", "test"]


@dataclass(frozen=True)
class Clip:
    path: Path
    language: str
    speaker: str | None = None
    channel: int | None = None
    """From 0. None takes every channel that has a talker."""
    start: float = 0.0
    end: float | None = None
    """Both in seconds. None is the end of the file."""
    call: str | None = None
    """What the clip was cut from, where that is not `path`."""
    source: str | None = None
    """The name of the collection that the clip comes from, where its list gives one."""
    split: Split | None = None
    """The set that the clip is in, where its corpus is divided."""

    @property
    def extent(self) -> tuple[str, int | None, float, float | None]:
        """Equal for clips of the same part of the same file."""
        return os.path.abspath(self.path), self.channel, self.start, self.end  # noqa: PTH100

    @property
    def description(self) -> str:
        """Its file and, where it is only a part of that, which part."""
        span = f" from {self.start:g} s" if self.start or self.end else ""
        channel = "" if self.channel is None else f", channel {self.channel}"
        return f"{self.path}{span}{channel}"

    @property
    def recording(self) -> str:
        return self.call or os.path.abspath(self.path)  # noqa: PTH100

    @property
    def group(self) -> tuple[str, str]:
        """Clips of one group are never on both sides of a test: a speaker's or, with no speaker, a recording's."""
        return self.language, self.speaker.casefold() if self.speaker else self.recording

    def channels(self, audio: Audio) -> list[int]:
        """The channels to decode. The other side of a call is among them, so that its cross-talk is known."""
        if self.channel is not None and self.channel >= audio.channels:
            raise AudioError(f"it has no channel {self.channel}. Channels count from 0, and it has {audio.channels}")
        distinct = distinct_channels(audio, self.start, self.end)
        return distinct if self.channel is None else sorted({*distinct, self.channel})

    def windows(self, audio: Audio, method: Method) -> Iterator[tuple[int, Window]]:
        for channel, window in windows_of(audio, self.channels(audio), method, start=self.start, end=self.end):
            if self.channel in (None, channel):
                yield channel, window


@dataclass
class Corpus:
    clips: list[Clip]
    notes: list[str] = field(default_factory=list)
    """What was passed over or merged in reading it."""

    @classmethod
    def join(cls, parts: Iterable["Corpus"]) -> "Corpus":
        clips, notes = [], []
        for part in parts:
            clips += part.clips
            notes += part.notes
        return cls(clips, list(dict.fromkeys(notes)))

    @property
    def languages(self) -> list[str]:
        return sorted({clip.language for clip in self.clips})
