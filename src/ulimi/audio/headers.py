"""What WAV and MP3 headers say about a file's length, which FFmpeg does not pass on."""

import os
import re
import struct
from enum import Enum, auto
from typing import IO

WAV_OPENINGS = (b"RIFF", b"RF64", b"BW64")
_CHUNK = struct.Struct("<4sI")
_FIRST_CHUNK = 12
_MAX_CHUNKS = 100
_TRAILING_BYTES = 1000  # tags and padding that writers leave after the last chunk
_PLACEHOLDER_SLACK = 1 << 17  # writers to a pipe state about 2 or 4 GiB, each rounded in its own way

_ID3_HEADER_BYTES = 10
_FIRST_FRAME_BYTES = 64
_MP3_SIZE_FIELD = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})|VBRI.{6}(.{4})", re.DOTALL)
_MP3_SLACK_BYTES = 2000  # encoders differ on whether the header's own frame and the tags count


class WavLength(Enum):
    """How the stated size of a WAV's samples compares with the file."""

    RIGHT = auto()
    UNKNOWN = auto()
    """A placeholder, or too small, as when a recorder dies before it brings the header up to date."""
    TRUNCATED = auto()


def wav_length(file: IO[bytes]) -> WavLength:
    """Compare the `data` chunk of a RIFF or RF64 file with the bytes that follow it."""
    size, position = file.seek(0, os.SEEK_END), _FIRST_CHUNK
    long_length = None
    for _ in range(_MAX_CHUNKS):
        if position + _CHUNK.size > size:
            break
        name, length, position = _chunk_at(file, position)
        if name == b"ds64":  # RF64 keeps the lengths of the file and of the samples here, in 8 bytes each
            long_length = int.from_bytes(file.read(16)[8:], "little")
        if name != b"data":
            continue
        if long_length is not None:
            position += long_length + long_length % 2 - length - length % 2
            length = long_length
        if position > size + 1:  # the byte that pads an odd length may be missing
            is_placeholder = any(abs(length - limit) <= _PLACEHOLDER_SLACK for limit in (2**31, 2**32))
            return WavLength.UNKNOWN if is_placeholder else WavLength.TRUNCATED
        if size - position < _TRAILING_BYTES:
            break
        name, length, _ = _chunk_at(file, position)
        is_chunk = re.fullmatch(rb"[\w ]{4}", name) and name != b"RIFF" and position + length <= size
        return WavLength.RIGHT if is_chunk or name.startswith(b"ID3") else WavLength.UNKNOWN
    return WavLength.RIGHT


def _chunk_at(file: IO[bytes], position: int) -> tuple[bytes, int, int]:
    """A chunk's name and stated length, and the position of the next."""
    file.seek(position)
    name, length = _CHUNK.unpack(file.read(_CHUNK.size))
    return name, length, position + _CHUNK.size + length + length % 2


def mp3_is_truncated(file: IO[bytes]) -> bool:
    """Whether an MP3 is smaller than its Xing or VBRI header says. Without such a header its length is not known."""
    file.seek(0)
    opening = file.read(_ID3_HEADER_BYTES)
    first_frame = 0
    if opening.startswith(b"ID3"):
        tag_bytes = sum(byte << 7 * index for index, byte in enumerate(reversed(opening[6:])))  # 7 bits a byte
        first_frame = _ID3_HEADER_BYTES + tag_bytes
    file.seek(first_frame)
    field = _MP3_SIZE_FIELD.search(file.read(_FIRST_FRAME_BYTES))
    return field is not None and int.from_bytes(field[1] or field[2]) > file.seek(0, os.SEEK_END) + _MP3_SLACK_BYTES
