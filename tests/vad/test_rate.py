from pathlib import Path

import numpy as np
import pytest
from conftest import speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.vad.rate import wrong_rate
from ulimi.vad.windows import Window, windows_of

PROMPTS = sorted(Path("/usr/share/asterisk/sounds").glob("*/vm-intro.wav"))
needs_prompts = pytest.mark.skipif(not PROMPTS, reason="needs Debian's asterisk-core-sounds")


def first_window(samples, rate):
    with open_audio(samples, rate) as audio:
        return next(windows_of(audio, [0], "trained"))[1]


@pytest.mark.parametrize("voice", ["m3", "f3"])
def test_speech_at_its_own_rate_passes(voice):
    samples = speech("fr", voice)
    assert wrong_rate(first_window(samples, 16000)) is None
    assert wrong_rate(first_window(simulate_line(samples, 16000, np.random.default_rng(0)), 16000)) is None


@needs_prompts
@pytest.mark.parametrize("path", PROMPTS, ids=lambda path: path.parent.name)
def test_a_prompt_passes_even_in_a_deeper_voice(path):
    samples, rate = read_audio(path)
    assert [wrong_rate(first_window(samples, round(speed * rate))) for speed in (0.85, 1, 1.15)] == [None] * 3


@needs_prompts
@pytest.mark.parametrize(("speed", "name"), [(0.5, "half speed"), (2, "double speed")])
def test_a_wrong_speed_is_named_given_enough_speech(speed, name):
    samples, rate = read_audio(PROMPTS[0].with_name("demo-congrats.wav"))
    window = first_window(samples, round(speed * rate))
    assert name in wrong_rate(window)
    assert wrong_rate(window.excerpt(1)) is None


@pytest.mark.parametrize(("before", "after", "is_wrong"), [(0.2, 0.9, True), (0.8, 0.9, False), (0.05, 0.2, False)])
def test_a_suspicion_stands_only_if_a_model_is_surer_at_the_corrected_speed(monkeypatch, before, after, is_wrong):
    monkeypatch.setattr("ulimi.vad.rate.speed_log_odds", lambda *_: np.array([3.0, -9.0]))
    tone = np.sin(2 * np.pi * 200 * np.arange(48_000) / 16_000).astype("f4")

    def log_confidence(window):
        hertz = np.abs(np.fft.rfft(window.samples)).argmax() * 16_000 / len(window.samples)
        return np.log(after if abs(hertz - 400) < 2 else before)

    message = wrong_rate(Window(tone, np.ones(75, bool), np.arange(75)), log_confidence)
    assert ("half speed" in (message or "")) == is_wrong
