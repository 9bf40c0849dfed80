"""Training data as shards of one language each. A system sees it only as sums over those shards."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ulimi.common.arrays import Arrays, Floats
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import CACHE_VERSION, WindowRef
from ulimi.dataset.examples import TrainingExample, load_features
from ulimi.dataset.weights import Speaker, speaker_of, speaker_weights
from ulimi.features.extractors import FeatureExtractor
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor

Outcome = TypeVar("Outcome")

SHARD_SECONDS = (200.0, 1200.0)  # a small corpus still fills the cores, and a large one sends fewer statistics
_SHARDS = 256


@dataclass(frozen=True)
class Shard:
    language: int
    examples: tuple[TrainingExample, ...]
    home: str
    """Its parts keep this, and so stay on the machine that has its features."""
    device: str

    def windows(self) -> list[tuple[Clip, WindowRef]]:
        """Each window that its examples are drawn from, once."""
        return list(dict.fromkeys((example.clip, example.window) for example in self.examples))

    def features(self, extractor: FeatureExtractor) -> list[Floats]:
        return load_features(self.examples, [extractor], self.device)[0]


def _apply(work: Callable[..., Outcome], extractor: FeatureExtractor, task: tuple[Shard, tuple[Any, ...]]) -> Outcome:
    shard, given = task
    return work(*given, shard.features(extractor))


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
        cls, examples: Sequence[TrainingExample], languages: Sequence[str], executor: Executor, seed: int, device: str
    ) -> "TrainingData":
        """`examples` are in order of language, with the views of one window side by side."""
        size = np.clip(sum(example.seconds for example in examples) / _SHARDS, *SHARD_SECONDS)
        shards = []
        for language, own in itertools.groupby(examples, lambda example: languages.index(example.clip.language)):
            windows = [list(views) for _, views in itertools.groupby(own, lambda example: example.window)]
            ends = np.cumsum([sum(example.seconds for example in views) for views in windows])
            numbers = np.ceil(ends / ends[-1] * np.ceil(ends[-1] / size))
            for _, members in itertools.groupby(zip(numbers, windows, strict=True), operator.itemgetter(0)):
                together = tuple(example for _, views in members for example in views)
                shards.append(Shard(language, together, together[0].window.key, device))
        return cls(tuple(languages), tuple(shards), executor, seed)

    @property
    def examples(self) -> Iterator[TrainingExample]:
        return (example for shard in self.shards for example in shard.examples)

    @property
    def unlabelled(self) -> "TrainingData":
        """The data for steps that use no labels. A fold shares those with the whole model."""
        return self.whole or self

    def part(self, keep: Callable[[TrainingExample], bool]) -> "TrainingData":
        shards = (replace(shard, examples=tuple(filter(keep, shard.examples))) for shard in self.shards)
        return replace(self, shards=tuple(shard for shard in shards if shard.examples), whole=None)

    def of_languages(self, languages: Sequence[str]) -> "TrainingData":
        """The part in `languages`, which are in the same order as here, with only those as its languages."""
        numbers = {self.languages.index(label): number for number, label in enumerate(languages)}
        shards = (
            replace(shard, language=numbers[shard.language]) for shard in self.shards if shard.language in numbers
        )
        return replace(self, languages=tuple(languages), shards=tuple(shards), whole=None)

    def seconds(self) -> Floats:
        """Of speech in each language, not counting copies."""
        totals = np.zeros(len(self.languages))
        for shard in self.shards:
            totals[shard.language] += sum(window.seconds for _, window in shard.windows())
        return totals

    def counts(self) -> Floats:
        """Of examples in each language."""
        sizes = [len(shard.examples) for shard in self.shards]
        return np.bincount([shard.language for shard in self.shards], sizes, len(self.languages)).astype(float)

    @functools.cached_property
    def _speaker_weights(self) -> dict[int, dict[Speaker, tuple[int, float]]]:
        by_language = itertools.groupby(self.shards, lambda shard: shard.language)
        return {n: speaker_weights(each for shard in own for each in shard.examples) for n, own in by_language}

    def weights(self, shard: Shard) -> Floats:
        """The weight of each of a shard's examples in its language's mean, which evens out sources and speakers."""
        return np.array([self._speaker_weights[shard.language][speaker_of(each)][1] for each in shard.examples])

    def effective_speakers(self) -> Floats:
        """How many speakers each language has, in effect: one who has most of its weight counts for nearly all."""
        found = np.zeros(len(self.languages))
        for language, speakers in self._speaker_weights.items():
            totals = np.prod(list(speakers.values()), axis=1)
            found[language] = totals.sum() ** 2 / (totals @ totals)
        return found

    def thinned(self, seconds: float) -> "TrainingData":
        """At most about `seconds` of each language: a window from each speaker in turn."""
        turns: dict[tuple[str, str], int] = {}
        ranked = []
        for clip, window in sorted((each for shard in self.shards for each in shard.windows()), key=lambda e: e[1].key):
            turns[clip.group] = turns.get(clip.group, 0) + 1
            ranked.append((turns[clip.group], clip.language, window))
        room, kept = dict.fromkeys(self.languages, seconds), set()
        for _, language, window in sorted(ranked, key=operator.itemgetter(0)):
            if room[language] > 0:
                room[language] -= window.seconds
                kept.add(id(window))
        return self.part(lambda example: id(example.window) in kept)

    def at_most(self, examples: int) -> "TrainingData":
        """Thinned until it has no more than this many `examples`, or a window of each language."""
        data, seconds, shortest = self, self.seconds().max(), min(example.seconds for example in self.examples)
        while data.counts().sum() > examples and seconds > shortest:
            data = data.thinned(seconds := seconds * 0.9)
        return data

    def map(
        self, work: Callable[..., Outcome], extractor: FeatureExtractor, given: Sequence[Any] | None = None
    ) -> Iterator[tuple[Shard, Outcome]]:
        """`work(sequences)` for each shard or, with one `given` value for each language, `work(value, sequences)`."""
        tasks = ((shard, () if given is None else (given[shard.language],)) for shard in self.shards)
        outcomes = self.executor.map(functools.partial(_apply, work, extractor), tasks, home=lambda task: task[0].home)
        return zip(self.shards, outcomes, strict=True)

    def total(self, work: Callable[..., Outcome], extractor: FeatureExtractor) -> Outcome:
        return functools.reduce(operator.add, (outcome for _, outcome in self.map(work, extractor)))

    def totals(
        self, work: Callable[..., Outcome], extractor: FeatureExtractor, given: Sequence[Any] | None = None
    ) -> list[Outcome]:
        """The sum for each language."""
        by_language = itertools.groupby(self.map(work, extractor, given), lambda done: done[0].language)
        return [functools.reduce(operator.add, (outcome for _, outcome in done)) for _, done in by_language]

    @functools.cached_property
    def key(self) -> str:
        shards = [cache.digest(shard.language, *(example.key for example in shard.examples)) for shard in self.shards]
        return cache.digest(CACHE_VERSION, self.seed, shards)

    def stage(self, description: object, compute: Callable[[], Arrays]) -> Arrays:
        """A step of training, done once for this data: a killed run, or another recipe, finds it in the cache."""
        return cache.remember(cache.digest(self.key, description), compute)
