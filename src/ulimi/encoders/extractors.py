"""The features from pretrained encoders that a recipe can name."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from ulimi.audio.resample import PHONE_RATE, WIDE_RATE, resample
from ulimi.audio.simulation.augment import add_noise
from ulimi.common.arrays import Floats, Mask
from ulimi.encoders import store
from ulimi.encoders.base import Embedding, Encoder, GraphSettings, Variant
from ulimi.features import dynamics
from ulimi.features.extractors import FeatureExtractor, at_standard_level, spoken_rows

_NOISE_SECONDS = 10  # of the masking noise, which then repeats


class EncoderExtractor(FeatureExtractor):
    """What the extractors from a pretrained encoder share."""

    encoder: str = Field("openai/whisper-base", min_length=1)
    """A hub name, or a folder."""
    revision: str = ""
    """Training fills this in."""
    variant: Variant = "int8"
    depth: int = Field(0, ge=0, le=100)
    """How many layers of w2v-BERT to run; 0 is all. Whisper always runs whole, since its head needs every layer."""

    def pinned(self) -> Self:
        """With the revision written down and the graph fetched, so that no download interrupts the long work."""
        name = str(Path(self.encoder).resolve()) if Path(self.encoder).is_dir() else self.encoder
        pinned = self.model_copy(update={"encoder": name, "revision": self.revision or store.find_revision(name)})
        pinned.fetch()
        return pinned

    @property
    def graph(self) -> store.Graph:
        return self.encoder, self.revision, GraphSettings(self.variant, self.depth)

    def fetch(self) -> None:
        store.fetch_graph(*self.graph)

    def open(self, device: str = "cpu") -> Encoder:
        return store.open_encoder(*self.graph, device)

    def head_languages(self) -> Sequence[str]:
        return store.head_languages(*self.graph)


def fetch_encoders(extractors: Iterable[FeatureExtractor]) -> None:
    """Fetch the hub encoders among these together, so that the whole size is told first and nothing comes twice."""
    graphs = (each.graph for each in extractors if isinstance(each, EncoderExtractor))
    store.fetch_graphs(
        (name, revision or store.find_revision(name), settings)
        for name, revision, settings in graphs
        if revision or not Path(name).is_dir()  # `pinned` hashes a folder, which is slow
    )


class EmbeddingExtractor(EncoderExtractor):
    """One row for a window: a packed `Embedding`."""

    masking_db: float = Field(0.0, ge=0, le=60)
    """Above 0, the encoder hears only the telephone band, with white noise this far below the speech. The high band and
    the quiet parts tell more of the microphone and the codec than of the language."""

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        heard = _masked(samples, self.masking_db) if self.masking_db else at_standard_level(samples, WIDE_RATE)
        vector, head_logs = self.open(device).embed(heard)
        return Embedding(vector, head_logs, np.array(speech.sum(), np.float32)).pack()[None]


def _masked(samples: Floats, signal_to_noise_db: float) -> Floats:
    narrow = at_standard_level(samples, PHONE_RATE)
    return resample(add_noise(narrow, _white_noise(), signal_to_noise_db).astype(np.float32), PHONE_RATE, WIDE_RATE)


@functools.cache
def _white_noise() -> Floats:
    # RandomState, since NumPy promises that its numbers never change, and saved models depend on them.
    return np.random.RandomState(0).standard_normal(_NOISE_SECONDS * PHONE_RATE).astype(np.float32)


def adds_up_over_parts(extractor: FeatureExtractor, device: str) -> bool:
    """Whether the rows of a window's parts, each encoded alone, are together nearly as good as those of the whole.

    That is so for an encoder with no language head, whose embedding is a mean of frames. Whisper's head grows surer as
    it hears more at once.
    """
    return isinstance(extractor, EmbeddingExtractor) and not extractor.open(device).languages


class FrameExtractor(EncoderExtractor):
    """The encoder's frames of speech, normalised over the window and shortened by a fixed random projection."""

    dimensions: int = Field(128, ge=8, le=512)

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        frames = self.open(device).frames(at_standard_level(samples, WIDE_RATE))
        frames = frames[spoken_rows(speech, len(frames))]
        return dynamics.normalise(frames, frames) @ _projection(frames.shape[1], self.dimensions)


@functools.cache
def _projection(width: int, dimensions: int) -> Floats:
    # RandomState, for the same reason as the noise.
    return np.random.RandomState(0).choice([-1, 1], (width, dimensions)).astype(np.float32) * np.float32(width**-0.5)
