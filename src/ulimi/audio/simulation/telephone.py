"""A simulated telephone line."""

import io

import numpy as np
import soundfile

from ulimi.audio.raw import read_raw
from ulimi.audio.resample import PHONE_RATE, resample
from ulimi.common.arrays import Floats

_CODECS = ("ALAW", "ULAW", "GSM610")


def simulate_line(samples: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """Pass `samples` through a random band limit, noise, and A-law, mu-law or GSM. The rate and length stay."""
    from scipy.signal import butter, lfilter, sosfilt

    narrow = resample(samples, rate, PHONE_RATE)
    band = [rng.uniform(150, 400), rng.uniform(3200, 3800)]  # Hz
    line = butter(rng.integers(2, 6), band, "bandpass", fs=PHONE_RATE, output="sos")
    signal = sosfilt(line, narrow)
    noise = sosfilt(line, lfilter([1], [1, -rng.uniform(0, 0.95)], rng.standard_normal(len(signal))))
    signal += noise * signal.std() / noise.std() * 10 ** (-rng.uniform(18, 50) / 20)
    signal *= rng.uniform(0.1, 0.9) / (np.abs(signal).max() + 1e-9)

    codec, coded = str(rng.choice(_CODECS, p=[0.4, 0.35, 0.25])), io.BytesIO()
    soundfile.write(coded, signal, PHONE_RATE, codec, format="RAW")
    heard = resample(read_raw(coded.getvalue(), codec), PHONE_RATE, rate)[: len(samples)]
    return np.pad(heard, (0, len(samples) - len(heard)))
