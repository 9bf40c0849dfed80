"""A file as FFmpeg sees it: its links, its tracks, and their decoded frames."""

import functools
import io
import itertools
import os
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import av
from av.container import InputContainer

from ulimi.audio.ffmpeg.containers import (
    LONG_PROBE,
    SMALL_PACKETS,
    UNLISTED_TRACKS,
    PacketDecoder,
    demuxer_name,
    open_container,
)
from ulimi.audio.ffmpeg.formats import HEADER_BYTES, HEADERLESS
from ulimi.audio.ffmpeg.headers import WAV_OPENINGS, Patch, wav_length
from ulimi.audio.ffmpeg.ogg import OGG_PAGE, number_links
from ulimi.audio.ffmpeg.pieces import PIECE_BYTES, check_whole
from ulimi.audio.ffmpeg.timestamps import MIN_GAP_SECONDS, TrackClock, frame_seconds
from ulimi.common.errors import AudioError

DECODING_ERRORS = (av.FFmpegError, OSError, OverflowError)
_SCAN_BYTES = 1 << 20
_SMALL_WAV_BYTES = 1 << 19
_CACHED_FILES = 256
_LIST_SUFFIXES = (".csv", ".tsv", ".scp", ".json", ".jsonl")
_SEEK_LEAD_SECONDS = 0.5  # lossy decoders need a run-up
_EXCERPT_LEAD_SECONDS = 0.2  # enough where the samples need not be exactly those of a whole reading
_ANCHOR_FRAMES = 9  # how many frames' timestamps fix the position after a seek


@dataclass
class FileIndex:
    """What it takes a pass over the file to learn. It is kept, since a corpus opens a file once for each segment."""

    link_ends: list[int] = field(default_factory=list)
    """For Ogg, the byte at which each link ends."""
    link_starts: dict[int, dict[int, int]] = field(default_factory=dict)
    """For each track, the first sample of each link that has been reached."""
    seekable: dict[int, bool] = field(default_factory=dict)
    """For each track of a broadcast, whether its timestamps run from start to end without a restart."""


@functools.lru_cache(_CACHED_FILES)
def _shared_index(*_identity: int) -> FileIndex:
    return FileIndex()


