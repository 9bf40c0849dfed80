"""One self-contained HTML page on how well some models do."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE
from ulimi.common.errors import UsageError
from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts import CorpusSource, LabelMap, read_corpus
from ulimi.evaluation import metrics
from ulimi.evaluation.figures import NO_ANSWER, Evaluation
from ulimi.inference.options import Languages
from ulimi.model.model import Model
from ulimi.runtime.files import check_writable, write_text
from ulimi.studies.comparison import compare
from ulimi.studies.families import FamilySource, families_of, family_accuracy
from ulimi.studies.plots import Axis, line_plot

DURATIONS = (1, 3, 5, 10, 30)
_ERRORS_SHOWN = 15
_PERCENT = (0, 20, 40, 60, 80, 100)


def _data_address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _playable(clip: Clip, model: Model) -> str:
    """The clip's first window of speech, as MP3."""
    with open_audio(clip.path) as audio:
        _, window = next(clip.windows(audio, model.recipe.speech))
    soundfile.write(sound := io.BytesIO(), 0.9 * window.samples / np.abs(window.samples).max(), WIDE_RATE, format="MP3")
    return _data_address("audio/mpeg", sound.getvalue())


def _deviates(percent: ArrayLike) -> ArrayLike:
    """Rates below the lowest tick are drawn on it, so that a perfect curve still shows."""
    return ndtri(np.clip(np.asarray(percent) / 100, 1e-3, 1 - 1e-3))


def _plots(whole: Mapping[str, Evaluation], cut: Mapping[str, dict[int, Evaluation]]) -> dict[str, str]:
    scored = {name: each for name, each in whole.items() if each.answered}
    by_length = {name: ([*cut[name]], [100 * (each.accuracy or 0) for each in cut[name].values()]) for name in scored}
    detection, reliability = {}, {}
    for name, evaluation in scored.items():
        tested, logs, truth = evaluation.closed_set()
        if len(tested) > 1:
            alarms, misses = metrics.det_curve(*metrics.detection_trials(logs, truth))
            detection[name] = 100 * alarms, 100 * misses
        promised, delivered, _ = metrics.reliability(evaluation.confidence, evaluation.right(evaluation.answered))
        reliability[name] = 100 * promised, 100 * delivered
    rates = (0.1, 1, 5, 20, 50, 80)
    images = {
        "length": line_plot(
            by_length, Axis("Seconds of speech", DURATIONS, np.log), Axis("Accuracy (%)", _PERCENT), "svg"
        ),
        "reliability": line_plot(
            reliability, Axis("Stated probability (%)", _PERCENT), Axis("Right (%)", _PERCENT), "svg", diagonal=True
        ),
    }
    if detection:
        axes = Axis("False alarms (%)", rates, _deviates), Axis("Misses (%)", rates, _deviates)
        images["det"] = line_plot(detection, *axes, "svg", diagonal=True, dots=False)
    return {name: _data_address("image/svg+xml", image) for name, image in images.items()} if scored else {}


def _section(model: Model, evaluation: Evaluation, source: FamilySource, embed_audio: bool) -> dict[str, Any]:
    confusion = evaluation.figures.confusion
    shown = ({answer for row in confusion.values() for answer in row} | confusion.keys()) - {NO_ANSWER}
    families = families_of(shown, source)
    order = sorted(shown, key=lambda label: (families[label], label))
    wrong = [(p, trial) for p, trial in zip(evaluation.confidence, evaluation.answered, strict=True)]
    wrong = sorted((pair for pair in wrong if evaluation.answer(pair[1]) != pair[1].truth), key=lambda pair: -pair[0])
    return {
        "evaluation": evaluation,
        "names": {label: each.name for label, each in model.summary.languages.items()},
        "families": families,
        "truths": [label for label in order if label in confusion],
        "answers": order + [NO_ANSWER] * bool(evaluation.figures.no_answer),
        "by_family": family_accuracy(confusion, families),
        "errors": [
            (trial, evaluation.answer(trial), probability, embed_audio and _playable(trial.clip, model))
            for probability, trial in wrong[:_ERRORS_SHOWN]
        ],
    }


def report(
    corpus: CorpusSource,
    models: Model | Mapping[str, Model],
    path: str | os.PathLike[str],
    *,
    embed_audio: bool = False,
    families: FamilySource = None,
    languages: Languages = None,
    seconds: float | None = None,
    include_seen: bool = False,
    label_map: LabelMap = None,
    jobs: int | None = None,
) -> dict[str, Evaluation]:
    """Evaluate one model, or several by name, and write the page. It holds audio only with `embed_audio`."""
    path, named = Path(path), {models.recipe.name: models} if isinstance(models, Model) else models
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"the report {path} must end in .html, so that it replaces no other kind of file")
    check_writable(path)
    families_of([], families)  # a bad table should fail before the long work
    read = read_corpus(corpus, label_map, split="test")

    def evaluate(model: Model, limit: float | None) -> Evaluation:
        return model.evaluate(read, languages=languages, seconds=limit, include_seen=include_seen, jobs=jobs)

    whole = {name: evaluate(model, seconds) for name, model in named.items()}
    lengths = np.array([trial.seconds for trial in next(iter(whole.values())).trials])
    durations = DURATIONS[: np.searchsorted(DURATIONS, lengths.max()) + 1]
    cut = {
        name: {limit: evaluate(model, min(limit, seconds or limit)) for limit in durations}
        for name, model in named.items()
    }
    first, *others = whole
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["percent"] = lambda share: "" if share is None else f"{share:.1%}"
    page = templates.get_template("report.html").render(
        sections={name: _section(named[name], each, families, embed_audio) for name, each in whole.items()},
        headlines={name: each.figures.headlines() for name, each in whole.items()},
        differences={name: compare(whole[first], whole[name]) for name in others},
        cut=cut,
        reaching={limit: int((lengths >= limit).sum()) for limit in durations},
        plots=_plots(whole, cut),
    )
    write_text(path, page)
    return whole
