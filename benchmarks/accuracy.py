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
from common import CORPUS, ULIMI, derived, empty_cache, measure, mono, percent, work_folder
from threadpoolctl import threadpool_limits

import ulimi
from ulimi.audio.decode import open_audio
from ulimi.audio.telephone import simulate_line
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import index_clips
from ulimi.runtime.executor import open_executor
from ulimi.vad.windows import windows_of

TRAIN, TEST = CORPUS / "cv21-train.tsv", CORPUS / "cv21-test.tsv"
HEADER = "Model", "Test", "Accuracy (95% interval)", "Target", "Calibration error", "Cavg"


@functools.cache
def default(name):
    return ulimi.train(CORPUS / f"{name}-train.tsv")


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


def _row(name, model, test_name, test, target="", **options):
    figures = model.evaluate(test, **options).figures
    accuracy = "{:.1%} ({:.0%} to {:.0%})".format(figures.accuracy, *figures.accuracy_interval)
    return name, test_name, accuracy, target, f"{figures.calibration_error:.3f}", f"{figures.cavg:.3f}"


def trained():
    model = default("cv21")
    yield HEADER
    yield _row("default on cv21", model, "cv21-test", TEST, "83%")
    yield _row("The same", model, "its telephone copies", derived("phone", "cv21-test"), "77%")
    yield _row("The same", model, "its languages in fleurs", only(CORPUS / "fleurs.tsv", model.languages.__contains__))
    yield _row("The same", model, "cv21-test, first second", TEST, seconds=1)
    yield _row("default, 60 s a language", ulimi.train(first_seconds(TRAIN, 60)), "cv21-test", TEST, "77%")
    yield _row("default on vox14", default("vox14"), "vox14-test", CORPUS / "vox14-test.tsv", "94%")


def accurate():
    yield HEADER
    yield _row("accurate on cv21", ulimi.train(TRAIN, "accurate"), "cv21-test", TEST, "88%")
    yield _row("fast on cv21", ulimi.train(TRAIN, "fast"), "cv21-test", TEST, "")


def variants():
    yield HEADER
    for variant in ("int8", "float32"):
        model = ulimi.train(TRAIN, settings={"variant": variant, "telephone": False, "excerpts": False, "folds": 0})
        yield *_row(f"default in {variant}, with no copies or calibration", model, "cv21-test", TEST)[:4], "", ""


def unknown():
    everyone, known = ulimi.read_corpus(CORPUS / "commonvoice-test.tsv"), default("cv21").languages
    model = ulimi.train(TRAIN, settings={"background_without": sorted(set(everyone.languages) - set(known))})
    pair = ulimi.train(only(TRAIN, ("en", "fr").__contains__), settings={"background_without": known})
    phone = derived("phone", "cv21-test")
    yield "Model and test", "Strangers called unknown", "Known called unknown", "Equal error", "Targets"
    for name, evaluation, targets in [
        ("cv21, against 33 other languages", model.evaluate(everyone), "55%, 10%, 18%"),
        ("en and fr alone, telephone cv21-test", pair.evaluate(phone), "75%, 10%"),
        ("cv21 with --languages en,fr, the same", model.evaluate(phone, languages="en,fr"), "75%, 10%"),
    ]:
        figures = evaluation.figures
        rates = figures.strangers_called_unknown, figures.known_called_unknown, figures.open_set_eer
        yield name, *map(percent, rates), targets


def add():
    yield "Added from 2 minutes", "Its recall", "Change in the other 20, in points"
    found = []
    for label in ("lg", "rw", "kab", "dv"):
        before, others = ulimi.train(only(TRAIN, label.__ne__)), only(TEST, label.__ne__)
        after = ulimi.add(first_seconds(only(TRAIN, label.__eq__), 120), before)
        found.append(
            (
                after.evaluate(TEST).figures.recall[label],
                after.evaluate(others).accuracy - before.evaluate(others).accuracy,
            )
        )
        yield label, percent(found[-1][0]), f"{100 * found[-1][1]:+.1f}"
    recall, change = np.mean(found, axis=0)
    yield "Mean (targets: 70%, -2)", percent(recall), f"{100 * change:+.1f}"


def recipe_row(name):
    with tempfile.TemporaryDirectory() as folder, empty_cache() as env:
        run = measure(*ULIMI, "train", TRAIN, "--recipe", name, "-o", path := Path(folder) / "model.ulimi", env=env)
        first = ulimi.load(path).evaluate(TEST)
    raw = {"folds": 0} if name in ("gmm-thesis", "hmm", "ivector", "pprlm", "prosody", "zissman") else {}
    second = ulimi.train(CORPUS / "vox14-train.tsv", name, settings=raw).evaluate(CORPUS / "vox14-test.tsv")
    return name, percent(first.accuracy), percent(second.accuracy), f"{run.seconds:.0f}", f"{run.megabytes:.0f}"


def recipes():
    yield "Recipe", "cv21-test (chance 4.8%)", "vox14-test (chance 7.1%)", "Training on cv21: seconds", "MB"
    yield from map(recipe_row, sorted(set(ulimi.recipe_names()) - {"default", "fast", "accurate"}))


