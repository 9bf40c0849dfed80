import io

import numpy as np
import pytest
from audio_helpers import TrackPlan, encode, pitch, tone, written
from conftest import speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.readers import FileReader


@pytest.fixture(scope="module")
def talk():
    return np.tile(speech("en"), 8)


WRITERS = {
    "vorbis": lambda talk: written(talk, 16000, "OGG"),
    "chained": lambda talk: b"".join(written(part, 16000, "OGG") for part in np.array_split(talk, 3)),
    "gsm": lambda talk: written(talk[::2], 8000, "WAV", "GSM610"),
    "adpcm": lambda talk: encode("wav", "adpcm_ima_wav", TrackPlan({0: talk}, rate=16000)),
    "alac": lambda talk: encode("mp4", "alac", TrackPlan({0: talk}, rate=16000)),
    "mp2": lambda talk: encode("mpegts", "mp2", TrackPlan({0: talk}, rate=16000)),
    "ac3": lambda talk: encode("ac3", "ac3", TrackPlan({0: talk}, rate=32000)),
}


@pytest.mark.parametrize("codec", WRITERS)
def test_segments_in_any_order_are_exact_and_not_decoded_from_the_start(tmp_path, monkeypatch, talk, codec):
    (path := tmp_path / "talk").write_bytes(WRITERS[codec](talk))
    whole, rate = read_audio(path)
    positions, read = [], FileReader.read

    def watched(self, first):
        for position, block in read(self, first):
            positions.append(position)
            yield position, block

    monkeypatch.setattr(FileReader, "read", watched)
    for first in np.random.default_rng(0).integers(12 * rate, whole.shape[1] - rate, 8):
        positions.clear()
        with open_audio(path) as audio:
            stretch = np.hstack([*audio.blocks(first / rate, first / rate + 1)])
        np.testing.assert_allclose(stretch, whole[:, first : first + rate], atol=0.02)
        assert first - positions[0] < 11 * rate  # a WAV packet holds up to 10 s here


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("adts", "aac"), ("mpegts", "mp2")])
def test_a_rate_that_changes_midway_keeps_pitch_and_length(container, codec):
    parts = [TrackPlan({0: tone(440, 3, rate)}, rate=rate) for rate in (44100, 22050, 48000)]
    samples, rate = read_audio(io.BytesIO(b"".join(encode(container, codec, part) for part in parts)))
    assert samples.shape[1] / rate == pytest.approx(9, abs=0.3)
    assert [pitch(part, rate) for part in np.array_split(samples[0], 3)] == [440] * 3
