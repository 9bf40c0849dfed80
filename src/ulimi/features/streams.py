"""The kinds of features that a recipe can name. Each turns a window of speech into rows of numbers."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ulimi.audio.resample import PHONE_RATE, WIDE_RATE, resample
from ulimi.common.arrays import Floats, Mask
from ulimi.common.settings import Settings
from ulimi.features import dynamics, prosody
from ulimi.features.htk import Kind
from ulimi.features.mfcc import Analysis, cepstra


class FeatureStream(Settings):
    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        """Rows for 16 kHz `samples`, whose equal steps `speech` marks as speech or margin."""
        raise NotImplementedError


def spoken_rows(speech: Mask, rows: int) -> Mask:
    """`speech` for `rows` evenly spaced frames."""
    spoken = speech[(2 * np.arange(rows) + 1) * len(speech) // (2 * rows)]
    return spoken if spoken.any() else ~spoken


def at_standard_level(samples: Floats, rate: int) -> Floats:
    """At a standard loudness, so that neither gain nor an offset changes any feature."""
    centred = resample(samples - samples.mean(), WIDE_RATE, rate)
    return centred * np.float32(0.07 / (centred.std() + 1e-12))


class Cepstra(FeatureStream):
    type: Literal["mfcc"] = "mfcc"
    kind: str = "MFCC_E_D"
    """An HTK kind, or SDC."""
    sdc: str = Field("7-1-3-7", pattern=r"^([1-9]\d?-){3}[1-9]\d?$")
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
    def _orders(self) -> int:
        return int(self.sdc.split("-")[0]) - 1 if self.kind == "SDC" else self.cepstra

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        shared = self.model_dump(include={"rate", "window_ms", "filters", "low_hz", "high_hz"})
        measured = cepstra(at_standard_level(samples, self.rate), Analysis(cepstra=self._orders, **shared))
        kind = Kind.parse("MFCC_0" if self.kind == "SDC" else self.kind)
        statics = kind.statics(dynamics.rasta(measured) if self.rasta else measured)
        if self.kind == "SDC":
            moving = [dynamics.shifted_deltas(statics, *map(int, self.sdc.split("-")[1:]))]
        else:
            moving = kind.differences(statics, plain=self.plain_deltas)
        frames = np.hstack([statics, *moving] if self.statics else moving)
        spoken = spoken_rows(speech, len(frames))
        if self.normalise != "none" or kind.zero_mean:
            frames = dynamics.normalise(frames, frames[spoken], variance=self.normalise == "mean-variance")
        return np.column_stack([frames, spoken]) if self.margins else frames[spoken]


class Prosody(FeatureStream):
    type: Literal["contours", "excitation"]

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        measure = prosody.contours if self.type == "contours" else prosody.excitation
        frames = measure(at_standard_level(samples, PHONE_RATE))
        frames = frames[spoken_rows(speech, len(frames))]
        return frames if self.type == "contours" else dynamics.normalise(frames, frames)
