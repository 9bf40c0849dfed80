"""The kinds of features that a recipe can name. Each turns a window of speech into rows of numbers."""

import functools
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ulimi.arrays import Floats, Mask, log_softmax
from ulimi.audio.resample import PHONE_RATE, WIDE_RATE, resample
from ulimi.features import dynamics, prosody
from ulimi.features.encoder import Encoder, Variant, find_revision, open_encoder
from ulimi.features.htk import Kind
from ulimi.features.mfcc import Analysis, cepstra
from ulimi.settings import Settings


class FeatureStream(Settings):
    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        """Rows for 16 kHz `samples`, whose equal steps `speech` marks as speech or margin."""
        raise NotImplementedError


def spoken_rows(speech: Mask, rows: int) -> Mask:
    """`speech` for `rows` evenly spaced frames."""
    spoken = speech[(2 * np.arange(rows) + 1) * len(speech) // (2 * rows)]
    return spoken if spoken.any() else ~spoken


def _levelled(samples: Floats, rate: int) -> Floats:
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
        measured = cepstra(_levelled(samples, self.rate), Analysis(cepstra=self._orders, **shared))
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
        frames = measure(_levelled(samples, PHONE_RATE))
        frames = frames[spoken_rows(speech, len(frames))]
        return frames if self.type == "contours" else dynamics.normalise(frames, frames)


class Whisper(FeatureStream):
    """What the streams from Whisper's encoder share."""

    encoder: str = Field("openai/whisper-base", min_length=1)
    """A hub name, or a folder."""
    revision: str = ""
    """Training fills this in."""
    variant: Variant = "int8"

    def pinned(self) -> Self:
        name = str(Path(self.encoder).resolve()) if Path(self.encoder).is_dir() else self.encoder
        return self.model_copy(update={"encoder": name, "revision": self.revision or find_revision(name)})

    def open(self, device: str = "cpu") -> Encoder:
        return open_encoder(self.encoder, self.revision, self.variant, device)


class Embedding(Whisper):
    """One row: the encoder's mean frame and the decoder's state at two depths, Whisper's log probabilities,
    and the number of steps of speech."""

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        heard = self.open(device).run(_levelled(samples, WIDE_RATE))
        means = heard.encoder[_depths(heard.encoder)].mean(axis=1)
        states = heard.decoder[_depths(heard.decoder)]
        return np.concatenate([*means, *states, log_softmax(heard.logits), [speech.sum()]])[None]


class EncoderFrames(Whisper):
    """The frames of speech, 50 a second, two thirds of the way up the encoder. A fixed projection shortens them."""

    dimensions: int = Field(128, ge=8, le=512)

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        layers = self.open(device).run(_levelled(samples, WIDE_RATE)).encoder
        frames = layers[_depths(layers)[0]]
        frames = frames[spoken_rows(speech, len(frames))]
        return dynamics.normalise(frames, frames) @ _projection(frames.shape[1], self.dimensions)


def _depths(layers: Floats) -> list[int]:
    return [max(round(2 * len(layers) / 3) - 1, 0), len(layers) - 1]


@functools.cache
def _projection(width: int, dimensions: int) -> Floats:
    # RandomState, since NumPy promises that its numbers never change, and saved models depend on them.
    return np.random.RandomState(0).choice([-1, 1], (width, dimensions)).astype(np.float32) * np.float32(width**-0.5)
