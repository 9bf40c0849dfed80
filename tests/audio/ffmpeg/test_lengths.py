import io

import av
import numpy as np
import pytest
import soundfile
from audio_helpers import RATE, encode, tone, written
from conftest import speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.common.errors import TooLongError


def test_a_header_that_lies_about_length_loses_nothing():
    soundfile.write(file := io.BytesIO(), tone(rate=8000), 8000, format="WAV")
    data = file.getvalue()
    for claim in (b"\xff\xff\xff\xff", b"\0\0\0\0", b"\0\0\0\x70", b"\0\x08\0\0"):
        assert read_audio(io.BytesIO(data[:40] + claim + data[44:]))[0].shape == (1, 16000)
    for tags in (b"LIST\0\x20\0\0" + b"x" * 0x2000, b"ID3\x03" + b"x" * 9000):  # which are not samples
        assert read_audio(io.BytesIO(data + tags))[0].shape == (1, 16000)


def is_cut_short(content, **options):
    with open_audio(io.BytesIO(content), **options) as audio:
        list(audio.blocks())
        return audio.cut_short


@pytest.mark.parametrize("claim", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x7FFF0000, 0x80000000, 0])
def test_a_wav_written_to_a_pipe_is_whole(claim):
    content = written(tone(), RATE)
    assert not is_cut_short(content[:40] + claim.to_bytes(4, "little") + content[44:])


def test_an_rf64_written_to_a_pipe_is_read_to_its_end():
    content = written(tone(), RATE, "RF64")
    assert read_audio(io.BytesIO(content[:20] + bytes(24) + content[44:]))[0].shape == (1, 2 * RATE)


def test_an_estimated_length_is_neither_missed_nor_refused():
    noise = np.random.default_rng(0).normal(0, 0.2, 3 * RATE).astype("f4")
    silence_first = np.concatenate([np.zeros(7 * RATE, "f4"), noise])
    mp3 = written(silence_first, RATE, "MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    for content in (encode("adts", "aac", silence_first), mp3.replace(b"Xing", bytes(4), 1)):
        with av.open(io.BytesIO(content)) as container:
            assert container.duration > 13 * av.time_base
        assert not is_cut_short(content, max_seconds=11)
        with pytest.raises(TooLongError):
            is_cut_short(content, max_seconds=5)


@pytest.mark.parametrize("file_format", ["WAV", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC", "MP3"])
def test_a_truncated_file_is_known(file_format):
    content = written(speech("en"), 16000, file_format)
    assert not is_cut_short(content)
    assert is_cut_short(content[: len(content) // 2])


@pytest.mark.parametrize("file_format", ["WAV", "RF64"])
def test_a_wav_of_101_hours_is_refused_before_its_first_block(tmp_path, file_format):
    with (path := tmp_path / "long.wav").open("wb") as file:
        header, size = written(np.zeros(0), 8000, file_format), 101 * 3600 * 8000 * 2
        if file_format == "WAV":
            file.write(header[:40] + (size % 2**32).to_bytes(4, "little"))
        else:
            file.write(header[:28] + size.to_bytes(8, "little") + header[36:])
        file.truncate(len(header) + size)  # sparse, so it takes no disk
    with pytest.raises(TooLongError, match="longer than the limit"), open_audio(path) as audio:
        next(audio.blocks())
    with open_audio(path) as audio:
        assert np.hstack([*audio.blocks(362_000, 362_002)]).shape == (1, 16000)
