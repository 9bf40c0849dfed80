"""Finding the audio files in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ulimi.audio import parquet, remote, tar
from ulimi.audio.ffmpeg.formats import SIGNATURE_BYTES, SUFFIXES, looks_like_audio
from ulimi.audio.sources import Source
from ulimi.common.errors import AudioError
from ulimi.runtime.files import is_address

_UNFINISHED_OR_SPARE = (".bak", ".crdownload", ".download", ".part", ".partial", ".tmp")


def is_audio_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file has the suffix of audio or video or, failing that, the opening bytes."""
    suffix = Path(path).suffix.lower()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it raises for no path
        # A named pipe would wait for ever, while a broken link gets an error of its own.
        return suffix in SUFFIXES and not os.path.exists(path)  # noqa: PTH110
    if suffix in SUFFIXES or suffix in _UNFINISHED_OR_SPARE:
        return suffix in SUFFIXES
    try:
        with Path(path).open("rb") as file:
            return looks_like_audio(file.read(SIGNATURE_BYTES))
    except OSError:
        return False


def audio_files(folder: str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield every audio file under `folder`, in order of name. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.path) for entry in listing)
    except OSError as error:
        raise AudioError(f"{folder}: cannot list it ({error.strerror}). Check its permissions") from error
    for name, path in entries:
        if name.startswith(".") or name == "__MACOSX":
            continue
        if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it raises for no path
            yield from audio_files(path, _above | {real})
        elif is_audio_file(path):
            yield path


class Unlisted(NamedTuple):
    """A folder or a shard that gave no recordings, or a recording that could not be read."""

    path: str | None
    message: str


def holds_many(path: str) -> bool:
    """Whether a name may stand for any number of recordings, as that of a folder or a shard does."""
    if is_address(path):
        return tar.is_shard(path) or remote.may_be_folder(path)
    return os.path.isdir(path) or parquet.is_shard(path) or tar.is_shard(path)  # noqa: PTH112


def expand_folders(sources: Iterable[Source]) -> Iterator[Source | Unlisted]:
    """Yield `sources`, with each folder replaced by its audio files or by an error."""
    for source in sources:
        if not (isinstance(source, str | os.PathLike) and os.path.isdir(source)):  # noqa: PTH112
            yield source
            continue
        try:
            empty = True
            for path in audio_files(os.fspath(source)):
                empty = False
                yield path
            if empty:
                raise AudioError(f"{source}: the folder holds no audio files. Check the path")
        except AudioError as error:
            yield Unlisted(os.fspath(source), str(error))


def expand_shards(sources: Iterable[Source | Unlisted]) -> Iterator[Source | Unlisted]:
    """Yield `sources`, with each shard, and each address of a folder, replaced by its recordings or by an error."""
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            yield source
            continue
        try:
            held = _held_in(source)
            yield from [source] if held is None else held
        except AudioError as error:
            yield Unlisted(os.fspath(source), str(error))


def _held_in(path: str | os.PathLike[str]) -> list[str] | None:
    if tar.is_shard(path):
        return tar.audio_names(path)
    if not is_address(path):
        return parquet.row_names(path) if parquet.is_shard(path) else None
    try:
        found = remote.audio_addresses(path) if remote.may_be_folder(path) else None
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    if found == []:
        raise AudioError(f"{path}: the folder holds no audio files. Check the address")
    return found
