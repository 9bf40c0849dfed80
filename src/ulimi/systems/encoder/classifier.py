"""The Gaussian classifier on an encoder's embeddings: its statistics, its linear maps, and their names in a file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Ints, Mask
from ulimi.encoders.base import Embedding
from ulimi.stats.gaussian import Classes, project
from ulimi.systems.encoder.head import HeadModel

_LEAST_PROBABILITY = 1e-6
_SAVED_AS = {
    "covariance_triangle": "covariance",
    "covariance_weight": "weight",
    "speaker_counts": "voices",
    "head_totals": "replies",
    "head_indices": "heads",
    "language_map": "classifier",
    "background_map": "world",
}
"""The fields that a model file has under other names."""


def own_scores(means: Floats, linear_map: Floats) -> Floats:
    """(languages,): the score that each language's own mean gets from its row of `linear_map`."""
    return np.diagonal(project(means, linear_map[: len(means)].astype(np.float32)))


@dataclass(frozen=True, kw_only=True)
class EncoderClassifier:
    """Its statistics stand in for the training data when it learns more. They are of standardised embeddings."""

    centre: Floats
    scale: Floats
    """Both are (dimensions,), and standardise an embedding. They never change after training."""
    counts: Floats
    """(languages,): the number of training examples."""
    sums: Floats
    """(languages, dimensions)"""
    covariance_triangle: Floats
    """The upper triangle of the covariance within languages."""
    covariance_weight: Floats
    """(1,): how many examples the covariance stands for."""
    speaker_counts: Floats
    """(languages,): the effective number of speakers."""
    head_totals: Floats
    """(languages, head languages): the probabilities of the encoder's own head, summed over the examples."""
    head_indices: Ints
    """(languages,): each language's index among the head's, or -1."""
    language_map: Floats
    """A linear map to how far an embedding lies toward each language, in standard deviations."""
    background_map: Floats | None = None
    """The same for telling unknown languages, with further rows for languages that the model lacks."""
    added_counts: Floats | None = None
    added_sums: Floats | None = None
    """The parts of `counts` and `sums` that `add` brought, if it has been run."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        fields = {saved: name for name, saved in _SAVED_AS.items()}
        return cls(**{fields.get(saved, saved): array for saved, array in arrays.items()})

    def to_arrays(self) -> Arrays:
        values = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {_SAVED_AS.get(name, name): array for name, array in values if array is not None}

    @property
    def trained(self) -> Mask:
        """(languages,): false for a language with no data, which only the encoder's head knows."""
        return self.counts > 0

    @property
    def means(self) -> Floats:
        """(languages, dimensions), with zeros for a language with no data."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def head_size(self) -> int:
        """The number of languages in the encoder's own head, which may be 0."""
        return self.head_totals.shape[1]

    @cached_property
    def head(self) -> HeadModel:
        return HeadModel(self.head_indices, self.head_totals, self.counts)

    @cached_property
    def typical_scores(self) -> Floats:
        """(languages,): what `language_map` gives each language's own mean, and at least 1."""
        typical = own_scores(self.means, self.language_map)
        return np.maximum(np.where(self.trained, typical, np.median(typical[self.trained])), 1)

    @cached_property
    def background_directions(self) -> Floats:
        """`background_map` in the precision that scoring uses."""
        return np.asarray(self.background_map, np.float32)

    def nearness(self) -> Floats:
        """(languages, languages): the cosine of two languages' directions, or 0 if it is less or one has no data."""
        offsets = (self.means - self.means[self.trained].mean(axis=0)) * self.trained[:, None]
        products = offsets @ self.language_map[:, :-1].T * self.trained
        cosines = products / np.maximum(np.diagonal(products), 1e-9)[:, None]
        return np.clip((cosines + cosines.T) / 2, 0, 1)

    def classes(self) -> Classes:
        """The statistics, with the whole covariance."""
        covariance = np.zeros((len(self.centre),) * 2)
        upper = np.triu_indices(len(covariance))
        covariance[upper] = covariance.T[upper] = self.covariance_triangle
        return Classes(self.counts, self.sums.astype(np.float64), covariance, float(self.covariance_weight[0]))

    def standardised(self, vectors: Floats) -> Floats:
        return (vectors - self.centre) / self.scale

    def mean_embeddings(self, evidence: Floats) -> Embedding:
        """The mean embedding of the speech behind each row of `evidence`."""
        sums = Embedding.unpack(evidence, self.head_size)
        return sums.scaled(1 / sums.speech_steps)

    def shifted_to(self, language: int, evidence: Floats) -> Floats:
        """Stacked `evidence` of some windows, shifted so that they scatter about the mean of `language`."""
        windows, count = self.mean_embeddings(evidence), self.counts[language]
        mean = self.centre + self.scale * self.sums[language] / count
        usual_head_logs = np.log(self.head_totals[language] / count + _LEAST_PROBABILITY)
        vectors = windows.vector - windows.vector.mean(axis=0) + mean
        shifted = Embedding(vectors, np.tile(usual_head_logs, (len(vectors), 1)), windows.speech_steps)
        return shifted.scaled(shifted.speech_steps).pack()
