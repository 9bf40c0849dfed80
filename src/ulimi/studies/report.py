"""One self-contained HTML page on how well some models do."""

import base64
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import jinja2
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ulimi.common.extras import has_extra, warn_without_extra
from ulimi.common.languages import name_of
from ulimi.corpus.labels import is_stranger
from ulimi.corpus.playback import Player, embedded_player
from ulimi.corpus.reading import CorpusSource, LabelMap
from ulimi.evaluation import metrics
from ulimi.evaluation.figures import NO_ANSWER, Evaluation
from ulimi.evaluation.scores import Scores
from ulimi.evaluation.trials import Trial
from ulimi.model.model import Model
from ulimi.runtime.files import PAGE_SUFFIXES, check_output, write_text
from ulimi.studies.comparison import compare
from ulimi.studies.families import FamilySource, families_of, family_accuracy
from ulimi.studies.plots import Axis, line_plot
from ulimi.studies.side_by_side import EvaluationKeywords, System, evaluate_each, read_test_corpus
from ulimi.vad.detector import Method

DURATIONS = (1, 3, 5, 10, 30)
"""Seconds of speech at which accuracy is measured, as far as the clips are that long."""
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_ERRORS_SHOWN, _UNANSWERED_SHOWN = 15, 50
_PERCENT_TICKS = (0, 20, 40, 60, 80, 100)
_DET_TICKS = (0.1, 1, 5, 20, 50, 80)


@dataclass(frozen=True)
class _Error:
    """A clip whose likeliest language is wrong."""

    trial: Trial
    label: str
    answer: str
    status: str
    probability: float
    player: Player


def _normal_deviates(percent: ArrayLike) -> ArrayLike:
    """Map rates to a DET plot's scale. Those below the lowest tick are drawn on it, so that a perfect curve shows."""
    return ndtri(np.clip(np.asarray(percent) / 100, 1e-3, 1 - 1e-3))


