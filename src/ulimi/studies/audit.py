"""`audit`: every check of whether a corpus will teach language, and not speakers, channels or wrong labels."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ulimi.common.errors import CorpusError, ModelError
from ulimi.common.wording import counted
from ulimi.corpus.checks import Finding, cheap_checks
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.curation.analysis import analyse
from ulimi.curation.labels import LabelCheck, check_analysed, label_notes
from ulimi.model.model import Model, load
from ulimi.model.summary import LanguageData, with_clips
from ulimi.recipes import Recipe, load_recipe
from ulimi.runtime.executor import open_executor
from ulimi.studies.mislabels import check_by_cross_validation, holds_another_language, is_surely_wrong
from ulimi.studies.non_speech import check_non_speech

_CROSS_VALIDATE_EVERY_CLIP = {"calibration_seconds": 1e12, "folds": 5, "telephone": False}


@dataclass(frozen=True)
class Audit:
    """The amount of each language in a corpus, and the problems that `audit` found."""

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
                wrong = list(filter(is_surely_wrong, checks))
                _report_mismatches(report, wrong, len(checks), "a model that was not trained on their speakers")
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
    checks = check_analysed(analyse(model, clips, None, jobs), model.languages)
    mismatches = [check for check in checks if check.verdict == "mismatch"]
    if holds_another_language(checks):
        _report_mismatches(report, mismatches, len(checks), "a pretrained model")
    elif mismatches:
        report.notes.append(
            f"{counted(len(mismatches), 'clip')} may be in another language, few enough to be the model's own "
            f"errors, such as {mismatches[0]}"
        )
    report.notes.extend(label_notes(checks, model.languages))


def _report_mismatches(report: Audit, mismatches: Sequence[LabelCheck], checked: int, witness: str) -> None:
    """Add a finding that lists the mismatches, surest first. `witness` says which model found them."""
    if mismatches:
        problem = f"{len(mismatches)} of {counted(checked, 'clip')} may be mislabelled, says {witness}"
        remedy = "Listen to them, and relabel or remove those that are wrong"
        clips = tuple(str(each) for each in sorted(mismatches, key=lambda each: each.score))
        report.findings.append(Finding("mislabelled", problem, remedy, clips))
