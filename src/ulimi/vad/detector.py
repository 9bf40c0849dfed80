"""Voice activity detection: which steps of each channel hold that channel's own speech.

It is causal, with a fixed look-ahead of DELAY_STEPS + LOOK_AHEAD steps, and the size of the blocks changes nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ulimi.audio.echo import HOP_SECONDS, EchoFinder, is_leak
from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Floats, Mask
from ulimi.features.spectrum import frames_of
from ulimi.vad import network
from ulimi.vad.network import DELAY_STEPS, FRAME, HOP, PEAK_STEPS, STEP, STEP_SECONDS, sliding_max

Method = Literal["trained", "trained-v1", "energy"]

LOOK_BACK, LOOK_AHEAD = 250, 6  # steps around each decision that bear on it
_LAG_STEPS = DELAY_STEPS + LOOK_AHEAD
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
_ECHO_HOPS_A_STEP = round(STEP_SECONDS / HOP_SECONDS)
_ECHO_LOOK_AHEAD = 12 * _ECHO_HOPS_A_STEP  # in hops, and less than the detector's own lag


@dataclass(frozen=True)
class Variant:
    """A network's weights, and the constants of the rule that turns its log odds into decisions.

    The rule is hysteresis: a step above `low_threshold` is speech if enough steps near it, its support, are above
    `high_threshold`. Music has moments that sound like a voice, so the support that is needed grows with the
    interference: the steps nearby that are about as loud and are not speech.
    """

    weights: str
    """The name of the network's file in `assets`."""
    low_threshold: float
    high_threshold: float
    max_onset_steps: int
    """The log odds rise late, so this many steps just under `low_threshold` are a word's onset, not interference."""
    support_steps: int
    """How far back support is counted."""
    min_support: int
    """Steps of support that are needed without interference."""
    max_support: int
    """The most support that interference nearby can make necessary."""
    lasting_support: int
    """`max_support` rises by up to this much as interference, such as lasting music, fills all of LOOK_BACK."""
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


class _History(NamedTuple):
    """What the coming decisions need of the past. Every array is (channels, steps, ...), with a fixed length."""

    peaks: Floats
    """The largest band power of each step."""
    levels: Floats
    """Each step's level in dB below full scale, which is NaN outside the recording."""
    logits: Floats
    """The network's log odds start at the same step as the levels, and end DELAY_STEPS earlier."""
    layer_inputs: Sequence[Floats]

    @classmethod
    def stack(cls, histories: Sequence["_History"]) -> "_History":
        *plain, layer_inputs = zip(*histories, strict=True)
        peaks, levels, logits = map(np.concatenate, plain)
        return cls(peaks, levels, logits, [np.concatenate(each) for each in zip(*layer_inputs, strict=True)])

    def rows(self, chosen: slice) -> "_History":
        layer_inputs = [each[chosen] for each in self.layer_inputs]
        return _History(self.peaks[chosen], self.levels[chosen], self.logits[chosen], layer_inputs)


