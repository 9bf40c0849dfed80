"""From an indexed corpus to the examples that a recipe trains on."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ulimi.audio.simulation.augment import Augmenter
from ulimi.common.errors import CorpusError
from ulimi.common.wording import listed
from ulimi.corpus.index import ClipIndex, require_readable
from ulimi.dataset.examples import TrainingExample, load_features
from ulimi.dataset.sampling import Sampler, crop_examples, training_examples
from ulimi.dataset.shards import Shard, TrainingData
from ulimi.features.extractors import FeatureExtractor
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track

_LEAST_SECONDS = 1.0  # of speech in a language


def with_speech(indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    """The clips that hold speech. An unreadable file is an error, and so is a language with next to no speech."""
    require_readable(indexes)
    seconds: dict[str, float] = defaultdict(float)
    for index in indexes:
        seconds[index.clip.language] += index.seconds
    if silent := sorted(language for language, total in seconds.items() if total < _LEAST_SECONDS):
        raise CorpusError(
            f"there is under a second of speech in {listed(silent)}. Add recordings, or remove that language"
        )
    return [index for index in indexes if index.windows]


def training_data(
    recipe: Recipe,
    indexes: Sequence[ClipIndex],
    languages: Sequence[str],
    executor: Executor,
    seed: int = 0,
    device: str = "cpu",
    sampler: Sampler | None = None,
) -> TrainingData:
    """Every example, in an order that only the audio and its labels decide, so that every layout trains one model.

    A `sampler` draws them in place of the recipe.
    """

    def examples(index: ClipIndex) -> Iterator[TrainingExample]:
        if recipe.crops:
            return crop_examples(index, Augmenter(), whole_too=recipe.whole_window_systems > 0)
        return training_examples(index, telephone=recipe.telephone, augment=recipe.augment, speeds=recipe.speeds)

    ordered = sorted(indexes, key=lambda index: (languages.index(index.clip.language), index.key))
    drawn = [each for index in ordered for each in (sampler or examples)(index)]
    return TrainingData.of(drawn, languages, executor, seed, device)


def learnt_part(recipe: Recipe, data: TrainingData, system: int = 0) -> TrainingData:
    """The examples that the recipe's system of that number learns from. The others are only for calibration."""

    def is_learnt(example: TrainingExample) -> bool:
        if example.beside_crops:
            return system < recipe.whole_window_systems
        return recipe.excerpts or recipe.crops or not example.excerpt

    return replace(data.part(is_learnt), whole=data.whole and data.whole.part(is_learnt))


def extract_features(recipe: Recipe, data: TrainingData) -> None:
    """Put the features that all the recipe's systems learn from in the cache, with one reading of the audio."""
    work = functools.partial(_cache_features, list(dict.fromkeys(system.extractor for system in recipe.systems)))
    # Clip by clip, since a small corpus has too few shards to keep every core busy to the end.
    parts = [
        replace(shard, examples=tuple(examples))
        for shard in learnt_part(recipe, data, len(recipe.systems) - 1).shards
        for _, examples in itertools.groupby(shard.examples, lambda example: example.clip)
    ]
    for _ in track(data.executor.map(work, parts, lambda part: part.home), "Extracting features", len(parts)):
        pass


def _cache_features(extractors: list[FeatureExtractor], shard: Shard) -> None:
    load_features(shard.examples, extractors, shard.device)
