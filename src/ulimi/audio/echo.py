"""Finding where a channel holds only the echo of the others, such as our own greeting on the caller's side.

An echo has passed through codecs and perhaps a room, so its waveform is not the original's. Its harmonics and
formants still are. So the fine structure of each spectrum is compared with the other channels' at every delay, and a
frame is echo if, at one delay, both the last second and the frame's own surroundings match and are much quieter.
"""

from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ulimi.common.arrays import Floats, Ints, Mask

HOP_SECONDS = 0.02
"""The time from one decision to the next."""
_SPECTRUM_SECONDS = 0.064
_LOW_HZ, _HIGH_HZ = 250, 2500  # where every line carries the harmonics
_RANGE_DB = 30.0  # below a spectrum's peak lies noise, which an echo does not share with its source
_ENVELOPE_BINS = 21  # about 330 Hz; slower changes across a spectrum come from the line, and are taken out
_DELAYS = 29  # in hops, so up to 0.56 s
_PATH_FRAMES, _PATH_SIMILARITY = 50, 0.45  # the past that shows the delay, and the mean cosine that it must reach
_LOCAL_FRAMES, _LOCAL_SIMILARITY = 8, 0.35  # the same for each side of a frame, which shows a talker who breaks in
_CHANCE_SIMILARITY = 0.18  # two talkers seldom reach this at any delay
_MAX_GAIN = 0.5  # a sound that is less than 6 dB below its source may be the source itself
_LEAST_POWER = np.float32(1e-12)
_BLOCK_FRAMES = 256  # bounds the memory


class Echo(IntEnum):
    """What is known of one hop of a channel."""

    NONE = 0
    """The sound is unlike the other channels', so it is the channel's own, however quiet."""
    POSSIBLE = 1
    """It is somewhat like theirs, as after a long reverberation. Its level has to decide."""
    CERTAIN = 2


def is_leak(echo: Ints, is_drowned: Mask) -> Mask:
    """Return where a channel is not its own, from its `Echo` and from where another channel is far louder."""
    return echo >= np.where(is_drowned, Echo.POSSIBLE, Echo.CERTAIN)


