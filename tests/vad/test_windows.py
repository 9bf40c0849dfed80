import numpy as np
import pytest
from conftest import speech

from ulimi.audio.decode import open_audio
from ulimi.vad.network import STEP, STEP_SECONDS
from ulimi.vad.windows import WindowBuilder, windows_of


def test_windows_cover_long_speech_once_and_leave_no_stub():
    with open_audio(np.tile(speech("en"), 6), 16000) as audio:
        windows = [window for _, window in windows_of(audio, [0], "trained")]
    assert all(5 <= len(window.steps) * STEP_SECONDS <= 15.5 for window in windows)
    assert (np.diff(np.concatenate([window.steps for window in windows])) > 0).all()


def build(*runs, method="trained"):
    """The speech steps in the windows made from runs of noise, each (steps, level in dB, whether it is speech)."""
    builder, rng, windows = WindowBuilder(method=method), np.random.default_rng(0), []
    for steps, level, spoken in runs:
        samples = rng.normal(0, 10 ** (level / 20), (steps, STEP)).astype(np.float32)
        windows += builder.feed(samples, np.full(steps, spoken))
    return [int(step) for window in windows + builder.rest() for step in window.steps[window.speech]]


def test_a_blip_that_loud_sound_follows_is_taken_back():
    assert build((20, -20, True), (200, -22, False)) == []
    assert build((20, -20, True), (200, -22, False), (40, -20, True)) == [*range(220, 260)]


@pytest.mark.parametrize(
    ("spoken", "following", "method"),
    [
        (20, (200, -35, False), "trained"),
        (20, (100, -22, False), "trained"),
        (31, (200, -22, False), "trained"),
        (20, (200, -22, False), "trained-v1"),
        (20, (200, -22, False), "energy"),
    ],
    ids=["then quiet", "then brief sound", "more than a blip", "trained-v1", "energy"],
)
def test_other_speech_stays(spoken, following, method):
    assert build((spoken, -20, True), following, method=method) == [*range(spoken)]


def test_a_word_after_real_speech_stays():
    assert len(build((40, -20, True), (200, -22, False), (10, -20, True), (200, -22, False))) == 50
