import io

import av
import numpy as np
import pytest
from audio_helpers import RATE, Pipe
from conftest import speech

from ulimi.audio.decode import read_audio
from ulimi.audio.live import PipeDecoder
from ulimi.common.errors import AudioError

RECORDERS = {
    "WebM": ("webm", "libopus", {"live": "1", "cluster_time_limit": "2000"}, b"\x1f\x43\xb6\x75", 0),
    "MP4": ("mp4", "aac", {"movflags": "empty_moov+default_base_moof", "frag_duration": "500000"}, b"moof", -4),
    "Ogg": ("ogg", "libopus", {"page_duration": "500000"}, b"OggS", 0),
}


@pytest.mark.parametrize("name", RECORDERS)
def test_a_later_piece_of_a_recording_is_named_as_such(name):
    container_format, codec, options, marker, offset = RECORDERS[name]
    frame = av.AudioFrame.from_ndarray(speech("en", rate=RATE)[None, : 4 * RATE].astype("f4"), "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(file := io.BytesIO(), "w", format=container_format, options=options) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    whole = file.getvalue()
    assert read_audio(whole)[0].shape[1] / RATE == pytest.approx(4, abs=0.1)
    boundary = whole.index(marker, len(whole) // 3) + offset
    for start in (boundary, boundary + 1, boundary + 777):
        with pytest.raises(AudioError, match=f"later piece of a recording in {name}"):
            read_audio(whole[start:])
        with pytest.raises(AudioError, match=f"later piece of a recording in {name}"):
            list(PipeDecoder(io.BufferedReader(Pipe(whole[start:]))))


def test_other_bytes_are_no_piece():
    with pytest.raises(AudioError, match="not audio"):
        read_audio(np.random.default_rng(0).bytes(100_000))
