"""Accuracy, calibration and rejection on the test lists."""

import csv
import functools
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from common import CORPUS, ULIMI, available, derived, empty_cache, measure, mono, percent, reserved, work_folder
from threadpoolctl import threadpool_limits

import ulimi
from ulimi.audio.decode import open_audio
from ulimi.audio.simulation import augment
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import index_clips
from ulimi.runtime.executor import open_executor
from ulimi.vad.windows import windows_of

TRAIN, TEST = CORPUS / "cv21-train.tsv", CORPUS / "cv21-test.tsv"
HEADER = "Model", "Test", "Accuracy (95% interval)", "Calibration error", "Cavg"


@functools.cache
def trained_on_cv21(recipe):
    return ulimi.train(TRAIN, recipe)


def only(corpus, keep):
    return Corpus([clip for clip in ulimi.read_corpus(corpus).clips if keep(clip.language)])


def indexes(corpus):
    with open_executor() as executor:
        return index_clips(ulimi.read_corpus(corpus).clips, "trained", executor)


def first_seconds(corpus, seconds):
    """Clips in a seeded random order, until each language has this much speech."""
    found, totals, clips = indexes(corpus), Counter(), []
    for index in (found[n] for n in np.random.default_rng(0).permutation(len(found))):
        if totals[index.clip.language] + index.seconds / 2 < seconds:
            totals[index.clip.language] += index.seconds
            clips.append(index.clip)
    return Corpus(clips)


def _row(name, model, test_name, test, **options):
    figures = model.evaluate(test, **options).figures
    accuracy = "{:.1%} ({:.0%} to {:.0%})".format(figures.accuracy, *figures.accuracy_interval)
    return name, test_name, accuracy, f"{figures.calibration_error:.3f}", f"{figures.cavg:.3f}"


def trained():
    model = trained_on_cv21("default")
    yield HEADER
    yield _row("default", model, "cv21-test", TEST)
    yield _row("The same", model, "its telephone copies", derived("phone", "cv21-test"))
    yield _row("The same", model, "cv21-test, first second", TEST, seconds=1)
    yield _row(
        "The same",
        model,
        "its languages in voxlingua-test",
        only(CORPUS / "voxlingua-test.tsv", model.languages.__contains__),
    )
    yield _row("default, 60 s a language", ulimi.train(first_seconds(TRAIN, 60)), "cv21-test", TEST)
    for recipe in ("best", "accurate", "fast"):
        yield _row(recipe, trained_on_cv21(recipe), "cv21-test", TEST)


def unknown():
    everyone, known = ulimi.read_corpus(CORPUS / "commonvoice-test.tsv"), ulimi.read_corpus(TRAIN).languages
    settings = {"background_without": sorted(set(everyone.languages) - set(known))}
    model, best = (ulimi.train(TRAIN, recipe, settings=settings) for recipe in ("default", "best"))
    pair = ulimi.train(only(TRAIN, ("en", "fr").__contains__), settings={"background_without": known})
    phone = derived("phone", "cv21-test")
    yield "Model and test", "Other languages called unknown", "Known called unknown", "Equal error"
    for name, evaluation in [
        ("default on cv21, against 33 other languages", model.evaluate(everyone)),
        ("best, the same", best.evaluate(everyone)),
        ("default on en and fr alone, telephone cv21-test", pair.evaluate(phone)),
        ("default on cv21 with --languages en,fr, the same", model.evaluate(phone, languages="en,fr")),
    ]:
        figures = evaluation.figures
        yield (
            name,
            *map(percent, (figures.strangers_called_unknown, figures.known_called_unknown, figures.open_set_eer)),
        )


def add():
    yield "Added from 2 minutes", "Found", "Clips in the other 20 languages that it draws"
    found = []
    for label in ("lg", "rw", "kab", "dv"):
        before = ulimi.train(only(TRAIN, label.__ne__))
        after = ulimi.add(first_seconds(only(TRAIN, label.__eq__), 120), before).evaluate(TEST)
        drawn = np.mean([after.answer(trial) == label for trial in after.counted if trial.truth != label])
        found.append((after.figures.recall[label], drawn))
        yield label, *map(percent, found[-1])
    yield "Mean", *map(percent, np.transpose(found))


def recipe_row(name):
    with tempfile.TemporaryDirectory() as folder, empty_cache() as env:
        run = measure(*ULIMI, "train", TRAIN, "--recipe", name, "-o", path := Path(folder) / "model.ulimi", env=env)
        first = ulimi.load(path).evaluate(TEST)
    slow = "classic", "gmm-thesis", "gmm-ubm", "hmm", "ivector", "pprlm", "prosody", "zissman"
    raw = {"folds": 0} if name in slow else {}
    second = ulimi.train(CORPUS / "vox14-train.tsv", name, settings=raw).evaluate(CORPUS / "vox14-test.tsv")
    return name, percent(first.accuracy), percent(second.accuracy), f"{run.seconds:.0f}", f"{run.megabytes:.0f}"


def recipes():
    yield "Recipe", "cv21-test (chance 4.8%)", "vox14-test (chance 7.1%)", "Training on cv21: seconds", "MB"
    elsewhere = {"default", "fast", "accurate", "best", "prlm", "pprlm-phones"}
    yield from map(recipe_row, sorted(set(ulimi.recipe_names()) - elsewhere))


def phonotactics():
    yield "Recipe", "vox14-test (95% interval). Chance is 7.1%", "Processor time to identify, against pprlm"
    test, seconds = ulimi.read_corpus(CORPUS / "vox14-test.tsv"), {}
    for name in ("pprlm", "pprlm-phones", "prlm"):
        model = ulimi.train(CORPUS / "vox14-train.tsv", name, settings={"folds": 0})
        model.warm_up()
        started = time.process_time()
        list(model.identify_all([clip.path for clip in test.clips[::30]], jobs=1))
        seconds[name] = time.process_time() - started
        yield name, _row(name, model, "", test)[2], f"{seconds[name] / seconds['pprlm']:.1f}"