class EchoFinder:
    """Takes audio in blocks of any size, and tells for each hop of each channel whether it is only echo."""

    def __init__(self, rate: int, channels: int, look_ahead: int = 0) -> None:
        """Each decision waits for `look_ahead` further hops, which helps as the first echo begins."""
        self.hop, size = round(HOP_SECONDS * rate), round(_SPECTRUM_SECONDS * rate)
        self._taper, self._look_ahead = np.hanning(size).astype(np.float32), look_ahead
        self._bins = slice(round(_LOW_HZ * _SPECTRUM_SECONDS), round(min(_HIGH_HZ, rate / 2) * _SPECTRUM_SECONDS))
        bins = np.arange(self._bins.stop - self._bins.start)
        nearby = np.abs(bins[:, None] - bins) <= _ENVELOPE_BINS // 2
        self._remove_envelope = (np.eye(len(bins)) - nearby / nearby.sum(axis=0)).astype(np.float32)
        self._unframed = np.zeros((channels, size - self.hop), np.float32)
        self._source_shapes = np.zeros((channels, _DELAYS - 1, len(bins)), np.float32)
        self._source_amplitudes = np.zeros((channels, _DELAYS - 1), np.float32)
        self._amplitudes = np.zeros((channels, _PATH_FRAMES + look_ahead, 1), np.float32)
        self._cosines = np.zeros((channels, _PATH_FRAMES + look_ahead, _DELAYS), np.float32)
        self._loudest_echoes = np.zeros_like(self._cosines)

    def feed(self, block: Floats) -> Ints:
        """Take (channels, samples), and return (channels, hops): an `Echo` for each new hop, `look_ahead` late."""
        samples, size = np.concatenate([self._unframed, block], axis=1), len(self._taper)
        count = (samples.shape[1] - size) // self.hop + 1
        self._unframed = samples[:, count * self.hop :]
        if not count:
            return np.zeros((len(block), 0), int)
        frames = sliding_window_view(samples, size, axis=1)[:, :: self.hop]
        starts = range(0, count, _BLOCK_FRAMES)
        return np.hstack([self._decide(frames[:, start : start + _BLOCK_FRAMES]) for start in starts])

    def _decide(self, frames: Floats) -> Ints:
        count = frames.shape[1]
        powers = np.abs(np.fft.rfft(frames * self._taper, norm="forward")[..., self._bins]) ** 2
        others = np.einsum("oc,cfb->ofb", 1 - np.eye(len(powers), dtype=np.float32), powers)
        source_shapes = np.concatenate([self._source_shapes, self._fine_structure(others)], axis=1)
        source_amplitudes = np.concatenate([self._source_amplitudes, np.sqrt(others.sum(axis=-1))], axis=1)
        self._source_shapes, self._source_amplitudes = source_shapes[:, count:], source_amplitudes[:, count:]

        delayed_shapes = sliding_window_view(source_shapes, _DELAYS, axis=1)  # (channels, frames, bins, delays)
        cosines = (self._fine_structure(powers)[:, :, None] @ delayed_shapes)[:, :, 0]
        amplitudes = np.sqrt(powers.sum(axis=-1, keepdims=True))
        loudest_echoes = sliding_window_view(source_amplitudes, _DELAYS, axis=1) * np.float32(_MAX_GAIN)
        cosines = np.concatenate([self._cosines, cosines], axis=1)
        amplitudes = np.concatenate([self._amplitudes, amplitudes], axis=1)
        loudest_echoes = np.concatenate([self._loudest_echoes, loudest_echoes], axis=1)
        self._cosines, self._amplitudes = cosines[:, count:], amplitudes[:, count:]
        self._loudest_echoes = loudest_echoes[:, count:]

        def total(values: Floats, before: int) -> Floats:
            """Return the sum (channels, frames, delays) from `before` frames back to as many on, if they are known."""
            after = min(before, self._look_ahead)
            return _moving_sum(values[:, _PATH_FRAMES - before : _PATH_FRAMES + count + after], before + 1 + after)

        # A channel's own talk while the others are silent says nothing about the path, so it gets no weight there.
        weights = np.minimum(amplitudes, loudest_echoes)
        path = total(weights * cosines, _PATH_FRAMES) / (total(weights, _PATH_FRAMES) + _LEAST_POWER)
        # Nearby, each frame counts by its amplitude, so that a talker outweighs the echo that is under the talk.
        amplitude = total(amplitudes, _LOCAL_FRAMES) + _LEAST_POWER
        is_quiet = amplitude < total(loudest_echoes, _LOCAL_FRAMES)
        local = is_quiet * total(amplitudes * cosines, _LOCAL_FRAMES) / amplitude
        is_echo = ((path > _PATH_SIMILARITY) & (local > _LOCAL_SIMILARITY)).any(axis=-1)
        is_unrelated = (path < _CHANCE_SIMILARITY).all(axis=-1)
        return np.select([is_echo, is_unrelated], [Echo.CERTAIN, Echo.NONE], Echo.POSSIBLE)

    def _fine_structure(self, powers: Floats) -> Floats:
        """Return log spectra (..., bins) without their envelopes, each scaled to a length of 1."""
        floor = powers.max(axis=-1, keepdims=True) * np.float32(10 ** (-_RANGE_DB / 10)) + _LEAST_POWER
        shapes = np.log1p(powers / floor) @ self._remove_envelope
        return shapes / (np.linalg.norm(shapes, axis=-1, keepdims=True) + np.float32(1e-6))


def _moving_sum(values: Floats, size: int) -> Floats:
    """Return the sum of each `size` neighbours along the second axis."""
    totals = np.pad(values, [(0, 0), (1, 0), (0, 0)]).cumsum(axis=1, dtype=np.float64)
    return totals[:, size:] - totals[:, :-size]
