import io

import av
import numpy as np
import pytest
import soundfile
from conftest import SHARED, needs_shared, speech

from ulimi.audio.decode import open_audio, read_audio
from ulimi.common.errors import AudioError, TooLongError, UsageError

TONE = (0.5 * np.sin(2 * np.pi * 440 * np.arange(16000) / 8000)).astype("f4")


def assert_is_the_tone(samples, rate):
    assert abs(samples.shape[1] / rate - 2) < 0.2
    assert abs(np.abs(np.fft.rfft(samples[0])).argmax() * rate / samples.shape[1] - 440) < 2


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        *((".wav", {"subtype": each}) for each in ("PCM_U8", "PCM_24", "FLOAT", "ALAW", "ULAW", "GSM610", "IMA_ADPCM")),
        (".wav", {"format": "RF64"}),
        (".wav", {"endian": "BIG"}),
        (".sph", {"format": "NIST"}),
        (".mp3", {"format": "FLAC"}),  # wrong extensions
        (".gsm", {"format": "WAV"}),
        (".alaw", {"format": "WAV"}),
        *((suffix, {}) for suffix in (".flac", ".mp3", ".ogg")),
        *((suffix, {"format": "RAW", "subtype": each}) for suffix, each in [(".alaw", "ALAW"), (".ulaw", "ULAW")]),
        *((suffix, {"format": "RAW", "subtype": each}) for suffix, each in [(".gsm", "GSM610"), (".sln", "PCM_16")]),
    ],
)
def test_formats_that_libsndfile_writes(tmp_path, suffix, options):
    soundfile.write(path := tmp_path / f"-a b:é{suffix}", TONE, 8000, **options)
    assert_is_the_tone(*read_audio(path))


@pytest.mark.parametrize(("suffix", "codec"), [(".m4a", "aac"), (".webm", "libopus")])
def test_formats_that_ffmpeg_writes(tmp_path, suffix, codec):
    with av.open(path := tmp_path / f"tone{suffix}", "w") as container:
        stream = container.add_stream(codec, rate=8000, layout="mono", bit_rate=12200)
        frame = av.AudioFrame.from_ndarray(TONE[None], "flt", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert_is_the_tone(*read_audio(io.BytesIO(path.read_bytes())))


def test_amr():
    frame = b"\x3c" + bytes(range(31))  # 20 ms at 12.2 kbit/s
    samples, rate = read_audio(io.BytesIO(b"#!AMR\n" + frame * 100))
    assert (samples.shape, rate) == ((1, 16000), 8000)
    assert samples.any()


@needs_shared
def test_every_reference_file_decodes_as_libsndfile_does():
    for path in (SHARED / "formats/audio").iterdir():
        if path.name == "123_2ulaw_shn.sph":
            with pytest.raises(AudioError, match="sph2pipe"):
                read_audio(path)
            continue
        samples, _ = read_audio(path)
        expected, _ = soundfile.read(str(path).replace("_shn.sph", ".wav"), always_2d=True)
        np.testing.assert_allclose(samples, expected.T[:, : samples.shape[1]], atol=1e-4)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg"])
def test_a_stretch_equals_that_part_of_the_whole(tmp_path, suffix):
    soundfile.write(path := tmp_path / f"a{suffix}", speech("en"), 16000)
    with open_audio(path) as audio:
        np.testing.assert_allclose(np.hstack([*audio.blocks(2.5, 4)]), read_audio(path)[0][:, 40000:64000], atol=1e-6)


@pytest.mark.parametrize("content", [b"", b"RIFF\x10\0\0\0WAVEfmt ", b"plain text\n" * 100])
def test_bad_files_get_one_line_with_their_name(tmp_path, content):
    (path := tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=r"^\S*bad\.wav: [^\n]+$"):
        read_audio(path)


def test_tags_that_are_not_utf8_do_no_harm():
    with soundfile.SoundFile(file := io.BytesIO(), "w", 8000, 1, format="WAV") as sound:
        sound.title = "cafe"
        sound.write(TONE)
    assert_is_the_tone(*read_audio(io.BytesIO(file.getvalue().replace(b"cafe", b"caf\xe9"))))


def test_nan_and_overlong_audio_are_refused():
    with pytest.raises(AudioError, match="NaN"):
        read_audio(np.array([0, np.nan, 0]), 8000)
    with pytest.raises(TooLongError), open_audio(TONE, 8000, max_seconds=1) as audio:
        list(audio.blocks())


@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n"]
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", TONE, 8000)
    (tmp_path / "list.m3u8").write_text(text.format("private.wav"))
    with pytest.raises(AudioError, match="not audio"):
        read_audio("list.m3u8")


def test_a_file_that_is_not_open_for_binary_reading_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", TONE, 8000)
    with path.open() as text, pytest.raises(UsageError, match=r"a\.wav is open as text.*'rb'"):
        read_audio(text)
    with path.open("ab") as writing, pytest.raises(UsageError, match="not open for reading"):
        read_audio(writing)
    with pytest.raises(UsageError, match="not open for reading"):
        read_audio(writing)


def test_a_folder_is_named_as_such(tmp_path):
    with pytest.raises(AudioError, match="it is a folder, and one recording is wanted"):
        read_audio(tmp_path)