class Detector:
    """Takes 16 kHz audio in blocks of any size, and gives it back in whole steps with a decision for each."""

    def __init__(self, channels: int, method: Method = "trained") -> None:
        self._variant = None if method == "energy" else VARIANTS[method]
        self._unframed = np.zeros((channels, FRAME - HOP), np.float32)
        self._undecided = np.zeros((channels, 0), np.float32)
        self._steps_before_start = _LAG_STEPS  # the first decisions are on the time before the recording
        self._echo_finder = EchoFinder(WIDE_RATE, channels, _ECHO_LOOK_AHEAD) if channels > 1 else None
        self._echo = np.zeros((channels, 0), int)  # by hop, from _ECHO_LOOK_AHEAD before the first undecided step
        layer_inputs = network.after_silence(self._variant.weights) if self._variant else []
        self._history = _History(
            peaks=np.zeros((channels, PEAK_STEPS), np.float32),
            levels=np.full((channels, LOOK_BACK + _LAG_STEPS), np.nan, np.float32),
            logits=np.full((channels, LOOK_BACK + LOOK_AHEAD), -np.inf, np.float32),
            layer_inputs=[np.repeat(each, channels, axis=0) for each in layer_inputs],
        )

    def feed(self, block: Floats) -> tuple[Floats, Mask]:
        """Take (channels, samples); return samples (channels, steps, STEP) and their decisions (channels, steps)."""
        return self.feed_all([self], [block])[0]

    @staticmethod
    def feed_all(detectors: Sequence["Detector"], blocks: Sequence[Floats]) -> list[tuple[Floats, Mask]]:
        """Feed a block to each of many detectors. Those with as many new steps go through the network as one batch."""
        samples = [detector._take(block) for detector, block in zip(detectors, blocks, strict=True)]
        batches: dict[object, list[int]] = defaultdict(list)
        for number, detector in enumerate(detectors):
            batches[detector._variant, samples[number].shape].append(number)
        decided = {}
        for numbers in batches.values():
            first, channels = detectors[numbers[0]], len(samples[numbers[0]])
            history = _History.stack([detectors[number]._history for number in numbers])
            batch = np.stack([samples[number] for number in numbers])
            history, speech, drowned = _decide(history, batch, first._variant)
            for position, number in enumerate(numbers):
                own = slice(position * channels, (position + 1) * channels)
                detectors[number]._history = history.rows(own)
                decided[number] = detectors[number]._release(speech[own], drowned[own])
        return [decided[number] for number in range(len(detectors))]

    def flush(self) -> tuple[Floats, Mask]:
        """Return the remaining samples and decisions, once the audio has ended. Less than a step is dropped."""
        padded = np.pad(self._unframed[:, : FRAME - HOP], [(0, 0), (0, _LAG_STEPS * STEP)])
        self._history, speech, drowned = _decide(self._history, padded[None], self._variant, ended=True)
        self._find_echo(padded[:, FRAME - HOP :])
        return self._release(speech, drowned)

    def _find_echo(self, block: Floats) -> None:
        if self._echo_finder:
            self._echo = np.concatenate([self._echo, self._echo_finder.feed(block)], axis=1)

    def _take(self, block: Floats) -> Floats:
        """Return the samples of the steps that `block` completes, with the FRAME - HOP before them."""
        self._find_echo(block)
        self._undecided = np.concatenate([self._undecided, block], axis=1)
        samples = np.concatenate([self._unframed, block], axis=1)
        steps = (samples.shape[1] - (FRAME - HOP)) // STEP
        self._unframed = samples[:, steps * STEP :]
        return samples[:, : steps * STEP + FRAME - HOP]

    def _release(self, speech: Mask, drowned: Mask) -> tuple[Floats, Mask]:
        """Return the samples that these decisions are on, and the decisions less any echo of another channel."""
        early = min(self._steps_before_start, speech.shape[1])
        self._steps_before_start, speech = self._steps_before_start - early, speech[:, early:]
        if self._echo_finder:
            hops = speech.shape[1] * _ECHO_HOPS_A_STEP
            echo = self._echo[:, _ECHO_LOOK_AHEAD : _ECHO_LOOK_AHEAD + hops].reshape(*speech.shape, _ECHO_HOPS_A_STEP)
            self._echo, speech = self._echo[:, hops:], speech & ~is_leak(echo.max(axis=-1), drowned[:, early:])
        samples, self._undecided = np.split(self._undecided, [speech.shape[1] * STEP], axis=1)
        return samples.reshape(*speech.shape, STEP), speech


