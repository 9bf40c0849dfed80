"""Whisper's embedding under a Gaussian classifier, with Whisper's own opinion beside it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import Field

from ulimi.common.arrays import Arrays, Floats, log_sum_exp
from ulimi.common.languages import base_code
from ulimi.encoders.streams import Embedding
from ulimi.features.streams import FeatureStream
from ulimi.stats.gaussian import Classes, even_out, project
from ulimi.systems.base import Scorer, Scores, System
from ulimi.systems.data import TrainingData

_FLOOR_LOG = -9.0  # below this, Whisper's log probabilities say nothing more
_VOICE_ERROR = 0.5  # for each dimension: the squared error of a mean from one voice, as measured on Common Voice
_NEUTRAL_LOG = -2.0  # above this they count for a language, and below it against
_UNTESTED_TRUST = 0.3
_ENOUGH_FOR_LEADS = 6  # languages


def _moments(sequences: list[Floats]) -> Floats:
    rows = np.concatenate(sequences).astype(np.float64)
    return np.stack([np.ones_like(rows), rows, rows**2]).sum(axis=1)


def _load_classes(arrays: Arrays) -> Classes:
    covariance = np.zeros((len(arrays["centre"]),) * 2)
    upper = np.triu_indices(len(covariance))
    covariance[upper] = covariance.T[upper] = arrays["covariance"]
    return Classes(arrays["counts"], arrays["sums"].astype(np.float64), covariance, float(arrays["weight"][0]))


def _means(arrays: Arrays) -> Floats:
    return arrays["sums"] / np.maximum(arrays["counts"], 1)[:, None]


def _reach(means: Floats, directions: Floats) -> Floats:
    """How far each language's mean lies along its own direction."""
    return np.diagonal(project(means, directions[: len(means)].astype(np.float32)))


def _replies(heads: int, sequences: list[Floats]) -> Floats:
    return np.exp(np.concatenate(sequences)[:, -1 - heads : -1]).sum(axis=0, dtype=np.float64)


class _EncoderScorer:
    """The opinions are the classifier's, Whisper's own, and what Whisper's answer usually means, logged and not."""

    def __init__(self, arrays: Arrays) -> None:
        self._centre, self._scale, self._heads = arrays["centre"], arrays["scale"], arrays["heads"]
        self._classifier, self._world = arrays["classifier"], arrays["world"].astype(np.float32)
        self._untrained = untrained = arrays["counts"] == 0
        # How Whisper answers each language. A language with no data is taken to be one that it knows a little.
        replies = arrays["replies"] / np.maximum(arrays["counts"], 1)[:, None]
        usual, own = replies[~untrained].mean(axis=0), np.arange(replies.shape[1]) == self._heads[:, None]
        replies[untrained] = _UNTESTED_TRUST * own[untrained] + (1 - _UNTESTED_TRUST) * usual
        self._replies, self._trust = replies, (replies * own).sum(axis=1)
        reach = _reach(_means(arrays), self._classifier)
        self._reach = np.maximum(np.where(untrained, np.median(reach[~untrained]), reach), 1)
        smoothed = 0.95 * replies + 0.05 * usual + 1e-3 / len(usual)
        self._meanings = smoothed / smoothed.mean(axis=0)

    def evidence(self, rows: Floats) -> Floats:
        """The row, weighted by its speech, which is its last column."""
        return np.append(rows[0, :-1].astype(np.float64), 1) * rows[0, -1]

    def scores(self, evidence: Floats) -> Scores:
        rows = evidence[:, :-1] / evidence[:, -1:]
        vectors, logs = (rows[:, : len(self._centre)] - self._centre) / self._scale, rows[:, len(self._centre) :]
        unheard, untrained = self._heads < 0, self._untrained
        head = np.maximum(logs, _FLOOR_LOG)[:, self._heads] * ~unheard
        learnt = project(vectors, self._classifier)
        # With no data, a language stands just behind the classifier's favourite, as far as Whisper backs it.
        learnt = np.where(untrained, learnt[:, ~untrained].max(axis=1, keepdims=True) - 1 + head / 2, learnt)
        # Whisper's doubt counts against a language only as far as Whisper knows that language.
        trusted, reply = self._trust * (head - _NEUTRAL_LOG), np.exp(logs)
        meant = reply @ self._meanings.T
        opinions = [learnt, trusted, np.log(meant + 1e-9), meant / len(unheard)]

        own, others = np.split(project(vectors, self._world), [len(unheard)], axis=1)
        rivals, surest = log_sum_exp(others)[:, None] if others.size else 0.0, logs.max(axis=1, keepdims=True)
        # Among a few languages, each is the opposite of the others and no guide to where strangers lie.
        lead = learnt * (len(unheard) >= _ENOUGH_FOR_LEADS)
        cues = [np.where(untrained, learnt, own), rivals, lead, lead / self._reach]
        cues += [trusted, self._trust, np.exp(head) * ~unheard, surest, (1 - self._trust) * surest]
        cues += [np.log(reply @ (self._replies + 1e-3).T), np.sqrt(reply) @ np.sqrt(self._replies).T]
        return Scores(*(np.stack(np.broadcast_arrays(*each), axis=1, dtype=np.float32) for each in (opinions, cues)))


