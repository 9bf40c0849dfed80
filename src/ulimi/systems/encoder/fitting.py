"""Fitting an encoder's classifier to training data, and extending one with more."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.common.errors import ModelError
from ulimi.encoders.base import Embedding
from ulimi.stats.gaussian import Classes, even_out
from ulimi.systems.encoder.added_data import AddedData
from ulimi.systems.encoder.background import background_file, background_means
from ulimi.systems.encoder.classifier import EncoderClassifier, own_scores
from ulimi.systems.encoder.head import head_indices

if TYPE_CHECKING:
    from ulimi.dataset.shards import TrainingData
    from ulimi.systems.encoder.system import EncoderSystem

_FEWEST_FOR_CENTRE = 3  # languages; the centre of two lies on the line between them
_LEAST_VARIANCE = 1e-6
_ONE_SPEAKER_ERROR = 0.5  # for each dimension: the squared error of a mean from one speaker, on Common Voice


def fit_classifier(system: EncoderSystem, data: TrainingData) -> EncoderClassifier:
    head_size = len(system.features.head_languages())
    count, sums, squares = data.total(functools.partial(_moments, head_size), system.extractor)
    centre = (sums / count).astype(np.float32)
    scale = np.sqrt(np.maximum(squares / count - (sums / count) ** 2, _LEAST_VARIANCE)).astype(np.float32)
    classes, head_totals = _gather(system, data, centre, scale)
    # Speakers are counted in the whole corpus: in a fold, a missing one would give away who is being tested.
    speaker_counts = data.unlabelled.effective_speakers()
    return _build(system, data.languages, centre, scale, classes, head_totals, speaker_counts)


def extend_classifier(system: EncoderSystem, old: EncoderClassifier, data: TrainingData) -> EncoderClassifier:
    """`old` with `data` added, whose languages start with its own.

    A language with no new data keeps the scores that it was calibrated on.
    """
    has_background = old.background_map is not None and len(old.background_map) > len(old.counts)
    if has_background and not (file := background_file(system.features)).is_file():
        raise ModelError(f"{file} is missing, and the model tells unknown languages by it. Install Ulimi again")

    def grown(rows: Floats) -> Floats:
        """With rows of zeros for the new languages."""
        return np.concatenate([rows, np.zeros((len(data.languages) - len(rows), *rows.shape[1:]))])

    more, head_totals = _gather(system, data, old.centre, old.scale)
    new = _build(
        system,
        data.languages,
        old.centre,
        old.scale,
        classes=replace(old, counts=grown(old.counts), sums=grown(old.sums)).classes() + more,
        head_totals=grown(old.head_totals) + head_totals,
        speaker_counts=grown(old.speaker_counts) + data.effective_speakers(),
        added_counts=more.counts + (0 if old.added_counts is None else grown(old.added_counts)),
        added_sums=(more.sums + (0 if old.added_sums is None else grown(old.added_sums))).astype(np.float32),
    )
    untouched = np.flatnonzero(more.counts[: len(old.counts)] == 0)

    def as_calibrated(old_map: Floats, new_map: Floats) -> Floats:
        # More data fills out the covariance and shrinks every score, but the calibration cannot be fitted again.
        before, after = (own_scores(old.means, each)[old.trained].mean() for each in (old_map, new_map))
        scaled = new_map * float(before / after)
        if old.trained.sum() >= _FEWEST_FOR_CENTRE:
            scaled[untouched] = old_map[untouched]
        return scaled

    if old.background_map is not None and new.background_map is not None:
        new = replace(new, background_map=as_calibrated(old.background_map, new.background_map))
    return replace(new, language_map=as_calibrated(old.language_map, new.language_map))


def _embeddings(head_size: int, sequences: list[Floats]) -> Embedding:
    return Embedding.unpack(np.concatenate(sequences), head_size)


def _moments(head_size: int, sequences: list[Floats]) -> Floats:
    """(3, dimensions): the count, sum and sum of squares of the vectors."""
    vectors = _embeddings(head_size, sequences).vector.astype(np.float64)
    return np.stack([np.ones_like(vectors), vectors, vectors**2]).sum(axis=1)


def _gather(system: EncoderSystem, data: TrainingData, centre: Floats, scale: Floats) -> tuple[Classes, Floats]:
    """The statistics of the standardised embeddings, and the head's probabilities summed for each language."""
    head_totals = np.zeros((len(data.languages), len(system.features.head_languages())))
    sums = np.zeros((len(data.languages), len(centre)))

    def standardised(language: int, embeddings: Embedding, weights: Floats) -> tuple[int, Floats]:
        vectors = (embeddings.vector - centre) / scale
        head_totals[language] += weights @ np.exp(embeddings.head_logs)
        sums[language] += weights @ vectors
        return language, vectors

    found = data.map(functools.partial(_embeddings, head_totals.shape[1]), system.extractor)
    blocks = (standardised(shard.language, embeddings, data.weights(shard)) for shard, embeddings in found)
    return replace(Classes.gather(blocks, data.counts(), len(centre)), sums=sums), head_totals


