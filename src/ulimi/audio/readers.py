"""The two sources of blocks behind `Audio`: an array, and one track of a file."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ulimi.audio.excerpts import ArrayExcerpts, Excerpts, FileExcerpts, SeekError, as_seek_error
from ulimi.audio.ffmpeg import lengths
from ulimi.audio.ffmpeg.blocks import BlockBuilder
from ulimi.audio.ffmpeg.containers import choose_tracks, default_track, demuxer_name
from ulimi.audio.ffmpeg.demux import DECODING_ERRORS, MediaFile, TrackFrames
from ulimi.audio.ffmpeg.timestamps import BROADCAST_DEMUXERS
from ulimi.audio.samples import as_float, bit_depth, block_samples
from ulimi.audio.surround import Layout
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError

PlacedBlocks = Generator[tuple[int, Floats], None, None]
"""Blocks of shape (channels, samples), each after the number of its first sample."""

_SHORTENED_GAP_SECONDS = 1.0


class Reader(Protocol):
    rate: int
    layout: Layout
    codec: str
    track: int
    track_count: int
    truncated: bool

    def read(self, first: int) -> PlacedBlocks:
        """Yield blocks from sample `first` or before, to the end."""

    def is_longer_than(self, seconds: float) -> bool:
        """Return whether the track is known, without decoding, to last longer than `seconds`."""

    def is_short(self, seconds: float) -> bool:
        """Return whether the track says that it lasts at most `seconds`."""

    def excerpts(self) -> Excerpts:
        """Open the track for seeking, or raise `SeekError`."""


class ArrayReader:
    """Reads (samples,), (samples, channels) or (channels, samples)."""

    track, track_count, truncated = 0, 1, False

    def __init__(self, samples: NDArray[Any], rate: int) -> None:
        if samples.ndim not in (1, 2) or not samples.size:
            raise AudioError(f"the samples have shape {samples.shape}. Give (samples,) or (samples, channels)")
        samples = np.atleast_2d(samples)
        self._samples = samples if samples.shape[0] <= samples.shape[1] else samples.T
        self._depth = bit_depth(samples)
        self.rate, self.layout, self.codec = int(rate), Layout(len(self._samples)), str(samples.dtype)

    def read(self, first: int) -> PlacedBlocks:
        size = block_samples(self.rate, self.layout.channels)
        for position in range(first, self._samples.shape[1], size):
            yield position, as_float(self._samples[:, position : position + size], self._depth)

    def is_longer_than(self, seconds: float) -> bool:
        return bool(self._samples.shape[1] > seconds * self.rate)

    def is_short(self, seconds: float) -> bool:
        return not self.is_longer_than(seconds)

    def excerpts(self) -> Excerpts:
        return ArrayExcerpts(self._samples, self.rate, self._depth)


class FileReader:
    """Reads one track, in the rate and layout of its first frame."""

    def __init__(self, media: MediaFile, track: int | str, *, fill_gaps: bool) -> None:
        """Open the track with the number `track`, or the "default" one."""
        self._media, self._fill_gaps = media, fill_gaps
        container = media.open()
        self.track_count = len(container.streams.audio)
        [self.track] = choose_tracks(track, self.track_count, default_track(container.streams.audio))
        try:
            frames = TrackFrames(container, self.track, media.opening)
            if frames.first is None:
                raise AudioError("it holds no samples")
        except (AudioError, *DECODING_ERRORS) as error:
            problem = str(error) if isinstance(error, AudioError) else "it is damaged from the start. Export it again"
            if self.track_count > 1:
                problem = f"audio track {self.track} of {self.track_count}: {problem}. For another, give --track N"
            raise AudioError(problem) from error
        self.rate, self.codec = frames.first.sample_rate, frames.codec
        self.layout = Layout.of(frames.first.layout, self.codec)
        self.truncated = False
        self._demuxer = demuxer_name(container)
        self._stated_seconds = lengths.stated_seconds(container, frames.stream)
        self._unread: TrackFrames | None = frames  # saves opening the file again for the first read

    def close(self) -> None:
        if self._unread:
            self._unread.close()

    def is_longer_than(self, seconds: float) -> bool:
        if self._stated_seconds <= seconds:
            return False
        with closing(self._open(0)) as frames:
            return lengths.is_longer_than(frames.container, frames.stream, seconds)

    def is_short(self, seconds: float) -> bool:
        return 0 < self._stated_seconds <= seconds and self._media.links == 1

    def excerpts(self) -> Excerpts:
        with as_seek_error():
            if not self._timestamps_are_unique():
                raise SeekError
        return FileExcerpts(self._media, self._open, self.rate, self.layout)

    def read(self, first: int) -> PlacedBlocks:
        # Where each link starts is learnt by decoding, and only holds for reads that fill gaps.
        starts = self._media.index.link_starts.setdefault(self.track, {0: 0}) if self._fill_gaps else {0: 0}
        first_link = max(link for link, start in starts.copy().items() if start <= first)
        position = starts[first_link]
        try:
            for link in range(first_link, self._media.links):
                start = starts[link] = position
                end_is_known = link + 1 in starts or link + 1 == self._media.links
                frames = self._open_at(link, (first - start) / self.rate if end_is_known else 0.0)
                if frames is None:
                    continue
                with closing(frames):
                    position = start + round(frames.clock.seconds * self.rate)
                    for block in self._blocks(frames):
                        yield position, block
                        position += block.shape[1]
                    self.truncated |= lengths.is_truncated(self._media, frames)
                position = starts.get(link + 1, position)
        except DECODING_ERRORS as error:
            raise AudioError(f"it is damaged after {position / self.rate:.1f} s. Export it again") from error

    def _blocks(self, frames: TrackFrames) -> Iterator[Floats]:
        builder = BlockBuilder(self.rate, self.layout, frames.codec)
        for frame in frames:
            if gap := frames.clock.advance(frame):
                yield from builder.add_silence(gap if self._fill_gaps else min(gap, _SHORTENED_GAP_SECONDS))
            yield from builder.add(frame)
        yield from builder.flush()

    def _open(self, link: int) -> TrackFrames:
        if link == 0 and self._unread:
            frames, self._unread = self._unread, None
            return frames
        container = self._media.open(link)
        choose_tracks("default", len(container.streams.audio))
        return TrackFrames(container, self.track, self._media.opening)

    def _open_at(self, link: int, seconds: float) -> TrackFrames | None:
        """Return a link's frames from before `seconds`: from just before, if the format allows seeking."""
        may_seek = seconds > 0 and self._timestamps_are_unique()
        try:
            frames = self._open(link)
        except (AudioError, *DECODING_ERRORS):
            if link == 0 or link + 1 < self._media.links:
                raise
            self.truncated = True  # a recording of a stream that was stopped within the last link's headers
            return None
        if not may_seek or frames.seek(seconds):
            return frames
        frames.close()
        return self._open(link)

    def _timestamps_are_unique(self) -> bool:
        if self._demuxer not in BROADCAST_DEMUXERS:
            return True
        known = self._media.index.seekable
        if self.track not in known:
            with closing(self._open(0)) as frames:
                known[self.track] = not frames.clock.restarts(frames.container.demux(frames.stream))
        return known[self.track]