class EncoderSystem(System):
    type: Literal["encoder"]
    features: Embedding = Field(default_factory=Embedding)
    shrinkage: float = Field(0.3, gt=0, le=1)
    distance_penalty: float = Field(0.0, ge=0, le=0.5)
    """Counts against languages whose means lie far out, which on a new corpus is often their microphones' doing."""
    background: bool = True
    """Whether the languages of FLEURS that ship with Ulimi help to tell strangers."""
    background_without: tuple[str, ...] = ()
    """Languages to leave out of them, such as those that a test uses as strangers."""

    @property
    def stream(self) -> FeatureStream:
        return self.features

    def pinned(self) -> Self:
        pinned = self.model_copy(update={"features": self.features.pinned()})
        pinned.features.open()  # any download comes before the long work
        return pinned

    def fit(self, data: TrainingData) -> Arrays:
        count, sums, squares = data.total(_moments, self.stream)[:, : -1 - len(self.features.open().languages)]
        centre, scale = sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 1e-6))
        standardiser: Arrays = {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}
        # Voices are counted in the whole corpus: in a fold, a missing voice would give away who is being tested.
        kept = standardiser | {"voices": data.unlabelled.voices(), "replies": self._replies(data)}
        return self._finish(kept, self._classes(standardiser, data), data.languages)

    def extend(self, arrays: Arrays, data: TrainingData) -> Arrays:
        """Add `data`, whose languages start with those of `arrays`. The standardiser stays as it is."""
        grown = dict(arrays)
        for name in ("counts", "sums", "voices", "replies"):
            blank = np.zeros((len(data.languages) - len(arrays[name]), *arrays[name].shape[1:]))
            grown[name] = np.concatenate([arrays[name], blank])
        kept = arrays | {"voices": grown["voices"] + data.voices(), "replies": grown["replies"] + self._replies(data)}
        extended = self._finish(kept, _load_classes(grown) + self._classes(arrays, data), data.languages)
        # More data fills out the covariance and shrinks every score, but the calibration cannot be fitted again.
        means, trained = _means(arrays), arrays["counts"] > 0
        for name in ("classifier", "world"):
            before, after = (_reach(means, each[name])[trained].mean() for each in (arrays, extended))
            extended[name] = extended[name] * float(before / after)
        return extended

    def clean(self, arrays: Arrays, shifts: Floats, languages: Sequence[str]) -> Arrays:
        """For a model of many languages: add `shifts` to their mean embeddings, then damp the noise in them."""
        counts = arrays["counts"][:, None]
        moved = _load_classes(arrays | {"sums": arrays["sums"] + counts * shifts / arrays["scale"]})
        return self._finish(arrays, replace(moved, sums=counts * moved.damped_means(self.shrinkage)), languages)

    def _replies(self, data: TrainingData) -> Floats:
        """Whisper's probabilities, summed for each language."""
        totals = np.zeros((len(data.languages), len(self.features.open().languages)))
        for shard, replies in data.map(functools.partial(_replies, totals.shape[1]), self.stream):
            totals[shard.language] += replies
        return totals

    def _classes(self, standardiser: Arrays, data: TrainingData) -> Classes:
        centre, scale = standardiser["centre"], standardiser["scale"]
        found = data.map(np.concatenate, self.stream)
        blocks = ((shard.language, (rows[:, : len(centre)] - centre) / scale) for shard, rows in found)
        return Classes.gather(blocks, data.counts(), len(centre))

    def _finish(self, kept: Arrays, classes: Classes, languages: Sequence[str]) -> Arrays:
        codes, whispers = [base_code(label) for label in languages], [*map(base_code, self.features.open().languages)]
        others = (self._background(codes, len(classes.centre)) - kept["centre"]) / kept["scale"]
        everyone = np.vstack([classes.means, others])
        world_centre = np.vstack([classes.means[classes.counts > 0], others]).mean(axis=0)
        # Between the model's languages, for naming one; and against the whole world, for telling strangers.
        centres = np.repeat([classes.centre, world_centre], [len(codes), len(everyone)], axis=0)
        directions = classes.directions(np.vstack([classes.means, everyone]), centres, self.shrinkage)
        classifier, trained = directions[: len(codes)], classes.counts > 0
        errors = _VOICE_ERROR * len(classes.centre) / np.maximum(kept["voices"][trained], 1)
        classifier[trained] = even_out(classifier[trained], classes.means[trained], errors)
        reach = _reach(classes.means, classifier)
        classifier[:, -1] -= self.distance_penalty * (reach - reach[trained].mean())
        return kept | {
            "counts": classes.counts,
            "sums": classes.sums.astype(np.float32),
            "covariance": classes.covariance[np.triu_indices(len(classes.covariance))].astype(np.float16),
            "weight": np.array([classes.weight]),
            "heads": np.array([whispers.index(code) if code in whispers else -1 for code in codes]),
            "classifier": classifier,
            "world": directions[len(codes) :].astype(np.float16),
        }

    def _background(self, own: list[str], dimensions: int) -> Floats:
        """Mean embeddings of languages that the model lacks. They ship for Whisper tiny, base and small."""
        shipped = resources.files("ulimi") / "assets" / "background" / f"{self.features.revision[-12:]}.safetensors"
        means = safetensors.numpy.load(shipped.read_bytes()) if self.background and shipped.is_file() else {}
        unwanted = {*own, *map(base_code, self.background_without)}
        return np.array([means[code] for code in sorted(means.keys() - unwanted)], np.float64).reshape(-1, dimensions)

    def scorer(self, arrays: Arrays) -> Scorer:
        return _EncoderScorer(arrays)

    def dummy_rows(self, arrays: Arrays) -> Floats:
        return np.ones((1, len(arrays["centre"]) + arrays["replies"].shape[1] + 1), np.float32)
