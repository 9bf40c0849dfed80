"""The built-in model: accuracy at each effort, how often it names a language rightly, and hard audio."""

import dataclasses
import functools
from collections import defaultdict
from typing import NamedTuple

import left_out
import numpy as np
import soundfile
from common import CORPUS, available, mono, percent, reserved, work_folder
from left_out import built_in as model
from scipy.signal import butter, sosfilt

import ulimi
from ulimi.audio.resample import resample
from ulimi.audio.simulation import augment
from ulimi.common.languages import base_code, name_of
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import index_clips
from ulimi.dataset.examples import load_features
from ulimi.dataset.sampling import opening_examples
from ulimi.encoders.base import Embedding
from ulimi.evaluation.metrics import calibration_error
from ulimi.runtime import cache
from ulimi.runtime.executor import open_executor

EFFORTS = "fast", "normal", "best"
LEFT_OUT = "dv", "kab", "lg", "rw", "wo", "ig", "tw", "pcm"  # none is among Whisper's, so no head knows them
RELATIVES = "ur", "ml", "ms", "mr", "xh"
REGIONS = {"CD": "ln", "ET": "am", "GH": "tw", "KE": "sw", "NG": "ha ig yo", "NP": "ne", "PK": "ur", "RW": "rw"}
REGIONS |= {"SN": "wo", "ZA": "af en xh zu", "ZW": "sn", "IN": "bn gu hi kn ml mr pa ta te"}
THESIS = "af ar de en gu hi lg ln ny pcm pt rn ru rw sn st sw ts ur"
SCHEDULED = "as bn brx doi gu hi kn kok ks mai ml mni mr ne or pa sa sat sd ta te ur"
_NO_SPEECH = ulimi.Result(status="no_speech")
_LINE = butter(4, [300, 3400], "bandpass", fs=8000, output="sos")


def clips(name):
    return ulimi.read_corpus(CORPUS / f"{name}.tsv").clips


def _copies(name, originals, change, rate=16000, codec="PCM_16"):
    """The clips after `change`, as files that are kept for the next run."""
    (folder := work_folder() / "copies" / name).mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{cache.digest(clip.path.relative_to(CORPUS))}.wav" for clip in originals]
    for clip, path in zip(originals, paths, strict=True):
        if not path.exists():
            samples = change(mono(clip.path, 16000), np.random.default_rng(int(path.stem, 16)))
            soundfile.write(path, samples / max(np.abs(samples).max(), 1), rate, codec)
    return [dataclasses.replace(clip, path=path, origin=None) for clip, path in zip(originals, paths, strict=True)]


def telephone_copies(originals):
    return _copies("line", originals, lambda samples, _: sosfilt(_LINE, resample(samples, 16000, 8000)), 8000, "ALAW")


class Answer(NamedTuple):
    source: str
    truth: str
    result: ulimi.Result

    @property
    def is_right(self):
        return next(iter(self.result.probabilities), None) == self.truth

    @property
    def is_named(self):
        return self.result.status == "ok"

    @property
    def confidence(self):
        return max(self.result.probabilities.values(), default=0)


def _answers(by_source, options=lambda clip, labels: (), *, line=False, effort="normal"):
    """Each clip's result from the model that lacks its source. `options` gives its keywords, as pairs."""
    answers = []
    for source, own in by_source.items():
        rest, groups = left_out.without_source(source), defaultdict(list)
        for clip in telephone_copies(own) if line else own:
            groups[options(clip, rest.languages)].append(clip)
        for pairs, group in groups.items():
            recognizer = rest.recognizer(effort=effort, **dict(pairs))
            for trial in rest.evaluate(Corpus(group), effort=effort, jobs=1, **dict(pairs)).trials:
                result = recognizer.decide(trial.posterior, trial.seconds) if trial.posterior else _NO_SPEECH
                # Each language of the field list is a corpus of its own.
                answers.append(Answer(f"{source} {trial.truth * (source == 'field')}", trial.truth, result))
    return answers


@functools.cache
def _regional():
    return left_out.clips_by_source(left_out.is_african_or_south_asian)


@functools.cache
def _regional_answers(effort, line, options=lambda clip, labels: ()):
    return _answers(_regional(), options, line=line, effort=effort)


def _mean_over_sources(answers, field):
    by_source = defaultdict(list)
    for each in answers:
        by_source[each.source].append(getattr(each, field))
    return np.mean([np.mean(own) for own in by_source.values()])


def _neighbours(clip, labels):
    """The languages of the clip's part of the world, and English."""
    listed = left_out.SOUTH_ASIAN if clip.language in left_out.SOUTH_ASIAN.split() else left_out.AFRICAN
    return (("languages", tuple(each for each in [*listed.split(), "en"] if each in labels)),)


def _own_region(clip, _):
    return (("region", next(region for region, codes in REGIONS.items() if clip.language in codes.split())),)


def _other_region(clip, _):
    return (("region", "ZA" if clip.language in left_out.SOUTH_ASIAN.split() else "IN"),)


