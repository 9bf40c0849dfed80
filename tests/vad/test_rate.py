from pathlib import Path

import numpy as np
import pytest
from conftest import speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.vad.rate import wrong_rate
from ulimi.vad.windows import windows_of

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
