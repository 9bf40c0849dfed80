"""Finding the audio files in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ulimi.audio.decode import SUFFIXES, Source
from ulimi.common.errors import AudioError


def audio_files(folder: str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Every audio file under `folder`, in order of name. Links are followed, but not in circles."""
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
        # A named pipe would wait for ever, while a broken link gets an error of its own.
        elif Path(name).suffix.lower() in SUFFIXES and (os.path.isfile(path) or not os.path.exists(path)):  # noqa: PTH110, PTH113
            yield path


class Unlisted(NamedTuple):
    """A folder that gave no files."""

    path: str
    message: str


def expand_folders(sources: Iterable[Source]) -> Iterator[Source | Unlisted]:
    """`sources`, with each folder replaced by its audio files or by an error."""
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
