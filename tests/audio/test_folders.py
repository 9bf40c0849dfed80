import os

from audio_helpers import RATE, encode, pitch, tone, written

from ulimi.audio.decode import read_audio
from ulimi.audio.folders import audio_files


def test_folders_skip_strays_and_survive_loops(tmp_path):
    for name in ("a.WAV", "._a.wav", ".DS_Store", "a.txt"):
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.wav")
    assert list(audio_files(str(tmp_path))) == [str(tmp_path / "a.WAV")]


def test_playable_files_are_found_whatever_their_suffix(tmp_path):
    broadcast = encode("mpegts", "mp2", tone())
    playable = {
        "news.ts": broadcast,
        "cut.ts": broadcast[1000:],
        "camera.MTS": b"".join(bytes(4) + broadcast[at : at + 188] for at in range(0, len(broadcast), 188)),
        "film.vob": encode("vob", "ac3", tone()),
        "master.mxf": encode("mxf_opatom", "pcm_s16le", tone()),
        "no suffix": written(tone(), RATE),
        "call.0001": encode("adts", "aac", tone()),
    }
    others = {
        "code.ts": b"Gateway.open();\n" * 500,
        "photo.heic": b"\0\0\0\x18ftypheic" + bytes(100),
        "photo.webp": b"RIFF\0\1\0\0WEBPVP8 ",
        "notes.txt": "notes".encode("utf-16"),
        "copy.wav.part": playable["no suffix"],
    }
    for name, content in (playable | others).items():
        (tmp_path / name).write_bytes(content)
    found = list(audio_files(str(tmp_path)))
    assert found == [str(tmp_path / name) for name in sorted(playable)]
    for path in found:
        samples, rate = read_audio(path)
        assert pitch(samples[0], rate) == 440