def _naming(effort, line):
    plain, narrowed = _regional_answers(effort, line), _regional_answers(effort, line, _neighbours)
    yield "Accuracy, as a mean over sources", percent(_mean_over_sources(plain, "is_right"))
    for name, options in [("With the right --region", _own_region), ("With another continent's", _other_region)]:
        yield name, percent(_mean_over_sources(_regional_answers(effort, line, options), "is_right"))
    yield "With its continent's --languages", percent(_mean_over_sources(narrowed, "is_right"))
    yield "Named", percent([each.is_named for each in plain])
    yield "... of those, right", percent([each.is_right for each in plain if each.is_named])
    confidence, right = np.array([(each.confidence, each.is_right) for each in plain]).T
    yield "Calibration error", f"{calibration_error(confidence, right > 0):.3f}"
    for name, answers in [("Stated at 0.9 or more: right", plain), ("... with --languages", narrowed)]:
        yield name, percent([each.is_right for each in answers if each.confidence >= 0.9])
    uncertain = [each for each in plain if each.result.status == "uncertain"]
    yield "Uncertain, with a shortlist", percent([bool(each.result.shortlist) for each in uncertain])
    yield "... that holds the truth", percent([a.truth in a.result.shortlist for a in uncertain if a.result.shortlist])


def new_sources():
    columns = [(effort, line) for line in (False, True) for effort in EFFORTS]
    count = f"{sum(map(len, _regional().values()))} clips of {len(_regional())} sources"
    yield count, *(f"{effort}, telephone" if line else effort for effort, line in columns)
    tables = [dict(_naming(*column)) for column in columns]
    yield from ((name, *(table[name] for table in tables)) for name in tables[0])


def naming():
    yield "With default settings", "Clips", *EFFORTS
    for label in RELATIVES:
        own = left_out.clips_by_source(lambda clip, label=label: clip.language == label)
        answers = [_answers(own, effort=effort) for effort in EFFORTS]
        wrong = (percent([each.is_named and not each.is_right for each in found]) for found in answers)
        yield f"{name_of(label)}: named as another language", len(answers[0]), *wrong
    lacked = [clip for name in ("cv21-test", "field-test", "more") for clip in clips(name) if clip.language in LEFT_OUT]
    for name, rest, tested in [
        ("outsiders", model(), clips("outsiders")),
        (f"Left out of the model ({', '.join(LEFT_OUT)})", left_out.without(languages=LEFT_OUT), lacked),
    ]:
        trials = (rest.evaluate(Corpus(tested), effort=effort, jobs=1).trials for effort in EFFORTS)
        unnamed = (percent([not trial.is_named(rest.recipe.min_probability) for trial in own]) for own in trials)
        yield f"{name}: not named", len(tested), *unnamed


def _head_answers(system, tested):
    """What a Whisper's own head says in Ulimi's graph."""
    with open_executor(1) as executor:
        indexes = index_clips(tested, model().recipe.speech, executor)
    codes, answers = [base_code(code) for code in system.features.head_languages()], []
    for index in indexes:
        rows = load_features(opening_examples(index, None, model().recipe.split_seconds), [system.features])[0]
        windows = Embedding.unpack(np.concatenate(rows), len(codes)) if rows else None
        answers.append(codes[(windows.speech_steps @ windows.head_logs).argmax()] if windows else "")
    return np.array(answers)


def accuracy():
    yield "List", "Clips", *EFFORTS, "Named at normal; of those, right", "Whisper base alone", "Whisper small alone"
    for name in available("vox14-test", "cv21-test"):
        evaluations = [model().evaluate(CORPUS / f"{name}.tsv", effort=effort, jobs=1) for effort in EFFORTS]
        tested, normal = [trial.clip for trial in evaluations[0].counted], evaluations[1].figures
        truth = np.array([clip.language for clip in tested])
        heads = [truth == _head_answers(system, tested) for system in model().recipe.systems[:2]]
        figures = (
            "{:.1%} ({:.0%} to {:.0%})".format(each.accuracy, *each.figures.accuracy_interval) for each in evaluations
        )
        yield name, len(tested), *figures, f"{normal.named:.1%}; {normal.named_accuracy:.1%}", *map(percent, heads)


def hard_audio():
    tested, rooms, sounds = clips("vox14-test")[::2], reserved("rooms"), reserved("sounds")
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
    corpora = {"Clean": tested} | {name: _copies(name, tested, change) for name, change in changes.items()}
    yield f"Every second clip of vox14-test ({len(tested)})", *EFFORTS[:2]
    for name, corpus in corpora.items():
        yield (
            name,
            *(percent(model().evaluate(Corpus(corpus), effort=effort, jobs=1).accuracy) for effort in EFFORTS[:2]),
        )


def languages():
    """The model's own record, by accuracy at the default effort."""
    bands = {"90% or more": [], "70% to 90%": [], "40% to 70%": [], "Under 40%": []}
    others = {"Trained, and not measured": [], "Whisper's head alone, and not measured": []}
    for label, each in model().summary.languages.items():
        if each.tested_clips >= 10:
            list(bands.values())[sum(each.accuracy["normal"] < edge for edge in (0.9, 0.7, 0.4))].append(label)
        else:
            list(others.values())[not each.clips].append(label)
    yield "Named rightly", "Languages"
    yield from ((name, " ".join(labels)) for name, labels in (bands | others).items())


def papers_languages():
    """The thesis's languages and India's scheduled ones, from the model's own record."""
    yield "Language", "Of", "Minutes trained on", "Right on new sources"
    for label in sorted({*THESIS.split(), *SCHEDULED.split()} & set(model().languages), key=name_of):
        each = model().summary.languages[label]
        lists = ", ".join(name for name, codes in [("thesis", THESIS), ("India", SCHEDULED)] if label in codes.split())
        measured = f"{each.accuracy['normal']:.0%} of {each.tested_clips}" if each.tested_clips else "Not measured"
        yield f"{each.name} ({label})", lists, f"{each.seconds / 60:.0f}", measured
