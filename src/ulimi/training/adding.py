"""Teaching an encoder model more languages, or more of one that it has, without its old training data."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

from ulimi.common.effort import Effort, check_effort
from ulimi.common.errors import CorpusError
from ulimi.common.languages import match, name_of
from ulimi.common.wording import counted, listed
from ulimi.corpus.checks import cheap_checks
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.dataset.shards import TrainingData
from ulimi.inference.ensemble import Ensemble
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, with_clips
from ulimi.runtime.executor import open_executor
from ulimi.systems.encoder.fitting import extend_classifier
from ulimi.training.adding_report import validation_notes
from ulimi.training.base_model import encoders_of, open_base_model
from ulimi.training.data import extract_features, learnt_part, training_data, with_speech


def add(
    corpus: CorpusSource,
    model: Model | str | os.PathLike[str] | None = None,
    *,
    extend: bool = False,
    effort: Effort | None = None,
    label_map: LabelMap = None,
    jobs: int | None = None,
) -> Model:
    """A new model that also knows the languages of `corpus`. With `extend`, they may be ones that it has.

    It keeps the encoders that `effort` uses. Its `notes` say how well each language is found, and what it costs others.
    """
    check_effort(effort)
    old = open_base_model(model, effort)
    read = read_corpus(corpus, label_map, known=old.languages)
    same = {label: found for label in read.languages if (found := match(label, old.languages, variants=False))}
    if same and not extend:
        clashes = [f"{label!r} as {own} ({old.summary.languages[own].name})" for label, own in same.items()]
        raise CorpusError(
            f"the model already has {listed(clashes)}. If that is the same language, use --extend. If not, give it "
            "another label"
        )
    clips = [replace(clip, language=same.get(clip.language, clip.language)) for clip in read.clips]
    new = {label: LanguageData(name_of(label)) for label in read.languages if label not in same}
    languages, notes, ensemble = old.summary.languages | new, list(read.notes), old.ensemble
    old.download()
    with open_executor(jobs, device=old.device) as executor:
        indexes = index_clips(clips, old.recipe.speech, executor)
        spoken = with_speech(indexes)
        fresh = _not_yet_learnt(old, spoken)
        notes += map(str, cheap_checks(indexes))
        if repeats := len(spoken) - len(fresh):
            notes.append(f"left out {counted(repeats, 'clip')} that the model has trained on already")
        if fresh:
            copying = old.recipe.model_copy(update={"crops": False})  # minutes of speech are too few to hear only once
            data = training_data(copying, fresh, [*languages], executor, old.summary.seed, old.device)
            extract_features(old.recipe, data)
            notes += validation_notes(old, data, functools.partial(_extended, old.ensemble))
            ensemble = _extended(old.ensemble, data)
    summary = replace(old.summary, languages=with_clips(languages, fresh), accuracy=None, confused=[])
    return Model(ensemble, summary, old.seen.with_clips(fresh), notes, old.effort)


def _not_yet_learnt(model: Model, indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    """`indexes`, less the windows of known languages that the model has trained on."""
    fresh = []
    for index in indexes:
        is_learnt = model.seen.has_windows(index) & (index.clip.language in model.summary.languages)
        if windows := tuple(window for window, learnt in zip(index.windows, is_learnt, strict=True) if not learnt):
            fresh.append(replace(index, windows=windows))
    return fresh


def _extended(old: Ensemble, data: TrainingData) -> Ensemble:
    """The ensemble with `data` in its classifiers. Its decision layers stay as they were calibrated."""
    learnt, encoders = learnt_part(old.recipe, data), encoders_of(old)
    systems = (replace(each, classifier=extend_classifier(each.settings, each.classifier, learnt)) for each in encoders)
    decisions = {
        stage: replace(layer, calibrated_languages=layer.calibrated_languages or len(encoders[0].classifier.counts))
        for stage, layer in old.decisions.items()
    }
    return replace(old, systems=tuple(systems), decisions=decisions)
