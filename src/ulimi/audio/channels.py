"""Which channels of a recording hold a talker of their own."""

import numpy as np

from ulimi.audio.decode import Audio
from ulimi.common.arrays import Floats

FRAME_SECONDS = 0.1
ACTIVE_DB = 20.0  # a channel is active within this much of its own peak
SWING_DB = 18.0  # two microphones on one talker keep a steadier balance than this
SILENT_DB = 60.0  # below the loudest channel
_EDGE_FRAMES = 3  # so that a click on one side is no talker


def distinct_channels(audio: Audio, start: float = 0.0, end: float | None = None) -> list[int]:
    """One channel for each separate signal, in order.

    Channels hold one signal when their balance stays put, whatever the gain, polarity or delay between them;
    the loudest then stands for all. This reads the whole recording, since a call opens with the same ringback
    on both sides.
    """
    if audio.channels == 1:
        return [0]
    size = round(FRAME_SECONDS * audio.rate)
    powers = [
        block[:, : block.shape[1] // size * size].reshape(len(block), -1, size).var(axis=2)
        for block in audio.blocks(start, end)
    ]
    levels = 10 * np.log10(np.concatenate(powers, axis=1) + 1e-12)  # (channels, frames), dB
    if levels.shape[1] <= _EDGE_FRAMES:
        return [int(levels.sum(axis=1).argmax())]
    peaks = np.sort(levels, axis=1)[:, -_EDGE_FRAMES]
    kept: list[int] = []
    for channel in np.argsort(-peaks, kind="stable"):
        silent = peaks[channel] < peaks.max() - SILENT_DB
        if not silent and all(_swing(levels[[channel, other]], peaks[[channel, other]]) > SWING_DB for other in kept):
            kept.append(int(channel))
    return sorted(kept)


def _swing(levels: Floats, peaks: Floats) -> float:
    """How far the balance of two channels moves while either is active, in dB."""
    active = (levels > peaks[:, None] - ACTIVE_DB).any(axis=0)
    balance = np.sort((levels[0] - levels[1])[active])
    return float(balance[-_EDGE_FRAMES] - balance[_EDGE_FRAMES - 1])
