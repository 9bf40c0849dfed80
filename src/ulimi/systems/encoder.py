"""Whisper's embedding under a Gaussian classifier, with Whisper's own opinion beside it."""

from collections.abc import Sequence
from importlib import resources
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import Field

from ulimi.arrays import Arrays, Floats, log_sum_exp
from ulimi.features.streams import Embedding, Stream
from ulimi.languages import code_of
from ulimi.stats.gaussian import Classes, project
from ulimi.systems.base import Scorer, Scores, System
from ulimi.systems.data import TrainingData

_FLOOR_LOG = -12.0  # below this, Whisper's log probabilities say nothing more
_UNHEARD_LOG = -3.0  # stands in for Whisper's opinion of a language that it lacks


def _base_code(label: str) -> str:
    return (code_of(label) or "").partition("-")[0]


def _moments(sequences: list[Floats]) -> Floats:
    rows = np.concatenate(sequences).astype(np.float64)
    return np.stack([np.ones_like(rows), rows, rows**2]).sum(axis=1)


def _load_classes(arrays: Arrays) -> Classes:
    covariance = np.zeros((len(arrays["centre"]),) * 2)
    upper = np.triu_indices(len(covariance))
    covariance[upper] = covariance.T[upper] = arrays["covariance"]
    return Classes(arrays["counts"], arrays["sums"].astype(np.float64), covariance, float(arrays["weight"][0]))


class _EncoderScorer:
    def __init__(self, arrays: Arrays) -> None:
        self._centre, self._scale, self._heads = arrays["centre"], arrays["scale"], arrays["heads"]
        self._classifier, self._world = arrays["classifier"], arrays["world"].astype(np.float32)
        self._untrained = arrays["counts"] == 0

    def evidence(self, rows: Floats) -> Floats:
        """The row, weighted by its speech, which is its last column."""
        return np.append(rows[0, :-1].astype(np.float64), 1) * rows[0, -1]

    def scores(self, evidence: Floats) -> Scores:
        rows = evidence[:, :-1] / evidence[:, -1:]
        vectors, logs = (rows[:, : len(self._centre)] - self._centre) / self._scale, rows[:, len(self._centre) :]
        logs, unheard, untrained = np.maximum(logs, _FLOOR_LOG), self._heads < 0, self._untrained
        learnt = project(vectors, self._classifier) * ~untrained
        head = np.where(unheard, _UNHEARD_LOG, logs[:, self._heads])
        surest = logs.max(axis=1, keepdims=True)
        # A language that lacks one source leans harder on the other, and has an offset. Weights cannot be
        # negative, so each offset comes with both signs.
        opinions = [learnt, head, learnt * unheard, head * untrained, -surest * unheard]
        opinions += [sign * lacking for lacking in (unheard, untrained) for sign in (1.0, -1.0)]

        own, others = np.split(project(vectors, self._world), [len(unheard)], axis=1)
        rivals = log_sum_exp(others)[:, None] if others.size else 0.0
        cues = [own * ~untrained, rivals, head, np.exp(head), unheard, surest * unheard, untrained]
        return Scores(*(np.stack(np.broadcast_arrays(*each), axis=1, dtype=np.float32) for each in (opinions, cues)))


class Encoder(System):
    type: Literal["encoder"]
    features: Embedding = Field(default_factory=Embedding)
    shrinkage: float = Field(0.3, gt=0, le=1)
    background: bool = True
    """Whether the languages of FLEURS that ship with Ulimi help to tell strangers."""
    background_without: tuple[str, ...] = ()
    """Languages to leave out of them, such as those that a test uses as strangers."""

    @property
    def stream(self) -> Stream:
        return self.features

    def pinned(self) -> Self:
        pinned = self.model_copy(update={"features": self.features.pinned()})
        pinned.features.open()  # any download comes before the long work
        return pinned

    def fit(self, data: TrainingData) -> Arrays:
        count, sums, squares = data.total(_moments, self.stream)[:, : -1 - len(self.features.open().languages)]
        centre, scale = sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 1e-6))
        standardiser: Arrays = {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}
        return self._finish(standardiser, self._classes(standardiser, data), data.languages)

    def extend(self, arrays: Arrays, data: TrainingData) -> Arrays:
        """Add `data`, whose languages start with those of `arrays`. The standardiser stays as it is."""
        old, added = _load_classes(arrays), len(data.languages) - len(arrays["counts"])
        old = Classes(
            np.pad(old.counts, (0, added)), np.pad(old.sums, [(0, added), (0, 0)]), old.covariance, old.weight
        )
        standardiser = {name: arrays[name] for name in ("centre", "scale")}
        return self._finish(standardiser, old + self._classes(standardiser, data), data.languages)

    def _classes(self, standardiser: Arrays, data: TrainingData) -> Classes:
        centre, scale = standardiser["centre"], standardiser["scale"]
        found = data.map(np.concatenate, self.stream)
        blocks = ((shard.language, (rows[:, : len(centre)] - centre) / scale) for shard, rows in found)
        return Classes.gather(blocks, data.counts(), len(centre))

    def _finish(self, standardiser: Arrays, classes: Classes, languages: Sequence[str]) -> Arrays:
        codes, whispers = [_base_code(label) for label in languages], [*map(_base_code, self.features.open().languages)]
        others = (self._background(codes, len(classes.centre)) - standardiser["centre"]) / standardiser["scale"]
        everyone = np.vstack([classes.means, others])
        world_centre = np.vstack([classes.means[classes.counts > 0], others]).mean(axis=0)
        # Between the model's languages, for naming one; and against the whole world, for telling strangers.
        centres = np.repeat([classes.centre, world_centre], [len(codes), len(everyone)], axis=0)
        directions = classes.directions(np.vstack([classes.means, everyone]), centres, self.shrinkage)
        return standardiser | {
            "counts": classes.counts,
            "sums": classes.sums.astype(np.float32),
            "covariance": classes.covariance[np.triu_indices(len(classes.covariance))].astype(np.float16),
            "weight": np.array([classes.weight]),
            "heads": np.array([whispers.index(code) if code in whispers else -1 for code in codes]),
            "classifier": directions[: len(codes)],
            "world": directions[len(codes) :].astype(np.float16),
        }

    def _background(self, own: list[str], dimensions: int) -> Floats:
        """Mean embeddings of languages that the model lacks. They ship for Whisper tiny, base and small."""
        shipped = resources.files("ulimi") / "data" / "background" / f"{self.features.revision[-12:]}.safetensors"
        means = safetensors.numpy.load(shipped.read_bytes()) if self.background and shipped.is_file() else {}
        unwanted = {*own, *map(_base_code, self.background_without)}
        return np.array([means[code] for code in sorted(means.keys() - unwanted)], np.float64).reshape(-1, dimensions)

    def scorer(self, arrays: Arrays) -> Scorer:
        return _EncoderScorer(arrays)
