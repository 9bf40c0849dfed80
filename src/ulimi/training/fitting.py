"""Training a model from a corpus."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.arrays import Floats, nest
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.languages import name_of
from ulimi.common.wording import listed
from ulimi.corpus.checks import cheap_checks
from ulimi.corpus.clip import Corpus
from ulimi.corpus.hashes import all_hashes
from ulimi.corpus.index import ClipIndex, index_clips, require_readable
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.dataset.examples import TrainingExample, load_features
from ulimi.dataset.sampling import training_examples
from ulimi.dataset.shards import Shard, TrainingData
from ulimi.decision.layer import fit_decision
from ulimi.features.extractors import FeatureExtractor
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, Summary, with_clips
from ulimi.recipes import Overrides, Recipe, load_recipe
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor, open_executor
from ulimi.runtime.progress import track
from ulimi.training.cross_validation import cross_validate, fit_systems, training_part

MAX_LANGUAGES = 1000
_LEAST_SECONDS = 1.0
_CONFUSED_PAIRS = 5


@dataclass(frozen=True)
class Trained:
    model: Model
    windows: list[TrainingExample]
    logs: Floats
    """For each of `windows`, its log probabilities while it was held out."""


def pinned(recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={"systems": tuple(system.pinned() for system in recipe.systems)})


def _cache_features(extractors: list[FeatureExtractor], shard: Shard) -> None:
    load_features(shard.examples, extractors, shard.device)


def in_training_order(indexes: Sequence[ClipIndex], languages: Sequence[str]) -> list[ClipIndex]:
    """An order that only the audio and its labels decide, so that every layout of a corpus trains one model."""
    return sorted(indexes, key=lambda index: (languages.index(index.clip.language), index.key))


def training_data(
    recipe: Recipe, indexes: Sequence[ClipIndex], languages: Sequence[str], executor: Executor, seed: int, device: str
) -> TrainingData:
    examples = [
        example
        for index in in_training_order(indexes, languages)
        for example in training_examples(
            index, telephone=recipe.telephone, augment=recipe.augment, speeds=recipe.speeds
        )
    ]
    return TrainingData.of(examples, languages, executor, seed, device)


def extract_features(recipe: Recipe, data: TrainingData) -> None:
    """Every system's features, from one reading of the audio."""
    work = functools.partial(_cache_features, list(dict.fromkeys(system.extractor for system in recipe.systems)))
    # Clip by clip, since a small corpus has too few shards to keep every core busy to the end.
    parts = [
        replace(shard, examples=tuple(examples))
        for shard in data.shards
        for _, examples in itertools.groupby(shard.examples, lambda example: example.clip)
    ]
    for _ in track(data.executor.map(work, parts, lambda part: part.home), "Extracting features", len(parts)):
        pass


def with_speech(indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    require_readable(indexes)
    seconds: Counter[str] = Counter()
    for index in indexes:
        seconds[index.clip.language] += index.seconds  # type: ignore[assignment]
    if silent := sorted(language for language, total in seconds.items() if total < _LEAST_SECONDS):
        raise CorpusError(
            f"there is under a second of speech in {listed(silent)}. Add recordings, or remove that language"
        )
    return [index for index in indexes if index.windows]


def require_languages(corpus: Corpus) -> None:
    if len(corpus.languages) < 2:
        raise CorpusError(
            f"the corpus has only one language, {corpus.languages[0]}. Add another, or teach it to an existing model "
            "with `ulimi add`"
        )
    if len(corpus.languages) > MAX_LANGUAGES:
        raise CorpusError(
            f"the corpus has over {MAX_LANGUAGES} labels. Check that its language column is the right one"
        )


def fit(
    recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor, seed: int = 0, device: str = "cpu"
) -> Trained:
    """Train a pinned recipe on an indexed corpus."""
    # Only the whole recipe gets a decision layer here, so every effort must use all of it.
    recipe, indexes = recipe.model_copy(update={"efforts": {}}), with_speech(indexes)
    languages = sorted({index.clip.language for index in indexes})
    data = training_data(recipe, indexes, languages, executor, seed, device)
    indexes = sorted(indexes, key=lambda index: index.key)
    training_set = training_part(recipe, data)
    for system in recipe.systems:
        system.check(training_set)
    extract_features(recipe, training_set)
    arrays = fit_systems(recipe, training_set)
    salt = cache.digest(seed, sorted(index.key for index in indexes))  # only a holder of all the audio could predict it
    summary = Summary(with_clips({label: LanguageData(name_of(label)) for label in languages}, indexes), salt, seed)
    arrays["seen"] = all_hashes(salt, indexes)
    if not (validation := recipe.folds and cross_validate(recipe, data, indexes, device)):
        notes = ["there is too little to hold out, so the probabilities are not calibrated"] * bool(recipe.folds)
        return Trained(Model(recipe, summary, arrays, device, notes), [], np.zeros((0, len(languages))))

    trials = validation.trials
    decision, logs = fit_decision(trials, validation.trusted, backend=recipe.backend, refused=recipe.unknown_rate)
    truth, answers = trials.truth[trials.whole], logs[trials.whole].argmax(axis=1)
    errors = Counter((languages[t], languages[a]) for t, a in zip(truth, answers, strict=True) if t != a)
    confused = [(*pair, count) for pair, count in errors.most_common(_CONFUSED_PAIRS)]
    summary = replace(summary, accuracy=float(np.mean(truth == answers)), confused=confused)
    model = Model(recipe, summary, arrays | nest("decision", decision.arrays), device)
    return Trained(model, validation.windows, logs[trials.whole])


def train(
    corpus: CorpusSource,
    recipe: str | os.PathLike[str] | Recipe = "default",
    *,
    settings: Overrides = None,
    seed: int = 0,
    label_map: LabelMap = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
) -> Model:
    """Train a model. Its `notes` say what the cheap checks found in the corpus."""
    if not 0 <= seed < 2**32:
        raise UsageError(f"the seed is {seed}. Give a whole number from 0 to {2**32 - 1}")
    chosen, read = load_recipe(recipe, settings), read_corpus(corpus, label_map)
    require_languages(read)
    chosen = pinned(chosen)
    with open_executor(jobs, scheduler, device) as executor:
        indexes = index_clips(read.clips, chosen.speech, executor)
        model = fit(chosen, indexes, executor, seed, device).model
    model.notes[:0] = [*read.notes, *map(str, cheap_checks(indexes))]
    return model
