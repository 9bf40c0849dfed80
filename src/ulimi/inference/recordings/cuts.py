"""Where in some speech a turn may end: at a pause, or where the voice changes. This needs no model.

A voice is one Gaussian over cepstra, and a cut must raise their likelihood by more than it costs, as in the Bayesian
information criterion for speaker changes (Chen and Gopalakrishnan, 1998).
"""

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.vad.network import BANDS, FRAME, HOP, STEP_SECONDS, band_powers
from ulimi.vad.windows import Window

_CEPSTRA = 12
_COSINES = np.cos(np.pi * np.outer(np.arange(BANDS) + 0.5, np.arange(_CEPSTRA)) / BANDS) * np.sqrt(2 / BANDS)
_POWER_FLOOR = 1e-6  # of the mean power, so that digital silence is not a voice of its own
_VARIANCE_FLOOR = np.diag([0.0] + [0.1] * _CEPSTRA)
_GRID_STEPS = 4  # a cut lies on a grid this fine, or in the middle of a pause
_LEAST_PAUSE_SECONDS = 0.1
_PAUSE_NATS = 80.0  # how much cheaper a cut is in a long pause
_HALF_PAUSE_SECONDS = 0.5  # a pause this long saves half of that


class Cutter:
    """Divides some speech into parts. Every position and length is a number of the window's own steps."""

    def __init__(self, speech: Window) -> None:
        samples = np.pad(speech.samples, (FRAME - HOP) // 2, "reflect")
        powers = band_powers(samples).reshape(len(speech.steps), -1, BANDS)
        cepstra = np.log(powers + _POWER_FLOOR * powers.mean() + np.finfo(np.float32).tiny) @ _COSINES
        # With a 1 before each frame, one running sum of outer products holds the counts, the sums and the squares.
        frames = np.pad(cepstra, [(0, 0), (0, 0), (1, 0)], constant_values=1)
        self._moments = np.pad(np.cumsum(frames.transpose(0, 2, 1) @ frames, axis=0), [(1, 0), (0, 0), (0, 0)])
        spoken = np.flatnonzero(speech.speech)
        self._pause_seconds = np.zeros(len(speech.steps) + 1)  # of the pause whose middle lies at each position
        self._pause_seconds[(spoken[:-1] + spoken[1:] + 2) // 2] = (
            np.maximum(np.diff(speech.steps[spoken]) - 1, 0) * STEP_SECONDS
        )

    def _log_likelihoods(self, starts: Ints, stop: int) -> Floats:
        """How well one Gaussian fits the cepstra from each of `starts` to `stop`, up to a constant for each frame."""
        moments = self._moments[stop] - self._moments[starts]
        counts = moments[:, 0, 0]
        return -counts * np.linalg.slogdet(moments / counts[:, None, None] + _VARIANCE_FLOOR)[1] / 2

    def edges(self, start: int, stop: int, shortest: int, longest: int, cut_nats: float) -> Ints:
        """The edges of the best parts from `start` to `stop`, those two included, where a cut costs `cut_nats`.

        Each part has `shortest` to `longest` steps, and `longest` must be well over twice `shortest`.
        """
        inner = np.arange(start + shortest, stop - shortest + 1)
        is_allowed = ((inner - start) % _GRID_STEPS == 0) | (self._pause_seconds[inner] > _LEAST_PAUSE_SECONDS)
        places = np.r_[start, inner[is_allowed], stop]
        pauses = self._pause_seconds[places]
        costs = cut_nats - _PAUSE_NATS * pauses / (pauses + _HALF_PAUSE_SECONDS)
        # For each place, the range of earlier places at which a part that ends there may start.
        firsts = np.searchsorted(places, places - longest)
        lasts = np.maximum(np.searchsorted(places, places - shortest, side="right"), 1)
        best, origins = np.zeros(len(places)), np.zeros(len(places), int)
        for end in range(1, len(places)):
            starts = np.arange(firsts[end], lasts[end])
            scores = best[starts] + self._log_likelihoods(places[starts], places[end])
            best[end], origins[end] = scores.max() - costs[end], starts[scores.argmax()]
        chosen = [len(places) - 1]
        while chosen[-1]:
            chosen.append(origins[chosen[-1]])
        return places[chosen[::-1]]
