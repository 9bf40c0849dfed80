"""Telling from a window of speech that its sample rate was given wrongly.

At half speed, the harmonics and the formants lie half as far apart, and the spectrum changes half as fast. A deep
voice has only the first. A small network reads all three from the mean spectrum, and from how much the cepstrum varies
in each band of quefrencies. `scripts/train_rate_check.py` fits it.
"""

import functools
from collections.abc import Callable

import numpy as np

from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.common.arrays import Arrays, Floats
from ulimi.features.spectrum import frames_of, hann, power_spectrum
from ulimi.vad.network import STEP, STEP_SECONDS, load_weights
from ulimi.vad.windows import Window

WEIGHTS = "rate.safetensors"
MIN_SECONDS = 1.5
"""Less speech than this is never judged."""
MIN_LOG_ODDS = 6.0
"""A false alarm costs a right answer, so the network must be this sure to need no second opinion."""
_CORRECTIONS = (2.0, 0.5)  # the speeds that undo half speed and double speed
_LEAST_GAIN_NATS, _LEAST_CONFIDENCE = 0.5, 0.5  # that a model must gain and reach, for a correction to be believed
_MAX_FRAMES = 100  # 4 s of speech is enough, and bounds the cost
_FRAME = 2 * STEP  # 80 ms, which resolves the harmonics of a man's voice at half speed
_LOW_HZ, _HIGH_HZ = 200, 3400
_RANGE_DB = 50.0  # below a spectrum's peak; what is lower tells of the noise and the codec
_BAND_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 48, 58, 70, 84, 100, 120, 144, 172])
"""Numbers of cepstral coefficients. Coefficient k ripples every 6400 / k Hz, so the last is a pitch of 37 Hz."""
_SPECTRUM_EDGES = np.array([4, 10, 16, 25, 36, 50, 68, 90, 118, 154, 199])  # bins, a third of an octave apart
_MESSAGES = (
    "the sample rate looks wrong: the speech is at about half speed, as when 16 kHz is declared as 8 kHz. "
    "Give the rate at which it was recorded",
    "the sample rate looks wrong: the speech is at about double speed, as when 8 kHz is declared as 16 kHz. "
    "Give the rate at which it was recorded",
)


def wrong_rate(window: Window, log_confidence: Callable[[Window], float] | None = None) -> str | None:
    """Return a message for the user if the speech is clearly at half or double speed, and otherwise None.

    Where the network only suspects it, `log_confidence` decides: a model is far surer of a language at its right speed.
    """
    if window.seconds < MIN_SECONDS:
        return None
    log_odds = speed_log_odds(rate_features(window), load_weights(WEIGHTS))
    is_wrong = log_odds.max() > MIN_LOG_ODDS
    if log_confidence and not is_wrong and log_odds.max() > 0:
        opening = window.excerpt(_MAX_FRAMES * STEP_SECONDS)
        corrected = _at_speed(opening, _CORRECTIONS[log_odds.argmax()])
        is_wrong = log_confidence(corrected) > max(
            log_confidence(opening) + _LEAST_GAIN_NATS, np.log(_LEAST_CONFIDENCE)
        )
    return _MESSAGES[log_odds.argmax()] if is_wrong else None


def _at_speed(window: Window, speed: float) -> Window:
    samples = resample(window.samples, WIDE_RATE, round(WIDE_RATE / speed))
    steps = np.arange(len(samples) // STEP)
    return Window(samples[: len(steps) * STEP], window.speech[(steps * speed).astype(int)], steps)


def speed_log_odds(features: Floats, weights: Arrays) -> Floats:
    """Return the log odds (..., 2) of half and of double speed, each against the right speed."""
    hidden = np.maximum(features @ weights["hidden.weight"] + weights["hidden.bias"], 0)
    return hidden @ weights["output.weight"] + weights["output.bias"]


def rate_features(window: Window) -> Floats:
    """Return, in bands, the log variances of the cepstrum and of its change in a step, then the mean log spectrum."""
    spoken = np.flatnonzero(window.speech[:-1])[:_MAX_FRAMES]
    frames = frames_of(window.samples, _FRAME, STEP)[spoken] * hann(_FRAME)
    powers = power_spectrum(frames)[:, _LOW_HZ * _FRAME // WIDE_RATE : _HIGH_HZ * _FRAME // WIDE_RATE]
    relative = powers / (powers.max(axis=1, keepdims=True) + np.float32(1e-20))
    spectra = np.log(relative + np.float32(10 ** (-_RANGE_DB / 10)))
    cepstra = spectra @ _cosines(powers.shape[1])
    variances = np.stack([cepstra.var(axis=0), np.diff(cepstra, axis=0).var(axis=0)])
    variation = np.log(np.add.reduceat(variances, _BAND_EDGES[:-1], axis=1) + 1e-6).ravel()
    mean_spectrum = [band.mean() for band in np.split(spectra.mean(axis=0), _SPECTRUM_EDGES)]
    return np.concatenate([variation, mean_spectrum])


@functools.cache
def _cosines(bins: int) -> Floats:
    """Return the matrix (bins, coefficients) of the discrete cosine transform."""
    return (np.cos(np.pi * np.outer(np.arange(bins) + 0.5, np.arange(_BAND_EDGES[-1])) / bins) / bins).astype("f4")