def _ticks_up_to_100(lowest: float) -> list[float]:
    """Return six ticks, from the multiple of 10 below `lowest`."""
    return np.linspace(min(lowest // 10 * 10, 90), 100, 6).tolist()


def _plots(whole: Mapping[str, Evaluation], by_duration: Mapping[str, Mapping[int, Evaluation]]) -> dict[str, str]:
    """Return SVG images as data addresses, with a line for each model. A plot with no line is left out."""
    lines: dict[str, dict[str, tuple[ArrayLike, ArrayLike]]] = defaultdict(dict)
    lowest_right = 100.0
    for name, evaluation in whole.items():
        if not evaluation.answered:
            continue
        _, named, right = evaluation.coverage_curve()
        if len(named):
            lines["coverage"][name] = 100 * named, 100 * right
            lowest_right = min(lowest_right, 100 * right.min())
        if cut := by_duration.get(name):
            lines["duration"][name] = list(cut), [100 * (each.accuracy or 0) for each in cut.values()]
        tested, logs, truth = evaluation.closed_set()
        if len(tested) > 1:
            alarms, misses = metrics.det_curve(*metrics.detection_trials(logs, truth))
            lines["det"][name] = 100 * alarms, 100 * misses
        stated, observed, _ = metrics.reliability(evaluation.confidence, evaluation.right(evaluation.answered))
        lines["reliability"][name] = 100 * stated, 100 * observed

    def percent(label: str) -> Axis:
        return Axis(f"{label} (%)", _PERCENT_TICKS)

    durations = [seconds for seconds in DURATIONS if any(seconds in cut for cut in by_duration.values())]
    axes = {
        "coverage": (percent("Clips named"), Axis("Of those, right (%)", _ticks_up_to_100(lowest_right))),
        "duration": (Axis("Seconds of speech", durations, np.log), percent("Accuracy")),
        "det": (
            Axis("False alarms (%)", _DET_TICKS, _normal_deviates),
            Axis("Misses (%)", _DET_TICKS, _normal_deviates),
        ),
        "reliability": (percent("Stated probability"), percent("Right")),
    }
    images = {
        plot: line_plot(own, *axes[plot], "svg", diagonal=plot in ("det", "reliability"), dots=plot != "det")
        for plot, own in lines.items()
    }
    return {plot: f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}" for plot, image in images.items()}


def _most_confident(system: System, evaluation: Evaluation, trials: Iterable[Trial], embed_audio: bool) -> list[_Error]:
    method: Method = system.recipe.speech if isinstance(system, Model) else "trained"
    scored = [(trial, trial.posterior) for trial in trials if trial.posterior]
    scored.sort(key=lambda pair: (pair[0].is_named(evaluation.min_probability), pair[1].confidence), reverse=True)
    return [
        _Error(
            trial,
            trial.truth or trial.clip.language,
            evaluation.answer(trial),
            posterior.status(evaluation.min_probability),
            posterior.confidence,
            embedded_player(trial.clip, method) if embed_audio else Player(),
        )
        for trial, posterior in scored[:_ERRORS_SHOWN]
    ]


def _thresholds(evaluation: Evaluation) -> list[tuple[float, float, float | None, float | None]]:
    """Return rows of a threshold and three shares: of clips named, of those right, and of strangers named."""
    rows = []
    for threshold in sorted({*_THRESHOLDS, evaluation.min_probability}):
        strangers = [trial.is_named(threshold) for trial in evaluation.strangers]
        rows.append((threshold, *evaluation.coverage(threshold), float(np.mean(strangers)) if strangers else None))
    return rows


def _strangers(evaluation: Evaluation) -> list[tuple[str, int, Counter[str]]]:
    """Return rows of a language that is no candidate, its clips, and what they were wrongly named, worst first."""
    clips = Counter(trial.clip.language for trial in evaluation.strangers)
    answers = {label: Counter[str]() for label in clips}
    for trial in evaluation.strangers:
        if trial.is_named(evaluation.min_probability):
            answers[trial.clip.language][evaluation.answer(trial)] += 1
    return sorted(((label, clips[label], answers[label]) for label in clips), key=lambda row: -row[2].total() / row[1])


def _why_unanswered(system: System, trial: Trial) -> str:
    if isinstance(system, Scores):
        return "Its row has no scores."
    if trial.error is None:
        return "No speech was found."
    return trial.error.replace(str(trial.clip.path), trial.clip.path.name)


def _section(system: System, evaluation: Evaluation, source: FamilySource, embed_audio: bool) -> dict[str, Any]:
    """Return what the page shows of one model or score file."""
    confusion = evaluation.figures.confusion
    shown = ({answer for row in confusion.values() for answer in row} | confusion.keys()) - {NO_ANSWER}
    families = families_of(shown, source)
    order = sorted(shown, key=lambda label: (families[label], label))
    wrong = [trial for trial in evaluation.answered if evaluation.answer(trial) != trial.truth]
    named_strangers = [trial for trial in evaluation.strangers if trial.is_named(evaluation.min_probability)]
    unanswered = [
        trial for trial in evaluation.trials if trial.posterior is None and not is_stranger(trial.clip.language)
    ]
    names = {label: name_of(label) for label in {trial.clip.language for trial in evaluation.trials}}
    if isinstance(system, Model):
        names |= {label: each.name for label, each in system.summary.languages.items()}
    return {
        "evaluation": evaluation,
        "names": names,
        "thresholds": _thresholds(evaluation),
        "families": families,
        "truths": [label for label in order if label in confusion],
        "answers": order + [NO_ANSWER] * bool(evaluation.figures.no_answer),
        "by_family": family_accuracy(confusion, families),
        "errors": _most_confident(system, evaluation, wrong, embed_audio),
        "strangers": _strangers(evaluation),
        "stranger_errors": _most_confident(system, evaluation, named_strangers, embed_audio),
        "unanswered": [(trial, _why_unanswered(system, trial)) for trial in unanswered[:_UNANSWERED_SHOWN]],
        "unanswered_count": len(unanswered),
    }


def report(
    corpus: CorpusSource,
    models: System | Mapping[str, System],
    path: str | os.PathLike[str],
    *,
    embed_audio: bool = False,
    families: FamilySource = None,
    label_map: LabelMap = None,
    **options: Unpack[EvaluationKeywords],
) -> dict[str, Evaluation]:
    """Evaluate a model or a file's `Scores`, or several by name, and write the page.

    It holds audio only with `embed_audio`. The other keywords are those of `Model.evaluate`.
    """
    if not isinstance(models, Mapping):
        models = {models.recipe.name if isinstance(models, Model) else models.path.name: models}
    path = Path(path)
    check_output(path, force=True, inputs=[corpus, families, label_map], suffixes=PAGE_SUFFIXES)
    families_of([], families)  # a bad table should fail before the long work
    warn_without_extra("plots", "the drawing of curves")
    read = read_test_corpus(corpus, models, label_map)
    whole = evaluate_each(read, models, **options)
    # A call's length is the stopping rule's choice, and a score file has no audio to shorten.
    timed = {name: each for name, each in models.items() if isinstance(each, Model) and not options.get("live")}
    lengths = [trial.seconds for name in timed for trial in whole[name].answered]
    durations = [limit for limit in DURATIONS if limit <= max(lengths, default=0)]
    by_duration = {
        name: {limit: model.evaluate(read, **(options | {"seconds": limit})) for limit in durations}
        for name, model in timed.items()
    }
    first, *others = whole
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["percent"] = lambda share: "" if share is None else f"{share:.1%}"
    templates.filters["short_name"] = lambda clip: clip.short_description
    page = templates.get_template("report.html").render(
        sections={name: _section(models[name], each, families, embed_audio) for name, each in whole.items()},
        headlines={name: each.figures.headlines() for name, each in whole.items()},
        conditions={name: each.conditions.headlines(full_paths=False) for name, each in whole.items()},
        differences={name: compare(whole[first], whole[name]) for name in others},
        by_duration=by_duration,
        embed_audio=embed_audio,
        reaching={
            limit: max(sum(trial.seconds >= limit for trial in each.answered) for each in whole.values())
            for limit in durations
        },
        plots=_plots(whole, by_duration) if has_extra("plots") else {},
    )
    write_text(path, page)
    return whole
