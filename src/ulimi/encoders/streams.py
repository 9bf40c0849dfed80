"""Encoder streams."""

import functools
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Floats, Mask, log_softmax
from ulimi.encoders.whisper import Encoder, Variant, find_revision, open_encoder
from ulimi.features import dynamics
from ulimi.features.streams import FeatureStream, at_standard_level, spoken_rows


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
        heard = self.open(device).run(at_standard_level(samples, WIDE_RATE))
        means = heard.encoder[_depths(heard.encoder)].mean(axis=1)
        states = heard.decoder[_depths(heard.decoder)]
        return np.concatenate([*means, *states, log_softmax(heard.logits), [speech.sum()]])[None]


class EncoderFrames(Whisper):
    """The frames of speech, 50 a second, two thirds of the way up the encoder. A fixed projection shortens them."""

    dimensions: int = Field(128, ge=8, le=512)

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        layers = self.open(device).run(at_standard_level(samples, WIDE_RATE)).encoder
        frames = layers[_depths(layers)[0]]
        frames = frames[spoken_rows(speech, len(frames))]
        return dynamics.normalise(frames, frames) @ _projection(frames.shape[1], self.dimensions)


def _depths(layers: Floats) -> list[int]:
    return [max(round(2 * len(layers) / 3) - 1, 0), len(layers) - 1]


@functools.cache
def _projection(width: int, dimensions: int) -> Floats:
    # RandomState, since NumPy promises that its numbers never change, and saved models depend on them.
    return np.random.RandomState(0).choice([-1, 1], (width, dimensions)).astype(np.float32) * np.float32(width**-0.5)
