"""What WAV and MP3 headers say, where FFmpeg does not pass it on or is slow to."""

import os
import re
import struct
from typing import IO, NamedTuple

from ulimi.audio.ffmpeg.formats import RawFormat

WAV_OPENINGS = (b"RIFF", b"RF64", b"BW64")
_CHUNK = struct.Struct("<4sI")
_WAV_FORMAT = struct.Struct("<HHI6xH")  # the codec's tag, channels, rate, and bits of a sample
_PCM_TAG = 1
_MAX_PIPED_CHUNK_BYTES = 1 << 16
_FIRST_CHUNK = 12
_MAX_CHUNKS = 100
_TRAILING_BYTES = 1000  # tags and padding that writers leave after the last chunk
_PLACEHOLDER_SLACK = 1 << 17  # writers to a pipe state about 2 or 4 GiB, each rounded in its own way

_ID3_HEADER_BYTES = 10
_FIRST_FRAME_BYTES = 64
_MP3_SIZE_FIELD = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})|VBRI.{6}(.{4})", re.DOTALL)
_MP3_SLACK_BYTES = 2000  # encoders differ on whether the header's own frame and the tags count


class Patch(NamedTuple):
    """Bytes for FFmpeg to read in place of the file's own."""

    position: int
    content: bytes

    def apply(self, data: bytes, start: int) -> bytes:
        """Patch `data`, which was read from position `start`."""
        patched = bytearray(data)
        for index, byte in enumerate(self.content, self.position - start):
            if 0 <= index < len(patched):
                patched[index] = byte
        return bytes(patched)


class WavLength(NamedTuple):
    """How the stated size of a WAV's samples compares with the file."""

    truncated: bool = False
    repair: Patch | None = None
    """Makes the samples run to the end of the file, where the stated size is a placeholder or too small.

    That happens when a recorder writes to a pipe, dies before it updates the header, or passes 4 GiB. FFmpeg would
    take what follows the stated end for chunks, and in digital silence it would walk through them 8 bytes at a time.
    """


def wav_length(file: IO[bytes]) -> WavLength:
    """Compare the `data` chunk of a RIFF or RF64 file with the bytes that follow it."""
    size, position, long_field = file.seek(0, os.SEEK_END), _FIRST_CHUNK, None
    for _ in range(_MAX_CHUNKS):
        if position + _CHUNK.size > size:
            break
        name, length = _chunk_at(file, position)
        start = position + _CHUNK.size
        if name == b"ds64":  # RF64 states the sizes of the file and of the samples here, in 8 bytes each
            long_field = start + 8
        if name == b"data":
            repair = Patch(start - 4, b"\xff" * 4)
            if long_field is not None:
                file.seek(long_field)
                length = int.from_bytes(file.read(8), "little")
                repair = Patch(long_field, (size - start).to_bytes(8, "little"))
            if start + length <= size:
                return WavLength(repair=repair if _holds_samples(file, start + length + length % 2, size) else None)
            is_placeholder = any(abs(length - limit) <= _PLACEHOLDER_SLACK for limit in (2**31, 2**32))
            return WavLength(repair=repair) if is_placeholder else WavLength(truncated=True)
        position = start + length + length % 2
    return WavLength()


def _holds_samples(file: IO[bytes], position: int, size: int) -> bool:
    """Whether the bytes from `position` to the file's `size` are neither a chunk, tags nor padding."""
    if size - position < _TRAILING_BYTES:
        return False
    name, length = _chunk_at(file, position)
    is_chunk = re.fullmatch(rb"[\w ]{4}", name) and name != b"RIFF" and position + length <= size
    return not (is_chunk or name.startswith(b"ID3"))


def _chunk_at(file: IO[bytes], position: int) -> tuple[bytes, int]:
    """Return a chunk's name and stated length."""
    file.seek(position)
    name, length = _CHUNK.unpack(file.read(_CHUNK.size))
    return name, length


def read_wav_header(pipe: IO[bytes]) -> tuple[bytes, RawFormat | None]:
    """Read a piped RIFF file from its first chunk up to its samples.

    Returns the bytes that were read and, for 16-bit PCM, the format of what follows.
    """
    header, raw = b"", None
    for _ in range(_MAX_CHUNKS):
        header += (opening := pipe.read(_CHUNK.size))
        if len(opening) < _CHUNK.size:
            break
        name, length = _CHUNK.unpack(opening)
        if name == b"data":
            return header, raw
        if length > _MAX_PIPED_CHUNK_BYTES:
            break
        header += (content := pipe.read(length + length % 2))
        if name == b"fmt " and len(content) >= _WAV_FORMAT.size:
            tag, channels, rate, bits = _WAV_FORMAT.unpack_from(content)
            raw = RawFormat("s16le", rate, channels) if (tag, bits) == (_PCM_TAG, 16) else None
    return header, None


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
