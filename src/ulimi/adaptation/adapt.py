"""`adapt`, top to bottom: from a heap of recordings and any labels to a model for their lines."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulimi.adaptation.error_bound import CONFIDENCE
from ulimi.adaptation.heap import OPENING_SECONDS, Heap
from ulimi.adaptation.self_training import self_train
from ulimi.adaptation.talkers import STRANGER, Talker, unlabelled_talkers, with_labels
from ulimi.adaptation.validation import HeldOut, file_answers
from ulimi.common.arrays import Mask
from ulimi.common.effort import Effort, check_effort
from ulimi.common.errors import UsageError
from ulimi.common.languages import code_of, find_language, match, name_of
from ulimi.common.wording import listed
from ulimi.corpus.index import ClipIndex
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.decision.candidates import split_at_commas
from ulimi.decision.regions import speakers_in
from ulimi.inference.options import Languages
from ulimi.model.model import Model, load
from ulimi.model.summary import Adaptation, ErrorBound, LanguageData
from ulimi.runtime.executor import Executor, open_executor
from ulimi.training.base_model import open_base_model

_PROMISED_SECONDS = 60.0  # of each file's speech is scored for a promise, since a model grows surer until about then


def adapt(
    audio: CorpusSource,
    model: Model | str | os.PathLike[str] | None = None,
    *,
    languages: Languages = None,
    region: str | None = None,
    labels: CorpusSource | None = None,
    max_error: float | None = None,
    effort: Effort | None = None,
    label_map: LabelMap = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """A model for the lines that `audio` came from, whose candidates are `languages` and those of `labels`.

    `labels` is any corpus, and its clips need not be among `audio`. With `max_error`, the model names a language only
    where at most that share of the names is wrong, in files and in live calls. `summary.adaptation` has the report.
    """
    check_effort(effort)
    if max_error is not None and not 0 < max_error < 1:
        raise UsageError(f"max_error is {max_error}. Give a share between 0 and 1, such as 0.05")
    if max_error is not None and labels is None:
        raise UsageError("an error rate can only be measured on labels. Make some with `ulimi label`, and add --labels")
    if region is not None:
        speakers_in(region)  # a wrong code fails here, before the long work
    given = model if isinstance(model, Model) else load(model)
    general = open_base_model(given.general(), effort)
    labelled = None if labels is None else read_corpus(labels, label_map, known=given.languages)
    named = named_languages(languages, given, labelled.languages if labelled else [])
    notes = list(labelled.notes) if labelled else []
    if not scheduler:  # a cluster's workers fetch their own encoders
        general.download()

    with open_executor(jobs, scheduler, general.device) as executor:
        talkers = unlabelled_talkers(audio, general.recipe.speech, executor, notes)
        if labelled:
            talkers = with_labels(talkers, labelled, general.languages, general.recipe.speech, executor, notes)
        candidates = site_languages(named, talkers, general.languages)
        if untaught := [name_of(label) for label in named if label not in candidates]:
            notes.append(f"left out {listed(untaught)}, which the model lacks. Label some clips of each to teach it")
        heap = Heap.of(talkers, general, executor, region)
        adapted = functools.partial(site_model, general, heap, talkers, candidates)
        seconds = OPENING_SECONDS if max_error is None else _PROMISED_SECONDS
        result, held_out = adapted(None), HeldOut(talkers, heap.speakers, adapted, executor, seconds)
        report = _measured(result, held_out, max_error, executor)
    seen = general.seen.with_clips(_as_learnt(talker) for talker in talkers if talker.label != STRANGER)
    return Model(result.ensemble, replace(result.summary, adaptation=report), seen, notes, general.effort)


def site_model(
    general: Model, heap: Heap, talkers: Sequence[Talker], languages: list[str], used: Mask | None = None
) -> Model:
    """The model that the `used` talkers teach, or all of them, before it has been measured."""
    fit = self_train(heap, talkers, languages, used)
    totals = fit.targets.weights[fit.targets.is_typical].sum(axis=0, dtype=float)
    shares = dict(zip(languages, np.round(totals / max(totals.sum(), 1), 3).tolist(), strict=True))
    labelled = sum(talker.label is not None for talker in talkers)
    adaptation = Adaptation(languages, shares, len(talkers), labelled, general.effort)
    new = {label: LanguageData(name_of(label)) for label in languages if label not in general.languages}
    summary = replace(general.summary, languages=general.summary.languages | new, adaptation=adaptation)
    return Model(replace(general.ensemble, site=fit.site()), summary, general.seen, effort=general.effort)


def named_languages(languages: Languages, model: Model, labelled: Sequence[str] = ()) -> list[str]:
    """The labels that `languages` means, or else the model's own. A real language need not be one that it has."""
    if languages is None:
        return model.languages
    known = [*model.general().languages, *labelled, *model.languages]
    names = [each.strip() for each in split_at_commas(languages, known)]
    return list(dict.fromkeys(match(name, known) or code_of(name) or find_language(name, known) for name in names))


def site_languages(named: Sequence[str], talkers: Sequence[Talker], general: Sequence[str]) -> list[str]:
    """The named languages that the general model has, and every language that a talker is labelled with."""
    labelled = {talker.label for talker in talkers if talker.label}
    languages = sorted({label for label in named if label in general} | labelled)
    if len(languages) < 2:
        raise UsageError("a model needs two languages or more to choose from. Name them with --languages")
    return languages


def _as_learnt(talker: Talker) -> ClipIndex:
    """The talker's clip under its label, which is how `evaluate` will look for its speaker."""
    return replace(talker.index, clip=replace(talker.index.clip, language=talker.label or ""))


def _measured(model: Model, held_out: HeldOut, max_error: float | None, executor: Executor) -> Adaptation:
    """The model's report, with what the held-out talkers show and the thresholds that they allow."""
    assert model.summary.adaptation
    report, general = model.summary.adaptation, model.general()
    if max_error is not None:
        thresholds = held_out.file_threshold(max_error), held_out.call_threshold(max_error)
        report = replace(report, bound=ErrorBound(max_error, CONFIDENCE, *thresholds))
    if not held_out.talkers:
        return report
    before = None
    if shared := [label for label in model.languages if label in general.languages]:
        answers = file_answers(general, shared, held_out.talkers, executor, held_out.seconds)
        before = held_out.naming(answers, general.recognizer().min_probability)
    after = held_out.naming(held_out.files, report.min_probability(live=False))
    return replace(report, measured=len(held_out.talkers), before=before, after=after, recalls=held_out.recalls())
