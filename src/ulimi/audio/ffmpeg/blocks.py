"""Joining a codec's small frames into blocks of one rate and layout."""

from collections.abc import Iterator
from typing import cast

import av
import numpy as np

from ulimi.audio.ffmpeg.timestamps import check_gaps
from ulimi.audio.samples import as_float, block_samples, check_channels, check_rate
from ulimi.audio.surround import Layout, remix
from ulimi.common.arrays import Floats

_SAMPLE_TYPES = {"u8": "uint8", "s16": "int16", "s32": "int32", "flt": "float32", "dbl": "float64"}
"""Maps FFmpeg's name for each sample type to NumPy's."""


class BlockBuilder:
    """Makes float32 blocks of shape (channels, samples).

    Joined files and broadcasts change their rate and layout midway, so frames are converted to the ones given here.
    """

    def __init__(self, rate: int, layout: Layout, codec: str, size: int | None = None) -> None:
        """A block is made whenever `size` samples are waiting."""
        check_rate(rate)
        check_channels(layout.channels)
        self.rate, self.layout, self._codec = rate, layout, codec
        self._size = size or block_samples(rate, layout.channels)
        self._queue = av.AudioFifo()
        self._form: tuple[int, int, str] | None = None  # the rate, channels and sample type of what is queued
        self._converter: av.AudioResampler | None = None
        self._sound_seconds = self._gap_seconds = 0.0

    def add(self, frame: av.AudioFrame) -> list[Floats]:
        """Take the next frame, and return the blocks that it completes. The frame loses its timestamp."""
        blocks = []
        form = (frame.sample_rate, frame.layout.nb_channels, frame.format.name)
        if form != self._form:
            check_rate(frame.sample_rate)
            check_channels(frame.layout.nb_channels)
            blocks = self.flush()
            self._form = form
        frame.pts = None
        self._queue.write(frame)
        if self._queue.samples >= self._size:
            blocks += self._drain()
        return blocks

    def add_silence(self, seconds: float) -> Iterator[Floats]:
        """Yield the audio that is waiting, and then `seconds` of silence."""
        yield from self.flush()
        self._gap_seconds += seconds
        check_gaps(self._gap_seconds, self._sound_seconds)
        total, size = round(seconds * self.rate), block_samples(self.rate, self.layout.channels)
        for done in range(0, total, size):
            yield np.zeros((self.layout.channels, min(size, total - done)), np.float32)

    def flush(self) -> list[Floats]:
        """Return all the audio that is waiting."""
        blocks = self._drain()
        if self._converter is not None:
            blocks += map(self._to_block, self._converter.resample(None))
        self._queue, self._converter = av.AudioFifo(), None
        return blocks

    def _drain(self) -> list[Floats]:
        joined = self._queue.read()
        if joined is None:
            return []
        self._sound_seconds += joined.samples / joined.sample_rate
        # FFmpeg's converter takes a millisecond to set up, and copies. It is not needed where the frame is one array.
        is_one_array = joined.format.is_packed or joined.layout.nb_channels == 1
        if is_one_array and joined.format.packed.name in _SAMPLE_TYPES and joined.sample_rate == self.rate:
            return [self._to_block(joined)]
        self._converter = self._converter or av.AudioResampler("flt", joined.layout, self.rate)
        return [self._to_block(frame) for frame in self._converter.resample(joined)]

    def _to_block(self, frame: av.AudioFrame) -> Floats:
        channels, plane = frame.layout.nb_channels, cast(memoryview, frame.planes[0])
        samples = np.frombuffer(plane, _SAMPLE_TYPES[frame.format.packed.name], frame.samples * channels)
        if samples.dtype != np.float32:
            samples = as_float(samples, frame.format.bits)
        block = samples.reshape(-1, channels).T
        if len(block) == self.layout.channels:
            return block
        return remix(block, Layout.of(frame.layout, self._codec), self.layout)
