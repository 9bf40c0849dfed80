"""Meta's w2v-BERT 2.0 as an encoder. It was pretrained on 143 languages, and has no language head."""

import functools
from pathlib import Path

import numpy as np

from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Floats, Ints
from ulimi.encoders.session import Session, read_about
from ulimi.features.spectrum import frames_of, power_spectrum

# Its input is Kaldi's filter bank with the default settings.
_WINDOW, _HOP, _FFT_SIZE, _BANDS, _LOWEST_HZ = 400, 160, 512, 80, 20
_PREEMPHASIS, _FULL_SCALE = 0.97, 32768


@functools.cache
def _window_and_filters() -> tuple[Floats, Floats]:
    """Povey's window, and triangles on the mel scale (bins, bands)."""
    lowest, highest = np.log1p(np.array([_LOWEST_HZ, WIDE_RATE / 2]) / 700)
    edges = np.linspace(lowest, highest, _BANDS + 2)
    bins = np.log1p(np.fft.rfftfreq(_FFT_SIZE, 1 / WIDE_RATE) / 700)[:, None]
    filters = np.maximum(0, np.minimum(bins - edges[:-2], edges[2:] - bins) / (edges[1] - edges[0]))
    return (np.hanning(_WINDOW) ** 0.85).astype(np.float32), filters.astype(np.float32)


def filter_bank(samples: Floats) -> Floats:
    """The network's input, (frames, 160): log energies, standardised over the clip, two 10 ms frames to a row."""
    window, filters = _window_and_filters()
    frames = frames_of(samples * np.float32(_FULL_SCALE), _WINDOW, _HOP)
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - np.float32(_PREEMPHASIS) * np.hstack([frames[:, :1], frames[:, :-1]])
    logs = np.log(np.maximum(power_spectrum(frames * window, _FFT_SIZE) @ filters, np.finfo(np.float32).eps))
    logs = (logs - logs.mean(axis=0)) / np.sqrt(logs.var(axis=0, ddof=1) + 1e-7)
    return logs[: len(logs) // 2 * 2].reshape(-1, 2 * _BANDS).astype(np.float32)


class W2vBert:
    languages: tuple[str, ...] = ()

    def __init__(self, folder: Path, device: str) -> None:
        about, self._session = read_about(folder), Session(folder, device)
        self._left: int = about["left_context"]
        self._right: int = about["right_context"]

    def _distance_indices(self, frames: int) -> Ints:
        """(queries, keys): where each pair's score lies in a flattened table of queries by clipped distances."""
        queries, keys = np.ogrid[:frames, :frames]
        distances = np.clip(keys - queries, -self._left, self._right) + self._left
        return (queries * (self._left + 1 + self._right) + distances).astype(np.int64)

    def run(self, samples: Floats) -> Floats:
        """The last two layers, (2, frames, width), each frame with zero mean and unit variance."""
        features = filter_bank(np.pad(samples, (0, max(_WINDOW + _HOP - len(samples), 0))))
        return self._session.run({"features": features[None], "distances": self._distance_indices(len(features))})[0]

    def embed(self, samples: Floats) -> tuple[Floats, Floats]:
        """The vector joins the mean frames of the last two layers."""
        return self.run(samples).mean(axis=1).ravel(), np.zeros(0, np.float32)

    def frames(self, samples: Floats) -> Floats:
        return self.run(samples)[-1]
