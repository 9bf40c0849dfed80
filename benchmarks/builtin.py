"""The built-in model: accuracy at each effort, how often it names a language rightly, and hard audio."""

import dataclasses
import functools

import numpy as np
import soundfile
from common import CORPUS, available, mono, percent, reserved, work_folder

import ulimi
from ulimi.audio.simulation import augment
from ulimi.common.languages import base_code
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import index_clips
from ulimi.dataset.examples import load_features
from ulimi.dataset.sampling import opening_examples
from ulimi.encoders.base import Embedding
from ulimi.evaluation.figures import Evaluation
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY
from ulimi.runtime.executor import open_executor
from ulimi.training.builtin import load_plan
from ulimi.training.data import training_data
from ulimi.training.splitters import LEAST_SECONDS
from ulimi.training.trainer import fit_systems

EFFORTS = "fast", "normal", "best"
LISTS = "voxlingua-test", "cv21-test", "field-test", "accent-test"
LEFT_OUT = "dv", "kab", "lg", "rw", "wo", "ig", "tw", "pcm"  # none is among Whisper's, so no head knows them
model = functools.cache(ulimi.load)


def clips(name):
    return ulimi.read_corpus(CORPUS / f"{name}.tsv").clips


@functools.cache
def _evaluation(name, effort):
    return model().evaluate(CORPUS / f"{name}.tsv", effort=effort)


def _trained_on(executor, keep):
    """The built-in model, with its systems trained again on some of its clips. A thin language gets no data."""
    plan, built_in = load_plan(), model()
    kept = [index for index in plan.training_clips(CORPUS, executor) if keep(index.clip)]
    data = training_data(built_in.recipe, kept, built_in.languages, executor, augmenter=plan.augmenter(CORPUS))
    seconds = dict(zip(data.languages, data.seconds(), strict=True))
    data = data.part(lambda example: seconds[example.clip.language] >= LEAST_SECONDS)
    ensemble = dataclasses.replace(built_in.ensemble, systems=fit_systems(built_in.recipe, "cpu", data).systems)
    return ulimi.Model(ensemble, built_in.summary, built_in.seen)


@functools.cache
def _left_out_sources():
    """For each effort, the trials of `more`: each source by a model trained on the others, where they cover it."""
    trials, more = {effort: [] for effort in EFFORTS}, clips("more")
    with open_executor(1) as executor:
        for source in sorted({clip.source for clip in more}):
            rest = _trained_on(executor, lambda clip, source=source: clip.source != source)
            covered = set(np.array(rest.languages)[rest.ensemble.systems[0].classifier.trained])
            if own := [clip for clip in more if clip.source == source and clip.language in covered]:
                for effort in EFFORTS:
                    trials[effort] += rest.evaluate(Corpus(own), effort=effort, jobs=1).trials
    return {effort: Evaluation(model().languages, own, include_seen=True) for effort, own in trials.items()}


def _head_answers(system, tested):
    """What a Whisper's own head says in Ulimi's graph."""
    with open_executor() as executor:
        indexes = index_clips(tested, model().recipe.speech, executor)
    codes, answers = [base_code(code) for code in system.features.head_languages()], []
    for index in indexes:
        rows = load_features(opening_examples(index, None, model().recipe.split_seconds), [system.features])[0]
        windows = Embedding.unpack(np.concatenate(rows), len(codes)) if rows else None
        answers.append(codes[(windows.speech_steps @ windows.head_logs).argmax()] if windows else "")
    return np.array(answers)


def accuracy():
    yield "List", "Clips", *EFFORTS, "Whisper base alone", "Whisper small alone"
    lists = {name: [_evaluation(name, effort) for effort in EFFORTS] for name in available(*LISTS)}
    if available("more"):
        lists["more, each source left out"] = _left_out_sources().values()
    for name, evaluations in lists.items():
        tested = [trial.clip for trial in next(iter(evaluations)).counted]
        truth = np.array([clip.language for clip in tested])
        heads = [truth == _head_answers(system, tested) for system in model().recipe.systems[:2]]
        figures = (
            "{:.1%} ({:.0%} to {:.0%})".format(each.accuracy, *each.figures.accuracy_interval) for each in evaluations
        )
        yield name, len(tested), *figures, *map(percent, heads)
        for label in sorted(set(truth)) * (name == "field-test"):
            right = [*(each.right(each.counted) for each in evaluations), *heads]
            yield f"... {label}, clips", sum(truth == label), *(each[truth == label].sum() for each in right)


