import io

import numpy as np
import pytest
from audio_helpers import RATE, Pipe, TrackPlan, encode, pitch, tone, written
from av.stream import Disposition

from ulimi.audio.decode import read_audio
from ulimi.audio.live import PipeDecoder, raw_format
from ulimi.common.errors import AudioError


def piped(content, raw=None, track="default"):
    """Each track's samples."""
    blocks = list(PipeDecoder(io.BufferedReader(Pipe(content)), raw, track))
    return {n: np.hstack([b.samples for b in blocks if b.track == n]) for n in {b.track for b in blocks}}


STREAMS = {
    "antiphase": lambda: written([tone(), -tone()], RATE),
    "big-endian": lambda: written(tone(), RATE, endian="BIG"),
    "chained": lambda: written(tone(), RATE, "OGG") + written([tone(500)] * 2, 22050, "OGG"),
    "rate change": lambda: encode("adts", "aac", tone()) + encode("adts", "aac", TrackPlan({0: tone()}, rate=22050)),
    "gap": lambda: encode("matroska", "flac", TrackPlan({0: tone(), 9: tone()})),
    "late matroska": lambda: encode("matroska", "flac", TrackPlan({8: tone()}), video_seconds=11),
    "late broadcast": lambda: encode("mpegts", "aac", TrackPlan({8: tone()}), video_seconds=11),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_pipe_gives_the_samples_of_the_same_file(name):
    content = STREAMS[name]()
    np.testing.assert_allclose(piped(content)[0], read_audio(io.BytesIO(content))[0], atol=1e-4)


def test_joined_mp3s_are_read_to_the_end():
    content = written(tone(rate=44100), 44100, "MP3") + encode("mp3", "libmp3lame", TrackPlan({0: tone()}))
    assert piped(content)[0].shape[1] / 44100 == pytest.approx(4, abs=0.2)


def test_tracks_are_chosen_as_in_a_file():
    content = encode("matroska", "flac", tone(300), TrackPlan({0: tone(500)}, flags=Disposition.default))
    for track, expected in [("default", {1: 500}), (0, {0: 300}), ("all", {0: 300, 1: 500})]:
        assert {n: pitch(samples[0], RATE) for n, samples in piped(content, track=track).items()} == expected
    with pytest.raises(AudioError, match="no audio track 2"):
        piped(content, track=2)


@pytest.mark.parametrize(
    ("suffix", "rate", "encoding", "subtype"),
    [
        (".ulaw", None, None, "ULAW"),
        (".alaw", 8000, None, "ALAW"),
        (".gsm", None, None, "GSM610"),
        (".sln", None, "mulaw", "ULAW"),
        ("", 8000, None, "PCM_16"),
    ],
)
def test_raw_samples_go_by_options_and_then_by_suffix(suffix, rate, encoding, subtype):
    [samples] = piped(written(tone(rate=8000), 8000, "RAW", subtype), raw_format(suffix, rate, encoding))[0]
    assert (len(samples), pitch(samples, 8000)) == (16000, 440)


def test_a_header_overrules_the_options():
    assert piped(written(tone(), RATE, "FLAC"), raw_format("", 8000, "alaw"))[0].shape == (1, 2 * RATE)


@pytest.mark.parametrize("file_format", ["WAV", "AU", "RAW"])
def test_the_first_block_comes_within_a_second_of_audio(file_format):
    pipe = Pipe(written(tone(seconds=10, rate=8000), 8000, file_format, "PCM_16"))
    next(iter(PipeDecoder(io.BufferedReader(pipe), raw_format("", 8000, None))))
    assert pipe.source.tell() < 16000


def test_what_a_pipe_cannot_carry_is_explained():
    with pytest.raises(AudioError, match="--rate and --encoding"):
        piped(b"plain text\n" * 100)
    with pytest.raises(AudioError, match="Leave out --live"):
        piped(encode("mp4", "alac", np.random.default_rng(0).normal(0, 0.1, 2 * RATE).astype("f4")))