def detector():
    from scipy.signal import fftconvolve

    methods, rng = ("trained", "trained-v1"), np.random.default_rng(0)

    def has_speech(samples, rate, method):
        with open_audio(samples, rate) as audio:
            return bool(list(windows_of(audio, [0], method)))

    def row(name, recordings, rate, *, speech):
        right = np.array([[has_speech(each, rate, method) == speech for method in methods] for each in recordings])
        return f"{len(right)} {name}", *map(percent, right.T)

    def listed(name, speakers=""):
        rows = (each for each in _rows(CORPUS / f"{name}.tsv") if each["speaker"].startswith(speakers))
        return [mono(CORPUS / each["path"], 16000) for each in rows]

    def in_room(clip):
        return fftconvolve(clip, rooms[rng.integers(len(rooms))])[: len(clip)]

    def under_sound(clip):
        sound = np.resize(sounds[rng.integers(len(sounds))], len(clip))
        return clip + sound * (clip.std() / (sound.std() + 1e-9) * 10 ** (-5 / 20))

    def speed(method):
        started = time.process_time()
        for piece in music:
            has_speech(piece, 8000, method)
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
    rooms, sounds = (listed(name, speakers=tuple("01234")) for name in ("rooms", "sounds"))  # never trained on
    wild = listed("voxlingua-test")
    read = (clip for name in ("commonvoice", "field", "accent") for clip in listed(f"{name}-test"))
    yield "Speech detector", *(f"`{method}`" for method in methods)
    yield row("whole tracks of hold music called no_speech", tracks, 8000, speech=False)
    yield row("pieces of them, 10 s each, called no_speech", music, 8000, speech=False)
    yield row("tones and hums called no_speech", tones, 8000, speech=False)
    yield row("wordless sounds called no_speech", sounds, 16000, speech=False)
    yield row("clips of commonvoice-, field- and accent-test kept", read, 16000, speech=True)
    yield row("clips of voxlingua-test kept", wild, 16000, speech=True)
    yield row("of them in reverberant rooms", map(in_room, wild), 16000, speech=True)
    yield row("clipped by 26 dB of gain", ((20 * clip).clip(-1, 1) for clip in wild), 16000, speech=True)
    yield row("under wordless sounds at 5 dB", map(under_sound, wild), 16000, speech=True)
    yield row("through a telephone line", (simulate_line(clip, 16000, rng) for clip in wild), 16000, speech=True)
    with threadpool_limits(1):
        yield "Times real time, on one thread", *map(speed, methods)


def _rows(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def curation():
    calls = derived("calls", "vox14-test")
    turns = _rows(calls.with_name("turns.tsv"))
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        sets = ulimi.prepare(calls, folder / "calls").sets
        clips = [
            each
            for each in ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips
            if str(each.path.resolve()) in {t["source"] for t in turns}
        ]
        alone = sum(
            cut.seconds for cuts in ulimi.prepare(Corpus(clips), folder / "alone").sets.values() for cut in cuts
        )
    cuts, seconds = [cut for own in sets.values() for cut in own], Counter()
    for cut in cuts:
        seconds["ringback"] += max(min(cut.end, 35) - cut.start, 0)
        for turn in (turn for turn in turns if turn["path"] == cut.source.path.name):
            overlap = max(min(cut.end, float(turn["end"])) - max(cut.start, float(turn["start"])), 0)
            seconds["own" if int(turn["channel"]) == cut.channel else "cross-talk"] += overlap
    homes = Counter(path for own in sets.values() for path in {cut.source.path for cut in own})
    yield "Curation", "Result", "Target"
    yield "prepare: speech kept from calls, against the same clips alone", percent(seconds["own"] / alone), "90%"
    yield "Ringback let through", percent(seconds["ringback"] / (70 * len(homes))), "under 5%"
    yield (
        "Cross-talk let through",
        percent(seconds["cross-talk"] / sum(float(t["end"]) - float(t["start"]) for t in turns)),
        "under 5%",
    )
    yield "Calls in more than one set", sum(count > 1 for count in homes.values()), 0

    clean, phone = (ulimi.read_corpus(each).clips for each in (TRAIN, derived("phone", "cv21-train")))
    coin, copy = np.random.default_rng(0).random(len(clean)) < 0.5, work_folder() / "copy.ogg"
    soundfile.write(copy, mono(clean[0].path, 16000) / 2, 16000)
    for name, clips, target in [
        (
            "Only fr through a line",
            [b if a.language == "fr" else a for a, b in zip(clean, phone, strict=True)],
            "channel",
        ),
        (
            "One clip re-encoded under another speaker",
            [*clean, replace(clean[0], path=copy, speaker="copy")],
            "duplicates",
        ),
        ("A line at random", [b if heads else a for a, b, heads in zip(clean, phone, coin, strict=True)], "neither"),
    ]:
        alarms = {each.check for each in ulimi.audit(Corpus(clips)).findings} & {"channel", "duplicates", "non_speech"}
        yield f"audit of cv21-train. {name}", ", ".join(sorted(alarms)) or "no alarm", target