def _index_of(file: IO[bytes]) -> FileIndex:
    """Return one index for every opening of an unchanged file on disk, and a fresh one for any other file object."""
    if not (isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO)):
        return FileIndex()
    status = os.fstat(file.fileno())
    return _shared_index(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class ByteRange:
    """Part of a file, with a position of its own, so that several containers can be open on one file."""

    def __init__(self, file: IO[bytes], start: int, end: int, patch: Patch | None = None) -> None:
        self._patch = patch
        self._file, self._start, self._size, self._position = file, start, end - start, 0

    def read(self, size: int) -> bytes:
        if not 0 <= self._position < self._size:
            return b""
        self._file.seek(self._start + self._position)
        data = self._file.read(min(size, self._size - self._position))
        if self._patch:
            data = self._patch.apply(data, self._start + self._position)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def tell(self) -> int:
        return self._position


class MediaFile:
    """A seekable file. It is one link, unless it is chained Ogg."""

    def __init__(self, file: IO[bytes], suffix: str) -> None:
        self.file, self._suffix, self.index = file, suffix, _index_of(file)
        file.seek(0)
        self.opening = file.read(HEADER_BYTES)
        self.wav = wav_length(file) if self.opening.startswith(WAV_OPENINGS) else None
        self._repair = self.wav.repair if self.wav else None
        self._options = {"ignore_length": "1"} if self._repair else {}
        size = file.seek(0, os.SEEK_END)
        if self.wav and size < _SMALL_WAV_BYTES:
            self._options |= SMALL_PACKETS
        is_ogg = self.opening.startswith(OGG_PAGE)
        if is_ogg and not self.index.link_ends:
            self.index.link_ends = self._find_link_ends()
        self._bounds = [0, *self.index.link_ends] if is_ogg else [0, size]
        self.links = len(self._bounds) - 1

    def _find_link_ends(self) -> list[int]:
        self.file.seek(0)
        ends, position = {}, 0
        for link, piece in number_links(iter(lambda: self.file.read(_SCAN_BYTES), b"")):
            position += len(piece)
            ends[link] = position
        return list(ends.values())

    def check_whole(self) -> None:
        """Raise an error if the file is a later piece of a recording. Call it once the file has failed to decode."""
        self.file.seek(0)
        check_whole(self.file.read(PIECE_BYTES))

    def open(self, link: int = 0) -> InputContainer:
        try:
            part = ByteRange(self.file, self._bounds[link], self._bounds[link + 1], self._repair)
            container = open_container(part, self.opening, HEADERLESS.get(self._suffix), self._options)
        except (av.FFmpegError, OSError) as error:
            if self._suffix in _LIST_SUFFIXES:
                raise AudioError("it is a list, not audio. Give the recordings themselves, or their folder") from error
            raise AudioError("it is not audio, or is cut short. Check that it plays, or convert it to WAV") from error
        if container.streams.audio or demuxer_name(container) not in UNLISTED_TRACKS or "probesize" in self._options:
            return container
        container.close()
        self._options |= LONG_PROBE
        return self.open(link)


class TrackFrames:
    """The decoded frames of one track of an open container, and their clock. It closes the container."""

    def __init__(self, container: InputContainer, track: int, opening: bytes) -> None:
        self.container = container
        self.stream = container.streams.audio[min(track, len(container.streams.audio) - 1)]  # a link may have fewer
        self._decoder = PacketDecoder(self.stream, opening)
        self.codec = self._decoder.codec
        self.clock = TrackClock(container, self.stream)
        self.last_packet_cut, self._packet_bytes = False, 0
        self._packets = container.demux(self.stream)
        self._rest = self._decode(self._packets)
        self._ahead = list(itertools.islice(self._rest, 1))
        self.first = self._ahead[0] if self._ahead else None
        self._seek_is_off = demuxer_name(container) in ("wav", "w64") and not self._has_true_byte_rate()

    def _has_true_byte_rate(self) -> bool:
        """FFmpeg seeks in a WAV by the header's byte rate, which is only approximate if the samples are compressed."""
        if self.first is None or not self.codec.startswith("pcm_"):
            return False
        bit_rate = self.stream.codec_context.bit_rate or 0
        return 8 * self._packet_bytes * self.first.sample_rate == self.first.samples * bit_rate

    def __iter__(self) -> Iterator[av.AudioFrame]:
        return itertools.chain(self._ahead, self._rest)

    def close(self) -> None:
        self.container.close()

    def _decode(self, packets: Iterable["av.Packet[Any]"]) -> Iterator[av.AudioFrame]:
        for packet in packets:
            if packet.size:
                self.last_packet_cut, self._packet_bytes = packet.is_corrupt, packet.size
            yield from self._decoder.decode(packet)
        self._decoder.check_damage()

    def seek(self, seconds: float) -> bool:
        """Move to a little before `seconds`, before any frame is taken. After a failure the object is of no use."""
        if self.first is None or seconds - _SEEK_LEAD_SECONDS <= self.clock.start_of(self.first):
            return True
        origin, tick = self.clock.origin, self.stream.time_base
        if not tick:
            return False
        target = int((origin + seconds - _SEEK_LEAD_SECONDS) / tick)
        if self._seek_is_off:  # large packets are quick to skip
            if target < self.first.samples:
                return True
            packets = itertools.dropwhile(lambda each: (each.pts or 0) + (each.duration or 0) < target, self._packets)
            self._rest = self._decode(packets)
        else:
            try:
                self.container.seek(target, stream=self.stream)
            except (av.FFmpegError, OverflowError):
                return False
            self._rest = self._decode(self.container.demux(self.stream))
        self._ahead = list(itertools.islice(self._rest, _ANCHOR_FRAMES))
        timestamp = self._anchor()
        if timestamp is None or timestamp - origin > seconds:
            return False
        self.clock.seconds = timestamp - origin
        return True

    def jump(self, seconds: float) -> None:
        """Go to about `seconds` after the first frame, or to before it. This can be done any number of times."""
        self.container.seek(self._ticks(0 if self._seek_is_off else max(seconds, 0)), stream=self.stream)

    def _ticks(self, seconds: float) -> int:
        """Return the timestamp that lies `seconds` after the first frame's."""
        if self.first is None or self.first.pts is None or not self.stream.time_base:
            raise AudioError("it has no timestamps")
        return self.first.pts + round(seconds / self.stream.time_base)

    def between(self, start: float, end: float) -> tuple[list[av.AudioFrame], float]:
        """Jump, and decode frames that cover those times. Also returns by how many seconds they start early."""
        self.jump(start - _EXCERPT_LEAD_SECONDS)
        lead, first, last = map(self._ticks, (start - _EXCERPT_LEAD_SECONDS, start, end))
        frames, early, decoded = list[av.AudioFrame](), 0.0, 0.0
        for packet in self.container.demux(self.stream):
            pts = first if packet.pts is None else packet.pts
            if pts >= last or decoded >= early + end - start:
                break
            if pts + (packet.duration or 0) >= lead:  # a seek may land far too early
                early = early if frames else max(first - pts, 0) * self.clock.tick
                frames += (fresh := self._decoder.decode(packet))
                decoded += sum(map(frame_seconds, fresh))
        self._decoder.check_damage()
        return frames, early

    def skip_to_end(self) -> float | None:
        """Pass over the packets that are left, and return the time at which they end.

        None if there are none, or if their timestamps step back, as where two files were joined.
        """
        origin, latest = self._ticks(0), None
        for packet in self.container.demux(self.stream):
            if packet.size and packet.pts is not None:
                seconds = (packet.pts + (packet.duration or 0) - origin) * self.clock.tick
                if latest is not None and self.clock.is_restart(seconds - latest):
                    return None
                self.clock.seconds = latest = seconds
                self.last_packet_cut = packet.is_corrupt
        return latest

    def _anchor(self) -> float | None:
        """Return the next frame's timestamp, by a vote of several: Vorbis stamps a frame late when its size changes."""
        votes, elapsed = [], 0.0
        for frame in self._ahead:
            if (timestamp := self.clock.timestamp(frame)) is not None:
                votes.append(timestamp - elapsed)
            elapsed += frame_seconds(frame)
        before_any_gap = [vote for vote in votes if abs(vote - votes[0]) <= MIN_GAP_SECONDS]
        return statistics.median_low(before_any_gap) if votes else None
