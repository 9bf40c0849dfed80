"""Recordings that change language, spliced from single clips, and how well their turns are found."""

import functools
import itertools
from collections import defaultdict

import numpy as np
import soundfile
from common import CORPUS, mono

import ulimi
from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import windows_of

CLIPS_A_LANGUAGE = 12
FILES = {"turns": 14, "two minutes": 4, "ten minutes": 2, "clip": 28, "speakers": 14, "stranger": 14, "insert": 20}


class Splicer:
    """Joins turns end to end, with no pause between them. Each clip is another speaker, where the list has enough."""

    def __init__(self, name):
        by_speaker = defaultdict(lambda: defaultdict(list))
        for clip in ulimi.read_corpus(CORPUS / f"{name}.tsv").clips:
            if soundfile.info(clip.path).duration >= 9:
                by_speaker[clip.language][clip.speaker].append(clip.path)
        self.paths = {
            language: [*filter(None, itertools.chain(*itertools.zip_longest(*own.values())))][:CLIPS_A_LANGUAGE]
            for language, own in sorted(by_speaker.items())
        }

    def draws(self, count, languages, seed):
        """`count` times, a generator and that many different languages. Each language leads equally often."""
        leaders = np.random.default_rng(seed).permutation([*self.paths]).tolist()
        for number, first in zip(range(count), itertools.cycle(leaders)):
            rng = np.random.default_rng([seed, number])
            others = rng.permutation([each for each in self.paths if each != first]).tolist()
            yield rng, [first, *others[: languages - 1]]

    def recording(self, turns, rng):
        """The samples for (language, seconds) pairs, and each turn's start, end and language."""
        queues = {language: itertools.cycle(rng.permutation(self.paths[language])) for language, _ in turns}
        parts, truth, start = [], [], 0.0
        for language, seconds in turns:
            samples = np.zeros(0, np.float32)
            while len(samples) < seconds * WIDE_RATE:
                samples = np.append(samples, _samples(next(queues[language])))
            parts.append(samples[: round(seconds * WIDE_RATE)])
            truth.append((start, start := start + seconds, language))
        return np.concatenate(parts), truth


@functools.cache
def _samples(path):
    """At one level, so that loudness gives no turn away."""
    samples = mono(path, WIDE_RATE)
    return 0.05 * samples / samples.std()


def _overlap(segments, labels, start, end):
    """The seconds from `start` to `end` that have one of `labels`."""
    return sum(max(min(end, each.end) - max(start, each.start), 0) for each in segments if each.label in labels)


def _true_share(model, samples, truth, language):
    """A language's share of the speech that the detector finds, which leaves out the pauses."""
    with open_audio(samples, WIDE_RATE) as audio:
        windows = [window for _, window in windows_of(audio, [0], model.recipe.speech)]
    times = np.concatenate([window.steps[window.speech] for window in windows]) * STEP_SECONDS
    return sum(np.mean((start <= times) & (times < end)) for start, end, own in truth if own == language)


def _row(name, outcomes):
    return name, len(outcomes), f"{np.mean(outcomes):.0%}"


def _by_turns(model, splicer):
    right, errors = [], []
    for rng, pair in splicer.draws(FILES["turns"], 2, seed=1):
        samples, truth = splicer.recording([(language, rng.uniform(6, 18)) for language in pair * 2], rng)
        mixed, share = model.identify(samples, WIDE_RATE).mixed, _true_share(model, samples, truth, pair[0])
        right.append(max(abs(mixed.get(pair[0], 0) - share), abs(mixed.get(pair[1], 0) - (1 - share))) <= 0.08)
        segments = model.segment(samples, WIDE_RATE, jobs=1)
        changes = [(a.end, b.start) for a, b in itertools.pairwise(segments) if a.label != b.label]
        for time, _, _ in truth[1:]:  # a boundary in the pause between two segments is exact
            errors.append(min((max(end - time, time - start, 0) for end, start in changes), default=np.inf))
    yield _row("Two languages by turns of 6 to 18 s: both shares within 8 points", right)
    yield "Median error of their boundaries", len(right), f"{np.median(errors):.2f} s"


def _one_language(model, splicer):
    for name, kind, speakers in [("one clip", "clip", 1), ("three speakers", "speakers", 3)]:
        right = []
        for rng, (language,) in splicer.draws(FILES[kind], 1, seed=2 + speakers):
            samples, _ = splicer.recording([(language, 9)] * speakers, rng)
            labels = {each.label for each in model.segment(samples, WIDE_RATE, jobs=1)}
            right.append(len(labels) == 1 and not model.identify(samples, WIDE_RATE).mixed)
        yield _row(f"One language, {name}: one label in `segment`, and not `mixed`", right)


def _stranger(model, splicer):
    unknown, named = [], []
    for rng, (*candidates, stranger) in splicer.draws(FILES["stranger"], 3, seed=6):
        samples, (_, (start, end, _)) = splicer.recording([(candidates[0], 9), (stranger, 9)], rng)
        segments = model.segment(samples, WIDE_RATE, languages=candidates, jobs=1)
        spoken = _overlap(segments, {each.label for each in segments}, start, end)
        unknown.append(_overlap(segments, ["unknown"], start, end) / spoken)
        named.append(_overlap(segments, candidates, start, end) / spoken)
    yield _row("9 s in neither of two candidates: its time labelled `unknown`", unknown)
    yield _row("The same, labelled as a candidate", named)


def _inserts(model, splicer):
    """An insert is found if its language has over half of its time, and under twice its length in all."""
    for seconds in (3, 2):
        found = []
        for rng, (main, other) in splicer.draws(FILES["insert"], 2, seed=5 + seconds):
            samples, truth = splicer.recording([(main, rng.uniform(4, 5)), (other, seconds), (main, 4)], rng)
            segments = model.segment(samples, WIDE_RATE, languages=[main, other], jobs=1)
            inside, anywhere = _overlap(segments, [other], *truth[1][:2]), _overlap(segments, [other], 0, np.inf)
            found.append(inside > seconds / 2 and anywhere < 2 * seconds)
        yield _row(f"An insert of {seconds} s, given the two candidates: found", found)


def _a_fifth(model, splicer):
    """Each turn of the second language lies anywhere within its own 50 s."""
    for name, periods in [("two minutes", 2), ("ten minutes", 12)]:
        right = []
        for rng, (main, other) in splicer.draws(FILES[name], 2, seed=10 + periods):
            leads = rng.uniform(5, 35, periods)
            turns = [turn for lead in leads for turn in [(main, lead), (other, 10), (main, 40 - lead)]]
            samples, truth = splicer.recording(turns, rng)
            found = model.identify(samples, WIDE_RATE).mixed.get(other, 0)
            right.append(abs(found - _true_share(model, samples, truth, other)) <= 0.06)
        yield _row(f"A fifth in turns of 10 s, in {50 * periods} s: within 6 points", right)


def turns(name="vox14-test"):
    model, splicer = ulimi.load(), Splicer(name)
    yield f"Spliced from {name}, at normal", "Files", "Result"
    for rows in (_by_turns, _one_language, _stranger, _inserts, _a_fifth):
        yield from rows(model, splicer)
