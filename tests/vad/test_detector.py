from pathlib import Path

import numpy as np
import pytest
from conftest import ringback, speech
from scipy.signal import fftconvolve

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.vad.detector import LOOK_AHEAD, LOOK_BACK, VARIANTS, Detector, network_rule
from ulimi.vad.network import STEP, STEP_SECONDS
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


@pytest.mark.parametrize("method", ["trained", "trained-v1", "energy"])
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


def test_a_decision_comes_after_a_fixed_look_ahead():
    assert Detector(1).feed(speech("fr")[None, : 50 * STEP])[1].shape == (1, 50 - 14)


def in_a_room(talk, rng):
    response = rng.normal(0, 0.03, 12000) * np.geomspace(1, 1e-3, 12000)
    response[0] = 1
    return fftconvolve(talk, response)[: len(talk)]


@pytest.mark.parametrize(
    "degrade",
    [
        lambda talk, _: (20 * talk).clip(-1, 1),
        lambda talk, rng: talk + rng.normal(0, talk.std() * 10 ** (-5 / 20), len(talk)),
        lambda talk, rng: simulate_line(talk, 16000, rng),
        in_a_room,
    ],
    ids=["clipped", "noise", "telephone", "room"],
)
def test_degraded_speech_is_kept(degrade):
    talk = speech("en")
    clean, degraded = spoken_times(talk, 16000), spoken_times(degrade(talk, np.random.default_rng(0)), 16000)
    assert np.isin(clean, degraded).mean() > 0.9


def test_one_word_is_speech():
    assert len(spoken_times(np.pad(speech("en")[:8000], (16000, 160000)), 16000)) * STEP_SECONDS > 0.35


@pytest.mark.parametrize(
    ("method", "loud_steps", "needed"),
    [
        ("trained", 0, 1),
        ("trained", 10, 11),
        ("trained", 40, 22),
        ("trained", 139, 30),
        ("trained-v1", 0, 3),
        ("trained-v1", 10, 13),
        ("trained-v1", 139, 22),
    ],
)
def test_interference_raises_the_support_that_is_needed(method, loud_steps, needed):
    def decision(support):
        logits, levels = np.full((1, LOOK_BACK + 1 + LOOK_AHEAD), -9.0), np.full((1, LOOK_BACK + 1 + LOOK_AHEAD), -80.0)
        logits[:, -35:], levels[:, -35 - loud_steps :] = 0, -20
        logits[:, logits.shape[1] - support :] = 9
        return network_rule(logits, levels, VARIANTS[method]).item()

    assert decision(needed)
    assert not decision(needed - 1)


@pytest.mark.parametrize(("before", "kept"), [(-1.5, True), (-9.0, False)])
def test_the_onset_of_a_short_word_is_not_interference(before, kept):
    logits, levels = np.full((1, LOOK_BACK + 1 + LOOK_AHEAD), -9.0), np.full((1, LOOK_BACK + 1 + LOOK_AHEAD), -80.0)
    logits[:, -16:-7], logits[:, -7:], levels[:, -16:] = before, 9, -20
    assert network_rule(logits, levels, VARIANTS["trained"]).item() == kept


def test_recordings_in_one_batch_get_the_decisions_that_they_get_alone():
    loud, quiet = speech("fr")[:48000], 0.001 * speech("en")[:48000]
    recordings = [loud[None], quiet[None], np.stack([loud, quiet]), np.stack([quiet, quiet[::-1]]), quiet[None, :9000]]
    methods = ["trained"] * 4 + ["energy"]
    detectors = [Detector(len(each), method) for each, method in zip(recordings, methods, strict=True)]
    ticks = [
        Detector.feed_all(detectors, [each[:, n : n + 3000] for each in recordings]) for n in range(0, 48000, 3000)
    ]
    for recording, method, together in zip(recordings, methods, zip(*ticks, strict=True), strict=True):
        _, alone = Detector(len(recording), method).feed(recording)
        np.testing.assert_array_equal(np.concatenate([decided for _, decided in together], axis=1), alone)
    assert any(tick[1][1].any() for tick in ticks)  # the loud call does not make cross-talk of the quiet one
