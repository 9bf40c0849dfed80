"""The ways in which a caller can give a recording, and how each comes down to a path, a file object or an array."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ulimi.audio import parquet, remote, tar
from ulimi.common.errors import AudioError, cannot_read
from ulimi.runtime.files import is_address


class Upload(NamedTuple):
    """A file object with a name to go by. The name is never opened."""

    file: IO[bytes]
    name: str


@runtime_checkable
class Decoder(Protocol):
    """torchcodec's `AudioDecoder`, which is what an audio column gives from version 4 of `datasets` on."""

    def get_all_samples(self) -> Any: ...


Encoded = bytes | bytearray | memoryview
Source = str | os.PathLike[str] | IO[bytes] | Upload | Encoded | NDArray[Any] | Mapping[str, Any] | Decoder
"""A mapping is a cell of a Hugging Face audio column: `array` with `sampling_rate`, or `bytes`, or `path`."""


class Unwrapped(NamedTuple):
    audio: str | os.PathLike[str] | IO[bytes] | NDArray[Any]
    rate: int | None
    """The sample rate in Hz, which only an array needs."""
    suffix: str
    """The file name's suffix in lower case, which is all that says how to read audio with no header."""


def each_source(sources: Source | Iterable[Source]) -> Iterable[Source]:
    """Return `sources` as an iterable, where it may be one recording that could itself be iterated over."""
    if isinstance(sources, str | os.PathLike | Encoded | Mapping | Upload | io.IOBase | Decoder):
        return [cast(Source, sources)]
    if isinstance(sources, np.ndarray) and sources.ndim == 1 and sources.dtype.kind in "iuf":
        return [sources]
    return sources


def source_name(source: Source) -> str | None:
    """Return the path as it was given, or None for audio that has none."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = source.get("path") if isinstance(source, Mapping) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def shard_entry(path: Path) -> tuple[Path, int | str] | None:
    """Return the shard that a path lies in, with its row or its member's name, or None for a file of its own."""
    member = tar.shard_member(path)
    return (Path(member.shard), member.name) if member else parquet.shard_row(path)


def why_unreadable(error: OSError) -> str:
    """Return the cause and the remedy, for a recording that the system could not open or read."""
    # Windows denies permission to open a folder, so the kind of error does not tell.
    if isinstance(error.filename, str | os.PathLike) and os.path.isdir(error.filename):  # noqa: PTH112 - never raises
        return "it is a folder, and one recording is wanted. Give a file that is in it"
    return cannot_read(error)


def unwrap(source: Source, rate: int | None, folder: Path = Path()) -> Unwrapped:
    """Return the audio inside `source`. A cell that holds only a path is relative to `folder`."""
    suffix = Path(source_name(source) or "").suffix.lower()
    if isinstance(source, Upload):
        return Unwrapped(source.file, rate, suffix)
    if isinstance(source, Encoded):
        return Unwrapped(io.BytesIO(source), rate, suffix)
    if isinstance(source, Decoder):
        decoded = source.get_all_samples()
        return Unwrapped(np.asarray(decoded.data), decoded.sample_rate, suffix)
    if isinstance(source, Mapping):
        return _unwrap_cell(source, rate, suffix, folder)
    if isinstance(source, str | os.PathLike) and (place := parquet.shard_row(source)):
        return unwrap(parquet.read_cell(place) or {}, rate, place.shard.parent)
    if isinstance(source, str | os.PathLike) and (member := tar.shard_member(source)):
        return Unwrapped(io.BytesIO(tar.read_member(member)), rate, suffix)
    return Unwrapped(source, rate, remote.suffix_of(source) if is_address(source) else suffix)


def _unwrap_cell(cell: Mapping[str, Any], rate: int | None, suffix: str, folder: Path) -> Unwrapped:
    if cell.get("array") is not None:
        rate = cell.get("sampling_rate") or rate
        if not isinstance(rate, int | float | np.number):
            raise AudioError("its array has no sampling_rate. Give one, in Hz")
        try:
            return Unwrapped(np.asarray(cell["array"]), rate, suffix)
        except ValueError as error:
            raise AudioError("its array is not samples. Give (samples,) or (channels, samples)") from error
    if isinstance(cell.get("bytes"), Encoded):
        return Unwrapped(io.BytesIO(cell["bytes"]), rate, suffix)
    if "array" not in cell and (path := source_name(cell)):
        return Unwrapped(folder / path, rate, suffix)
    raise AudioError("it holds no audio. Give array with sampling_rate, or bytes, or path")
