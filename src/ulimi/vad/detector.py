"""Voice activity detection: which steps of each channel hold that channel's own speech.

It is causal, with a fixed look-ahead of DELAY_STEPS + LOOK_AHEAD steps, and the size of the blocks changes nothing.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.features.spectrum import frames_of
from ulimi.vad import network
from ulimi.vad.network import DELAY_STEPS, FRAME, HISTORY_STEPS, HOP, PEAK_STEPS, STEP, sliding_max

Method = Literal["trained", "trained-v1", "energy"]

LOOK_BACK, LOOK_AHEAD = 250, 6  # steps around each decision that bear on it
_NEARBY_STEPS = 75  # the recent past, in which the noise floor and interference are measured

_FULL_SCALE_DB = 31.0  # the summed band powers of a full-scale signal
_LEAST_POWER = np.float32(1e-20)  # so that digital silence has a level
_SILENT_DB = -95.0  # below full scale; the dither of 16-bit audio
_NO_SIGNAL_DB = -200.0  # stands for the time before and after the recording
_ENERGY_ABOVE_FLOOR_DB, _ENERGY_BELOW_PEAK_DB = 9.0, 30.0
_INTERFERENCE_DB, _SYLLABLE_STEPS = 15.0, 10  # other sound interferes if it is this close to the syllable's peak
_ONSET_THRESHOLD = -2.2  # log odds
_CROSS_TALK_DB, _OWN_PEAK_DB = 15.0, 8.0
_ECHO_DELAY_STEPS, _DECAY_STEPS, _TURN_STEPS = 4, 2, 15


@dataclass(frozen=True)
class Variant:
    """A network's weights, and the constants of the rule that turns its log odds into decisions.

    The rule is hysteresis: a step above `low_threshold` is speech if enough steps near it, its support, are above
    `high_threshold`. Music has moments that sound like a voice, so the support that is needed grows with the
    interference: the steps nearby that are about as loud and are not speech.
    """

    weights: str
    """The file in `assets`."""
    low_threshold: float
    high_threshold: float
    max_onset_steps: int
    """The log odds rise late, so this many steps just under `low_threshold` are a word's onset, not interference."""
    support_steps: int
    """How far back support is counted."""
    min_support: int
    """Steps of support that are needed without interference."""
    max_support: int
    """The most that interference nearby can raise that to."""
    lasting_support: int
    """What that limit rises by, in proportion, as interference fills all of LOOK_BACK: amid lasting music."""
    hangover_steps: int
    """How long a channel keeps its turn, after a peak of its own, while another is far louder."""
    max_blip_steps: int
    """`WindowBuilder` takes back this much speech, if it is all that there is and other sound carries on after it."""


# Model files name their method, so a released variant never changes.
VARIANTS: dict[Method, Variant] = {
    "trained": Variant(
        weights="speech-v2.safetensors",
        low_threshold=-0.4,
        high_threshold=2.2,
        max_onset_steps=3,
        support_steps=37,
        min_support=1,
        max_support=22,
        lasting_support=24,
        hangover_steps=10,
        max_blip_steps=30,
    ),
    "trained-v1": Variant(
        weights="speech.safetensors",
        low_threshold=-0.4,
        high_threshold=2.2,
        max_onset_steps=0,
        support_steps=37,
        min_support=3,
        max_support=22,
        lasting_support=0,
        hangover_steps=_TURN_STEPS,
        max_blip_steps=0,
    ),
}


