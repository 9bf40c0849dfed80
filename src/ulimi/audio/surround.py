"""Speaker layouts: where surround sound keeps its dialogue, and how to carry it into another layout."""

from dataclasses import dataclass

import av
import numpy as np

from ulimi.common.arrays import Floats

_FILM_CODECS = ("ac3", "eac3", "dca", "truehd")
_MIN_SURROUND_CHANNELS = 5  # writers label any three or four channels 3.0 or 4.0, even a microphone for each talker
_UNUSED_DB = 30.0  # below the loudest channel
_ANTIPHASE_CORRELATION = -0.5


@dataclass(frozen=True)
class Layout:
    """How many channels a track has, and what its header says of their loudspeakers."""

    channels: int
    dialogue: tuple[tuple[int, ...], ...] = ()
    """If the channels are named as surround sound, where speech may lie, best first: the centre, the front pair."""
    is_film: bool = False
    """Whether the codec is made for film sound. In any other, the names may be a default that means nothing."""
    front: tuple[int, ...] = ()
    rear: tuple[int, ...] = ()
    """The channels that are neither at the front nor the subwoofer."""

    @classmethod
    def of(cls, layout: av.AudioLayout, codec: str) -> "Layout":
        names = [channel.name for channel in layout.channels]
        if "FL" not in names or len(names) < (3 if codec in _FILM_CODECS else _MIN_SURROUND_CHANNELS):
            return cls(len(names))
        centre = tuple(channel for channel, name in enumerate(names) if name == "FC")
        front = tuple(channel for channel, name in enumerate(names) if name in ("FL", "FR"))
        rear = tuple(channel for channel, name in enumerate(names) if name not in ("FC", "FL", "FR", "LFE"))
        return cls(len(names), (centre, front) if centre else (front,), codec in _FILM_CODECS, front, rear)

    def speech_channels(self, levels: Floats) -> list[int]:
        """Return the channels that may hold a talker, given each channel's level in dB."""
        for group in self.dialogue:
            if levels[list(group)].max() >= levels.max() - _UNUSED_DB:
                return list(group)
        return list(range(self.channels))


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(power + 1e-12)


def remix(block: Floats, source: Layout, target: Layout) -> Floats:
    """Convert a block (channels, samples) to another layout. Its speech, as mono, goes where the target keeps it."""
    if source == target:
        return block
    speech = block[source.speech_channels(decibels(block.var(axis=1)))]
    products = speech @ speech.T
    loudest, norms = products.diagonal().argmax(), np.sqrt(products.diagonal())
    antiphase = products[loudest] < _ANTIPHASE_CORRELATION * norms * norms[loudest]  # these would cancel in the sum
    remixed = np.zeros((target.channels, block.shape[1]), np.float32)
    rows = list(target.dialogue[0]) if target.dialogue else slice(None)
    remixed[rows] = np.where(antiphase[:, None], -speech, speech).mean(axis=0)
    return remixed
