"""Chained Ogg: whole streams, called links, one after another, as internet radio and `cat` make them.

FFmpeg stops where a link changes codec, rate or channels, so each link is given to it as a file of its own.
"""

from collections.abc import Iterable, Iterator

OGG_PAGE = b"OggS"
FIRST_PAGE = OGG_PAGE + b"\0\x02" + bytes(8)  # version 0, the beginning-of-stream flag, and granule position 0


def number_links(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the same bytes in pieces, each with the number of its link, from 0.

    A link opens with one first page for each of its tracks, so a first page starts a new link only after other pages.
    """
    link, past_first_pages = 0, False
    for chunk in _keep_markers_whole(chunks):
        for index, piece in enumerate(chunk.split(FIRST_PAGE)):
            if index:
                link += past_first_pages
                past_first_pages = False
                yield link, FIRST_PAGE
            past_first_pages = past_first_pages or OGG_PAGE in piece
            if piece:
                yield link, piece


def _keep_markers_whole(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Move the end of a chunk to the next one where it may be the start of a first page."""
    held = b""
    for chunk in chunks:
        data = held + chunk
        partial = max(size for size in range(len(FIRST_PAGE)) if data.endswith(FIRST_PAGE[:size]))
        cut = len(data) - partial
        held = data[cut:]
        yield data[:cut]
    yield held
