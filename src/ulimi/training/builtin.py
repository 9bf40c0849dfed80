"""Training the built-in model from the recipe and sources in builtin.toml.

Minutes from one corpus teach that corpus as well as the language, so everything above the systems is fitted on
trials from a source that the systems did not train on.
"""

import functools
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import langcodes
import numpy as np

from ulimi.audio.simulation.augment import Augmenter
from ulimi.common.arrays import Arrays, Floats, Mask, nest, unnest
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError
from ulimi.common.languages import base_code, name_of
from ulimi.common.settings import Settings, read_toml, validate
from ulimi.corpus.clip import Clip
from ulimi.corpus.hashes import all_hashes
from ulimi.corpus.index import index_clips, require_readable
from ulimi.corpus.reading import read_corpus
from ulimi.dataset.sampling import crop_examples, opening_examples
from ulimi.dataset.shards import TrainingData
from ulimi.decision.cascade import fit_sure_thresholds
from ulimi.decision.layer import DecisionLayer, Trials, fit_decision
from ulimi.inference.ensemble import Ensemble, decision_prefix
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, Summary, with_accuracy, with_clips
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor, open_executor
from ulimi.runtime.progress import track
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.training.cross_validation import score_trials
from ulimi.training.fitting import extract_features, in_training_order, pinned

_LEAST_SECONDS = 30.0  # of a language: a mean from less is mostly one voice
_FEWEST_PEOPLE = 300_000  # a smaller population counts as this one in the prior
_ENOUGH_VOICES = 8
_SALT = "built-in"  # the sources are public, so there is nothing to hide


class Plan(Settings):
    recipe: Recipe
    sources: tuple[str, ...]
    """Lists to train on. Each is one source, unless it has a column that names several."""
    checks: tuple[str, ...] = ()
    """Lists that only add to each language's measured accuracy. Nothing is fitted on them."""
    rooms: str
    sounds: str
    optional: tuple[str, ...] = ()
    """Those of the lists above that are skipped if they are missing. Rooms and noise are then all synthetic."""
    reserved_ids: tuple[str, ...] = ()
    """Rooms and sounds whose ids start with one of these are kept for tests."""
    light_systems: int = 0
    """How many of the first systems are cheap enough to train on every whole window too, beside its crops."""
    population_power: float = 0.0
    """A language's prior is its number of speakers, by Unicode's CLDR, to this power."""
    credit: str = ""

    def skipped(self, folder: Path) -> list[str]:
        return [name for name in self.optional if not (folder / name).exists()]


def load_plan(plan: str | os.PathLike[str] = "builtin") -> Plan:
    return validate(Plan, read_toml(plan, __package__), str(plan))


