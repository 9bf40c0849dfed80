import numpy as np
from audio_helpers import tone
from conftest import pcm

from ulimi.audio.raw import decode_raw
from ulimi.audio.simulation.telephone import simulate_line


def test_a_line_keeps_only_the_telephone_band():
    noise = np.random.default_rng(0).normal(0, 0.1, 32000).astype("f4")
    power = np.abs(np.fft.rfft(simulate_line(noise, 16000, np.random.default_rng(1)))) ** 2
    assert len(power) == 16001
    assert power[8400:].sum() < 1e-4 * power.sum()


def test_raw_encodings_match_g711():
    np.testing.assert_array_equal(decode_raw(b"\xff\x00\x80", "mulaw") * 32768, [0, -32124, 32124])
    np.testing.assert_array_equal(decode_raw(b"\xd5\x2a", "alaw") * 32768, [8, -32256])
    np.testing.assert_allclose(decode_raw(pcm(tone()), "s16le"), tone(), atol=1e-4)
