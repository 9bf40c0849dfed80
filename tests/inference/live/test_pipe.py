import functools

import numpy as np
import pytest
from audio_helpers import TrackPlan, encode, written
from av.stream import Disposition
from conftest import json_lines, run, speech

from ulimi.common.errors import AudioError
from ulimi.inference.live.pipe import pipe_verdicts

ENGLISH, SWAHILI = speech("en")[:112000], speech("sw")[:112000]
SILENCE = 0 * ENGLISH


def two_tracks():
    default = TrackPlan({0: SWAHILI}, rate=16000, flags=Disposition.default)
    return encode("matroska", "flac", TrackPlan({0: ENGLISH}, rate=16000), default)


def surround():
    channels = np.array([SILENCE, SILENCE, SWAHILI, SILENCE, ENGLISH, ENGLISH])
    return encode("wav", "pcm_s16le", TrackPlan({0: channels}, "5.1", 16000))


def call():
    agent, caller = np.concatenate([ENGLISH, SILENCE]), np.concatenate([SILENCE, SWAHILI])
    return written([agent + 0.03 * caller, caller + 0.03 * agent], 16000)


CASES = {
    "antiphase.wav": (lambda: written([SWAHILI, -SWAHILI], 16000), "default", [(None, None, "sw")]),
    "surround.wav": (surround, "default", [(None, None, "sw")]),
    "call.wav": (call, "default", [(None, 0, "en"), (None, 1, "sw")]),
    "silence.wav": (lambda: written([SILENCE, SILENCE], 16000), "default", [(None, None, None)]),
    "asterisk.sln16": (lambda: written(SWAHILI, 16000, "RAW", "PCM_16"), "default", [(None, None, "sw")]),
    "default.mkv": (two_tracks, "default", [(1, None, "sw")]),
    "first.mkv": (two_tracks, 0, [(0, None, "en")]),
    "all.mkv": (two_tracks, "all", [(0, None, "en"), (1, None, "sw")]),
}


@pytest.mark.parametrize("name", CASES)
def test_final_verdicts_are_the_results_of_the_same_file(model, tmp_path, name):
    make, track, expected = CASES[name]
    (path := tmp_path / name).write_bytes(make())
    verdicts = pipe_verdicts(functools.partial(model.stream, closed_set=True), str(path), track=track)
    finals = [verdict for verdict in verdicts if verdict.final]
    for results in (finals, list(model.identify_all([path], track=track, closed_set=True, jobs=1))):
        assert sorted((each.track, each.channel, each.language) for each in results) == expected
        assert all(("--track" in (each.message or "")) == (name == "default.mkv") for each in results)


def test_a_silent_side_gets_no_verdict(model, tmp_path):
    (path := tmp_path / "right.wav").write_bytes(written([SILENCE, SWAHILI], 16000))
    verdicts = pipe_verdicts(functools.partial(model.stream, closed_set=True), str(path))
    assert [(each.channel, each.language) for each in verdicts if each.final] == [(1, "sw")]


def test_a_pipe_that_closes_at_once_has_no_speech(model, tmp_path):
    (path := tmp_path / "empty").touch()
    [verdict] = pipe_verdicts(model.stream, str(path), 8000)
    assert (verdict.status, verdict.final) == ("no_speech", True)


def test_errors_name_the_stream(model, tmp_path):
    with pytest.raises(AudioError, match=r"absent\.wav: cannot read it"):
        list(pipe_verdicts(model.stream, str(tmp_path / "absent.wav")))


def test_the_command_takes_a_track(model_file):
    arguments = ["identify", "--live", "-", "--track", 0, "--closed-set", "--format", "json", "-m", model_file]
    last = json_lines(run(*arguments, stdin=two_tracks()))[-1]
    assert (last["track"], last["language"], last["final"]) == (0, "en", True)
