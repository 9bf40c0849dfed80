"""Samples as float32, and the limits on their rate and channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 32
BLOCK_SECONDS = 20
_MAX_BLOCK_SAMPLES = 1 << 21  # over all channels
_MAX_AMPLITUDE = 2.0**32  # floats on any integer scale pass, and their squares stay finite
_SIGNED_DEPTHS = (16, 24, 32, 64)
_UNSIGNED_DEPTHS = (8, 10, 12, 16, 24, 32, 64)  # the depth sets the zero level too, so small ones matter here


def check_rate(rate: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}. Resample the audio")


def check_channels(channels: int) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}. Mix it down")


def block_samples(rate: int, channels: int) -> int:
    """Return how many samples of each channel to hold at a time."""
    return min(BLOCK_SECONDS * rate, _MAX_BLOCK_SAMPLES // channels)


def bit_depth(samples: NDArray[Any]) -> int:
    """Return the smallest usual depth that holds an array's integers, or 0 for any other type.

    The type does not tell: 16-bit samples often arrive as int32 or int64.
    """
    if samples.dtype.kind not in "iu":
        return 0
    highest, lowest = int(samples.max(initial=0)), int(samples.min(initial=0))
    if samples.dtype.kind == "u":
        return next(depth for depth in _UNSIGNED_DEPTHS if highest < 2**depth)
    if samples.itemsize <= 2:
        return 8 * samples.itemsize
    depth = next(depth for depth in _SIGNED_DEPTHS if max(highest, -lowest - 1) < 2 ** (depth - 1))
    # Quiet audio at the full scale of int32 also fits in 24 bits, but its lowest byte is empty.
    return 32 if depth == 24 and not np.bitwise_or.reduce(samples, axis=None) & 0xFF else depth


def as_float(samples: NDArray[Any], depth: int = 0) -> Floats:
    """Convert samples of any numeric type to float32. Integers have their full scale, of `depth` bits, put at 1."""
    if samples.dtype.kind not in "iuf":
        raise AudioError(f"the samples have type {samples.dtype}. Give integers or floats")
    if samples.dtype.kind == "f":
        if not -_MAX_AMPLITUDE <= float(samples.min(initial=0)) <= float(samples.max(initial=0)) <= _MAX_AMPLITUDE:
            raise AudioError("some samples are NaN or infinite. Export the recording again")
        return samples.astype(np.float32, copy=False)
    full_scale = 2.0 ** ((depth or bit_depth(samples)) - 1)
    scaled = samples.astype(np.float32)
    if samples.dtype.kind == "u":
        scaled -= full_scale
    scaled /= full_scale
    return scaled


class ChunkScaler:
    """Converts a stream's chunks to float32. The depth only ever grows, so that a quiet chunk is not amplified."""

    def __init__(self) -> None:
        self._depth = 0

    def as_float(self, chunk: NDArray[Any]) -> Floats:
        self._depth = max(self._depth, bit_depth(chunk))
        return as_float(chunk, self._depth)