def _decide(
    history: _History, samples: Floats, variant: Variant | None, *, ended: bool = False
) -> tuple[_History, Mask, Mask]:
    """Return the new history, the steps that are speech, and those in which another channel is far louder.

    Both masks are (recordings * channels, steps), and lag the samples by _LAG_STEPS.
    `samples` is (recordings, channels, FRAME - HOP + steps * STEP). With `ended`, they are padding after the end.
    """
    recordings, channels, length = samples.shape
    if not (steps := length // STEP):
        nothing = np.zeros((recordings * channels, 0), bool)
        return history, nothing, nothing
    powers = network.band_powers(samples.reshape(-1, length))
    new_levels = 10 * np.log10(powers.sum(axis=-1) + _LEAST_POWER) - _FULL_SCALE_DB
    all_levels = np.concatenate([history.levels, np.full_like(new_levels, np.nan) if ended else new_levels], axis=1)
    measured = all_levels[:, :-DELAY_STEPS]
    levels = np.where(np.isnan(measured), np.float32(_NO_SIGNAL_DB), measured)
    if variant:
        peaks = np.concatenate([history.peaks, powers.max(axis=-1)], axis=1)
        inputs, weights = network.network_input(powers, peaks), network.load_weights(variant.weights)
        new_logits, layer_inputs = network.run_layers(inputs, weights, history.layer_inputs)
        logits = np.concatenate([history.logits, new_logits], axis=1)
        history = _History(peaks[:, steps:], all_levels[:, steps:], logits[:, steps:], layer_inputs)
        speech = network_rule(logits, levels, variant)
    else:
        history, speech = history._replace(levels=all_levels[:, steps:]), _energy_rule(measured)
    speech &= levels[:, _DECIDED] > _SILENT_DB
    if channels == 1:
        return history, speech, np.zeros_like(speech)
    hangover = variant.hangover_steps if variant else _TURN_STEPS
    return history, speech, np.vstack([_drowned(own, hangover) for own in np.split(levels, recordings)])[:, _DECIDED]


_DECIDED = slice(LOOK_BACK, -LOOK_AHEAD)  # the steps that have all of their context


def _context(values: Floats, before: int) -> Floats:
    """Return a view (channels, steps, before + 1 + LOOK_AHEAD) of the values around each decided step."""
    return frames_of(values[:, LOOK_BACK - before :], before + 1 + LOOK_AHEAD, 1)


def network_rule(logits: Floats, levels: Floats, variant: Variant) -> Mask:
    """Decide (channels, steps) from log odds and levels in dB, each (channels, LOOK_BACK + steps + LOOK_AHEAD)."""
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
    """Decide by level (thesis 3.5.3), against the quietest and loudest steps nearby. Shapes are `network_rule`'s."""
    levels = np.nan_to_num(measured, nan=_NO_SIGNAL_DB)
    floor = _context(np.nan_to_num(measured, nan=-_NO_SIGNAL_DB), _NEARBY_STEPS).min(axis=-1)
    peak = _context(levels, _NEARBY_STEPS).max(axis=-1)
    return levels[:, _DECIDED] > np.maximum(floor + _ENERGY_ABOVE_FLOOR_DB, peak - _ENERGY_BELOW_PEAK_DB)


def _drowned(levels: Floats, hangover_steps: int) -> Mask:
    """Return the steps at which none of a channel's recent peaks stands clear of another channel's sound.

    `levels` in dB and the result are both (channels, steps).
    """
    recent = sliding_max(levels, _ECHO_DELAY_STEPS, 0)
    others = np.stack([np.delete(recent, channel, axis=0).max(axis=0) for channel in range(len(levels))])
    own_peak = (levels >= sliding_max(levels, _TURN_STEPS, 0) - _OWN_PEAK_DB) & (levels > others - _CROSS_TALK_DB)
    # A step that stands clear before the other side starts proves nothing about the far louder ones after it.
    clear = sliding_max(np.where(own_peak, levels, -np.inf), hangover_steps, LOOK_AHEAD)
    return clear < sliding_max(levels, _DECAY_STEPS, LOOK_AHEAD) - _CROSS_TALK_DB
