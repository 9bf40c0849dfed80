"""A clip's sound in a form that a web page can play."""

import base64
import io
import os
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

import numpy as np
import soundfile

from ulimi.audio.resample import WIDE_RATE
from ulimi.audio.sources import shard_entry
from ulimi.common.errors import AudioError
from ulimi.corpus.clip import Clip
from ulimi.vad.detector import Method

EMBEDDED_SECONDS = 10
_LISTENING_PEAK = 0.9
_BROWSER_CODECS = {
    ".wav": ("pcm_s16le", "pcm_s24le", "pcm_f32le", "pcm_u8", "pcm_mulaw", "pcm_alaw"),
    ".mp3": ("mp3", "mp3float"),
    ".flac": ("flac",),
    ".ogg": ("vorbis", "opus"),
    ".opus": ("opus",),
    ".webm": ("vorbis", "opus"),
}
"""The codecs that both Chromium and Firefox play with no help from the system, by the file's suffix."""


class Player(NamedTuple):
    """What a page shows for a clip: the address of its sound or, with none, the reason."""

    address: str | None = None
    reason: str | None = None


def opening_speech(clip: Clip, method: Method, seconds: int, file_format: Literal["WAV", "MP3"]) -> bytes:
    """Encode the first `seconds` of speech in a clip's own side and stretch, with no long pauses and at a set level."""
    samples, wanted = np.zeros(0, np.float32), seconds * WIDE_RATE
    with clip.open() as audio:
        for _, window in clip.windows(audio, method):
            samples = np.concatenate([samples, window.samples])[:wanted]
            if len(samples) == wanted:
                break
        if not samples.any():
            raise AudioError("it has no speech to play. Check whether it has changed")
    levelled = _LISTENING_PEAK * samples / np.abs(samples).max()
    soundfile.write(sound := io.BytesIO(), levelled, WIDE_RATE, format=file_format)
    return sound.getvalue()


def embedded_player(clip: Clip, method: Method) -> Player:
    """Return a player that holds the clip's opening speech, whatever its format."""
    try:
        sound = opening_speech(clip, method, EMBEDDED_SECONDS, "MP3")
    except AudioError:
        return Player(reason="its file can no longer be read")
    return Player(f"data:audio/mpeg;base64,{base64.b64encode(sound).decode()}")


def linked_player(clip: Clip, page: Path) -> Player:
    """Return a player that leads from `page` to the clip's file, if a browser would then play just that clip."""
    if clip.held or shard_entry(clip.path):
        return Player(reason="it has no file of its own")
    try:
        with clip.open() as audio:
            if audio.codec not in _BROWSER_CODECS.get(clip.path.suffix.lower(), ()):
                return Player(reason="not every browser plays its format")
            if audio.track_count > 1 or (clip.channel is not None and audio.channels > 1):
                return Player(reason="a browser cannot play one channel or track alone")
        relative = Path(os.path.relpath(clip.path.resolve(), page.resolve().parent))
    except AudioError:
        return Player(reason="its file can no longer be read")
    except ValueError:  # Windows has no relative path between drives
        return Player(reason="its file is on another drive")
    times = f"#t={clip.start},{clip.end or ''}".rstrip(",") if clip.start or clip.end else ""
    return Player(quote(os.fsencode(relative.as_posix())) + times)
