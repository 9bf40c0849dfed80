"""Live calls: how soon and how rightly they are named, with an echo before the caller, and with changes of language."""

import io
import itertools
from collections import defaultdict

import numpy as np
import soundfile
from common import CORPUS, derived, mono, percent
from simulate import _on_a_line

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.audio.resample import PHONE_RATE

ECHO_CALLS, CHANGING_CALLS, CANDIDATES = 42, 28, 6
TURN_SECONDS, GAP_SECONDS = 3, 1.4
CALLER_PEAK_DB = -3


def vox14_test():
    return ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips


def _first_talkers():
    return ulimi.read_corpus(derived("calls", "vox14-test")).clips[::2]


def _last_verdict(stream, *parts):
    *_, verdict = stream.listen(parts)
    return verdict


def _side(model, clip):
    return _last_verdict(model.stream(PHONE_RATE), read_audio(clip.path)[0][clip.channel])


def _mulaw_call(model, clip):
    soundfile.write(
        coded := io.BytesIO(), np.clip(mono(clip.path, PHONE_RATE), -1, 1), PHONE_RATE, "ULAW", format="RAW"
    )
    data = coded.getvalue()
    return [*model.stream(PHONE_RATE, encoding="mulaw").listen(data[n : n + 160] for n in range(0, len(data), 160))]


def _right(verdicts, clips):
    return np.array([verdict.language == clip.language for verdict, clip in zip(verdicts, clips, strict=True)])


def calls():
    """With a `fast` model trained on vox14-train."""
    model, clips = ulimi.train(CORPUS / "vox14-train.tsv", "fast"), vox14_test()
    sides = ulimi.read_corpus(derived("calls", "vox14-test")).clips
    yield "Case", "Result"
    yield "vox14-test as files", percent(model.evaluate(CORPUS / "vox14-test.tsv").accuracy)
    found = {(each.path, each.channel): each for each in model.identify_all(sorted({side.path for side in sides}))}
    named_rightly = [
        (result := found.get((str(side.path), side.channel))) is not None and result.language == side.language
        for side in sides
    ]
    yield "Two-sided calls: sides named by identify", percent(named_rightly)
    verdicts = [_side(model, side) for side in _first_talkers()]
    yield "The first talker's side, streamed", percent(_right(verdicts, _first_talkers()))
    yield "Verdicts during the 35 s of ringback", sum(verdict.call_seconds <= 35 for verdict in verdicts)

    histories = [_mulaw_call(model, clip) for clip in clips]
    finals = [verdicts[-1] for verdicts in histories]
    right, named = _right(finals, clips), np.array([verdict.status == "ok" for verdict in finals])
    yield "vox14-test as 20 ms mu-law frames: final verdicts right", percent(right)
    yield "Not named (uncertain, unknown or no_speech), which counts as wrong", percent(~named)
    stated = percent([verdict.probability for verdict in finals if verdict.probability])
    yield "Of those named: right, and mean stated probability", f"{percent(right[named])}, {stated}"
    yield "Median seconds of speech", f"{np.median([verdict.speech_seconds for verdict in finals]):.1f}"
    changes = [len([*itertools.groupby(verdict.language for verdict in verdicts)]) - 1 for verdicts in histories]
    yield "Calls whose provisional language changed more than once", percent(np.array(changes) > 1)


def draws(clips, count, languages):
    """Yield a generator, and a list of clips for each of so many languages. Each language leads equally often."""
    own = defaultdict(list)
    for clip in clips:
        if soundfile.info(clip.path).duration >= 2 * TURN_SECONDS:
            own[clip.language].append(clip)
    for number, first in zip(range(count), itertools.cycle(sorted(own))):
        rng = np.random.default_rng(number)
        others = rng.permutation(sorted(own.keys() - {first})).tolist()[: languages - 1]
        yield rng, [[own[label][n] for n in rng.permutation(len(own[label]))] for label in [first, *others]]


def _at_peak(clip, decibels):
    samples = _on_a_line(clip).astype(np.float32)
    return samples / np.abs(samples).max() * 10 ** (decibels / 20)


def _quiet(seconds):
    return np.zeros(round(seconds * PHONE_RATE), np.float32)


def echo_calls(model, clips, count=ECHO_CALLS):
    """Yield whether each call is named for its caller, who speaks within 3 s of an echo 20 to 35 dB down."""
    for rng, ([caller, *_], [greeting, *_]) in draws(clips, count, 2):
        echo = _at_peak(greeting, CALLER_PEAK_DB - rng.uniform(20, 35))[: round(rng.uniform(3, 10) * PHONE_RATE)]
        parts = echo, _quiet(rng.uniform(0, 3)), _at_peak(caller, CALLER_PEAK_DB)
        yield _last_verdict(model.stream(PHONE_RATE), *parts).language == caller.language


def changing_calls(model, clips, *, detector, count=CHANGING_CALLS):
    """Yield four flags for each turn but the first: a change to report; named by its end; by the next; a false change.

    A call has two turns in one language, two in another and two in the first. With `detector`, `end_turn` is called.
    """
    for _, (first, second, *others) in draws(clips, count, CANDIDATES):
        languages = [own[0].language for own in (first, second, *others)]
        stream = model.stream(PHONE_RATE, languages=languages, follow=True)
        turns = itertools.product([first[0], second[0], first[1]], [0, TURN_SECONDS])
        for number, (clip, start) in enumerate(turns):
            samples = _at_peak(clip, CALLER_PEAK_DB)[start * PHONE_RATE : (start + TURN_SECONDS) * PHONE_RATE]
            before, verdicts = stream.verdict, [stream.feed(chunk) for chunk in np.array_split(samples, 15)]
            at_end = stream.end_turn() if detector else stream.verdict
            verdicts += [at_end, at_next := stream.feed(_quiet(GAP_SECONDS))]
            changes = {each.language for each in verdicts if each.changed and each is not before}
            named = [each.final and each.language == clip.language for each in (at_end, at_next)]
            if number:
                yield start == 0 and before.language != clip.language, *named, bool(changes - {clip.language})


def live():
    """With the built-in model."""
    model, clips, sides = ulimi.load(), vox14_test(), _first_talkers()

    def row(case, outcomes):
        return case, len(outcomes), percent(outcomes)

    yield "Case", "Trials", "Result"
    is_change, by_end, _, false = np.array([*changing_calls(model, clips, detector=True)]).T
    yield row("With `end_turn`: changes reported by the end of their first turn", by_end[is_change])
    yield row("With `end_turn`: turns with a false change", false)
    is_change, by_end, by_next, false = np.array([*changing_calls(model, clips, detector=False)]).T
    yield row("Without: changes reported by the last sample of their first turn", by_end[is_change])
    yield row("Without: changes reported in or before the pause after it", by_next[is_change])
    yield row("Without: turns with a false change", false)
    yield row("Calls that open with an echo, named for the caller", [*echo_calls(model, clips)])
    yield row(
        "Two-sided calls: the first talker's side, streamed", _right([_side(model, side) for side in sides], sides)
    )
