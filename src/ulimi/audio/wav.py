"""What FFmpeg does not notice in a WAV header."""

import os
import re
import struct
from typing import IO

_CHUNK = struct.Struct("<4sI")
_MOST_CHUNKS = 100
_TRAILING_BYTES = 1000  # tags and padding that writers leave after the last chunk


def understates_length(file: IO[bytes]) -> bool:
    """Whether samples go on past their stated end, as when a recorder dies before it brings the header up to date."""
    size, position, in_samples = file.seek(0, os.SEEK_END), 12, False
    for _ in range(_MOST_CHUNKS):
        if size - position < _TRAILING_BYTES:
            break
        file.seek(position)
        name, length = _CHUNK.unpack(file.read(_CHUNK.size))
        if in_samples:
            chunk = re.fullmatch(rb"[\w ]{4}", name) and name != b"RIFF" and position + length <= size
            return not (chunk or name.startswith(b"ID3"))
        in_samples, position = name == b"data", position + _CHUNK.size + length + length % 2
    return False