def detector():
    rng = np.random.default_rng(0)

    def has_speech(samples, rate):
        with open_audio(samples, rate) as audio:
            return bool(list(windows_of(audio, [0], "trained")))

    def row(name, recordings, rate, *, speech):
        right = [has_speech(each, rate) == speech for each in recordings]
        return f"{len(right)} {name}", percent(right)

    def listed(name):
        return [mono(clip.path, 16000) for clip in ulimi.read_corpus(CORPUS / f"{name}.tsv").clips]

    def in_room(clip):
        return augment.reverberate(clip, rooms[rng.integers(len(rooms))])

    def under_sound(clip):
        return augment.add_noise(clip, sounds[rng.integers(len(sounds))], 5)

    def speed():
        started = time.process_time()
        for piece in music:
            has_speech(piece, 8000)
        return f"{10 * len(music) / (time.process_time() - started):.0f}"

    tracks = [mono(path, 8000) for path in Path("/usr/share/asterisk/moh").glob("*.wav")]
    music = [track[start : start + 80000] for track in tracks for start in range(0, len(track) - 80000, 80000)]
    clock = np.arange(80000) / 8000
    tones = [
        sum(0.1 * np.sin(2 * np.pi * each * clock) for each in hertz) * (clock % period < period * share)
        + rng.normal(0, 1e-3, 80000)
        for hertz in [(425,), (400, 450), (440, 480), (480, 620), (350, 440), (697, 1209), (941, 1336), (50, 100, 150)]
        for period, share in [(0.2, 0.5), (1, 0.5), (3, 1 / 3), (6, 1 / 3), (1, 1)]
    ]
    rooms, sounds = reserved("rooms"), reserved("sounds")
    wild = listed("voxlingua-test")
    read = available("commonvoice-test", "field-test", "accent-test")
    yield "Speech detector", "Result"
    yield row("whole tracks of hold music called no_speech", tracks, 8000, speech=False)
    yield row("pieces of them, 10 s each, called no_speech", music, 8000, speech=False)
    yield row("tones and hums called no_speech", tones, 8000, speech=False)
    if sounds:
        yield row("wordless sounds called no_speech", sounds, 16000, speech=False)
    yield row(f"clips of {', '.join(read)} kept", (clip for name in read for clip in listed(name)), 16000, speech=True)
    yield row("clips of voxlingua-test kept", wild, 16000, speech=True)
    if rooms:
        yield row("of them in reverberant rooms", map(in_room, wild), 16000, speech=True)
    yield row("clipped by 26 dB of gain", (augment.overdrive(clip, 26) for clip in wild), 16000, speech=True)
    if sounds:
        yield row("under wordless sounds at 5 dB", map(under_sound, wild), 16000, speech=True)
    yield row("through a telephone line", (simulate_line(clip, 16000, rng) for clip in wild), 16000, speech=True)
    with threadpool_limits(1):
        yield "Times real time, on one thread", speed()


def _rows(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def curation():
    calls = derived("calls", "vox14-test")
    turns = _rows(calls.with_name("turns.tsv"))
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        sets = ulimi.prepare(calls, folder / "calls").sets
        uses = Counter(Path(turn["source"]) for turn in turns)
        clips = [each for each in ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips if each.path.resolve() in uses]
        apart = ulimi.prepare(Corpus(clips), folder / "alone").sets
        alone = sum(cut.seconds * uses[cut.source.path.resolve()] for cuts in apart.values() for cut in cuts)
    cuts, seconds = [cut for own in sets.values() for cut in own], Counter()
    for cut in cuts:
        seconds["ringback"] += max(min(cut.end, 35) - cut.start, 0)
        for turn in (turn for turn in turns if turn["path"] == cut.source.path.name):
            overlap = max(min(cut.end, float(turn["end"])) - max(cut.start, float(turn["start"])), 0)
            seconds["own" if int(turn["channel"]) == cut.channel else "cross-talk"] += overlap
    homes = Counter(path for own in sets.values() for path in {cut.source.path for cut in own})
    yield "Curation", "Result"
    yield "prepare: speech kept from calls, against the same clips alone", percent(seconds["own"] / alone)
    yield "Ringback let through", percent(seconds["ringback"] / (70 * len(homes)))
    yield (
        "Cross-talk let through",
        percent(seconds["cross-talk"] / sum(float(t["end"]) - float(t["start"]) for t in turns)),
    )
    yield "Calls in more than one set", sum(count > 1 for count in homes.values())

    clean, phone = (ulimi.read_corpus(each).clips for each in (TRAIN, derived("phone", "cv21-train")))
    coin, copy = np.random.default_rng(0).random(len(clean)) < 0.5, work_folder() / "copy.ogg"
    soundfile.write(copy, mono(clean[0].path, 16000) / 2, 16000)
    for name, clips in [
        (
            "Only fr through a line",
            [b if a.language == "fr" else a for a, b in zip(clean, phone, strict=True)],
        ),
        (
            "One clip re-encoded under another speaker",
            [*clean, replace(clean[0], path=copy, speaker="copy")],
        ),
        ("A line at random", [b if heads else a for a, b, heads in zip(clean, phone, coin, strict=True)]),
    ]:
        alarms = {each.check for each in ulimi.audit(Corpus(clips)).findings} & {"channel", "duplicates", "non_speech"}
        yield f"audit of cv21-train. {name}", ", ".join(sorted(alarms)) or "no alarm"
