import io
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audio_helpers import Pipe, TrackPlan, encode, written
from conftest import json_lines, ringback, run, speech

from ulimi.common.errors import UsageError

RATE, SECONDS = 8000, 600
TIME = np.arange(SECONDS * RATE) / RATE
ENGLISH, SWAHILI = (np.resize(speech(language, rate=RATE), len(TIME)) for language in ("en", "sw"))
FEW_SECONDS = np.where((TIME > 411) & (TIME < 415), SWAHILI, 0).astype("f4")


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        self.bytes_read += len(content := super().read(size))
        return content


def test_a_long_file_in_one_language_is_sampled_and_says_so(model):
    file = CountingFile(written(np.tile(ENGLISH, 3), RATE))
    result, total = model.identify(file), 3 * model.identify(ENGLISH, RATE, listen="all").speech_seconds
    assert (result.language, result.mixed) == ("en", {})
    assert result.speech_seconds < 150
    assert result.total_speech_seconds == pytest.approx(total, rel=0.05)
    assert f"heard {result.speech_seconds:.0f} s of about" in result.message
    assert file.bytes_read < len(file.getvalue()) / 4
    assert model.identify(Pipe(file.getvalue(), 1 << 16)) == result


def test_a_short_file_is_heard_whole(model):
    result = model.identify(ENGLISH[: 200 * RATE], RATE)
    assert result == model.identify(ENGLISH[: 200 * RATE], RATE, listen="all")
    assert not {"total_speech_seconds", "message"} & result.to_dict().keys()


@pytest.mark.parametrize(
    "is_second",
    [TIME < 120, (TIME > 250) & (TIME < 370), TIME > 480, TIME % 50 < 10, TIME % 75 > 60],
    ids=["start", "middle", "end", "turns", "longer turns"],
)
def test_a_fifth_in_a_second_language_is_found_wherever_it_lies(model, is_second):
    result = model.identify(np.where(is_second, SWAHILI, ENGLISH), RATE)
    assert result.mixed == pytest.approx({"en": 0.8, "sw": 0.2}, abs=0.06)
    assert result.speech_seconds > 300
    alone = model.identify(ENGLISH, RATE).probability
    assert (result.language, result.probability) == ("en", pytest.approx(alone * result.mixed["en"], abs=0.02))


def test_more_is_heard_while_the_answer_is_unsure(model):
    leaning = model.identify(ENGLISH, RATE, languages="en,sw", prior={"en": 0.5})
    assert leaning.speech_seconds < 150
    rng = np.random.default_rng(0)
    noisy = model.identify(ENGLISH + SWAHILI + rng.normal(0, 1e-3, len(TIME)), RATE, closed_set=True)
    assert noisy.speech_seconds > 2 * leaning.speech_seconds


def test_what_cannot_seek_is_sampled_too(model):
    parts = [ENGLISH[: 320 * RATE], SWAHILI[: 80 * RATE]]
    broadcast = b"".join(encode("matroska", "pcm_s16le", TrackPlan({0: part}, rate=RATE)) for part in parts)
    result, whole = (model.identify(broadcast, listen=listen) for listen in (100, "all"))
    assert (list(result.mixed), result.total_speech_seconds) == (["en", "sw"], whole.speech_seconds)


@pytest.mark.parametrize("around", [np.zeros(len(TIME), "f4"), ringback(SECONDS)], ids=["silence", "ringing"])
def test_a_few_seconds_of_speech_anywhere_are_found(model, around):
    samples = np.where((TIME > 410) & (TIME < 416), FEW_SECONDS, around)
    result = model.identify(samples, RATE, closed_set=True)
    assert result.language == "sw"
    assert result == model.identify(samples, RATE, closed_set=True, listen="all")


@pytest.mark.parametrize("echo", [0, 0.05])
def test_a_side_that_says_little_keeps_its_result(model, echo):
    agent = np.where((TIME > 410) & (TIME < 416), 0, ENGLISH)
    result = model.identify(np.stack([agent, FEW_SECONDS + echo * agent]), RATE, closed_set=True)
    assert [(side.channel, side.language) for side in result.channels] == [(0, "en"), (1, "sw")]
    assert [side.total_speech_seconds is None for side in result.channels] == [False, True]


def test_each_side_of_a_call_is_sampled_and_a_copy_is_not(model):
    is_first = np.tile(TIME % 20 < 12, 2)
    call = np.stack([np.tile(ENGLISH, 2) * is_first, np.tile(SWAHILI, 2) * ~is_first])
    result = model.identify(call, RATE, listen=60)
    assert (result.channel, [side.language for side in result.channels]) == (0, ["en", "sw"])
    assert model.identify(np.stack([ENGLISH, -0.5 * ENGLISH]), RATE) == model.identify(ENGLISH, RATE)


def test_a_long_truncated_file_says_both_things(model):
    message = model.identify(written(ENGLISH, RATE)[: 500 * 2 * RATE]).message
    assert "--listen all" in message
    assert "ends before its header says" in message


@pytest.mark.parametrize(("seconds", "listen"), [(SECONDS, 1), (SECONDS, 200.5), (60, 20)])
def test_listen_is_the_speech_that_is_heard(model, seconds, listen):
    assert listen - 1 <= model.identify(ENGLISH[: seconds * RATE], RATE, listen=listen).speech_seconds <= listen + 0.04


@pytest.mark.parametrize("wrong", [0, -5, float("nan"), float("inf"), True, "some", [60]])
def test_a_wrong_listen_is_refused(model, wrong):
    with pytest.raises(UsageError, match="Give all, or a number of seconds"):
        model.identify_all([], listen=wrong)


def test_the_command_takes_listen_and_a_resumed_run_must_repeat_it(model, model_file, tmp_path):
    for name in ("a.wav", "b.wav"):
        soundfile.write(tmp_path / name, ENGLISH, RATE)
    identify = ["identify", "a.wav", "b.wav", "-m", model_file]
    done = run(*identify, "--format", "json", "--listen", "30", "--jobs", "2", cwd=tmp_path)
    expected = model.identify(tmp_path / "a.wav", listen=30)
    assert json_lines(done) == [replace(expected, path=name).to_dict() for name in ("a.wav", "b.wav")]
    assert f"{2 * expected.total_speech_seconds / 3600:.3f}" in done.stderr
    run(*identify, "-o", "found.csv", cwd=tmp_path)
    refused = run(*identify, "-o", "found.csv", "--resume", "--listen", "all", status=2, cwd=tmp_path)
    assert "--listen was not set" in refused.stderr
    assert "--listen is 'much'" in run(*identify, "--listen", "much", status=2).stderr


def test_utterances_under_a_second_are_scored(model):
    brief = np.where(TIME % 5 > 4.4, SWAHILI, 0)
    samples = np.concatenate([ENGLISH, *[brief] * 3]).astype("f4")
    result = model.identify(samples, RATE, closed_set=True)
    assert result.total_speech_seconds > result.speech_seconds
    assert result.mixed.get("en") == pytest.approx(0.73, abs=0.08)
