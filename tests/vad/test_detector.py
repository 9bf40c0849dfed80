from pathlib import Path

import numpy as np
import pytest
from conftest import ringback, speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.vad.detector import Detector
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import windows_of

TIME = np.arange(80000) / 8000
HOLD_MUSIC = sorted(Path("/usr/share/asterisk/moh").glob("*.wav"))


def spoken_times(samples, rate, method="trained", channel=0):
    with open_audio(samples, rate) as audio:
        windows = [window for own, window in windows_of(audio, [*range(audio.channels)], method) if own == channel]
    return np.concatenate([[], *(window.steps[window.speech] for window in windows)]) * STEP_SECONDS


def tones(*hertz):
    return 0.2 * sum(np.sin(2 * np.pi * each * TIME) for each in hertz)


@pytest.mark.parametrize(
    "sound",
    [
        0 * TIME,
        0 * TIME + 0.3,
        ringback(10),
        tones(480, 620) * (TIME % 1 < 0.5),
        np.where(TIME % 0.4 < 0.2, tones(697, 1209), tones(852, 1477)) * (TIME % 0.2 < 0.1),
        tones(50, 100, 150, 250),
        np.random.default_rng(0).normal(0, 0.1, len(TIME)),
    ],
    ids=["silence", "offset", "ringback", "busy", "dtmf", "hum", "noise"],
)
def test_sounds_that_are_not_speech(sound):
    assert not len(spoken_times(sound, 8000))


@pytest.mark.skipif(not HOLD_MUSIC, reason="needs Debian's asterisk-moh-opsound-wav")
def test_hold_music_is_not_speech():
    tracks = [read_audio(path)[0][0] for path in HOLD_MUSIC]
    pieces = [track[start : start + 80000] for track in tracks for start in range(0, len(track) - 80000, 80000)]
    assert np.mean([not len(spoken_times(piece, 8000)) for piece in pieces]) >= 0.95


@pytest.mark.parametrize("method", ["trained", "energy"])
@pytest.mark.parametrize("gain", [1, 0.002])
def test_speech_is_found_where_it_is(method, gain):
    talk = speech("en", rate=8000)
    samples = np.pad(talk, 40000) + np.random.default_rng(0).normal(0, 1e-3, len(talk) + 80000)
    times = spoken_times(gain * samples, 8000, method)
    assert times.min() > 4.8
    assert times.max() < 5.2 + len(talk) / 8000
    assert len(times) * STEP_SECONDS > 0.7 * len(talk) / 8000


def test_cross_talk_belongs_to_the_other_side():
    left, right = speech("en"), speech("sw")
    call = np.vstack([np.outer(left, [1, 0.05]), np.outer(right, [0.05, 1])])
    assert spoken_times(call, 16000, channel=0).max() < len(left) / 16000 + 0.2
    assert spoken_times(call, 16000, channel=1).min() > len(left) / 16000 - 0.2


def test_the_size_of_blocks_changes_no_decision():
    samples, decisions = speech("fr")[None], []
    for size in (333, 10**6):
        detector = Detector(1)
        parts = [detector.feed(samples[:, n : n + size])[1] for n in range(0, samples.shape[1], size)]
        decisions.append(np.hstack([*parts, detector.flush()[1]]))
    np.testing.assert_array_equal(*decisions)
    assert decisions[0].shape == (1, samples.shape[1] // 640)


def test_windows_cover_long_speech_once_and_leave_no_stub():
    with open_audio(np.tile(speech("en"), 6), 16000) as audio:
        windows = [window for _, window in windows_of(audio, [0], "trained")]
    assert all(5 <= len(window.steps) * STEP_SECONDS <= 15.5 for window in windows)
    assert (np.diff(np.concatenate([window.steps for window in windows])) > 0).all()
