"""Which steps of each channel hold that channel's own speech. Causal, with a fixed look-ahead."""

from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.features.spectrum import frames_of
from ulimi.vad import network
from ulimi.vad.network import DELAY_STEPS, FRAME, HISTORY_STEPS, HOP, PEAK_STEPS, STEP, sliding_max

Method = Literal["trained", "energy"]

LOOK_BACK, LOOK_AHEAD = 75, 6  # steps
_LIKELY, _SURE = -0.4, 2.2  # log odds: probabilities of 0.4 and 0.9
_SURE_STEPS, _MOST_SURE_STEPS, _SURE_LOOK_BACK = 3, 22, 37  # a likely step counts only near enough sure ones
_DIN_DB = 15.0
_SILENT_DB = -95.0  # below full scale; the dither of 16-bit audio
_FULL_SCALE_DB = 31.0  # `_levels` of a full-scale signal
_ENERGY_ABOVE_FLOOR_DB, _ENERGY_BELOW_PEAK_DB = 9.0, 30.0
_CROSS_TALK_DB, _OWN_PEAK_DB, _TURN_STEPS = 15.0, 8.0, 15


class Detector:
    """Takes 16 kHz audio in blocks of any size, and gives it back in whole steps with a decision for each."""

    def __init__(self, channels: int, method: Method = "trained") -> None:
        self._method = method
        self._unframed = np.zeros((channels, FRAME - HOP), np.float32)
        self._undecided = np.zeros((channels, 0), np.float32)
        self._powers = np.zeros((channels, HISTORY_STEPS + PEAK_STEPS, 2 * network.BANDS), np.float32)
        # Both start LOOK_BACK steps before the first undecided one. The logits run DELAY_STEPS behind the levels.
        self._levels = np.full((channels, LOOK_BACK), np.nan, np.float32)
        self._logits = np.full((channels, LOOK_BACK - DELAY_STEPS), -np.inf, np.float32)

    def feed(self, block: Floats) -> tuple[Floats, Mask]:
        """Samples (channels, steps, STEP) and their decisions (channels, steps)."""
        self._undecided = np.concatenate([self._undecided, block], axis=1)
        self._measure(block)
        return self._decide()

    def flush(self) -> tuple[Floats, Mask]:
        """The rest, once the audio has ended. Less than a step is dropped."""
        self._unframed = self._unframed[:, : FRAME - HOP]
        self._measure(np.zeros((len(self._levels), (DELAY_STEPS + LOOK_AHEAD) * STEP), np.float32), real=False)
        return self._decide()

    def _measure(self, block: Floats, *, real: bool = True) -> None:
        samples = np.concatenate([self._unframed, block], axis=1)
        steps = (samples.shape[1] - (FRAME - HOP)) // STEP
        self._unframed = samples[:, steps * STEP :]
        if not steps:
            return
        fresh = network.band_powers(samples[:, : steps * STEP + FRAME - HOP])
        powers = np.concatenate([self._powers, fresh], axis=1)
        self._powers = powers[:, steps:]
        levels = 10 * np.log10(fresh.sum(axis=-1) + np.float32(1e-20)) - _FULL_SCALE_DB
        self._levels = np.concatenate([self._levels, levels if real else np.full_like(levels, np.nan)], axis=1)
        trained = self._method == "trained"
        logits = network.speech_logits(network.network_input(powers)[:, PEAK_STEPS:]) if trained else levels
        self._logits = np.concatenate([self._logits, logits], axis=1)

    def _decide(self) -> tuple[Floats, Mask]:
        known = self._logits.shape[1]
        steps = max(known - LOOK_BACK - LOOK_AHEAD, 0)
        if steps:
            speech = self._speech(self._levels[:, :known], self._logits)[:, LOOK_BACK : LOOK_BACK + steps]
        else:
            speech = np.zeros((len(self._levels), 0), bool)
        samples = self._undecided[:, : steps * STEP].reshape(len(speech), steps, STEP)
        self._undecided = self._undecided[:, steps * STEP :]
        self._levels, self._logits = self._levels[:, steps:], self._logits[:, steps:]
        return samples, speech

    def _speech(self, measured: Floats, logits: Floats) -> Mask:
        levels = np.nan_to_num(measured, nan=-200)
        if self._method == "energy":
            # Thesis 3.5.3, with the threshold set from the quietest and loudest steps nearby.
            floor = -sliding_max(-np.nan_to_num(measured, nan=200), LOOK_BACK, LOOK_AHEAD)
            peak = sliding_max(levels, LOOK_BACK, LOOK_AHEAD)
            speech = levels > np.maximum(floor + _ENERGY_ABOVE_FLOOR_DB, peak - _ENERGY_BELOW_PEAK_DB)
        else:
            sure = np.pad((logits > _SURE).astype(np.float32), [(0, 0), (_SURE_LOOK_BACK, LOOK_AHEAD)])
            support = frames_of(sure, _SURE_LOOK_BACK + LOOK_AHEAD + 1, 1).sum(axis=-1)
            # Music has moments that sound like a voice, so amid other sound as loud it takes more to convince.
            other = np.pad(np.where(logits > _LIKELY, -300, levels), [(0, 0), (LOOK_BACK, LOOK_AHEAD)], "minimum")
            nearby = frames_of(other, LOOK_BACK + LOOK_AHEAD + 1, 1)
            din = (nearby > sliding_max(levels, 10, LOOK_AHEAD)[..., None] - _DIN_DB).sum(axis=-1)
            speech = (logits > _LIKELY) & (support >= np.minimum(_SURE_STEPS + din, _MOST_SURE_STEPS))
        speech &= levels > _SILENT_DB
        return speech & ~_cross_talk(levels) if len(levels) > 1 else speech


def _cross_talk(levels: Floats) -> Mask:
    """Steps where a channel only echoes another: none of its recent peaks stands clear of the other's sound."""
    recent = sliding_max(levels, 4, 0)  # an echo arrives late
    others = np.stack([np.delete(recent, channel, axis=0).max(axis=0) for channel in range(len(levels))])
    own_peak = (levels >= sliding_max(levels, _TURN_STEPS, 0) - _OWN_PEAK_DB) & (levels > others - _CROSS_TALK_DB)
    # A step that stands clear before the other side starts proves nothing about the far louder ones after it.
    clear = sliding_max(np.where(own_peak, levels, -np.inf), _TURN_STEPS, LOOK_AHEAD)
    return clear < sliding_max(levels, 2, LOOK_AHEAD) - _CROSS_TALK_DB
