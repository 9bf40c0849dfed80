"""The kinds of features that a recipe can name. Each turns a window of speech into rows of numbers."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ulimi.audio.resample import PHONE_RATE, WIDE_RATE, resample
from ulimi.common.arrays import Floats, Mask
from ulimi.common.settings import Settings
from ulimi.features import dynamics, prosody
from ulimi.features.htk import DEFAULT_KIND, DEFAULT_SDC, SDC_KIND, SDC_PATTERN, Kind, Sdc
from ulimi.features.mfcc import Analysis, cepstra

_STANDARD_RMS = 0.07  # of full scale: about -23 dBFS, an ordinary level for speech


class FeatureStream(Settings):
    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        """Features (rows, columns) of one window of 16 kHz `samples`.

        `speech` divides the window into equal steps, and is true for those that hold speech.
        """
        raise NotImplementedError


def spoken_rows(speech: Mask, rows: int) -> Mask:
    """`speech` resampled to `rows` evenly spaced frames. If that leaves none, every frame counts as speech."""
    spoken = speech[(2 * np.arange(rows) + 1) * len(speech) // (2 * rows)]
    return spoken if spoken.any() else ~spoken


def at_standard_level(samples: Floats, rate: int) -> Floats:
    """16 kHz `samples` at `rate` Hz, with zero mean and a fixed RMS, so that gain and offset change no feature."""
    centred = resample(samples - samples.mean(), WIDE_RATE, rate)
    return centred * np.float32(_STANDARD_RMS / (centred.std() + 1e-12))


class Cepstra(FeatureStream):
    """MFCCs with deltas or shifted deltas, a row every 10 ms, normalised over each window's speech."""

    type: Literal["mfcc"] = "mfcc"
    kind: str = DEFAULT_KIND
    """An HTK kind, or SDC."""
    sdc: str = Field(DEFAULT_SDC, pattern=f"^{SDC_PATTERN}$")
    statics: bool = True
    normalise: Literal["mean-variance", "mean", "none"] = "mean-variance"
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
        return Sdc.parse(self.sdc) if self.kind == "SDC" else None

    @property
    def _orders(self) -> int:
        """The number of cepstra, not counting c0."""
        return self._sdc.coefficients - 1 if self._sdc else self.cepstra

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        shared = self.model_dump(include={"rate", "window_ms", "filters", "low_hz", "high_hz"})
        measured = cepstra(at_standard_level(samples, self.rate), Analysis(cepstra=self._orders, **shared))
        if self.rasta:
            measured = dynamics.rasta(measured)
        kind = SDC_KIND if self._sdc else Kind.parse(self.kind)
        frames = kind.assemble(measured, sdc=self._sdc, statics=self.statics, plain_deltas=self.plain_deltas)
        spoken = spoken_rows(speech, len(frames))
        if self.normalise != "none" or kind.zero_mean:
            frames = dynamics.normalise(frames, frames[spoken], variance=self.normalise == "mean-variance")
        return np.column_stack([frames, spoken]) if self.margins else frames[spoken]


class Prosody(FeatureStream):
    """Pitch, energy and voicing contours, or features of the LPC residual, a row every 10 ms of speech."""

    type: Literal["contours", "excitation"]

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        measure = prosody.contours if self.type == "contours" else prosody.excitation
        frames = measure(at_standard_level(samples, PHONE_RATE))
        frames = frames[spoken_rows(speech, len(frames))]
        return frames if self.type == "contours" else dynamics.normalise(frames, frames)
