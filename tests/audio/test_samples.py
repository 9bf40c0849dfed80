import numpy as np
import pytest
from audio_helpers import RATE, tone
from conftest import speech

from ulimi.audio.decode import read_audio
from ulimi.audio.samples import ChunkScaler


@pytest.mark.parametrize("kind", ["i2", "i4", "u1", "f8"])
def test_arrays_of_any_type_have_one_scale(kind):
    scale, zero = {"i2": (2**15, 0), "i4": (2**31, 0), "u1": (128, 128), "f8": (1, 0)}[kind]
    np.testing.assert_allclose(read_audio((tone() * float(scale) + zero).astype(kind), 8000)[0][0], tone(), atol=0.01)


@pytest.mark.parametrize(
    ("kind", "bits"), [("i4", 16), ("i4", 24), (">i4", 16), ("i8", 16), ("i8", 24), ("i8", 32), ("u2", 12), ("u4", 16)]
)
def test_integers_in_a_wider_type_keep_their_own_scale(kind, bits):
    samples = ((tone().astype(float) + (kind[0] == "u")) * 2 ** (bits - 1)).astype(kind)
    np.testing.assert_allclose(read_audio(samples, RATE)[0][0], tone(), atol=0.001)
    scaler = ChunkScaler()
    np.testing.assert_allclose(np.hstack([*map(scaler.as_float, np.split(samples, 100))]), tone(), atol=0.001)


def test_quiet_audio_at_full_scale_is_not_amplified():
    quiet = (tone() * 100).astype("i4")
    np.testing.assert_array_equal(read_audio(quiet << 16, RATE)[0][0], quiet / 2**15)
    np.testing.assert_array_equal(read_audio(quiet.astype("i2"), RATE)[0][0], quiet / 2**15)


def test_a_quiet_stretch_has_the_scale_of_the_rest():
    samples = np.concatenate([tone(rate=1000, seconds=20) * 2**31, tone(rate=1000) * 2**10]).astype("i4")
    assert np.abs(read_audio(samples, 1000)[0][0, 20000:]).max() < 1e-6
    scaler = ChunkScaler()
    scaler.as_float(samples[:20000])
    assert np.abs(scaler.as_float(samples[20000:])).max() < 1e-6


def test_a_model_takes_16_bit_samples_in_int32(model):
    samples = (speech("sw") * 2**15).astype("i2")
    assert model.identify(samples.astype("i4"), 16000) == model.identify(samples, 16000)
    narrow, wide = (list(model.stream(16000).listen(np.array_split(samples.astype(kind), 40))) for kind in ("i2", "i4"))
    assert wide == narrow
    assert wide[-1].language == "sw"