class SourceTrainer:
    """A plan's training data, and the models that can be fitted on it."""

    def __init__(self, plan: Plan, folder: Path, executor: Executor) -> None:
        self._plan, self._folder, self._executor, self.recipe = plan, folder, executor, pinned(plan.recipe)
        self._systems = [system for system in self.recipe.systems if isinstance(system, EncoderSystem)]
        self.clips = [
            replace(clip, source=clip.source or Path(name).stem) for name in plan.sources for clip in self._read(name)
        ]
        # The sources are read speech, in which energy finds the pauses. A new detector then needs no new model.
        indexes = index_clips(self.clips, "energy", executor)
        require_readable(indexes)
        amounts = with_clips({clip.language: LanguageData(name_of(clip.language)) for clip in self.clips}, indexes)
        self._amounts = {label: each for label, each in amounts.items() if each.seconds >= _LEAST_SECONDS}
        heads = {base_code(code) for system in self._systems for code in system.features.head_languages()}
        self.languages = sorted(heads | self._amounts.keys())
        augmenter = Augmenter(self._training_files(plan.rooms), self._training_files(plan.sounds))
        usable = in_training_order([each for each in indexes if each.clip.language in self._amounts], self.languages)
        crops = [example for index in usable for example in crop_examples(index, augmenter)]
        self.data = TrainingData.of(crops, self.languages, executor, 0, "cpu")
        with_windows = [
            example
            for index in usable
            for example in dict.fromkeys([*opening_examples(index, None, 0), *crop_examples(index, augmenter)])
        ]
        self._light_data = TrainingData.of(with_windows, self.languages, executor, 0, "cpu")

    def _read(self, name: str) -> list[Clip]:
        return [] if name in self._plan.skipped(self._folder) else read_corpus(self._folder / name).clips

    def _training_files(self, name: str) -> tuple[Path, ...]:
        clips = self._read(name)
        return tuple(clip.path for clip in clips if not (clip.speaker or "").startswith(self._plan.reserved_ids))

    def fit_systems(self, keep: Callable[[Clip], bool]) -> Arrays:
        """The systems' arrays from some of the clips. A language that they leave too little of gets no data."""
        seconds = dict.fromkeys(self.languages, 0.0)
        for example in self.data.examples:
            seconds[example.clip.language] += example.seconds * keep(example.clip)
        if sum(total >= _LEAST_SECONDS for total in seconds.values()) < 2:
            raise CorpusError(
                f"with a source left out, under two languages in {self._folder} have {_LEAST_SECONDS:g} s of speech. "
                "Add languages to each source"
            )
        arrays: Arrays = {}
        for number, system in enumerate(self._systems):
            data = self._light_data if number < self._plan.light_systems else self.data
            data = data.part(lambda each: keep(each.clip) and seconds[each.clip.language] >= _LEAST_SECONDS)
            arrays |= nest(str(number), data.stage(system, functools.partial(system.fit, data)))
        return arrays

    def _left_out_trials(self, source: str, fold: int) -> tuple[list[Trials], list[Trials]]:
        """A source's crops and whole clips in the languages that the others cover: all of them, and the undistorted."""
        arrays = self.fit_systems(lambda clip: clip.source != source)
        ensemble, trained = Ensemble(self.recipe, arrays), unnest("0", arrays)["counts"] > 0
        covered = set(np.array(self.languages)[trained].tolist())
        # A language that only this source teaches is no rival here, as it would be one by its head alone.
        missing = np.isin(self.languages, [*self._amounts]) & ~trained

        def scored(data: TrainingData) -> list[Trials]:
            if not data.shards:
                return []
            trials = score_trials(ensemble, data, fold, pool_clips=True)
            lowest = trials.opinions.min(axis=2, keepdims=True)
            return [replace(trials, opinions=np.where(missing, lowest, trials.opinions))]

        held = self.data.part(lambda each: each.clip.source == source and each.clip.language in covered)
        return scored(held), scored(held.part(lambda each: not each.distorted))

    def _of_stage(self, trials: Trials, stage: int) -> Trials:
        """With only the scores and rejection features of the first `stage` systems."""
        scores = sum(len(system.scores) for system in self._systems[:stage])
        features = sum(len(system.rejection_features) for system in self._systems[:stage])
        return replace(
            trials, opinions=trials.opinions[:, :scores], rejection_features=trials.rejection_features[:, :features]
        )

    def _log_priors(self) -> Floats:
        """Higher for a widely spoken language, and lower for one whose mean is that of only a few voices."""
        people = np.log([max(langcodes.get(each).speaking_population(), _FEWEST_PEOPLE) for each in self.languages])
        voices = np.where(self.data.counts() > 0, self.data.effective_speakers(), _ENOUGH_VOICES)
        few_voices = np.log(np.minimum(voices / _ENOUGH_VOICES, 1))
        return self._plan.population_power * (people - np.median(people)) + few_voices

    def _fit_stage(self, trials: Trials, undistorted: Trials) -> tuple[DecisionLayer, Mask, Mask]:
        """A stage's decision layer, with the trials that it names rightly and those that it is sure of.

        The classifiers trained on the same distortions, which would flatter them against the heads. So undistorted
        trials set the balance of the scores, and all trials set the confidence.
        """

        def fit(own: Trials, refused: float) -> DecisionLayer:
            return fit_decision(own, np.ones(len(own.truth), bool), backend=False, refused=refused)[0]

        balance = fit(undistorted, 0).arrays["weights"].mean(axis=1)
        layer = fit(replace(trials, opinions=(balance @ trials.opinions)[:, None]), self.recipe.unknown_rate)
        layer.arrays.update(weights=np.outer(balance, layer.arrays["weights"]), offsets=self._log_priors())
        logs, known = layer.apply(trials.opinions, trials.rejection_features, trials.seconds)
        layer.arrays["sure_from"] = fit_sure_thresholds(logs, trials.truth)
        sure = np.array([layer.is_sure(*each) for each in zip(logs, known, strict=True)])
        return layer, logs.argmax(axis=1) == trials.truth, sure

    def train(self) -> Model:
        extract_features(self.recipe, self.data)
        sources = sorted({str(clip.source) for clip in self.clips})
        folds = track(enumerate(sources), "Leaving out each source", len(sources))
        by_source = [self._left_out_trials(source, fold) for fold, source in folds]
        trials, undistorted = (Trials.join([*itertools.chain(*parts)]) for parts in zip(*by_source, strict=True))
        arrays, right, sure = self.fit_systems(lambda _: True), {}, {}
        for stage in sorted({stage for effort in get_args(Effort) for stage in self.recipe.stages(effort)}):
            layer, right[stage], sure[stage] = self._fit_stage(
                self._of_stage(trials, stage), self._of_stage(undistorted, stage)
            )
            arrays |= nest(decision_prefix(self.recipe, stage), layer.arrays)
        arrays["seen"] = all_hashes(_SALT, index_clips(self.clips, self.recipe.speech, self._executor))
        languages = {label: self._amounts.get(label) or LanguageData(name_of(label)) for label in self.languages}
        model = Model(self.recipe, Summary(languages, _SALT, sources=self._plan.credit), arrays)

        truths = np.array(self.languages)[trials.truth[trials.whole]].tolist()
        for effort in get_args(Effort):
            *earlier, last = self.recipe.stages(effort)
            cascade_right = right[last]
            for stage in reversed(earlier):
                cascade_right = np.where(sure[stage], right[stage], cascade_right)
            left_out = zip(truths, cascade_right[trials.whole].tolist(), strict=True)
            languages = with_accuracy(languages, effort, [*left_out, *self._check(model, effort)])
        return Model(self.recipe, replace(model.summary, languages=languages), arrays)

    def _check(self, model: Model, effort: Effort) -> list[tuple[str, bool]]:
        """Each clip's language, and whether it is named rightly, over the plan's checks."""
        clips = [clip for name in self._plan.checks for clip in self._read(name)]
        indexes = index_clips(clips, self.recipe.speech, self._executor)
        found = model.evaluate_indexed(
            indexes, self._executor, model.recognizer(effort=effort), None, include_seen=False
        )
        return [(str(trial.truth), found.answer(trial) == trial.truth) for trial in found.counted]


def train_builtin_model(
    folder: str | os.PathLike[str], plan: str | os.PathLike[str] = "builtin", jobs: int | None = None
) -> Model:
    """Train `plan`, by name or from a TOML file, on the lists in `folder`. A killed run resumes from the cache."""
    with open_executor(jobs) as executor:
        return SourceTrainer(load_plan(plan), Path(folder), executor).train()
