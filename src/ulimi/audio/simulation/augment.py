"""Random distortions of speech for training: speed, rooms, noise, microphones, clipping and codecs.

Every language gets the same chances of each, so a classifier learns to ignore them.
"""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from ulimi.audio.decode import read_audio
from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.common.arrays import Floats

_SPEEDS = (0.85, 1.2)
_REVERBERATION_SECONDS = (0.15, 1.0)  # RT60
_DIRECT_TO_REVERBERANT_DB = (-5.0, 12.0)
_SIGNAL_TO_NOISE_DB = (3.0, 22.0)
_OVERDRIVE_DB = (12.0, 34.0)  # above the gain that just fits the highest peak
_MICROPHONE_BANDS, _MICROPHONE_SPREAD_DB = 8, 6.0
_DECAY_NEPERS = 3 * np.log(10)  # 60 dB of amplitude


def _gain(decibels: float | Floats) -> Floats:
    return np.power(10, decibels / 20)


def change_speed(samples: Floats, factor: float) -> Floats:
    """Make speech faster and higher, or slower and lower, as a tape does. In effect it is another voice."""
    return resample(samples, round(WIDE_RATE * factor / 100) * 100, WIDE_RATE)


def reverberate(samples: Floats, response: Floats) -> Floats:
    """Return `samples` as heard in a room with this impulse response. The direct sound stays where it was."""
    from scipy.signal import fftconvolve

    delay = int(np.abs(response).argmax())
    return fftconvolve(samples, response)[delay : delay + len(samples)]


def add_noise(samples: Floats, noise: Floats, signal_to_noise_db: float) -> Floats:
    """Return `samples` with `noise` added, which is repeated or cut to their length."""
    noise = np.resize(noise, len(samples))
    return samples + noise * (samples.std() / (noise.std() + 1e-9) / _gain(signal_to_noise_db))


def overdrive(samples: Floats, gain_db: float) -> Floats:
    """Return `samples` amplified by `gain_db`, and clipped at full scale."""
    return np.clip(samples * _gain(gain_db), -1, 1)


def synthetic_room(rng: np.random.Generator) -> Floats:
    """Return an impulse response: the direct sound, then noise that decays exponentially."""
    size = round(rng.uniform(*_REVERBERATION_SECONDS) * WIDE_RATE)
    tail = rng.standard_normal(size) * np.exp(-_DECAY_NEPERS * np.arange(size) / size)
    return np.append(1, tail / np.linalg.norm(tail) / _gain(rng.uniform(*_DIRECT_TO_REVERBERANT_DB)))


def _random_filter(samples: Floats, rng: np.random.Generator, tilt_db: float = 0.0) -> Floats:
    """Apply a smooth random frequency response, which also falls by `tilt_db` from the lowest band to the highest."""
    spectrum = np.fft.rfft(samples)
    levels = rng.normal(0, _MICROPHONE_SPREAD_DB, _MICROPHONE_BANDS) - np.linspace(0, tilt_db, _MICROPHONE_BANDS)
    band_edges = np.linspace(0, 1, _MICROPHONE_BANDS) ** 2 * len(spectrum)  # closer at low frequencies, as in hearing
    return np.fft.irfft(spectrum * _gain(np.interp(np.arange(len(spectrum)), band_edges, levels)), len(samples))


def _through_mp3(samples: Floats, rng: np.random.Generator) -> Floats:
    coded = io.BytesIO()
    soundfile.write(coded, samples, WIDE_RATE, format="MP3", compression_level=rng.uniform(0.6, 0.95))
    return soundfile.read(io.BytesIO(coded.getvalue()))[0]


def _at_full_scale(samples: Floats) -> Floats:
    return samples / (np.abs(samples).max() + 1e-9)


@functools.lru_cache(maxsize=256)
def _recording(path: Path) -> Floats:
    samples, rate = read_audio(path)
    return resample(samples[0], rate, WIDE_RATE)


@dataclass(frozen=True)
class Augmenter:
    """Draws a chain of distortions. Rooms and noise are synthetic, and half the time recorded if there are any."""

    rooms: tuple[Path, ...] = ()
    """The files of recorded impulse responses."""
    sounds: tuple[Path, ...] = ()

    @property
    def key(self) -> str:
        """Return a string that is the same for augmenters that distort alike, to name cache entries."""
        return " ".join(path.name for path in (*self.rooms, *self.sounds))

    def apply(self, samples: Floats, rng: np.random.Generator) -> Floats:
        """Return a distorted copy of 16 kHz mono samples. The length changes with the speed."""

        def recorded(paths: tuple[Path, ...]) -> Floats | None:
            return _recording(paths[rng.integers(len(paths))]) if paths and rng.random() < 0.5 else None

        if rng.random() < 0.6:
            samples = change_speed(samples, rng.uniform(*_SPEEDS))
        if rng.random() < 0.4:
            room = recorded(self.rooms)
            samples = reverberate(samples, synthetic_room(rng) if room is None else room)
        if rng.random() < 0.4:
            if (noise := recorded(self.sounds)) is None:
                noise = _random_filter(rng.standard_normal(len(samples)), rng, tilt_db=rng.uniform(0, 40))
            samples = add_noise(samples, np.roll(noise, rng.integers(len(noise))), rng.uniform(*_SIGNAL_TO_NOISE_DB))
        if rng.random() < 0.5:
            samples = _random_filter(samples, rng)
        samples = _at_full_scale(samples)
        if rng.random() < 0.2:
            samples = overdrive(samples, rng.uniform(*_OVERDRIVE_DB))
        codec = rng.choice(["line", "mp3", "none"], p=[0.35, 0.15, 0.5])
        if codec == "line":
            samples = simulate_line(samples.astype(np.float32), WIDE_RATE, rng)
        elif codec == "mp3":
            samples = _through_mp3(0.9 * samples, rng)
        return samples.astype(np.float32)
