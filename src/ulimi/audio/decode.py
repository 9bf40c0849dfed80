"""Opening a recording, however it was given, and reading it in blocks."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ulimi.audio import remote
from ulimi.audio.excerpts import Excerpts, SeekError
from ulimi.audio.ffmpeg.containers import check_track, choose_tracks
from ulimi.audio.ffmpeg.demux import MediaFile
from ulimi.audio.readers import ArrayReader, FileReader, Reader
from ulimi.audio.samples import as_float, check_channels, check_rate
from ulimi.audio.sources import Source, source_name, unwrap, why_unreadable
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError, TooLongError, UsageError
from ulimi.runtime.files import is_address

MAX_SECONDS = 100 * 3600.0
_LENGTH_SLACK_SECONDS = 1.0  # a stated length may count the encoder's padding


class Audio:
    """One track of an open recording. `blocks` can be read more than once."""

    def __init__(self, reader: Reader, max_seconds: float) -> None:
        check_rate(reader.rate)
        check_channels(reader.layout.channels)
        self._reader, self._max_seconds = reader, max_seconds
        self.rate, self.codec = reader.rate, reader.codec
        self.layout, self.channels = reader.layout, reader.layout.channels
        self.track_count = reader.track_count
        self.track = reader.track if reader.track_count > 1 else None
        """The number of the track, from 0, or None where the file has only one."""
        self.seconds_read = 0.0
        """How much audio the latest call of `blocks` has given."""
        self.remarks: list[str] = []
        """Sentences for the user on what was left out of the recording. Choosing its channels fills them in."""

    @property
    def cut_short(self) -> bool:
        """Whether the file ended before its header said it would; known once it has been read, or sampled."""
        return self._reader.truncated

    def blocks(self, start: float = 0.0, end: float | None = None) -> Iterator[Floats]:
        """Yield float32 blocks of shape (channels, samples), from `start` to `end` in seconds."""
        limit = start + self._max_seconds
        if (end is None or end > limit) and self._reader.is_longer_than(limit + _LENGTH_SLACK_SECONDS):
            raise self._too_long()
        first, last = round(start * self.rate), None if end is None else round(end * self.rate)
        self.seconds_read = 0.0
        with closing(self._reader.read(first)) as placed_blocks:
            for position, block in placed_blocks:
                wanted = block[:, max(first - position, 0) : None if last is None else max(last - position, 0)]
                position += block.shape[1]
                if position - first > self._max_seconds * self.rate:
                    raise self._too_long()
                if wanted.size:
                    self.seconds_read += wanted.shape[1] / self.rate
                    yield as_float(wanted)
                if last is not None and position >= last:
                    break
        if not self.seconds_read:
            raise AudioError(f"it ends before {start:g} s. Check the times" if start else "it holds no samples")

    def is_short(self, seconds: float) -> bool:
        """Return whether the track says, without decoding, that it lasts at most `seconds`."""
        return self._reader.is_short(seconds)

    @contextmanager
    def excerpts(self, longer_than: float) -> Iterator[Excerpts]:
        """Open the track for seeking. `SeekError`, here or later, means that it is not that long, or needs `blocks`."""
        if self._reader.is_longer_than(self._max_seconds + _LENGTH_SLACK_SECONDS):
            raise self._too_long()
        if self.is_short(longer_than):
            raise SeekError
        with closing(self._reader.excerpts()) as excerpts:
            if not longer_than < excerpts.seconds <= self._max_seconds:
                raise SeekError
            yield excerpts
            self._reader.truncated = excerpts.truncated

    def _too_long(self) -> TooLongError:
        return TooLongError(f"it is longer than the limit of {self._max_seconds:g} s. Cut it into parts")


@contextmanager
def open_tracks(
    source: Source,
    rate: int | None = None,
    track: int | str = "default",
    *,
    max_seconds: float = MAX_SECONDS,
    fill_gaps: bool = True,
) -> Iterator[list[Audio]]:
    """Open any `Source`. An array needs its `rate`. Errors inside the block name the file.

    `track` is "default", "all" or a number from 0. Gaps between timestamps are read as silence, so that times are
    a player's. A caller that needs no times saves that work with `fill_gaps=False`, which shortens each gap.
    """
    check_track(track)
    name = source_name(source)
    try:
        with ExitStack() as stack:
            readers: list[Reader]
            audio, rate, suffix = unwrap(source, rate)
            if isinstance(audio, np.ndarray):
                if rate is None:
                    raise UsageError("an array of samples needs its sample rate. Pass rate=8000, for example")
                readers = [ArrayReader(audio, rate) for _ in choose_tracks(track, 1)]
            else:
                media = MediaFile(_seekable(audio, stack), suffix)

                def open_reader(number: int | str) -> Reader:
                    return stack.enter_context(closing(FileReader(media, number, fill_gaps=fill_gaps)))

                try:
                    readers = [open_reader(0 if track == "all" else track)]
                except AudioError:
                    media.check_whole()
                    raise
                if track == "all":
                    readers += map(open_reader, range(1, readers[0].track_count))
            yield [Audio(reader, max_seconds) for reader in readers]
    except AudioError as error:
        raise type(error)(f"{name}: {error}" if name else str(error)) from error


@contextmanager
def open_audio(source: Source, rate: int | None = None, *, max_seconds: float = MAX_SECONDS) -> Iterator[Audio]:
    """Open the default track of a recording, as `open_tracks` does."""
    with open_tracks(source, rate, max_seconds=max_seconds) as [audio]:
        yield audio


def _seekable(source: str | os.PathLike[str] | IO[bytes], stack: ExitStack) -> IO[bytes]:
    if not isinstance(source, str | os.PathLike):
        _check_file_object(source)
    try:
        if is_address(source):  # a decoder seeks back and forth, which would take a request each time
            with remote.file_system(source) as (system, path), system.open(path, "rb") as stored:
                copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(stored, copy)
            source = copy
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        if not source.seekable():  # MP4 keeps its index at the end, and stereo is read twice
            pipe, source = source, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, source)
        source.seek(0)
        if not source.read(1):
            raise AudioError("the file is empty. Record or copy it again")
    except OSError as error:
        raise AudioError(why_unreadable(error)) from error
    return source


def _check_file_object(file: IO[Any]) -> None:
    if not hasattr(file, "read"):
        raise UsageError(
            f"audio is a path, bytes, a binary file object, a NumPy array or a cell of a dataset's audio column, "
            f"not {type(file).__name__}"
        )
    name = source_name(file) or "the file object"
    try:
        nothing = file.read(0)
    except (OSError, ValueError) as error:
        raise UsageError(f"{name} is not open for reading. Open it with mode 'rb', or give its path") from error
    if isinstance(nothing, str):
        raise UsageError(f"{name} is open as text. Open it with mode 'rb', or give its path")


def read_audio(source: Source, rate: int | None = None) -> tuple[Floats, int]:
    """Return a whole recording as (channels, samples), and its rate."""
    with open_audio(source, rate) as audio:
        return np.concatenate(list(audio.blocks()), axis=1), audio.rate
