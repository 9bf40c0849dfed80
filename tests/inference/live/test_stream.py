import io
import json
import subprocess

import numpy as np
import pytest
import soundfile
from conftest import command, pcm, ringback, speech

from ulimi.inference.live.stream import ServedStream
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.stopping import StoppingRule

SWAHILI, ENGLISH = speech("sw", rate=8000), speech("en", rate=8000)


def chunks(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


def test_the_size_of_chunks_changes_nothing(model):
    data = pcm(np.concatenate([ringback(6), SWAHILI]))
    verdicts = [[*model.stream(8000).listen(chunks(data, size))][-1] for size in (7, 320, 5001, len(data))]
    assert all(each == verdicts[0] for each in verdicts)
    assert (verdicts[0].language, verdicts[0].final) == ("sw", True)
    assert verdicts[0].speech_seconds < 5


def test_verdicts_wait_for_speech_and_a_final_one_stays(model):
    stream = model.stream(8000, closed_set=True)
    assert (stream.feed(ringback(35)).status, stream.verdict.final) == ("no_speech", False)
    verdicts = [stream.feed(chunk) for chunk in chunks(SWAHILI, 160)]
    assert any(each.status == "ok" and not each.final for each in verdicts)
    assert stream.feed(speech("en", rate=8000)) is stream.finish() is verdicts[-1]


def test_a_silent_caller_gets_no_speech_at_the_deadline(model):
    verdict = model.stream(8000, deadline=5).feed(np.zeros(80000, "i2"))
    assert (verdict.status, verdict.final, verdict.call_seconds) == ("no_speech", True, 5)


def test_a_call_that_ends_early_equals_the_file(model):
    stream = model.stream(8000, target=1)
    assert not stream.feed(SWAHILI[:24000]).final
    assert stream.finish().probabilities == pytest.approx(model.identify(SWAHILI[:24000], 8000).probabilities, abs=1e-3)


def test_the_limit_on_speech_ends_the_wait(model):
    verdict = model.stream(8000, target=1, max_speech=3).feed(SWAHILI)
    assert verdict.final
    assert verdict.speech_seconds == pytest.approx(3, abs=0.25)


def test_a_caller_who_stops_talking_is_not_kept_waiting(model):
    assert model.stream(8000, target=0.34, closed_set=True).feed(np.pad(SWAHILI[:12000], (0, 32000))).final


def test_one_word_and_then_silence_gets_a_final_verdict_within_five_seconds(model):
    verdict = model.stream(8000, target=1).feed(np.pad(SWAHILI[:6000], (0, 70 * 8000)))
    assert verdict.final
    assert verdict.speech_seconds > 0
    assert 3 < verdict.call_seconds - 0.75 < 5


def test_following_reports_one_change(model):
    talk = np.concatenate([np.tile(SWAHILI, 3), np.tile(speech("en", rate=8000), 3)])
    finals = [each for each in model.stream(8000, follow=True, closed_set=True).listen(chunks(talk, 800)) if each.final]
    assert [(each.language, each.changed) for each in finals] == [("sw", False), ("en", True)]


@pytest.mark.parametrize("header", [False, True])
def test_live_answers_while_the_pipe_is_open(model_file, header):
    soundfile.write(wave := io.BytesIO(), np.tile(SWAHILI, 9), 8000, format="WAV")
    options = ["--closed-set", "--format", "json", *["--rate", 8000] * (not header)]
    arguments = command("identify", "--live", "-", "-m", model_file, *options)
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(wave.getvalue()[0 if header else 44 : 100_000])
        assert process.wait(60) == 0
        last = json.loads(process.stdout.readlines()[-1])
    assert (last["language"], last["final"]) == ("sw", True)


def test_calls_that_share_the_detector_get_the_verdicts_that_they_get_alone(model):
    calls = [speech(language, rate=8000) for language in ("en", "fr", "sw")]
    streams = [ServedStream(model.recognizer(), 8000, "s16le", StoppingRule(), follow=False) for _ in calls]
    for start in range(0, min(map(len, calls)), 2500):
        for stream, call in zip(streams, calls, strict=True):
            stream.receive(call[start : start + 2500])
        ServedStream.detect_speech(streams)
        verdicts = [stream.catch_up() if stream.needs_scoring() else stream.verdict for stream in streams]
    assert verdicts == [model.stream(8000).feed(call) for call in calls]
    assert all(verdict.final for verdict in verdicts)


@pytest.mark.parametrize(("hurried", "expected"), [(False, [1, 2, 3, 4, 6, 8]), (True, [2, 4, 6, 8])])
def test_a_hurried_call_is_scored_less_often(model, monkeypatch, hurried, expected):
    stream = ServedStream(model.recognizer(closed_set=True), 8000, "s16le", StoppingRule(1, max_speech=8), follow=False)
    scored, score = [], Recognizer.score
    monkeypatch.setattr(Recognizer, "score", lambda self, each: scored.append(each[0].seconds) or score(self, each))
    stream.hurried = hurried
    stream.feed(SWAHILI)
    assert scored == pytest.approx(expected, abs=0.25)


def at_peak(samples, decibels):
    return samples / np.abs(samples).max() * 10 ** (decibels / 20)


def quiet(seconds):
    return np.zeros(round(seconds * 8000), "f4")


def finals(stream, *parts):
    verdicts = stream.listen(chunks(np.concatenate(parts), 800))
    return [(each.language, each.changed) for each in verdicts if each.final]


@pytest.mark.parametrize("wait", [0, 0.5, 5])
@pytest.mark.parametrize("follow", [False, True])
def test_a_call_that_opens_with_an_echo_is_named_for_the_caller(model, wait, follow):
    stream = model.stream(8000, follow=follow, closed_set=True)
    assert finals(stream, at_peak(ENGLISH, -28), quiet(wait), at_peak(SWAHILI, -3)) == [("sw", False)]


def test_an_echo_adds_nothing_to_the_callers_speech(model):
    def verdict(*parts):
        return [*model.stream(8000, target=1, closed_set=True).listen(parts)][-1]

    caller, echo = at_peak(SWAHILI[:24000], -3), at_peak(ENGLISH[:32000], -28)
    alone, between = verdict(caller), verdict(echo, caller, quiet(0.6), echo[:16000])
    assert between.speech_seconds == pytest.approx(alone.speech_seconds, abs=0.2)
    assert between.probabilities == pytest.approx(alone.probabilities, abs=0.05)


def test_the_echo_of_a_reply_is_no_change_of_language(model):
    caller, echo = at_peak(SWAHILI, -3), at_peak(ENGLISH, -28)
    assert finals(model.stream(8000, follow=True, closed_set=True), caller, quiet(1), echo, echo) == [("sw", False)]


@pytest.mark.parametrize("rest", [quiet(7), np.tile(SWAHILI, 3)], ids=["stops", "talks on"])
def test_a_quiet_caller_gets_a_verdict_while_the_call_is_open(model, rest):
    verdict = model.stream(8000, closed_set=True).feed(at_peak(np.concatenate([SWAHILI, rest]), -35))
    assert (verdict.language, verdict.final) == ("sw", True)


def test_a_turn_detector_vouches_for_a_quiet_caller(model):
    stream = model.stream(8000, closed_set=True)
    assert not stream.feed(at_peak(SWAHILI, -35)).final
    assert (stream.end_turn().language, stream.verdict.final) == ("sw", True)


def test_ending_a_turn_hears_all_of_it_as_ending_the_call_does(model):
    ended, finished = (model.stream(8000, target=1, closed_set=True) for _ in range(2))
    for stream in (ended, finished):
        stream.feed(SWAHILI[:24500])
    assert ended.end_turn() == finished.finish()


def test_a_turn_without_speech_settles_nothing(model):
    stream = model.stream(8000, closed_set=True)
    stream.feed(quiet(1.1))
    assert (stream.end_turn().status, stream.done) == ("no_speech", False)
    assert stream.feed(SWAHILI).language == "sw"


TURNS = [SWAHILI[:24000], SWAHILI[24000:48000], ENGLISH[:24000], ENGLISH[24000:48000], SWAHILI[24000:48000]]


def test_each_turn_that_is_ended_gets_its_own_language(model):
    stream, verdicts = model.stream(8000, follow=True, closed_set=True), []
    for turn in TURNS:
        stream.feed(turn)
        verdicts.append(stream.end_turn())
    assert [each.language for each in verdicts] == ["sw", "sw", "en", "en", "sw"]
    assert [each.changed for each in verdicts] == [False, False, True, False, True]


def test_a_pause_ends_a_turn_and_the_change_comes_before_the_next(model):
    stream = model.stream(8000, follow=True, closed_set=True)
    languages = [stream.feed(np.concatenate([turn, quiet(1.4)])).language for turn in TURNS]
    assert languages == ["sw", "sw", "en", "en", "sw"]


def test_one_word_does_not_change_the_language(model):
    stream = model.stream(8000, follow=True, closed_set=True)
    for turn in (SWAHILI, ENGLISH[:6000]):
        stream.feed(turn)
        stream.end_turn()
    assert (stream.verdict.language, stream.verdict.changed) == ("sw", False)


def test_an_unsure_call_waits_for_the_next_turn_while_the_other_side_talks(model):
    def verdict(between):
        stream = model.stream(8000, target=1, min_probability=0.999, closed_set=True)
        return stream.feed(np.concatenate([at_peak(SWAHILI[:12000], -3), between]))

    assert verdict(quiet(6)).final
    assert not verdict(at_peak(ENGLISH[:48000], -28)).final


@pytest.mark.parametrize("follow", [False, True])
def test_a_wrong_rate_names_no_language_and_says_so(model, monkeypatch, follow):
    monkeypatch.setattr(Recognizer, "rate_fault", lambda _, window: "slow" if window.seconds > 1.5 else None)
    stream = model.stream(8000, follow=follow, min_probability=0, closed_set=True)
    call = np.concatenate([SWAHILI, quiet(1), ENGLISH[:11000], quiet(4), ENGLISH[:11000], quiet(2)])
    [final] = [each for each in stream.listen(chunks(call, 800)) if each.final]
    assert (final.status, final.language, final.message) == ("uncertain", None, "slow")
