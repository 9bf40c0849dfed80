"""Writing stretches of a recording as files."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ulimi.audio.decode import Audio
from ulimi.common.arrays import Floats
from ulimi.common.errors import UlimiError
from ulimi.runtime.files import atomic_path

_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".sph": "NIST"}


class Stretch(NamedTuple):
    """A part of a recording that is to be written as a file."""

    path: Path
    """The file to write, whose suffix gives the format."""
    channel: int | None
    """None keeps every channel."""
    start: float
    end: float
    """The start and the end are seconds in the recording."""


def write_stretches(audio: Audio, stretches: Iterable[Stretch]) -> None:
    """Write each stretch as a 16-bit file at the recording's own rate, in one pass over it."""
    waiting: dict[Stretch, list[Floats]] = {stretch: [] for stretch in stretches}
    if not waiting:
        return
    start, end = min(each.start for each in waiting), max(each.end for each in waiting)
    position = round(start * audio.rate)
    for block in itertools.chain(audio.blocks(start, end), [np.zeros((audio.channels, 0), np.float32)]):
        for stretch, parts in list(waiting.items()):
            first, last = (round(time * audio.rate) - position for time in (stretch.start, stretch.end))
            channels = slice(None) if stretch.channel is None else [stretch.channel]
            if first < block.shape[1] or not block.size:
                parts.append(block[channels, max(first, 0) : last])
            if last <= block.shape[1] or not block.size:
                _write(stretch.path, np.concatenate(waiting.pop(stretch), axis=1), audio.rate)
        position += block.shape[1]


def _write(path: Path, samples: Floats, rate: int) -> None:
    """Write `samples`, of shape (channels, samples), as 16-bit audio."""
    scale = 32768 / max(np.abs(samples).max(initial=0), 1)  # float files may go past full scale
    integers = np.clip(np.rint(samples * scale), -32768, 32767).astype(np.int16)
    with atomic_path(path, durable=False) as scratch:
        try:
            soundfile.write(os.fsencode(scratch), integers.T, rate, "PCM_16", format=_FORMATS[path.suffix])
        except soundfile.LibsndfileError as error:
            raise UlimiError(
                f"cannot write {path}: {error.error_string} Free space, or choose another format"
            ) from error
