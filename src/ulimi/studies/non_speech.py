"""Whether the pauses of a corpus predict its labels, which shows that rooms or microphones differ by language."""

from collections.abc import Iterator, Sequence

import numpy as np

from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.common.arrays import Floats, Ints
from ulimi.common.wording import listed
from ulimi.corpus.checks import Finding
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex
from ulimi.features.spectrum import frames_of, hann, power_spectrum, slaney_filters
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track
from ulimi.stats.gaussian import Classes, project
from ulimi.vad.network import STEP

_MAX_SECONDS = 120.0  # read from each clip
_GUARD_STEPS = 3  # on each side of speech, not counted as a pause
_MIN_PAUSE_STEPS = 3
_MEL_BANDS = 24
_FOLDS = 5
_SHRINKAGE = 0.1
_ACCURACY_MARGIN = 0.2  # of the way from chance to perfect
_STANDARD_ERRORS = 2.5
# A single language is given away at this recall, with enough clips, and a precision that is a multiple of chance.
_MIN_RECALL, _MIN_CLIPS = 0.8, 5
_PRECISION_OVER_CHANCE, _PRECISION_BOUNDS = 3, (0.6, 0.9)


def _pause_features(index: ClipIndex) -> Floats | None:
    """(bands + 1,): the mean log mel spectrum of a clip's pauses, and its level's deviation. None if it has none."""
    clip, channel = index.clip, index.windows[0].channel
    with clip.open() as audio:
        blocks = audio.blocks(clip.start, min(clip.start + _MAX_SECONDS, clip.end or np.inf))
        samples = resample(np.concatenate([block[channel] for block in blocks]), audio.rate, WIDE_RATE)
    steps = frames_of(samples, STEP, STEP)
    spoken = np.concatenate([window.spoken_steps() for window in index.windows])
    near_speech = spoken[:, None] + np.arange(-_GUARD_STEPS, _GUARD_STEPS + 1)
    pauses = steps[~np.isin(np.arange(len(steps)), near_speech)]
    if len(pauses) < _MIN_PAUSE_STEPS:
        return None
    filters = slaney_filters(WIDE_RATE, STEP, _MEL_BANDS, 0, WIDE_RATE // 2)
    log_mel = np.log(power_spectrum(pauses * hann(STEP)) @ filters + 1e-12)
    return np.append(log_mel.mean(axis=0), log_mel.mean(axis=1).std())


def _cross_validated_answers(indexes: Sequence[ClipIndex], features: Floats, truth: Ints) -> Ints:
    """(clips,): the class that a Gaussian classifier, trained on other speakers, gives each clip; -1 if in no fold."""
    assigned, _ = assign_folds(indexes, _FOLDS, 0)
    folds = np.array([assigned.get((index.clip.language, index.windows[0].key), -1) for index in indexes])
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    answers, class_count = np.full(len(indexes), -1), truth.max() + 1
    for fold in np.unique(folds[folds >= 0]):
        held_out = folds == fold
        if held_out.all():
            continue
        counts = np.bincount(truth[~held_out], minlength=class_count).astype(np.float64)
        blocks = ((number, features[~held_out & (truth == number)]) for number in range(class_count))
        classifier = Classes.gather(blocks, counts, features.shape[1]).log_densities(_SHRINKAGE)
        answers[held_out] = project(features[held_out], classifier).argmax(axis=1)
    return answers


def check_non_speech(indexes: Sequence[ClipIndex], executor: Executor) -> Iterator[Finding]:
    """A finding if the pauses name the languages well above chance, or give one away. Every clip must have speech."""
    measured = list(track(executor.map(_pause_features, indexes), "Measuring the pauses", len(indexes)))
    indexes = [index for index, features in zip(indexes, measured, strict=True) if features is not None]
    languages, truth = np.unique([index.clip.language for index in indexes], return_inverse=True)
    if len(languages) < 2:
        return
    features = np.array([each for each in measured if each is not None], np.float64)
    answers = _cross_validated_answers(indexes, features, truth)

    clip_counts, hits = np.bincount(truth), np.bincount(truth, answers == truth)
    recalls = hits / clip_counts
    precisions = hits / np.maximum(np.bincount(answers[answers >= 0], minlength=len(languages)), 1)
    chance, speakers = 1 / len(languages), len({index.clip.group for index in indexes})
    margin = max(_ACCURACY_MARGIN * (1 - chance), _STANDARD_ERRORS * np.sqrt(chance * (1 - chance) / speakers))
    min_precision = np.clip(_PRECISION_OVER_CHANCE * chance, *_PRECISION_BOUNDS)
    given_away = languages[(recalls >= _MIN_RECALL) & (precisions >= min_precision) & (clip_counts >= _MIN_CLIPS)]
    if recalls.mean() > chance + margin or given_away.size:
        problem = f"the pauses alone name the language of {recalls.mean():.0%} of clips, where chance is {chance:.0%}"
        if given_away.size:
            problem += f", and give away {listed(given_away.tolist())}"
        remedy = (
            "The rooms, lines or microphones differ by language. Record each language in several of them, and test "
            "on another corpus"
        )
        yield Finding("non_speech", problem, remedy)
