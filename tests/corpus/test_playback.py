import base64
import io

import numpy as np
import pytest
import soundfile
from conftest import speech

from ulimi.corpus.clip import Clip
from ulimi.corpus.playback import embedded_player, linked_player, opening_speech


def pitch_of_hum(sound):
    """The recordings below carry a faint tone, which tells their parts apart."""
    samples, rate = soundfile.read(io.BytesIO(sound))
    frequencies = np.fft.rfftfreq(len(samples), 1 / rate)
    high = frequencies > 4500
    return round(frequencies[high][np.abs(np.fft.rfft(samples))[high].argmax()], -2)


def with_hum(samples, pitch):
    return samples + 0.003 * np.sin(2 * np.pi * pitch * np.arange(len(samples)) / 16000)


@pytest.mark.parametrize(("channel", "start", "pitch"), [(0, 0, 5000), (0, 6, 5500), (1, 0, 6000), (1, 6, 6500)])
def test_a_player_holds_the_clips_own_side_and_stretch(tmp_path, channel, start, pitch):
    parts = zip(("en", "sw", "fr", "en"), (5000, 5500, 6000, 6500), strict=True)
    call = np.reshape([with_hum(speech(language)[:96000], hum) for language, hum in parts], (2, -1))
    soundfile.write(tmp_path / "call.aiff", call.T, 16000)
    clip = Clip(tmp_path / "call.aiff", "", channel=channel, start=start, end=start + 6)
    assert pitch_of_hum(base64.b64decode(embedded_player(clip, "trained").address.partition(",")[2])) == pitch


def test_long_pauses_are_left_out_and_a_long_clip_is_cut_short(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.concatenate([np.zeros(16000 * 20), 0.1 * speech("sw")]), 16000)
    samples, rate = soundfile.read(io.BytesIO(opening_speech(Clip(tmp_path / "a.wav", ""), "trained", 2, "WAV")))
    assert len(samples) == 2 * rate
    assert np.abs(samples).max() == pytest.approx(0.9, abs=0.01)


def test_a_link_is_given_only_where_a_browser_would_play_just_that_clip(tmp_path):
    voice, page = speech("sw", rate=8000), tmp_path / "pages/page.html"
    soundfile.write(tmp_path / "a b.wav", voice, 8000, "ULAW")
    soundfile.write(tmp_path / "gsm.wav", voice, 8000, "GSM610")
    soundfile.write(tmp_path / "call.wav", np.column_stack([voice, voice[::-1]]), 8000)
    assert linked_player(Clip(tmp_path / "a b.wav", "", start=1.5, end=3), page) == ("../a%20b.wav#t=1.5,3", None)
    for name, channel, why in [("gsm.wav", None, "format"), ("call.wav", 1, "channel"), ("gone.wav", None, "read")]:
        address, reason = linked_player(Clip(tmp_path / name, "", channel=channel), page)
        assert address is None
        assert why in reason
