"""Will this corpus teach language, or something else?"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.common.arrays import Floats
from ulimi.common.errors import CorpusError, ModelError
from ulimi.common.wording import counted, listed
from ulimi.corpus.checks import Finding, cheap_checks
from ulimi.corpus.clip import Clip
from ulimi.corpus.folds import assign_folds
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.layouts import CorpusSource, LabelMap, read_corpus
from ulimi.features.spectrum import frames_of, hann, power_spectrum, slaney_filters
from ulimi.model.summary import LanguageData, with_clips
from ulimi.recipes import Recipe, load_recipe
from ulimi.runtime.executor import Executor, open_executor
from ulimi.runtime.progress import track
from ulimi.stats.gaussian import Classes, project
from ulimi.training.fitting import fit, pinned
from ulimi.vad.network import STEP

_LISTEN_SECONDS = 120.0  # of each clip, for its non-speech
_FOLDS = 5
_TELLING_SHARE = 0.2  # of the way from chance to perfect
_DOUBTED, _PREFERRED = 0.1, 0.8  # probabilities of a clip's own label, and of another


@dataclass(frozen=True)
class Audit:
    languages: dict[str, LanguageData]
    findings: list[Finding]
    notes: list[str]


def _background(index: ClipIndex) -> Floats | None:
    """The mean and spread of the spectrum away from speech; None for a clip with no such stretch."""
    clip, channel = index.clip, index.windows[0].channel
    with open_audio(clip.path) as audio:
        blocks = audio.blocks(clip.start, min(clip.start + _LISTEN_SECONDS, clip.end or np.inf))
        steps = frames_of(
            resample(np.concatenate([block[channel] for block in blocks]), audio.rate, WIDE_RATE), STEP, STEP
        )
    spoken = np.concatenate([place.spoken_steps() for place in index.windows])
    quiet = steps[~np.isin(np.arange(len(steps)), spoken[:, None] + np.arange(-3, 4))]
    if len(quiet) < 3:
        return None
    logs = np.log(power_spectrum(quiet * hann(STEP)) @ slaney_filters(WIDE_RATE, STEP, 24, 0, 8000) + 1e-12)
    return np.append(logs.mean(axis=0), logs.mean(axis=1).std())


def _non_speech(indexes: Sequence[ClipIndex], executor: Executor) -> Iterator[Finding]:
    measured = zip(
        indexes, track(executor.map(_background, indexes), "Listening to the pauses", len(indexes)), strict=True
    )
    heard = [(index, vector) for index, vector in measured if vector is not None]
    languages, truth = np.unique([index.clip.language for index, _ in heard], return_inverse=True)
    if len(languages) < 2:
        return
    assigned, _ = assign_folds([index for index, _ in heard], _FOLDS, 0)
    folds = np.array([assigned.get((index.clip.language, index.windows[0].key), -1) for index, _ in heard])
    vectors = np.array([vector for _, vector in heard], np.float64)
    vectors, answers = (vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-9), np.full(len(heard), -1)
    for held in (folds == fold for fold in np.unique(folds[folds >= 0]) if (folds != fold).any()):
        counts = np.bincount(truth[~held], minlength=len(languages)).astype(np.float64)
        blocks = ((n, vectors[~held & (truth == n)]) for n in range(len(languages)))
        answers[held] = project(
            vectors[held], Classes.gather(blocks, counts, vectors.shape[1]).log_densities(0.1)
        ).argmax(1)
    recalls = np.bincount(truth, answers == truth) / np.bincount(truth)
    precisions = np.array(
        [np.sum((answers == n) & (truth == n)) / max(np.sum(answers == n), 1) for n in range(len(languages))]
    )
    chance, groups = 1 / len(languages), len({index.clip.group for index, _ in heard})
    margin = max(_TELLING_SHARE * (1 - chance), 2.5 * np.sqrt(chance * (1 - chance) / groups))
    marked = languages[
        (recalls >= 0.8) & (precisions >= max(0.6, min(3 * chance, 0.9))) & (np.bincount(truth) >= 5)
    ].tolist()
    if recalls.mean() > chance + margin or marked:
        yield Finding(
            "non_speech",
            f"the pauses alone name the language of {recalls.mean():.0%} of clips, where chance is {chance:.0%}"
            + f", and give away {listed(marked)}" * bool(marked),
            "The rooms, lines or microphones differ by language. Record each language in several of them, and test "
            "on another corpus",
        )


def _mislabelled(recipe: Recipe, indexes: Sequence[ClipIndex], executor: Executor) -> Iterator[Finding]:
    trained = fit(pinned(recipe), indexes, executor)
    windows: dict[Clip, list[Floats]] = {}
    for piece, logs in zip(trained.windows, trained.logs, strict=True):
        windows.setdefault(piece.clip, []).append(np.exp(logs))
    labels, doubts = trained.model.languages, []
    for clip, each in windows.items():
        shares = np.mean(each, axis=0)
        if (own := shares[labels.index(clip.language)]) < _DOUBTED and shares.max() > _PREFERRED:
            rival = f"{labels[shares.argmax()]} ({shares.max():.2f})"
            doubts.append((own, f"{clip.path}: labelled {clip.language}, sounds like {rival}"))
    if doubts:
        problem = f"{counted(len(doubts), 'clip')} may be mislabelled, says a model that had not heard the speakers"
        remedy = "Listen to them, and relabel or remove those that are wrong"
        yield Finding("mislabelled", problem, remedy, tuple(text for _, text in sorted(doubts)))


def audit(
    corpus: CorpusSource,
    *,
    recipe: str | os.PathLike[str] | Recipe = "default",
    label_map: LabelMap = None,
    jobs: int | None = None,
) -> Audit:
    """Every check on a corpus. `recipe` is cross-validated to find the mislabelled clips."""
    chosen = load_recipe(recipe, {"calibration_seconds": 1e12, "folds": _FOLDS, "telephone": False})
    read = read_corpus(corpus, label_map, split="all")
    with open_executor(jobs) as executor:
        indexes = index_clips(read.clips, chosen.speech, executor)
        spoken, findings, notes = [each for each in indexes if each.windows], cheap_checks(indexes), list(read.notes)
        if errors := tuple(each.error for each in indexes if each.error):
            findings.insert(
                0,
                Finding("unreadable", f"{counted(len(errors), 'file')} cannot be read", "Mend or remove each", errors),
            )
        if len({each.clip.language for each in spoken}) > 1:
            findings += _non_speech(spoken, executor)
            try:
                findings += _mislabelled(chosen, spoken, executor)
            except (CorpusError, ModelError) as error:
                notes.append(f"the labels were not checked: {error}")
        else:
            notes.append("with one language, neither the labels nor the channels were compared")
    return Audit(with_clips({label: LanguageData(label) for label in read.languages}, indexes), findings, notes)
