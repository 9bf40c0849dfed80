"""The encoder system's settings, and how it is trained, extended and scored."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import safetensors.numpy
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats
from ulimi.common.languages import base_code
from ulimi.encoders.base import Embedding
from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.features.extractors import FeatureExtractor
from ulimi.stats.gaussian import Classes
from ulimi.systems.base import Scorer, Scores, System
from ulimi.systems.encoder import version_1
from ulimi.systems.encoder.adaptation import AddedData
from ulimi.systems.encoder.classifier import (
    class_means,
    fit_classifier,
    fit_world,
    load_classes,
    save_classes,
    typical_scores,
)
from ulimi.systems.encoder.head import head_indices
from ulimi.systems.encoder.rejection import WORLD_FEATURES, RejectionFeatureName, RejectionFeatures
from ulimi.systems.encoder.scores import LanguageScores, Parameters, ScoreName

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData

_FEWEST_FOR_CENTRE = 3  # languages; the centre of two lies on the line between them
_LEAST_VARIANCE, _LEAST_PROBABILITY = 1e-6, 1e-6
_MERGING = {"int8-merged": "-merged", "int8-adaptive": "-adaptive"}  # the variants that move Whisper's embeddings


def background_file(extractor: EmbeddingExtractor) -> str:
    """The name of the shipped mean embeddings that suit an extractor. Quantising moves them too little to count."""
    whisper = bool(extractor.head_languages())
    graph = _MERGING.get(extractor.variant, "") if whisper else f"-{extractor.depth}"
    return f"{extractor.revision[-12:]}{graph}.safetensors"


def _embeddings(head_languages: int, sequences: list[Floats]) -> Embedding:
    return Embedding.unpack(np.concatenate(sequences), head_languages)


def _moments(head_languages: int, sequences: list[Floats]) -> Floats:
    """(3, dimensions): the count, sum and sum of squares of the vectors."""
    vectors = _embeddings(head_languages, sequences).vector.astype(np.float64)
    return np.stack([np.ones_like(vectors), vectors, vectors**2]).sum(axis=1)


def _summed_head_probabilities(head_languages: int, sequences: list[Floats]) -> Floats:
    return np.exp(_embeddings(head_languages, sequences).head_logs).sum(axis=0, dtype=np.float64)


class _EncoderScorer:
    def __init__(self, system: EncoderSystem, arrays: Arrays) -> None:
        self._system, self._parameters = system, Parameters(arrays)

    def evidence(self, rows: Floats) -> Floats:
        """The sum of the embeddings of a window's parts, usually one, weighted by their amounts of speech."""
        embedding = Embedding.unpack(rows.astype(np.float64), self._parameters.head_languages)
        return embedding.scaled(embedding.speech_steps).pack().sum(axis=0)

    def scores(self, evidence: Floats) -> Scores:
        sums = Embedding.unpack(evidence, self._parameters.head_languages)
        means, system = sums.scaled(1 / sums.speech_steps), self._system

        def stack(source: object, names: Sequence[str]) -> Floats:
            stacked = np.empty((len(evidence), len(names), len(self._parameters.untrained)), np.float32)
            for row, name in enumerate(names):
                stacked[:, row] = getattr(source, name)
            return stacked

        if system.scoring == 1:
            old = version_1.Version1Scores(self._parameters, means)
            features = version_1.Version1RejectionFeatures(old)
            return Scores(stack(old, version_1.SCORES), stack(features, version_1.REJECTION_FEATURES))
        scores = LanguageScores(self._parameters, means)
        return Scores(stack(scores, system.scores), stack(RejectionFeatures(scores), system.rejection_features))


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
    def extractor(self) -> FeatureExtractor:
        return self.features

    def fit(self, data: TrainingData) -> Arrays:
        count, sums, squares = data.total(functools.partial(_moments, self._head_size), self.extractor)
        centre, scale = sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, _LEAST_VARIANCE))
        standardiser: Arrays = {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}
        # Speakers are counted in the whole corpus: in a fold, a missing one would give away who is being tested.
        kept = standardiser | {"voices": data.unlabelled.effective_speakers(), "replies": self._head_totals(data)}
        return self._finish(kept, self._classes(standardiser, data), data.languages)

    def extend(self, arrays: Arrays, data: TrainingData) -> Arrays:
        """Add `data`, whose languages start with those of `arrays`.

        The standardiser stays, and a language with no new data keeps the scores that it was calibrated on.
        """

        def grown(name: str, like: str = "") -> Floats:
            """The array `name`, or zeros shaped as the array `like`, with rows of zeros for the new languages."""
            old = arrays[name] if name in arrays else np.zeros_like(arrays[like])
            return np.concatenate([old, np.zeros((len(data.languages) - len(old), *old.shape[1:]))])

        added = self._classes(arrays, data)
        kept: Arrays = {
            **arrays,
            "voices": grown("voices") + data.effective_speakers(),
            "replies": grown("replies") + self._head_totals(data),
            "added_counts": grown("added_counts", like="counts") + added.counts,
            "added_sums": (grown("added_sums", like="sums") + added.sums).astype(np.float32),
        }
        classes = load_classes(arrays | {"counts": grown("counts"), "sums": grown("sums")}) + added
        extended = self._finish(kept, classes, data.languages)
        means, trained = class_means(arrays), arrays["counts"] > 0
        untouched = np.flatnonzero(added.counts[: len(trained)] == 0)
        for name in {"classifier", "world"} & arrays.keys():
            # More data fills out the covariance and shrinks every score, but the calibration cannot be fitted again.
            before, after = (typical_scores(means, each[name])[trained].mean() for each in (arrays, extended))
            extended[name] = extended[name] * float(before / after)
            if trained.sum() >= _FEWEST_FOR_CENTRE:
                extended[name][untouched] = arrays[name][untouched]
        return extended

    def moved(self, arrays: Arrays, evidence: Floats, language: int) -> Floats:
        """Stacked `evidence` of some windows, shifted so that they scatter about the mean of `language`."""
        sums = Embedding.unpack(evidence, arrays["replies"].shape[1])
        vectors, count = sums.vector / sums.speech_steps[:, None], arrays["counts"][language]
        mean = arrays["centre"] + arrays["scale"] * arrays["sums"][language] / count
        usual_answer = np.log(arrays["replies"][language] / count + _LEAST_PROBABILITY)
        windows = Embedding(
            vectors - vectors.mean(axis=0) + mean, np.tile(usual_answer, (len(vectors), 1)), sums.speech_steps
        )
        return windows.scaled(windows.speech_steps).pack()

    @property
    def _head_size(self) -> int:
        return len(self.features.head_languages())

    def _head_totals(self, data: TrainingData) -> Floats:
        """(languages, head languages): the head's probabilities, summed over each language's examples."""
        totals = np.zeros((len(data.languages), self._head_size))
        for shard, summed in data.map(functools.partial(_summed_head_probabilities, self._head_size), self.extractor):
            totals[shard.language] += summed
        return totals

    def _classes(self, standardiser: Arrays, data: TrainingData) -> Classes:
        centre, scale = standardiser["centre"], standardiser["scale"]
        found = data.map(functools.partial(_embeddings, self._head_size), self.extractor)
        blocks = ((shard.language, (embeddings.vector - centre) / scale) for shard, embeddings in found)
        return Classes.gather(blocks, data.counts(), len(centre))

    def _finish(self, kept: Arrays, classes: Classes, languages: Sequence[str]) -> Arrays:
        """Every array of the system, from `classes` and the arrays in `kept`, which are the old model's after `add`."""
        added, adapted = None, classes
        if "added_counts" in kept:
            added = AddedData(classes, kept["added_counts"], kept["added_sums"], self.shrinkage)
            adapted = replace(classes, sums=added.means() * classes.counts[:, None])
        # Added languages do not move the centre, so the old ones' margins stay as they were calibrated.
        central = classes.counts > kept.get("added_counts", 0)
        central = central if central.sum() >= _FEWEST_FOR_CENTRE else classes.counts > 0
        maps = {"classifier": fit_classifier(adapted, central, kept["voices"], self.shrinkage, self.distance_penalty)}
        if added:
            maps["classifier"][:, -1] -= added.penalties(maps["classifier"])
        if WORLD_FEATURES.intersection(self.rejection_features):
            background = (self._background(languages, len(classes.centre)) - kept["centre"]) / kept["scale"]
            maps["world"] = fit_world(adapted, central, background, self.shrinkage)
        return kept | save_classes(classes) | maps | {"heads": head_indices(languages, self.features.head_languages())}

    def _background(self, languages: Sequence[str], dimensions: int) -> Floats:
        """(languages, dimensions): the mean embeddings of languages that the model lacks, where those ship."""
        shipped = resources.files("ulimi") / "assets" / "background" / background_file(self.features)
        means = safetensors.numpy.load(shipped.read_bytes()) if self.background and shipped.is_file() else {}
        unwanted = set(map(base_code, (*languages, *self.background_without)))
        return np.array([means[code] for code in sorted(means.keys() - unwanted)], np.float64).reshape(-1, dimensions)

    def scorer(self, arrays: Arrays) -> Scorer:
        return _EncoderScorer(self, arrays)

    def dummy_rows(self, arrays: Arrays) -> Floats:
        vector, head_logs = np.ones(len(arrays["centre"])), -np.ones(arrays["replies"].shape[1])
        return Embedding(vector, head_logs, np.array(1.0)).pack()[None].astype(np.float32)
