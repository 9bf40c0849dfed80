"""Teaching an encoder model more languages, or more of one that it has, without its old training data."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulimi.common.arrays import Arrays, nest, unnest
from ulimi.common.effort import Effort, check_effort
from ulimi.common.errors import CorpusError, ModelError
from ulimi.common.languages import match, name_of
from ulimi.common.wording import counted, listed
from ulimi.corpus.checks import cheap_checks
from ulimi.corpus.hashes import all_hashes, audio_hashes
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.inference.ensemble import decision_prefix
from ulimi.model.model import Model, load
from ulimi.model.summary import LanguageData, with_clips
from ulimi.recipes import Recipe
from ulimi.runtime.executor import open_executor
from ulimi.training.cross_validation import training_part
from ulimi.training.extending import encoder_systems, extend_systems, validation_notes
from ulimi.training.fitting import extract_features, training_data, with_speech


def _limited_to(model: Model, effort: Effort) -> tuple[Recipe, Arrays]:
    """Without the systems that `effort` never runs: they would not learn the new languages."""
    old, size = model.recipe, model.recipe.stages(effort)[-1]
    if size == len(old.systems):
        return old, dict(model.arrays)
    efforts = {name: tuple(sorted({min(stage, size) for stage in stages})) for name, stages in old.efforts.items()}
    recipe = old.model_copy(update={"systems": old.systems[:size], "efforts": efforts})
    arrays = {"seen": model.arrays["seen"]}
    for number in range(size):
        arrays |= nest(str(number), unnest(str(number), model.arrays))
        arrays |= nest(decision_prefix(recipe, number + 1), unnest(decision_prefix(old, number + 1), model.arrays))
    return recipe, arrays


def _not_yet_learnt(model: Model, indexes: Sequence[ClipIndex]) -> list[ClipIndex]:
    """`indexes`, less the windows of known languages that the model has trained on."""
    seen, fresh = set(model.arrays["seen"].tolist()), []
    for index in indexes:
        hashes = zip(index.windows, audio_hashes(model.summary.salt, index).tolist(), strict=True)
        known = index.clip.language in model.summary.languages
        if windows := tuple(window for window, value in hashes if not (known and value in seen)):
            fresh.append(replace(index, windows=windows))
    return fresh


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
    old = model if isinstance(model, Model) else load(model)
    if len(encoder_systems(old.recipe)) < len(old.recipe.systems) or "decision.backend" in old.arrays:
        raise ModelError(
            f"a {old.recipe.name} model cannot learn more, since only encoder models with no back end keep what "
            "that needs. Train again on all the languages"
        )
    read = read_corpus(corpus, label_map)
    same = {label: found for label in read.languages if (found := match(label, old.languages, variants=False))}
    if same and not extend:
        clashes = [f"{label!r} as {own} ({old.summary.languages[own].name})" for label, own in same.items()]
        raise CorpusError(
            f"the model already has {listed(clashes)}. If that is the same language, use --extend. If not, give it "
            "another label"
        )
    clips = [replace(clip, language=same.get(clip.language, clip.language)) for clip in read.clips]
    new = {label: LanguageData(name_of(label)) for label in read.languages if label not in same}
    languages, notes = old.summary.languages | new, list(read.notes)
    old.download(effort)
    recipe, arrays = _limited_to(old, effort or old.effort)
    for stage in range(1, len(recipe.systems) + 1):
        if unnest(prefix := decision_prefix(recipe, stage), arrays):
            arrays.setdefault(f"{prefix}.calibrated", np.array([len(old.languages)]))
    with open_executor(jobs, device=old.device) as executor:
        indexes = index_clips(clips, recipe.speech, executor)
        spoken = with_speech(indexes)
        fresh = _not_yet_learnt(old, spoken)
        notes += map(str, cheap_checks(indexes))
        if repeats := len(spoken) - len(fresh):
            notes.append(f"left out {counted(repeats, 'clip')} that the model has trained on already")
        if fresh:
            data = training_data(recipe, fresh, [*languages], executor, old.summary.seed, old.device)
            extract_features(recipe, training_part(recipe, data))
            notes += validation_notes(recipe, arrays, data, fresh, old.device)
            arrays = extend_systems(recipe, arrays, data)
            arrays["seen"] = np.union1d(arrays["seen"], all_hashes(old.summary.salt, fresh))
    summary = replace(old.summary, languages=with_clips(languages, fresh), accuracy=None, confused=[])
    return Model(recipe, summary, arrays, old.device, notes, old.effort)
