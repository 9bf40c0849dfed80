import io

import pytest
from audio_helpers import TrackPlan, encode, written
from conftest import speech

from ulimi.common.errors import AudioError

ENGLISH, SWAHILI = speech("en"), speech("sw")


def matroska(*tracks):
    return io.BytesIO(encode("matroska", "pcm_s16le", *(TrackPlan(parts, rate=16000) for parts in tracks)))


def test_all_tracks_give_one_result_that_holds_each(model):
    result = model.identify(matroska({0: ENGLISH[:64000]}, {0: SWAHILI}), track="all", closed_set=True)
    assert (result.track, result.language) == (1, "sw")
    assert [(each.track, each.language) for each in result.channels] == [(0, "en"), (1, "sw")]


def test_segments_carry_their_track_and_a_player_s_times(model):
    segments = model.segment(matroska({0: ENGLISH}, {30: SWAHILI}), track="all", closed_set=True)
    assert [(each.track, each.language) for each in segments] == [(0, "en"), (1, "sw")]
    assert [each.start for each in segments] == pytest.approx([0, 30], abs=0.5)


def test_a_gap_of_any_length_is_no_obstacle(model):
    result = model.identify(matroska({0: SWAHILI, 90 * 3600: SWAHILI}), closed_set=True)
    assert (result.language, result.track, result.message) == ("sw", None, None)


def test_a_truncated_file_says_so(model):
    content = written(SWAHILI, 16000)
    assert "ends before its header says" in model.identify(io.BytesIO(content[:150_000])).message
    with pytest.raises(AudioError, match="cut short, before any speech"):
        model.identify(io.BytesIO(content[:1000]))
