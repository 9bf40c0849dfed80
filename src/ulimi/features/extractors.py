"""The kinds of features that a recipe can name. Each turns a window of speech into rows of numbers."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ulimi.audio.resample import PHONE_RATE, WIDE_RATE, resample
from ulimi.common.arrays import Floats, Mask
from ulimi.common.settings import Settings
from ulimi.features import dynamics, prosody
from ulimi.features.htk import DEFAULT_KIND, DEFAULT_SDC, SDC_KIND, SDC_PATTERN, Kind, Sdc
from ulimi.features.mfcc import Analysis, cepstra, floored_cepstra
from ulimi.features.spectrum import frames_of

_STANDARD_RMS = 0.07  # of full scale: about -23 dBFS, an ordinary level for speech
_HOP_MS = 10
# Formants rise with about the fourth root of a voice's pitch, and this pitch lies between men's and women's.
_FORMANT_EXPONENT, _NEUTRAL_PITCH_HZ = 0.25, 160


class FeatureExtractor(Settings):
    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        """Features (rows, columns) of one window of 16 kHz `samples`.

        `speech` divides the window into equal steps, and is true for those that hold speech.
        """
        raise NotImplementedError

    def pinned(self) -> Self:
        """With anything that could later change, such as a hub revision, written down."""
        return self

    def of_noise(self) -> Floats:
        """The features of a moment of noise, which have the columns that any do."""
        noise = np.random.default_rng(0).standard_normal(WIDE_RATE // 5, np.float32)
        return self.extract(noise, np.ones(5, bool)).astype(np.float32)


def spoken_rows(speech: Mask, rows: int) -> Mask:
    """`speech` resampled to `rows` evenly spaced frames. If that leaves none, every frame counts as speech."""
    spoken = speech[(2 * np.arange(rows) + 1) * len(speech) // (2 * rows)]
    return spoken if spoken.any() else ~spoken


def at_standard_level(samples: Floats, rate: int) -> Floats:
    """16 kHz `samples` at `rate` Hz, with zero mean and a fixed RMS, so that gain and offset change no feature."""
    centred = resample(samples - samples.mean(), WIDE_RATE, rate)
    return centred * np.float32(_STANDARD_RMS / (centred.std() + 1e-12))


class Signal:
    """A window of 16 kHz speech, with the measurements that several extractors need, each made once."""

    def __init__(self, samples: Floats, speech: Mask) -> None:
        self.speech = speech
        self._samples, self._resampled = samples, dict[int, Floats]()

    def at_rate(self, rate: int) -> Floats:
        if rate not in self._resampled:
            self._resampled[rate] = at_standard_level(self._samples, rate)
        return self._resampled[rate]

    @cached_property
    def _pitch(self) -> tuple[Floats, Floats]:
        return prosody.pitch(self.at_rate(PHONE_RATE))

    @cached_property
    def contours(self) -> Floats:
        return prosody.contours(self.at_rate(PHONE_RATE), *self._pitch)

    @cached_property
    def vocal_tract_warp(self) -> float:
        """The factor that moves this voice's formants toward a neutral voice's, judged from its pitch.

        A search for the likeliest factor under a GMM does little better, and would tie the features to a model.
        Hundredths are fine enough, and keep the filterbanks few.
        """
        hertz, periodicity = self._pitch
        spoken = spoken_rows(self.speech, len(hertz))
        ratio = _NEUTRAL_PITCH_HZ / prosody.median_pitch(hertz[spoken], periodicity[spoken])
        return round(ratio**_FORMANT_EXPONENT, 2)


class ClassicalExtractor(FeatureExtractor):
    """Features that signal processing alone gives."""

    def measure(self, signal: Signal) -> Floats:
        raise NotImplementedError

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        return self.measure(Signal(samples, speech))


class Cepstra(ClassicalExtractor):
    """MFCCs with deltas or shifted deltas, a row every 10 ms, normalised over each window's speech."""

    type: Literal["mfcc"] = "mfcc"
    kind: str = DEFAULT_KIND
    """An HTK kind, or SDC."""
    sdc: str = Field(DEFAULT_SDC, pattern=f"^{SDC_PATTERN}$")
    centred_sdc: bool = False
    """The shifted deltas surround their frame. The usual ones all follow it."""
    statics: bool = True
    normalise: Literal["mean-variance", "mean", "warp", "none"] = "mean-variance"
    vtln: bool = False
    """Normalise the length of the vocal tract, by warping the frequency axis."""
    spectral_floor: float = Field(0.0, ge=0, le=1)
    """This share of each filter's mean output is added to it before the logarithm."""
    pitch: bool = False
    """Add five columns from the contours of pitch and periodicity."""
    rasta: bool = False
    plain_deltas: bool = False
    rate: Literal[8000, 16000] = 8000
    window_ms: float = Field(25.0, ge=5, le=40)
    filters: int = Field(24, ge=4, le=80)
    cepstra: int = Field(12, ge=1, le=40)
    low_hz: float = Field(100.0, ge=0, le=1000)
    high_hz: float = Field(3800.0, ge=2000, le=8000)
    margins: bool = False
    """Keep the quiet frames too, and add a last column that is 1 for speech."""

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        return "SDC" if kind.upper() == "SDC" else str(Kind.parse(kind))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.high_hz > self.rate / 2:
            raise ValueError(f"high_hz is over half the rate. Give {self.rate // 2} or less")
        if self._orders >= self.filters:
            raise ValueError(f"{self.filters} filters give at most {self.filters - 1} cepstra. Ask for fewer")
        if not (self.statics or self.kind == "SDC" or Kind.parse(self.kind).deltas):
            raise ValueError("with no statics and no deltas there are no features. Add _D to the kind")
        return self

    @property
    def _sdc(self) -> Sdc | None:
        return Sdc.parse(self.sdc, centred=self.centred_sdc) if self.kind == "SDC" else None

    @property
    def _orders(self) -> int:
        """The number of cepstra, not counting c0."""
        return self._sdc.coefficients - 1 if self._sdc else self.cepstra

    def _statics(self, signal: Signal) -> tuple[Floats, Mask]:
        """The output of `cepstra`, and which of its frames hold speech."""
        shared = self.model_dump(include={"rate", "window_ms", "filters", "low_hz", "high_hz"})
        analysis = Analysis(cepstra=self._orders, warp=signal.vocal_tract_warp if self.vtln else 1.0, **shared)
        samples = signal.at_rate(self.rate)
        spoken = spoken_rows(signal.speech, len(frames_of(samples, analysis.size, analysis.hop)))
        if self.spectral_floor:
            return floored_cepstra(samples, analysis, self.spectral_floor, spoken), spoken
        return cepstra(samples, analysis), spoken

    def measure(self, signal: Signal) -> Floats:
        measured, spoken = self._statics(signal)
        if self.rasta:
            measured = dynamics.rasta(measured)
        kind = SDC_KIND if self._sdc else Kind.parse(self.kind)
        frames = kind.assemble(measured, sdc=self._sdc, statics=self.statics, plain_deltas=self.plain_deltas)
        if self.pitch:  # a contour's frame lies at the start of its 10 ms, and a cepstrum's half a window on
            nearest = np.arange(len(frames)) + int(self.window_ms / 2 / _HOP_MS)
            frames = np.hstack([frames, signal.contours[:, prosody.PITCH_COLUMNS].take(nearest, axis=0, mode="clip")])
        if self.normalise == "warp":
            frames = dynamics.warp(frames, frames[spoken])
        elif self.normalise != "none" or kind.zero_mean:
            frames = dynamics.normalise(frames, frames[spoken], variance=self.normalise == "mean-variance")
        return np.column_stack([frames, spoken]) if self.margins else frames[spoken]


class Prosody(ClassicalExtractor):
    """Pitch, energy and voicing contours, or features of the LPC residual, a row every 10 ms of speech."""

    type: Literal["contours", "excitation"]

    def measure(self, signal: Signal) -> Floats:
        frames = signal.contours if self.type == "contours" else prosody.excitation(signal.at_rate(PHONE_RATE))
        frames = frames[spoken_rows(signal.speech, len(frames))]
        return frames if self.type == "contours" else dynamics.normalise(frames, frames)


class SideBySide(ClassicalExtractor):
    """The columns of several extractors, which share their resampling and pitch tracking."""

    parts: tuple[Cepstra | Prosody, ...]

    def measure(self, signal: Signal) -> Floats:
        measured = [part.measure(signal) for part in self.parts]
        rows = min(map(len, measured))  # analysis windows of different lengths give a frame or two more or fewer
        return np.hstack([each[:rows] for each in measured])
