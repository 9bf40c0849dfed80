"""The detector's features and its network: a small causal convolutional network over the telephone band."""

import functools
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
_LEAST_PEAK = np.float32(1e-10)  # so that digital silence can be divided by its peak


def band_powers(samples: Floats) -> Floats:
    """Mel band powers (..., steps, 2 * BANDS), with the two spectra of each step side by side.

    `samples` (..., FRAME - HOP + steps * STEP) is 16 kHz audio that starts FRAME - HOP samples before the first step.
    """
    frames = frames_of(samples, FRAME, HOP)
    frames = (frames - frames.mean(axis=-1, keepdims=True)) * hann(FRAME)
    powers = power_spectrum(frames) @ slaney_filters(WIDE_RATE, FRAME, BANDS, _LOW_HZ, _HIGH_HZ)
    return powers.reshape(*samples.shape[:-1], -1, 2 * BANDS)


def sliding_max(values: Floats, before: int, after: int) -> Floats:
    """The largest value from `before` steps back to `after` steps on, along the last axis. Same shape."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], mode="edge")
    return frames_of(padded, before + after + 1, 1).max(axis=-1)


def network_input(powers: Floats) -> Floats:
    """Log band powers from -1 to 1, where 1 is the recent peak, so that gain makes no difference. Same shape."""
    peak = sliding_max(powers.max(axis=-1), PEAK_STEPS, 0)[..., None] + _LEAST_PEAK
    return np.log(powers / peak + np.float32(np.exp(-RANGE_NEPERS))) * np.float32(2 / RANGE_NEPERS) + 1


@functools.cache
def load_weights(asset: str) -> Arrays:
    """The shipped weights in the file named `asset`, as float32."""
    stored = safetensors.numpy.load((resources.files("ulimi") / "assets" / asset).read_bytes())
    return {name: array.astype(np.float32) for name, array in stored.items()}


def speech_logits(inputs: Floats, weights: Arrays) -> Floats:
    """Log odds of speech (channels, steps - HISTORY_STEPS) for `inputs` (channels, steps, 2 * BANDS).

    The last of them belongs to the step DELAY_STEPS before the last input.
    """
    hidden = np.maximum(inputs @ weights["input.weight"] + weights["input.bias"], 0)
    for layer, gap in enumerate(DILATIONS):
        taps = np.concatenate([hidden[:, : -2 * gap], hidden[:, gap:-gap], hidden[:, 2 * gap :]], axis=-1)
        hidden = hidden[:, 2 * gap :] + np.maximum(taps @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"], 0)
    return (hidden @ weights["output.weight"] + weights["output.bias"])[..., 0]