class Detector:
    """Takes 16 kHz audio in blocks of any size, and gives it back in whole steps with a decision for each."""

    def __init__(self, channels: int, method: Method = "trained") -> None:
        self._variant = None if method == "energy" else VARIANTS[method]
        self._unframed = np.zeros((channels, FRAME - HOP), np.float32)
        self._undecided = np.zeros((channels, 0), np.float32)
        self._powers = np.zeros((channels, HISTORY_STEPS + PEAK_STEPS, 2 * network.BANDS), np.float32)
        # Both start LOOK_BACK steps before the first undecided one. The logits run DELAY_STEPS behind the levels.
        # Levels are in dB below full scale, and NaN outside the recording.
        self._levels = np.full((channels, LOOK_BACK), np.nan, np.float32)
        self._logits = np.full((channels, LOOK_BACK - DELAY_STEPS), -np.inf, np.float32)

    def feed(self, block: Floats) -> tuple[Floats, Mask]:
        """Take (channels, samples); return samples (channels, steps, STEP) and their decisions (channels, steps)."""
        self._undecided = np.concatenate([self._undecided, block], axis=1)
        self._measure(block)
        return self._decide()

    def flush(self) -> tuple[Floats, Mask]:
        """The rest, once the audio has ended. Less than a step is dropped."""
        self._unframed = self._unframed[:, : FRAME - HOP]
        self._measure(np.zeros((len(self._levels), (DELAY_STEPS + LOOK_AHEAD) * STEP), np.float32), padding=True)
        return self._decide()

    def _measure(self, block: Floats, *, padding: bool = False) -> None:
        """Append the level and the logit of each step that `block` completes."""
        samples = np.concatenate([self._unframed, block], axis=1)
        steps = (samples.shape[1] - (FRAME - HOP)) // STEP
        self._unframed = samples[:, steps * STEP :]
        if not steps:
            return
        fresh = network.band_powers(samples[:, : steps * STEP + FRAME - HOP])
        powers = np.concatenate([self._powers, fresh], axis=1)
        self._powers = powers[:, steps:]
        levels = 10 * np.log10(fresh.sum(axis=-1) + _LEAST_POWER) - _FULL_SCALE_DB
        self._levels = np.concatenate([self._levels, np.full_like(levels, np.nan) if padding else levels], axis=1)
        if self._variant:
            inputs = network.network_input(powers)[:, PEAK_STEPS:]
            logits = network.speech_logits(inputs, network.load_weights(self._variant.weights))
        else:
            logits = np.zeros_like(levels)  # unused, but they keep the delay the same
        self._logits = np.concatenate([self._logits, logits], axis=1)

    def _decide(self) -> tuple[Floats, Mask]:
        """Give up the steps whose look-ahead has arrived."""
        known = self._logits.shape[1]
        steps = max(known - LOOK_BACK - LOOK_AHEAD, 0)
        speech = self._speech(self._levels[:, :known]) if steps else np.zeros((len(self._levels), 0), bool)
        samples = self._undecided[:, : steps * STEP].reshape(len(speech), steps, STEP)
        self._undecided = self._undecided[:, steps * STEP :]
        self._levels, self._logits = self._levels[:, steps:], self._logits[:, steps:]
        return samples, speech

    def _speech(self, measured: Floats) -> Mask:
        levels = np.nan_to_num(measured, nan=_NO_SIGNAL_DB)
        speech = network_rule(self._logits, levels, self._variant) if self._variant else _energy_rule(measured)
        speech &= levels[:, _DECIDED] > _SILENT_DB
        hangover = self._variant.hangover_steps if self._variant else _TURN_STEPS
        return speech & ~_cross_talk(levels, hangover)[:, _DECIDED] if len(levels) > 1 else speech


_DECIDED = slice(LOOK_BACK, -LOOK_AHEAD)  # the steps that have all of their context


def _context(values: Floats, before: int) -> Floats:
    """A view (channels, steps, before + 1 + LOOK_AHEAD) of the values around each decided step."""
    return frames_of(values[:, LOOK_BACK - before :], before + 1 + LOOK_AHEAD, 1)


def network_rule(logits: Floats, levels: Floats, variant: Variant) -> Mask:
    """Decisions (channels, steps) from log odds and levels in dB, each (channels, LOOK_BACK + steps + LOOK_AHEAD)."""
    likely = logits > variant.low_threshold
    support = (_context(logits, variant.support_steps) > variant.high_threshold).sum(axis=-1)
    peak = _context(levels, _SYLLABLE_STEPS).max(axis=-1, keepdims=True)
    interfering = _context(np.where(likely, -np.inf, levels), LOOK_BACK) > peak - _INTERFERENCE_DB
    recent = interfering[..., LOOK_BACK - _NEARBY_STEPS :]
    onset = (recent & (_context(logits, _NEARBY_STEPS) > _ONSET_THRESHOLD)).sum(axis=-1)
    nearby = recent.sum(axis=-1) - np.minimum(onset, variant.max_onset_steps)
    beyond_nearby = np.maximum(interfering.sum(axis=-1) - (_NEARBY_STEPS + LOOK_AHEAD), 0)
    lasting = beyond_nearby / (LOOK_BACK + 1 - _NEARBY_STEPS)  # from 0 to 1
    needed = np.minimum(variant.min_support + nearby, variant.max_support + variant.lasting_support * lasting)
    return likely[:, _DECIDED] & (support >= needed)


def _energy_rule(measured: Floats) -> Mask:
    """Thesis 3.5.3, with the threshold set from the quietest and loudest steps nearby. Shapes as `network_rule`."""
    levels = np.nan_to_num(measured, nan=_NO_SIGNAL_DB)
    floor = _context(np.nan_to_num(measured, nan=-_NO_SIGNAL_DB), _NEARBY_STEPS).min(axis=-1)
    peak = _context(levels, _NEARBY_STEPS).max(axis=-1)
    return levels[:, _DECIDED] > np.maximum(floor + _ENERGY_ABOVE_FLOOR_DB, peak - _ENERGY_BELOW_PEAK_DB)


def _cross_talk(levels: Floats, hangover_steps: int) -> Mask:
    """Steps where a channel only echoes another: none of its recent peaks stands clear of the other's sound.

    `levels` in dB and the result are both (channels, steps).
    """
    recent = sliding_max(levels, _ECHO_DELAY_STEPS, 0)
    others = np.stack([np.delete(recent, channel, axis=0).max(axis=0) for channel in range(len(levels))])
    own_peak = (levels >= sliding_max(levels, _TURN_STEPS, 0) - _OWN_PEAK_DB) & (levels > others - _CROSS_TALK_DB)
    # A step that stands clear before the other side starts proves nothing about the far louder ones after it.
    clear = sliding_max(np.where(own_peak, levels, -np.inf), hangover_steps, LOOK_AHEAD)
    return clear < sliding_max(levels, _DECAY_STEPS, LOOK_AHEAD) - _CROSS_TALK_DB