def _build(
    system: EncoderSystem,
    languages: Sequence[str],
    centre: Floats,
    scale: Floats,
    classes: Classes,
    head_totals: Floats,
    speaker_counts: Floats,
    added_counts: Floats | None = None,
    added_sums: Floats | None = None,
) -> EncoderClassifier:
    """The classifier that has these statistics, with its linear maps."""
    added, damped = None, classes
    if added_counts is not None and added_sums is not None:
        added = AddedData(classes, added_counts, added_sums, system.shrinkage)
        damped = replace(classes, sums=added.means() * classes.counts[:, None])
    # Added languages do not move the centre, so the old ones' margins stay as they were calibrated.
    central = classes.counts > (0 if added_counts is None else added_counts)
    central = central if central.sum() >= _FEWEST_FOR_CENTRE else classes.counts > 0
    language_map, background_map = _language_map(system, damped, central, speaker_counts), None
    if added:
        language_map[:, -1] -= added.penalties(language_map)
    if system.needs_background_map:
        means = background_means(system.features, [*languages, *system.background_without]) * system.background
        background = (np.array(means, np.float64).reshape(-1, len(centre)) - centre) / scale
        background_map = _background_map(damped, central, background, system.shrinkage)
    return EncoderClassifier(
        centre=centre,
        scale=scale,
        counts=classes.counts,
        sums=classes.sums.astype(np.float32),
        covariance_triangle=classes.covariance[np.triu_indices(len(centre))].astype(np.float16),
        covariance_weight=np.array([classes.weight]),
        speaker_counts=speaker_counts,
        head_totals=head_totals,
        head_indices=head_indices(languages, system.features.head_languages()),
        language_map=language_map,
        background_map=background_map,
        added_counts=added_counts,
        added_sums=added_sums,
    )


def _language_map(system: EncoderSystem, classes: Classes, central: Mask, speaker_counts: Floats) -> Floats:
    """Directions toward each language from the centre of the `central` ones."""
    directions = classes.directions(classes.means, classes.means[central].mean(axis=0), system.shrinkage)
    mean_errors = _ONE_SPEAKER_ERROR * len(classes.centre) / np.maximum(speaker_counts[central], 1)
    directions[central] = even_out(directions[central], classes.means[central], mean_errors)
    distances = own_scores(classes.means, directions)
    directions[:, -1] -= system.distance_penalty * (distances - distances[central].mean())
    return directions


def _background_map(classes: Classes, central: Mask, background: Floats, shrinkage: float) -> Floats:
    """Directions toward each language and each `background` mean, from the centre of those and the `central` ones."""
    centre = np.vstack([classes.means[central], background]).mean(axis=0)
    return classes.directions(np.vstack([classes.means, background]), centre, shrinkage).astype(np.float16)
