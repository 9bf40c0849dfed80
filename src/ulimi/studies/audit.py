"""`audit`: every check of whether a corpus will teach language, and not speakers, channels or wrong labels."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ulimi.common.errors import CorpusError, ModelError
from ulimi.common.languages import match
from ulimi.common.wording import counted
from ulimi.corpus.checks import Finding, cheap_checks
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import index_clips
from ulimi.corpus.layouts import CorpusSource, LabelMap, read_corpus
from ulimi.model.model import Model, load
from ulimi.model.summary import LanguageData, with_clips
from ulimi.recipes import Recipe, load_recipe
from ulimi.runtime.executor import open_executor
from ulimi.studies.mislabels import LabelCheck, check_by_cross_validation, check_with_model, holds_another_language
from ulimi.studies.non_speech import check_non_speech

_CROSS_VALIDATE_EVERY_CLIP = {"calibration_seconds": 1e12, "folds": 5, "telephone": False}


@dataclass(frozen=True)
class Audit:
    languages: dict[str, LanguageData]
    findings: list[Finding]
    notes: list[str]


def audit(
    corpus: CorpusSource,
    *,
    recipe: str | os.PathLike[str] | Recipe = "default",
    model: Model | None = None,
    label_map: LabelMap = None,
    jobs: int | None = None,
) -> Audit:
    """Run every check on a corpus, on all its sets if it is divided.

    Mislabelled clips are found by cross-validating `recipe`. That needs two languages, so a corpus of one is checked
    with `model`, which is the built-in model by default.
    """
    chosen = load_recipe(recipe, _CROSS_VALIDATE_EVERY_CLIP)
    read = read_corpus(corpus, label_map, split="all")
    with open_executor(jobs) as executor:
        indexes = index_clips(read.clips, chosen.speech, executor)
        languages = with_clips({label: LanguageData(label) for label in read.languages}, indexes)
        report = Audit(languages, [], list(read.notes))
        if errors := tuple(index.error for index in indexes if index.error):
            problem = f"{counted(len(errors), 'file')} cannot be read"
            report.findings.append(Finding("unreadable", problem, "Mend or remove each", errors))
        report.findings.extend(cheap_checks(indexes))

        spoken = [index for index in indexes if index.windows]
        language_count = len({index.clip.language for index in spoken})
        if language_count > 1:
            report.findings.extend(check_non_speech(spoken, executor))
            try:
                checks = check_by_cross_validation(chosen, spoken, executor)
                _report_mismatches(report, checks, "a model that was not trained on their speakers")
            except (CorpusError, ModelError) as error:
                report.notes.append(f"the labels were not checked: {error}")
    if language_count == 1:
        report.notes.append("with one language, the channels were not compared")
        try:
            _check_one_language(report, [index.clip for index in spoken], model or load(), jobs)
        except ModelError as error:
            report.notes.append(f"the labels were not checked: {error}")
    return report


def _check_one_language(report: Audit, clips: Sequence[Clip], model: Model, jobs: int | None) -> None:
    label, checks = clips[0].language, check_with_model(model, clips, jobs)
    if holds_another_language(checks):
        _report_mismatches(report, checks, "a pretrained model")
    elif mismatches := [check for check in checks if check.verdict == "mismatch"]:
        report.notes.append(
            f"{counted(len(mismatches), 'clip')} may be in another language, few enough to be the model's own "
            f"errors, such as {mismatches[0]}"
        )
    if checks and not match(label, model.languages):
        ((nearest, count),) = Counter(check.language for check in checks).most_common(1)
        report.notes.append(
            f"the model lacks {label!r}, so it can only find a second language among the clips. Its commonest answer "
            f"is {nearest}, for {count} of {len(checks)}"
        )


def _report_mismatches(report: Audit, checks: Sequence[LabelCheck], witness: str) -> None:
    """Add a finding that lists the mismatches, surest first. `witness` says which model found them."""
    mismatches = sorted((each for each in checks if each.verdict == "mismatch"), key=lambda each: -each.probability)
    if mismatches:
        problem = f"{len(mismatches)} of {counted(len(checks), 'clip')} may be mislabelled, says {witness}"
        remedy = "Listen to them, and relabel or remove those that are wrong"
        report.findings.append(Finding("mislabelled", problem, remedy, tuple(map(str, mismatches))))
