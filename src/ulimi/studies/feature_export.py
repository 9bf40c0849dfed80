"""Features of whole recordings, as files for HTK, NumPy and Kaldi."""

import functools
import io
import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import open_audio
from ulimi.audio.folders import Unlisted, expand_folders
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError, UsageError
from ulimi.features.htk import Coding, read_config
from ulimi.runtime.executor import open_executor
from ulimi.runtime.files import atomic_path, check_output, check_writable, has_content, write_text

Format = Literal["htk", "npy", "kaldi"]
DEFAULT_FORMAT: Format = "htk"
MAX_SECONDS = 10 * 3600.0
_SUFFIXES = {"htk": ".htk", "npy": ".npy", "kaldi": ".ark"}
_KALDI_INDEX = "feats.scp"


@dataclass(frozen=True)
class Exported:
    """The files that `export_features` wrote, and a message for each recording that it could not."""

    files: list[Path]
    errors: list[str]


def _kaldi_key(stem: str) -> str:
    return "_".join(stem.split()).replace("/", "-")


def _stems(source: str | os.PathLike[str], errors: list[str]) -> dict[str, str]:
    """For each recording, the name of its output. Where a folder repeats a stem, its subfolders are kept."""
    found = list(expand_folders([source]))
    errors += [each.message for each in found if isinstance(each, Unlisted)]
    stems = {str(each): Path(str(each)).stem for each in found if not isinstance(each, Unlisted)}
    if len({stem.casefold() for stem in stems.values()}) == len(stems):
        return stems
    return {path: Path(path).relative_to(source).with_suffix("").as_posix() for path in stems}


def _serialise(frames: Floats, stem: str, coding: Coding, form: Format) -> bytes:
    if form == "htk":
        return coding.htk_file(frames)
    if form == "kaldi":
        shape = struct.pack("<bibi", 4, len(frames), 4, frames.shape[1])
        return os.fsencode(_kaldi_key(stem)) + b" \0BFM " + shape + frames.astype("<f4").tobytes()
    np.save(buffer := io.BytesIO(), frames)
    return buffer.getvalue()


def _code(coding: Coding, path: str) -> list[Floats] | str:
    """Each talker's frames, or what is wrong with the file."""
    try:
        source = np.fromfile(path, ">i2" if coding.big_endian else "<i2") if coding.raw_rate else path
        with open_audio(source, coding.raw_rate, max_seconds=MAX_SECONDS) as audio:
            channels = distinct_channels(audio)
            samples = np.concatenate([block[channels] for block in audio.blocks()], axis=1)
            coded = [coding.code(channel, audio.rate) for channel in samples]
            if not len(coded[0]):
                raise AudioError("it is shorter than one window. Give a longer recording")
    except AudioError as error:
        return f"{path}: {error}" if coding.raw_rate else str(error)
    except (OSError, UsageError) as error:
        return f"{path}: {getattr(error, 'strerror', error)}"
    return coded


def _refuse_existing(folder: Path, stems: Iterable[str], form: Format) -> None:
    """Fail before the long work if an earlier export's files are in the way."""
    names = [f"{stem}{side}{_SUFFIXES[form]}" for stem in stems for side in ("", "-0")]
    if form == "kaldi":
        names.append(_KALDI_INDEX)
    for name in names:
        check_output(folder / name, force=False)


def export_features(
    sources: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    *,
    kind: str | None = None,
    format: Format = DEFAULT_FORMAT,
    htk_config: str | os.PathLike[str] | None = None,
    force: bool = False,
    jobs: int | None = None,
) -> Exported:
    """Write STEM.htk, STEM.npy or STEM.ark for each recording; STEM-0 and STEM-1 for a call's two sides.

    `kind` is an HTK kind, SDC or SDC_N-d-P-k, and overrides that of `htk_config`, an HCopy configuration.
    Files that are in `folder` already are replaced only with `force`.
    """
    if format not in _SUFFIXES:
        raise UsageError(f"the format {format!r} is not known. Give one of {', '.join(_SUFFIXES)}")
    coding = read_config(Path(htk_config)) if htk_config else Coding()
    coding = coding.with_kind(kind) if kind else coding
    folder, exported = Path(folder), Exported([], [])
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    stems = {path: stem for source in listed for path, stem in _stems(source, exported.errors).items()}
    check_writable(folder / _KALDI_INDEX)
    if not force:
        _refuse_existing(folder, stems.values(), format)

    owners: dict[str, str] = {}  # the recording that each output name was given to
    kaldi_entries = []
    with open_executor(jobs) as executor:
        for path, coded in zip(stems, executor.map(functools.partial(_code, coding), stems), strict=True):
            if isinstance(coded, str):
                exported.errors.append(coded)
                continue
            for side, frames in enumerate(coded):
                stem = f"{stems[path]}-{side}" if len(coded) > 1 else stems[path]
                file = folder / f"{stem}{_SUFFIXES[format]}"
                if (owner := owners.setdefault(_kaldi_key(stem).casefold(), path)) != path:
                    exported.errors.append(f"{path}: its features would replace those of {owner}. Rename one of them")
                elif not force and has_content(file):
                    exported.errors.append(f"{path}: its features would replace {file}. Add --force to allow that")
                else:
                    with atomic_path(file, durable=False) as scratch:
                        scratch.write_bytes(_serialise(frames, stem, coding, format))
                    exported.files.append(file)
                    kaldi_entries.append((_kaldi_key(stem), file.resolve()))
    if format == "kaldi" and exported.files:
        lines = (f"{key} {file}:{len(os.fsencode(key)) + 1}\n" for key, file in sorted(kaldi_entries))
        write_text(folder / _KALDI_INDEX, "".join(lines))
    return exported
