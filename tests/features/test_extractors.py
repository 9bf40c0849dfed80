import numpy as np
import pytest
from conftest import speech
from scipy.stats import norm, rankdata

from ulimi.features import dynamics
from ulimi.features.extractors import Cepstra, Prosody, SideBySide, Signal
from ulimi.features.mfcc import Analysis, cepstra, floored_cepstra

RNG = np.random.default_rng(0)
ALL = np.ones(1, bool)


def vowel(pitch, formants, rate=16000):
    """One second of harmonics under resonances at `formants`."""
    harmonics = np.arange(pitch, 3900, pitch)
    gains = 0.02 + sum(1 / (1 + ((harmonics - formant) / (0.15 * formant)) ** 2) for formant in formants)
    return (0.01 * gains @ np.cos(2 * np.pi * harmonics[:, None] * np.arange(rate) / rate)).astype("f4")


def test_centred_shifted_deltas_surround_their_frame():
    frames = RNG.normal(size=(40, 5))
    expected = np.concatenate([frames[20 + offset + 1] - frames[20 + offset - 1] for offset in (-3, 0, 3)])
    np.testing.assert_allclose(dynamics.shifted_deltas(frames, 1, 3, 3, centred=True)[20], expected)


def test_warping_gives_the_normal_quantile_of_each_rank():
    frames = np.column_stack([RNG.exponential(size=200), RNG.integers(3, size=200), np.ones(200)])
    expected = norm.ppf((rankdata(frames, axis=0) - 0.5) / 200)
    np.testing.assert_allclose(dynamics.warp(frames, frames), expected, atol=0.02)
    beyond = dynamics.warp(np.array([[-1.0], [99.0]]), frames[:, :1])
    np.testing.assert_allclose(beyond[:, 0], norm.ppf([0.5 / 200, 199.5 / 200]), atol=0.02)


def test_a_warp_multiplies_the_frequencies():
    def of_tone(hertz, warp):
        tone = 0.1 * np.sin(2 * np.pi * hertz * np.arange(200) / 8000) + np.eye(200)[100] * 0.1  # a click, as a floor
        return cepstra(tone, Analysis(warp=warp))[0, :12]

    nearest = min(range(800, 1400, 25), key=lambda hertz: np.linalg.norm(of_tone(hertz, 1) - of_tone(1000, 1.15)))
    assert nearest == 1150


def test_vtln_brings_a_low_and_a_high_voice_together():
    voices = vowel(100, [500, 1500, 2500]), vowel(200, [595, 1785, 2975])
    assert [Signal(voice, ALL).vocal_tract_warp for voice in voices] == [1.12, 0.95]

    def distance(vtln):
        extractor = Cepstra(kind="MFCC", cepstra=8, normalise="none", vtln=vtln)
        return np.linalg.norm(np.subtract(*(extractor.extract(voice, ALL).mean(axis=0) for voice in voices)))

    assert distance(True) < 0.6 * distance(False)


def test_the_spectral_floor_hides_faint_noise_in_the_pauses():
    clean = np.append(vowel(120, [500, 1500, 2500], 8000), np.zeros(8000, "f4"))
    quiet, noisy = (clean + RNG.normal(0, level, len(clean)) for level in (1e-6, 1e-5))
    spoken = np.arange(len(cepstra(clean, Analysis()))) < 100

    def change(floor):
        first, second = (floored_cepstra(each, Analysis(), floor, spoken)[:, :-1] for each in (quiet, noisy))
        return np.abs(first - second).mean()

    np.testing.assert_allclose(floored_cepstra(noisy, Analysis(), 0, spoken), cepstra(noisy, Analysis()), atol=1e-4)
    assert change(0.05) < 0.1 * change(0)


def test_extractors_side_by_side_keep_their_own_values():
    parts = Cepstra(vtln=True, pitch=True), Cepstra(rate=16000, window_ms=40), Prosody(type="contours")
    joined = SideBySide(parts=parts).extract(speech("sw"), ALL)
    alone = [part.extract(speech("sw"), ALL)[: len(joined)] for part in parts]
    np.testing.assert_array_equal(joined, np.hstack(alone))
    assert [each.shape[1] for each in alone] == [31, 26, 17]


@pytest.mark.parametrize("samples", [np.zeros(1280), np.ones(1280), RNG.normal(size=1280)])
def test_sound_with_no_pitch_gives_finite_features(samples):
    extractor = Cepstra(kind="SDC", centred_sdc=True, vtln=True, pitch=True, spectral_floor=0.05, normalise="warp")
    assert np.isfinite(extractor.extract(samples.astype("f4"), np.zeros(2, bool))).all()
