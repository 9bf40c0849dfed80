"""Training data as shards of one language each. A system sees it only as sums over those shards."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ulimi.arrays import Arrays, Floats
from ulimi.corpus.survey import CACHE_VERSION
from ulimi.features.streams import FeatureStream
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor
from ulimi.systems.pieces import Piece, load_features

Outcome = TypeVar("Outcome")

SHARD_SECONDS = (200.0, 1200.0)  # a small corpus still fills the cores, and a large one sends fewer statistics
_SHARDS = 256


@dataclass(frozen=True)
class Shard:
    language: int
    pieces: tuple[Piece, ...]
    home: str
    """Its parts keep this, and so stay on the machine that has its features."""
    device: str

    def features(self, stream: FeatureStream) -> list[Floats]:
        return load_features(self.pieces, [stream], self.device)[0]


def _apply(work: Callable[..., Outcome], stream: FeatureStream, task: tuple[Shard, tuple[Any, ...]]) -> Outcome:
    shard, given = task
    return work(*given, shard.features(stream))


@dataclass(frozen=True)
class TrainingData:
    languages: tuple[str, ...]
    shards: tuple[Shard, ...]
    executor: Executor
    seed: int
    whole: "TrainingData | None" = None
    """What this is a part of."""

    @classmethod
    def of(
        cls, pieces: Sequence[Piece], languages: Sequence[str], executor: Executor, seed: int, device: str
    ) -> "TrainingData":
        """`pieces` are in order of language, with the views of one window side by side."""
        size = np.clip(sum(piece.seconds for piece in pieces) / _SHARDS, *SHARD_SECONDS)
        shards = []
        for language, own in itertools.groupby(pieces, lambda piece: languages.index(piece.clip.language)):
            windows = [list(views) for _, views in itertools.groupby(own, lambda piece: piece.place)]
            ends = np.cumsum([sum(piece.seconds for piece in views) for views in windows])
            numbers = np.ceil(ends / ends[-1] * np.ceil(ends[-1] / size))
            for _, members in itertools.groupby(zip(numbers, windows, strict=True), operator.itemgetter(0)):
                together = tuple(piece for _, views in members for piece in views)
                shards.append(Shard(language, together, together[0].place.key, device))
        return cls(tuple(languages), tuple(shards), executor, seed)

    @property
    def pieces(self) -> Iterator[Piece]:
        return (piece for shard in self.shards for piece in shard.pieces)

    @property
    def unlabelled(self) -> "TrainingData":
        """The data for steps that use no labels. A fold shares those with the whole model."""
        return self.whole or self

    def part(self, keep: Callable[[Piece], bool]) -> "TrainingData":
        shards = (replace(shard, pieces=tuple(filter(keep, shard.pieces))) for shard in self.shards)
        return replace(self, shards=tuple(shard for shard in shards if shard.pieces), whole=None)

    def seconds(self) -> Floats:
        """Of speech in each language, not counting copies."""
        totals = np.zeros(len(self.languages))
        for shard in self.shards:
            totals[shard.language] += sum(piece.seconds for piece in shard.pieces if piece.original)
        return totals

    def counts(self) -> Floats:
        """Of pieces in each language."""
        sizes = [len(shard.pieces) for shard in self.shards]
        return np.bincount([shard.language for shard in self.shards], sizes, len(self.languages)).astype(float)

    def voices(self) -> Floats:
        """How many speakers each language has, in effect: one who gives most of its speech counts for nearly all."""
        sizes: list[Counter[tuple[str, str]]] = [Counter() for _ in self.languages]
        for shard in self.shards:
            sizes[shard.language].update(piece.clip.group for piece in shard.pieces)
        return np.array([each.total() ** 2 / max(sum(size**2 for size in each.values()), 1) for each in sizes])

    def thinned(self, seconds: float) -> "TrainingData":
        """At most about `seconds` of each language: a window from each speaker in turn."""
        turns: dict[tuple[str, str], int] = {}
        ranked = []
        for piece in sorted((piece for piece in self.pieces if piece.original), key=lambda piece: piece.place.key):
            turns[piece.clip.group] = turns.get(piece.clip.group, 0) + 1
            ranked.append((turns[piece.clip.group], piece))
        room, kept = dict.fromkeys(self.languages, seconds), set()
        for _, piece in sorted(ranked, key=operator.itemgetter(0)):
            if room[piece.clip.language] > 0:
                room[piece.clip.language] -= piece.seconds
                kept.add(id(piece.place))
        return self.part(lambda piece: id(piece.place) in kept)

    def map(
        self, work: Callable[..., Outcome], stream: FeatureStream, given: Sequence[Any] | None = None
    ) -> Iterator[tuple[Shard, Outcome]]:
        """`work(sequences)` for each shard or, with one `given` value for each language, `work(value, sequences)`."""
        tasks = ((shard, () if given is None else (given[shard.language],)) for shard in self.shards)
        outcomes = self.executor.map(functools.partial(_apply, work, stream), tasks, home=lambda task: task[0].home)
        return zip(self.shards, outcomes, strict=True)

    def total(self, work: Callable[..., Outcome], stream: FeatureStream) -> Outcome:
        return functools.reduce(operator.add, (outcome for _, outcome in self.map(work, stream)))

    def totals(
        self, work: Callable[..., Outcome], stream: FeatureStream, given: Sequence[Any] | None = None
    ) -> list[Outcome]:
        """The sum for each language."""
        by_language = itertools.groupby(self.map(work, stream, given), lambda done: done[0].language)
        return [functools.reduce(operator.add, (outcome for _, outcome in done)) for _, done in by_language]

    @functools.cached_property
    def key(self) -> str:
        shards = [cache.digest(shard.language, *(piece.key for piece in shard.pieces)) for shard in self.shards]
        return cache.digest(CACHE_VERSION, self.seed, shards)

    def stage(self, description: object, compute: Callable[[], Arrays]) -> Arrays:
        """A step of training, done once for this data: a killed run, or another recipe, finds it in the cache."""
        return cache.remember(cache.digest(self.key, description), compute)
