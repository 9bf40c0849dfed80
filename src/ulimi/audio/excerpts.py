"""Short stretches from anywhere in a long track, without decoding the rest.

An excerpt need not start on an exact sample, so FFmpeg's own seek will do, in a container that stays open.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ulimi.audio.ffmpeg import lengths
from ulimi.audio.ffmpeg.blocks import BlockBuilder
from ulimi.audio.ffmpeg.demux import DECODING_ERRORS, MediaFile, TrackFrames
from ulimi.audio.samples import as_float
from ulimi.audio.surround import Layout
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError

_TAIL_SECONDS = 10.0  # before the stated end, from where packets are read to find the true one


class SeekError(Exception):
    """The track must be read from its start, which also shows whether it is damaged."""


class Excerpts(Protocol):
    seconds: float
    """The track's true length, whatever its header says."""
    truncated: bool

    def read(self, start: float, end: float) -> Floats:
        """Return (channels, samples) from about `start` to `end` seconds, less any gap in the timestamps."""

    def close(self) -> None: ...


class ArrayExcerpts:
    truncated = False

    def __init__(self, samples: NDArray[Any], rate: int, depth: int) -> None:
        self._samples, self._rate, self._depth = samples, rate, depth
        self.seconds: float = samples.shape[1] / rate

    def read(self, start: float, end: float) -> Floats:
        return as_float(self._samples[:, round(start * self._rate) : round(end * self._rate)], self._depth)

    def close(self) -> None:
        pass


@contextmanager
def as_seek_error() -> Iterator[None]:
    try:
        yield
    except (AudioError, *DECODING_ERRORS) as error:
        raise SeekError from error


class FileExcerpts:
    """Reads excerpts of one track, in the given rate and layout. The links of chained Ogg are laid end to end."""

    def __init__(self, media: MediaFile, open_link: Callable[[int], TrackFrames], rate: int, layout: Layout) -> None:
        self._media, self._open_link, self._rate, self._layout = media, open_link, rate, layout
        self._open: dict[int, TrackFrames] = {}  # at most one link
        self.truncated = False
        with as_seek_error():
            self._starts = [0.0, *itertools.accumulate(map(self._measure, range(media.links)))]
        self.seconds = self._starts.pop()

    def close(self) -> None:
        for frames in self._open.values():
            frames.close()
        self._open.clear()

    def _frames(self, link: int) -> TrackFrames:
        if link not in self._open:
            self.close()
            self._open[link] = self._open_link(link)
        return self._open[link]

    def _measure(self, link: int) -> float:
        """Return a link's length, from its last packet. A header may state none, too little or too much."""
        frames = self._frames(link)
        try:
            frames.jump(lengths.stated_seconds(frames.container, frames.stream) - _TAIL_SECONDS)
            seconds = frames.skip_to_end()
        except DECODING_ERRORS:
            seconds = None
        if seconds is None:  # perhaps it ends before that, so every packet is read
            self.close()
            frames = self._frames(link)
            seconds = frames.skip_to_end()
        if seconds is None:
            raise SeekError
        self.truncated |= lengths.is_truncated(self._media, frames)
        return seconds

    def read(self, start: float, end: float) -> Floats:
        link = bisect.bisect_right(self._starts, start) - 1
        with as_seek_error():
            track = self._frames(link)
            frames, early = track.between(start - self._starts[link], end - self._starts[link])
            builder = BlockBuilder(self._rate, self._layout, track.codec)
            blocks = [*itertools.chain.from_iterable(map(builder.add, frames)), *builder.flush()]
            samples = np.concatenate([np.zeros((self._layout.channels, 0), np.float32), *blocks], axis=1)
            return as_float(samples[:, round(early * self._rate) : round((early + end - start) * self._rate)])
