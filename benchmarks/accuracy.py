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
    def has_speech(samples):
        with open_audio(samples, 8000) as audio:
            return bool(list(windows_of(audio, [0], "trained")))

    tracks = [mono(path, 8000) for path in Path("/usr/share/asterisk/moh").glob("*.wav")]
    music = [track[start : start + 80000] for track in tracks for start in range(0, len(track) - 80000, 80000)]
    clock, rng = np.arange(80000) / 8000, np.random.default_rng(0)
    tones = [
        sum(0.1 * np.sin(2 * np.pi * each * clock) for each in hertz) * (clock % period < period * share)
        + rng.normal(0, 1e-3, 80000)
        for hertz in [(425,), (400, 450), (440, 480), (480, 620), (350, 440), (697, 1209), (941, 1336), (50, 100, 150)]
        for period, share in [(0.2, 0.5), (1, 0.5), (3, 1 / 3), (6, 1 / 3), (1, 1)]
    ]
    with threadpool_limits(1):
        started = time.perf_counter()
        passed = [has_speech(piece) for piece in music]
        speed = 10 * len(music) / (time.perf_counter() - started)
    clips = [
        each
        for name in ("commonvoice", "voxlingua", "field", "accent")
        for each in indexes(CORPUS / f"{name}-test.tsv")
    ]
    yield "Speech detector", "Result", "Target"
    yield f"{len(music)} pieces of hold music, 10 s each, called no_speech", percent(np.logical_not(passed)), "95%"
    yield f"{len(tones)} of tones and hum", percent([not has_speech(piece) for piece in tones]), "95%"
    yield f"{len(clips)} test clips that keep their speech", percent([bool(each.windows) for each in clips]), "99%"
    yield "Times real time, on one thread", f"{speed:.0f}", 500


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
