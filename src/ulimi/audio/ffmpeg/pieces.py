"""Telling a later piece of a recording from a file that is not audio.

A browser's `MediaRecorder`, like a streaming server, hands over a recording in pieces. Only the first has the header
that names the codec, so the others cannot be decoded alone.
"""

import re

from ulimi.audio.ffmpeg.formats import has_header
from ulimi.audio.ffmpeg.ogg import FIRST_PAGE, OGG_PAGE
from ulimi.common.errors import AudioError

PIECE_BYTES = 1 << 16
"""How much of a file's opening `check_whole` needs. The largest Ogg page is nearly this long."""
_CLUSTER = b"\x1f\x43\xb6\x75"
_BLOCK = re.compile(rb"\xa3([\x80-\xff]|[\x40-\x7f].)(?=[\x81-\x84])", re.DOTALL)  # its id, its size, a track
_CHAINED_BLOCKS = 4  # random bytes pass for one block in 100,000 places, but never for this many in a row
_MP4_FRAGMENT = re.compile(rb"moof\0\0\0\x10mfhd")


def check_whole(opening: bytes) -> None:
    """Raise an error if a file that could not be decoded, and opens with these bytes, is a later piece."""
    if container := _container_of_piece(opening):
        raise AudioError(
            f"it is a later piece of a recording in {container}, such as a browser's MediaRecorder makes, without "
            f"the header that is in the first piece. Join the pieces in order, from the first, and give the whole"
        )


def _container_of_piece(opening: bytes) -> str | None:
    if opening.startswith(OGG_PAGE):
        return "Ogg" if len(opening) >= len(FIRST_PAGE) and not opening.startswith(FIRST_PAGE) else None
    if has_header(opening):
        return None
    if _MP4_FRAGMENT.search(opening):
        return "MP4"
    # Chrome cuts its pieces in the middle of a cluster, and even of a block.
    if _CLUSTER in opening or any(_blocks_follow(opening, block.start()) for block in _BLOCK.finditer(opening)):
        return "WebM"
    return "Ogg" if OGG_PAGE + b"\0" in opening and FIRST_PAGE not in opening else None


def _blocks_follow(data: bytes, position: int) -> bool:
    """Whether several of Matroska's simple blocks lie end to end from `position`."""
    for _ in range(_CHAINED_BLOCKS):
        if not (block := _BLOCK.match(data, position)):
            return False
        size_bits = 7 * len(block[1])  # the leading bits say how many bytes the size takes
        position = block.end() + int.from_bytes(block[1]) % 2**size_bits
    return True
