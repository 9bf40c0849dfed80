"""Sample-rate conversion."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from ulimi.common.arrays import Floats

WIDE_RATE = 16_000
"""Speech is carried at this rate in Hz, whatever the source."""
PHONE_RATE = 8_000


def resample(samples: Floats, rate: int, new_rate: int) -> Floats:
    """Convert a whole mono signal."""
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


class Resampler:
    """Converts blocks of shape (channels, samples) as one unbroken signal."""

    def __init__(self, rate: int, new_rate: int, channels: int) -> None:
        self._channels = channels
        self._stream = None if rate == new_rate else soxr.ResampleStream(rate, new_rate, channels)

    def feed(self, block: Floats, *, last: bool = False) -> Floats:
        if self._stream is None:
            return block
        return self._stream.resample_chunk(np.ascontiguousarray(block.T), last=last).T

    def convert(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """Yield the converted blocks of a whole signal, to its last sample."""
        yield from map(self.feed, blocks)
        yield self.flush()

    def flush(self) -> Floats:
        return self.feed(np.zeros((self._channels, 0), np.float32), last=True)
