"""A labelled stretch of a recording."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio, open_tracks
from ulimi.common.errors import AudioError
from ulimi.corpus.origins import Origin
from ulimi.vad.detector import Method
from ulimi.vad.windows import Window, windows_of

Split = Literal["train", "dev", "test", "reserved"]
"""A reserved clip is in no set, but its speaker is in the dev or test set, so it must not be trained on."""

_PATH_PARTS_SHOWN = 3  # language, speaker and file


@dataclass(frozen=True)
class HeldAudio:
    """A recording that was given in memory."""

    digest: str
    """The hash of its bytes or samples."""
    cell: Mapping[str, Any] = field(compare=False, repr=False)
    """The audio, in the form that an audio column of `datasets` has."""


@dataclass(frozen=True)
class Clip:
    """A stretch of one recording, with its label."""

    path: Path
    """A file, or a row of a Parquet shard such as `train.parquet#12`. With `held` audio it is only a name."""
    language: str
    speaker: str | None = None
    channel: int | None = None
    """Channels count from 0. None takes every channel that has a talker."""
    start: float = 0.0
    end: float | None = None
    """The start and the end are in seconds. An end of None is the end of the file."""
    call: str | None = None
    """What the clip was cut from, where that is not `path`."""
    source: str | None = None
    """The name of the collection that the clip comes from, where its list gives one."""
    split: Split | None = None
    """The set that the clip is in, where its corpus is divided."""
    track: int | None = None
    """Tracks count from 0. None is the file's default audio track."""
    held: HeldAudio | None = None
    origin: Origin | None = field(default=None, compare=False, repr=False)
    """The row that it was read from. None for a file in a folder."""

    @contextmanager
    def open(self) -> Iterator[Audio]:
        """Open the whole recording that the clip lies in."""
        source = self.held.cell if self.held else self.path
        with open_tracks(source, track="default" if self.track is None else self.track) as [audio]:
            yield audio

    def with_absolute_path(self) -> "Clip":
        """The same clip with a path that a cluster's workers can open from their own folders."""
        return self if self.held else replace(self, path=self.path.absolute())

    @property
    def extent(self) -> tuple[str, int | None, int | None, float, float | None]:
        """A key that is equal for clips of the same part of the same file."""
        return os.path.abspath(self.path), self.track, self.channel, self.start, self.end  # noqa: PTH100

    @property
    def description(self) -> str:
        """Its file and, where it is only a part of that, which part."""
        span = f" from {self.start:g} s" if self.start or self.end else ""
        channel = "" if self.channel is None else f", channel {self.channel}"
        track = "" if self.track is None else f", track {self.track}"
        return f"{self.path}{span}{track}{channel}"

    @property
    def short_description(self) -> str:
        """`description` for a page that may be shared, which need not say where things are on this machine."""
        return self.description.replace(str(self.path), "/".join(self.path.parts[-_PATH_PARTS_SHOWN:]), 1)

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
    """Labelled clips, with notes on how they were read."""

    clips: list[Clip]
    notes: list[str] = field(default_factory=list)
    """Each note says what was passed over or merged in reading the corpus."""
    unlabelled: list[Clip] = field(default_factory=list)
    """The clips whose label names no language. Each has that word as its `language`: `other`, `no speech`, `?`."""
    confirmed: frozenset[str] = frozenset()
    """The labels that a label map gave, which are therefore not queried as misspellings."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The new labels that a label map gave, by the old ones."""
    paths: tuple[Path, ...] = ()
    """The files and folders that it was read from."""

    @classmethod
    def join(cls, parts: Iterable["Corpus"]) -> "Corpus":
        """One corpus of the clips and notes of several that have just been read."""
        clips, notes = [], []
        for part in parts:
            clips += part.clips
            notes += part.notes
        return cls(clips, list(dict.fromkeys(notes)))

    @property
    def languages(self) -> list[str]:
        return sorted({clip.language for clip in self.clips})
