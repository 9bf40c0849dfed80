"""Audio that is still arriving on a pipe. It is decoded as a file is, but in one pass and in small blocks."""

import io
import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from ulimi.audio.ffmpeg.blocks import BlockBuilder
from ulimi.audio.ffmpeg.containers import PacketDecoder, check_track, choose_tracks, default_track, open_container
from ulimi.audio.ffmpeg.demux import ByteRange
from ulimi.audio.ffmpeg.formats import HEADER_BYTES, HEADERLESS, MATROSKA, RawFormat, has_header
from ulimi.audio.ffmpeg.headers import read_wav_header
from ulimi.audio.ffmpeg.ogg import OGG_PAGE, number_links
from ulimi.audio.ffmpeg.pieces import PIECE_BYTES, check_whole
from ulimi.audio.ffmpeg.timestamps import TrackClock
from ulimi.audio.resample import PHONE_RATE
from ulimi.audio.samples import as_float, check_channels, check_rate
from ulimi.audio.surround import Layout
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError

_READ_BYTES = 32768
_BLOCK_SECONDS = 0.02
_PIPE_OPTIONS = {"max_size": "1024", "ignore_length": "1"}  # small WAV packets, and no end but the pipe's
_SHORT_PROBE = {"analyzeduration": "1"}  # microseconds; the default holds back up to 5 s of audio


class LiveBlock(NamedTuple):
    track: int
    samples: Floats
    """The samples have the shape (channels, samples)."""
    rate: int
    layout: Layout
    """The layout, like the rate, is the same throughout a track."""


class _ChunkFile:
    """A file whose `read` hands over what has arrived, where a buffered one would wait for more."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def read(self, size: int) -> bytes:
        data = self._rest or next(filter(None, self._chunks), b"")
        self._rest = data[size:]
        return data[:size]


def raw_format(suffix: str, rate: int | None, encoding: str | None) -> RawFormat | None:
    """Return how to read a stream if it has no header. What the user gives overrules what the suffix implies."""
    if not (rate or encoding):
        return HEADERLESS.get(suffix)
    implied = HEADERLESS.get(suffix, RawFormat("s16le", PHONE_RATE))
    return RawFormat(encoding or implied.demuxer, rate or implied.rate)


class PipeDecoder:
    """Iterate over it, once, for the blocks of the chosen tracks as they arrive."""

    def __init__(self, pipe: io.BufferedReader, raw: RawFormat | None = None, track: int | str = "default") -> None:
        check_track(track)
        self._pipe, self._track = pipe, track
        self._opening = pipe.read(HEADER_BYTES)
        self._raw = None if has_header(self._opening) else raw
        if self._opening.startswith(b"RIFF") and not pipe.seekable():
            # FFmpeg holds back the first 64 KiB of a 16-bit WAV, which is 4 s of a call, so read it as raw samples.
            header, self._raw = read_wav_header(pipe)
            self._opening = b"" if self._raw else self._opening + header
        if self._raw:
            check_rate(self._raw.rate)
            check_channels(self._raw.channels)
        self._first_bytes = self._opening  # kept to explain a failure
        self._builders: dict[int, BlockBuilder] = {}
        self.tracks: list[int] = []
        """The numbers of the chosen tracks. Like `track_count`, they are known from the first block on."""
        self.track_count = 1

    def __iter__(self) -> Iterator[LiveBlock]:
        try:
            for link in self._links():
                with self._open(link) as container:
                    for track, samples in self._decode(container):
                        builder = self._builders[track]
                        yield LiveBlock(track, as_float(samples), builder.rate, builder.layout)
        except av.FFmpegError as error:
            if not self._builders and not self._raw:
                check_whole(self._first_bytes)
                raise self._unreadable() from error
            # Otherwise the sender broke off in the middle of something, which ends the stream like any hang-up.
        except AudioError:
            if not self._builders:
                check_whole(self._first_bytes)
            raise

    def _read(self) -> bytes:
        chunk = self._pipe.read1(_READ_BYTES)
        if len(self._first_bytes) < PIECE_BYTES:
            self._first_bytes += chunk
        return chunk

    def _unreadable(self) -> AudioError:
        if has_header(self._opening):
            return AudioError("it is damaged, or has its index at the end, as MP4 often does. Leave out --live")
        return AudioError("the stream is not audio with a header. For raw samples, give --rate and --encoding")

    def _links(self) -> Iterator[Any]:
        """Yield the file objects to decode one after another."""
        if self._pipe.seekable() and has_header(self._opening) and not self._opening.startswith(OGG_PAGE):
            yield ByteRange(self._pipe, 0, self._pipe.seek(0, io.SEEK_END))  # a format may keep its index at the end
            return
        chunks = itertools.chain([self._opening], iter(self._read, b""))
        if self._opening.startswith(OGG_PAGE):
            for _, pieces in itertools.groupby(number_links(chunks), itemgetter(0)):
                yield _ChunkFile(piece for _, piece in pieces)
        else:
            yield _ChunkFile(chunks)

    def _open(self, link: Any) -> InputContainer:
        # Matroska's probe ends by itself, and cutting it short would lose the time at which the video starts.
        options = _PIPE_OPTIONS if self._opening.startswith(MATROSKA) else _PIPE_OPTIONS | _SHORT_PROBE
        container = open_container(link, self._opening, self._raw, options)
        if not self.tracks:
            self.track_count = len(container.streams.audio)
            self.tracks = choose_tracks(self._track, self.track_count, default_track(container.streams.audio))
        return container

    def _decode(self, container: InputContainer) -> Iterator[tuple[int, Floats]]:
        streams = {track: stream for track, stream in enumerate(container.streams.audio) if track in self.tracks}
        states = {
            stream.index: (track, PacketDecoder(stream, self._opening), TrackClock(container, stream))
            for track, stream in streams.items()
        }
        for packet in container.demux(list(streams.values())) if streams else ():
            assert packet.stream  # a packet lacks one only before it is muxed
            track, decoder, clock = states[packet.stream.index]
            for frame in decoder.decode(packet):
                if track not in self._builders:
                    layout, size = Layout.of(frame.layout, decoder.codec), round(_BLOCK_SECONDS * frame.sample_rate)
                    self._builders[track] = BlockBuilder(frame.sample_rate, layout, decoder.codec, size)
                if gap := clock.advance(frame):
                    yield from ((track, block) for block in self._builders[track].add_silence(gap))
                yield from ((track, block) for block in self._builders[track].add(frame))
        for track, builder in self._builders.items():
            yield from ((track, block) for block in builder.flush())
        for _, decoder, _ in states.values():
            decoder.check_damage()
