import numpy as np
import pytest
import soundfile
from conftest import speech

from ulimi.audio.simulation import augment

TONE = np.sin(2 * np.pi * 500 * np.arange(16000) / 16000).astype("f4")


def test_a_faster_tone_is_shorter_and_higher():
    faster = augment.change_speed(TONE, 1.25)
    assert len(faster) == 12800
    assert np.abs(np.fft.rfft(faster)).argmax() * 16000 / len(faster) == pytest.approx(625)


def test_noise_is_added_at_the_stated_ratio():
    noise = augment.add_noise(TONE, np.random.default_rng(0).normal(size=5000), 10) - TONE
    assert 10 * np.log10(TONE.var() / noise.var()) == pytest.approx(10, abs=0.01)


def test_a_room_adds_echoes_and_no_delay():
    heard = augment.reverberate(np.eye(8)[1], np.array([0, 0, 1, 0, 0.5]))
    np.testing.assert_allclose(heard, [0, 1, 0, 0.5, 0, 0, 0, 0], atol=1e-9)


def test_a_synthetic_room_decays_by_sixty_decibels():
    tail = augment.synthetic_room(np.random.default_rng(0))[1:]
    first, *_, last = np.array_split(tail, 10)
    assert 10 * np.log10(first.var() / last.var()) == pytest.approx(54, abs=3)


def test_the_same_seed_gives_the_same_finite_speech(tmp_path):
    soundfile.write(room := tmp_path / "room.wav", [1, 0, 0.5], 8000)
    soundfile.write(sound := tmp_path / "silence.wav", np.zeros(800), 8000)
    augmenter, clean = augment.Augmenter((room,), (sound,)), speech("en")[:16000]
    for seed in range(30):
        once, again = (augmenter.apply(clean, np.random.default_rng(seed)) for _ in range(2))
        np.testing.assert_array_equal(once, again)
        assert np.isfinite(once).all()
        assert 0.8 < len(once) / len(clean) < 1.3
