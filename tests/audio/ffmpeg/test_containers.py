import io

import numpy as np
import pytest
from audio_helpers import RATE, TrackPlan, encode, pitch, tone, written
from av.stream import Disposition

from ulimi.audio.decode import open_tracks, read_audio
from ulimi.common.errors import AudioError, UsageError


def pitches(content, track):
    with open_tracks(io.BytesIO(content), track=track) as tracks:
        return {audio.track: pitch(np.hstack([*audio.blocks()])[0], audio.rate) for audio in tracks}


@pytest.mark.parametrize(("container", "codec"), [("matroska", "libopus"), ("mp4", "aac")])
def test_the_track_marked_default_is_read_unless_another_is_asked_for(container, codec):
    content = encode(container, codec, tone(300), TrackPlan({0: tone(500)}, flags=Disposition.default), tone(700))
    assert pitches(content, "default") == {1: 500}
    assert pitches(content, 2) == {2: 700}
    assert pitches(content, "all") == {0: 300, 1: 500, 2: 700}
    assert pitch(read_audio(io.BytesIO(content))[0][0], RATE) == 500


@pytest.mark.parametrize(("container", "codec"), [("mpegts", "mp2"), ("ogg", "libopus")])
def test_with_no_mark_the_first_track_is_read(container, codec):
    content = encode(container, codec, tone(300), tone(500))
    assert pitches(content, "default") == {0: 300}
    assert pitches(content, "all") == {0: 300, 1: 500}


def test_an_audio_description_is_not_the_default():
    described = TrackPlan({0: tone(300)}, flags=Disposition.visual_impaired)
    assert pitches(encode("matroska", "flac", described, tone(500)), "default") == {1: 500}


@pytest.mark.parametrize("track", ["default", "all", 0])
def test_a_lone_track_has_no_number(track):
    assert pitches(written(tone(), RATE), track) == {None: 440}


@pytest.mark.parametrize(
    ("track", "error"), [(1, AudioError), (-1, UsageError), ("second", UsageError), (True, UsageError)]
)
def test_a_track_that_is_not_there_is_refused(track, error):
    for source in (io.BytesIO(written(tone(), RATE)), tone()):
        with pytest.raises(error, match="from 0"), open_tracks(source, RATE, track):
            pass


def test_a_track_that_cannot_be_decoded_is_named():
    content = encode("matroska", "flac", tone(300), tone(500)).replace(b"A_FLAC", b"A_NONE", 1)
    with pytest.raises(AudioError, match=r"audio track 0 of 2: .*--track N"):
        pitches(content, "default")
    assert pitches(content, 1) == {1: 500}
