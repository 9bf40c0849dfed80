import io

import numpy as np
import pytest
from audio_helpers import RATE, TrackPlan, encode, pitch, sound_spans, tone

from ulimi.audio.decode import open_audio, open_tracks
from ulimi.common.errors import TooLongError

CONTAINERS = [
    ("matroska", "libopus"),
    ("mpegts", "mp2"),
    ("mpegts", "aac"),
    ("mp4", "aac"),
    ("vob", "ac3"),
    ("flv", "aac"),
]


def assert_sound_at(content, spans):
    with open_audio(io.BytesIO(content)) as audio:
        np.testing.assert_allclose(sound_spans(np.hstack([*audio.blocks()])[0], audio.rate), spans, atol=0.1)
        assert not audio.cut_short
        for early in (1, 5):  # a stretch that starts in the gap
            start = spans[-1][0] - early
            stretch = np.hstack([*audio.blocks(start)])[0]
            np.testing.assert_allclose(sound_spans(stretch, audio.rate) + start, spans[-1:], atol=0.1)


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_audio_that_starts_after_the_video_keeps_its_time(container, codec):
    assert_sound_at(encode(container, codec, TrackPlan({12: tone()}), video_seconds=15), [[12, 14]])


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_a_gap_is_read_as_silence(container, codec):
    margin = RATE // 2  # a codec's delay carries a little of each part across the gap
    parts = {0: np.pad(tone(), (0, margin)), 14.5: np.pad(tone(), (margin, 0))}
    assert_sound_at(encode(container, codec, TrackPlan(parts)), [[0, 2], [15, 17]])


def test_a_broadcast_clock_that_restarts_leaves_no_gap():
    joined = b"".join(
        encode("mpegts", "mp2", TrackPlan({start: tone(hertz, 3)}))
        for start, hertz in [(9, 300), (9, 500), (5000, 700)]
    )
    with open_audio(io.BytesIO(joined)) as audio:
        assert np.hstack([*audio.blocks()]).shape[1] / RATE == pytest.approx(9, abs=0.1)
        assert [pitch(np.hstack([*audio.blocks(at, at + 1)])[0], RATE) for at in (1.5, 4.5, 7.5)] == [300, 500, 700]


@pytest.mark.parametrize("starts", [[0, 50 * 3600], range(0, 50 * 3600, 5000)])
def test_gaps_cost_a_bounded_amount(starts):
    content = encode("matroska", "pcm_s16le", TrackPlan(dict.fromkeys(starts, tone(rate=1920)), rate=1920))
    with pytest.raises(TooLongError, match="without sound"), open_audio(io.BytesIO(content)) as audio:
        list(audio.blocks())
    assert audio.seconds_read < 2 * 3600
    with open_tracks(io.BytesIO(content), fill_gaps=False) as [audio]:
        assert sum(block.shape[1] for block in audio.blocks()) <= 3 * len(starts) * 1920
