import contextlib
import io
import itertools

import numpy as np
import pytest
from audio_helpers import RATE, Pipe, TrackPlan, encode, tone, written
from hypothesis import given
from hypothesis import strategies as st

from ulimi.audio.decode import open_tracks
from ulimi.audio.live import PipeDecoder
from ulimi.common.errors import AudioError


@pytest.fixture(scope="module")
def originals():
    short = tone(seconds=0.3)
    return [
        *(written(short[::6], 8000, each) for each in ("WAV", "RF64", "FLAC", "MP3")),
        written(short, 8000, "OGG") + written(short, RATE, "OGG"),
        encode("matroska", "libopus", short, TrackPlan({1: short})),
        encode("mpegts", "mp2", short),
        encode("mp4", "aac", short),
    ]


@given(data=st.data())
def test_a_damaged_recording_gives_samples_or_an_audio_error(originals, data):
    content = bytearray(data.draw(st.sampled_from(originals)))
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, 100) | st.integers(0, len(content)))
        content[start : start + data.draw(st.sampled_from([0, 1, 4, 10**6]))] = data.draw(st.binary(max_size=4))
    with contextlib.suppress(AudioError), open_tracks(io.BytesIO(content), track="all", max_seconds=60) as tracks:
        for audio in tracks:
            for block in itertools.chain(audio.blocks(), audio.blocks(0.6)):
                assert (len(block), block.dtype) == (audio.channels, np.float32)
    with contextlib.suppress(AudioError):
        for block in itertools.islice(PipeDecoder(io.BufferedReader(Pipe(content)), track="all"), 100):
            assert len(block.samples) == block.layout.channels
