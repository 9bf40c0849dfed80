"""Training a model from a corpus, top to bottom. The built-in model comes through `fit` too."""

import functools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from ulimi.common.arrays import Floats, Ints
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.languages import base_code, name_of
from ulimi.corpus.checks import cheap_checks
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.hashes import Seen
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.dataset.sampling import Sampler
from ulimi.dataset.shards import TrainingData
from ulimi.decision.cascade import cascade_answers
from ulimi.inference.ensemble import Ensemble
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, Summary, with_accuracy, with_clips
from ulimi.recipes import Overrides, Recipe, load_recipe
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor, open_executor
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.training.cross_validation import Validation, cross_validate
from ulimi.training.data import extract_features, learnt_part, training_data, with_speech
from ulimi.training.decisions import DecisionFitter
from ulimi.training.splitters import BySource, Fold, Splitter, default_splitter

MAX_LANGUAGES = 1000
_CONFUSED_PAIRS = 5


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
    chosen = chosen.pinned()
    with open_executor(jobs, scheduler, device) as executor:
        indexes = index_clips(read.clips, chosen.speech, executor)
        model = fit(chosen, indexes, executor, seed=seed, device=device).model
    model.notes[:0] = [*read.notes, *map(str, cheap_checks(indexes))]
    return model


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


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out: list[tuple[Clip, Floats]] = field(default_factory=list)
    """For each whole trial of the cross-validation: its clip, and its log probabilities."""


def fit(
    recipe: Recipe,
    indexes: Sequence[ClipIndex],
    executor: Executor,
    splitter: Splitter | None = None,
    *,
    seed: int = 0,
    device: str = "cpu",
    sampler: Sampler | None = None,
) -> Trained:
    """Train a pinned recipe's systems on all the clips, and its decision layers on the `splitter`'s held-out ones."""
    indexes = with_speech(indexes)
    languages = _languages(recipe, indexes)
    data = training_data(recipe, indexes, languages, executor, seed, device, sampler)
    for number, system in enumerate(recipe.systems):
        system.check(learnt_part(recipe, data, number))
    extract_features(recipe, data)
    ensemble = fit_systems(recipe, device, data)

    summary = Summary(with_clips({label: LanguageData(name_of(label)) for label in languages}, indexes), seed)
    seen = Seen(salt=cache.digest(seed, sorted(index.key for index in indexes))).with_clips(indexes)
    notes = [note for system in recipe.systems for note in system.notes()]
    splitter = splitter or default_splitter(recipe, indexes)
    if not (folds := splitter.split(data)):
        notes += ["there is too little to hold out, so the probabilities are not calibrated"] * bool(recipe.folds)
        return Trained(Model(ensemble, summary, seen, notes))

    validation = cross_validate(folds, functools.partial(fit_systems, recipe, device))
    fitter = DecisionFitter.of(ensemble, data, by_source=isinstance(splitter, BySource))
    fitted = {stage: fitter.fit(stage, trials, validation.trusted) for stage, trials in validation.trials.items()}
    ensemble = replace(ensemble, decisions={stage: layer for stage, (layer, _) in fitted.items()})
    trials, (_, logs) = validation.trials[len(recipe.systems)], fitted[len(recipe.systems)]
    if isinstance(splitter, BySource):
        summary = _with_figures_on_new_sources(summary, fitter, folds, validation)
        notes.append(f"cross-validated by leaving out each of {len(folds)} sources")
    else:
        summary = _with_errors(summary, trials.truth[trials.whole], logs[trials.whole].argmax(axis=1))
    held_out = list(zip(validation.clips, logs[trials.whole], strict=True))
    return Trained(Model(ensemble, summary, seen, notes), held_out)


def _languages(recipe: Recipe, indexes: Sequence[ClipIndex]) -> list[str]:
    heads = (each.features.head_languages() for each in recipe.systems if isinstance(each, EncoderSystem))
    untrained = {base_code(code) for head in heads for code in head} if recipe.head_languages else set()
    return sorted({index.clip.language for index in indexes} | untrained)


def fit_systems(recipe: Recipe, device: str, data: TrainingData) -> Ensemble:
    """The recipe's systems, trained on `data`, with no decision layer yet."""
    systems = (system.load(system.fit(learnt_part(recipe, data, n))) for n, system in enumerate(recipe.systems))
    return Ensemble(recipe, tuple(systems), device=device)


def _with_errors(summary: Summary, truth: Ints, answers: Ints) -> Summary:
    """The summary with the accuracy of these answers, and their commonest confusions."""
    labels = list(summary.languages)
    errors = Counter((labels[t], labels[a]) for t, a in zip(truth, answers, strict=True) if t != a)
    confused = [(*pair, count) for pair, count in errors.most_common(_CONFUSED_PAIRS)]
    return replace(summary, accuracy=float(np.mean(truth == answers)), confused=confused)


def _with_figures_on_new_sources(
    summary: Summary, fitter: DecisionFitter, folds: Sequence[Fold], validation: Validation
) -> Summary:
    """The summary with each language's accuracy at each effort, where no system or layer had met the trial's source."""
    truths, answers = list[int](), {effort: list[int]() for effort in get_args(Effort)}
    for fold, layers in fitter.without_each_fold(folds, validation).items():
        scored = {}
        for stage, trials in validation.trials.items():
            own = trials[trials.whole & (trials.fold == fold)]
            scored[stage] = layers[stage], *layers[stage].apply(own.scores, own.rejection_features, own.seconds)
        truths += own.truth.tolist()
        for effort, found in answers.items():
            found += cascade_answers([scored[stage] for stage in fitter.recipe.stages(effort)]).tolist()
    if not truths:
        return summary
    labels, right = list(summary.languages), {effort: np.equal(found, truths) for effort, found in answers.items()}
    languages = with_accuracy(summary.languages, [labels[truth] for truth in truths], right)
    return _with_errors(replace(summary, languages=languages), np.array(truths), np.array(answers["best"]))