def naming():
    yield "With default settings", "Clips", *EFFORTS
    figures = []
    for effort in EFFORTS:
        parts = _evaluation("field-test", effort), _evaluation("accent-test", effort), _left_out_sources()[effort]
        trials = [trial for each in parts for trial in each.counted]
        figures.append(Evaluation(model().languages, trials, include_seen=True).figures)
    count = figures[0].clips
    yield "field-test, accent-test and left-out more: named", count, *(percent(each.named) for each in figures)
    yield "... of those, right", "", *(percent(each.named_accuracy) for each in figures)
    yield "... called unknown", "", *(percent(each.known_called_unknown) for each in figures)
    yield "... calibration error", "", *(f"{each.calibration_error:.3f}" for each in figures)

    with open_executor(1) as executor:
        rest = _trained_on(executor, lambda clip: clip.language not in LEFT_OUT)
    tested = Corpus(
        [clip for name in ("cv21-test", "field-test", "more") for clip in clips(name) if clip.language in LEFT_OUT]
    )
    trials = (rest.evaluate(tested, effort=effort).trials for effort in EFFORTS)
    unnamed = (percent([not trial.is_named(DEFAULT_MIN_PROBABILITY) for trial in own]) for own in trials)
    yield f"Left out of the model ({', '.join(LEFT_OUT)}): not named", len(tested.clips), *unnamed


def _copies(name, originals, change):
    """The clips after `change`, as files that are kept for the next run."""
    (folder := work_folder() / "hard" / name).mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{clip.path.parent.name}-{clip.path.stem}.flac" for clip in originals]
    for number, (clip, path) in enumerate(zip(originals, paths, strict=True)):
        if not path.exists():
            samples = change(mono(clip.path, 16000), np.random.default_rng(number))
            soundfile.write(path, samples / max(np.abs(samples).max(), 1), 16000)
    return Corpus([dataclasses.replace(clip, path=path) for clip, path in zip(originals, paths, strict=True)])


def hard_audio():
    tested, rooms, sounds = clips("voxlingua-test")[::2], reserved("rooms"), reserved("sounds")
    changes = {
        "In unseen rooms": lambda samples, rng: augment.reverberate(samples, rooms[rng.integers(len(rooms))]),
        "Clipped by 26 dB of gain": lambda samples, _: augment.overdrive(samples, 26),
        "Under unseen sounds at 5 dB": lambda samples, rng: augment.add_noise(
            samples, sounds[rng.integers(len(sounds))], 5
        ),
    }
    for name, needed in [("In unseen rooms", rooms), ("Under unseen sounds at 5 dB", sounds)]:
        if not needed:
            del changes[name]
    corpora = {"Clean": Corpus(tested)} | {name: _copies(name, tested, change) for name, change in changes.items()}
    yield f"Every second clip of voxlingua-test ({len(tested)})", *EFFORTS[:2]
    for name, corpus in corpora.items():
        yield name, *(percent(model().evaluate(corpus, effort=effort).accuracy) for effort in EFFORTS[:2])


def languages():
    """The model's own record, by accuracy at the default effort."""
    bands = {"90% or more": [], "70% to 90%": [], "40% to 70%": [], "Under 40%": []}
    others = {"Trained on one source, and not measured": [], "Whisper's head alone, and not measured": []}
    for label, each in model().summary.languages.items():
        if each.tested_clips >= 10:
            list(bands.values())[sum(each.accuracy["normal"] < edge for edge in (0.9, 0.7, 0.4))].append(label)
        else:
            list(others.values())[not each.clips].append(label)
    yield "Named rightly", "Languages"
    yield from ((name, " ".join(labels)) for name, labels in (bands | others).items())
