"""The encoder system's settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

from pydantic import Field

from ulimi.common.arrays import Arrays
from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.systems.base import System
from ulimi.systems.encoder.background import background_file
from ulimi.systems.encoder.classifier import EncoderClassifier
from ulimi.systems.encoder.fitting import fit_classifier
from ulimi.systems.encoder.rejection import BACKGROUND_FEATURES, RejectionFeatureName
from ulimi.systems.encoder.scores import ScoreName
from ulimi.systems.encoder.trained import TrainedEncoder
from ulimi.systems.encoder.version_1 import Version1Encoder

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData


class EncoderSystem(System):
    type: Literal["encoder"]
    features: EmbeddingExtractor = Field(default_factory=EmbeddingExtractor)
    scores: tuple[ScoreName, ...] = Field(get_args(ScoreName), min_length=1)
    rejection_features: tuple[RejectionFeatureName, ...] = get_args(RejectionFeatureName)
    scoring: Literal[1, 2] = 2
    """1 is for models from format version 1, which have their own scores and rejection features."""
    shrinkage: float = Field(0.3, gt=0, le=1)
    distance_penalty: float = Field(0.0, ge=0, le=0.5)
    """Counts against languages whose means lie far out, which on a new corpus is often their microphones' doing."""
    background: bool = True
    """Whether the languages of FLEURS that ship with Ulimi help to tell unknown languages."""
    background_without: tuple[str, ...] = ()
    """Languages to leave out of them, such as those that a test uses as unknown ones."""

    @property
    def extractor(self) -> EmbeddingExtractor:
        return self.features

    @property
    def needs_background_map(self) -> bool:
        return bool(BACKGROUND_FEATURES.intersection(self.rejection_features))

    def notes(self) -> list[str]:
        if not (self.background and self.needs_background_map) or background_file(self.features).is_file():
            return []
        return [
            f"no background languages ship for {self.features.encoder} with these settings, so unknown languages are "
            "told less well. A shipped recipe's encoder has them"
        ]

    def fit(self, data: TrainingData) -> Arrays:
        return fit_classifier(self, data).to_arrays()

    def load(self, arrays: Arrays) -> TrainedEncoder:
        kind = Version1Encoder if self.scoring == 1 else TrainedEncoder
        return kind(self, EncoderClassifier.from_arrays(arrays))
