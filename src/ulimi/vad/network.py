"""The detector's features and its network: a small causal convolutional network over the telephone band."""

import functools
from collections.abc import Sequence
from importlib import resources

import numpy as np
import safetensors.numpy

from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Arrays, Floats
from ulimi.features.spectrum import frames_of, hann, power_spectrum, slaney_filters

STEP = 640
"""Samples in one decision of the detector: 40 ms, which is two spectra."""
STEP_SECONDS = STEP / WIDE_RATE
FRAME, HOP = 512, 320  # samples
BANDS, _LOW_HZ, _HIGH_HZ = 64, 80, 3800  # of the mel filterbank
DILATIONS = (1, 2, 4, 8, 16, 1)
"""Steps between the three taps of each residual layer."""
HISTORY_STEPS = 2 * sum(DILATIONS)
"""The receptive field, less the newest step."""
DELAY_STEPS = 8
"""The network judges the step that lies this far behind the newest."""
PEAK_STEPS = 50  # the level that spectra are measured against is the peak of this many
RANGE_NEPERS = 13.0  # of power, about 56 dB; anything further below the peak is flat
_BLOCK_FRAMES = 256  # larger temporaries go back to the system when freed, and fault in again each time
_LEAST_PEAK = np.float32(1e-10)  # so that digital silence can be divided by its peak


def band_powers(samples: Floats) -> Floats:
    """Return mel band powers (..., steps, 2 * BANDS), with the two spectra of each step side by side.

    `samples` (..., FRAME - HOP + steps * STEP) is 16 kHz audio that starts FRAME - HOP samples before the first step.
    """
    frames = frames_of(samples, FRAME, HOP)
    filters = slaney_filters(WIDE_RATE, FRAME, BANDS, _LOW_HZ, _HIGH_HZ)
    powers = np.empty((*frames.shape[:-1], BANDS), np.result_type(frames, filters))
    for start in range(0, frames.shape[-2], _BLOCK_FRAMES):
        block = frames[..., start : start + _BLOCK_FRAMES, :]
        block = block - block.mean(axis=-1, keepdims=True)
        block *= hann(FRAME)
        powers[..., start : start + _BLOCK_FRAMES, :] = power_spectrum(block) @ filters
    return powers.reshape(*samples.shape[:-1], -1, 2 * BANDS)


def sliding_max(values: Floats, before: int, after: int) -> Floats:
    """Replace each value by the largest from `before` steps back to `after` steps on, along the last axis."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], mode="edge")
    return frames_of(padded, before + after + 1, 1).max(axis=-1)


def network_input(powers: Floats, peaks: Floats | None = None) -> Floats:
    """Return log band powers from -1 to 1, where 1 is the recent peak, so that gain makes no difference.

    `peaks` is each step's largest power, along its last axis. It may start before `powers` does.
    """
    peaks = powers.max(axis=-1) if peaks is None else peaks
    peak = sliding_max(peaks, PEAK_STEPS, 0)[..., -powers.shape[-2] :, None] + _LEAST_PEAK
    return np.log(powers / peak + np.float32(np.exp(-RANGE_NEPERS))) * np.float32(2 / RANGE_NEPERS) + 1


@functools.cache
def load_weights(asset: str) -> Arrays:
    """Return the shipped weights in the file named `asset`, as float32."""
    stored = safetensors.numpy.load((resources.files("ulimi") / "assets" / asset).read_bytes())
    return {name: array.astype(np.float32) for name, array in stored.items()}


def _affine(rows: Floats, weights: Arrays, name: str) -> Floats:
    """Apply a layer's weights in one matrix product for all channels, where NumPy would make one for each."""
    product = rows.reshape(-1, rows.shape[-1]) @ weights[f"{name}.weight"] + weights[f"{name}.bias"]
    return product.reshape(*rows.shape[:-1], -1)


def run_layers(inputs: Floats, weights: Arrays, earlier: Sequence[Floats] = ()) -> tuple[Floats, list[Floats]]:
    """Return log odds of speech (channels, steps) for `inputs` (channels, steps, 2 * BANDS), and layers' last inputs.

    Give those back as `earlier` to carry on. Without them, the first HISTORY_STEPS steps get no log odds.
    The last log odds belong to the step DELAY_STEPS before the last input.
    """
    hidden, last_inputs = np.maximum(_affine(inputs, weights, "input"), 0), []
    for layer, gap in enumerate(DILATIONS):
        hidden = np.concatenate([earlier[layer], hidden], axis=1) if earlier else hidden
        last_inputs.append(hidden[:, -2 * gap :].copy())
        taps = np.concatenate([hidden[:, : -2 * gap], hidden[:, gap:-gap], hidden[:, 2 * gap :]], axis=-1)
        hidden = hidden[:, 2 * gap :] + np.maximum(_affine(taps, weights, str(layer)), 0)
    return _affine(hidden, weights, "output")[..., 0], last_inputs


def speech_logits(inputs: Floats, weights: Arrays) -> Floats:
    """Return the log odds of speech (channels, steps - HISTORY_STEPS) for a whole recording."""
    return run_layers(inputs, weights)[0]


@functools.cache
def after_silence(asset: str) -> list[Floats]:
    """Return each layer's last inputs after silence, with which `run_layers` starts a channel."""
    silence = np.zeros((1, HISTORY_STEPS + 1, 2 * BANDS), np.float32)
    return run_layers(network_input(silence), load_weights(asset))[1]
