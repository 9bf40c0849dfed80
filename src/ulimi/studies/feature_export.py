"""Features of whole recordings, as files for HTK, NumPy and Kaldi."""

import functools
import io
import os
import struct
from collections.abc import Iterable, Mapping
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
from ulimi.runtime.files import check_output, check_writable, has_content, protect_inputs
from ulimi.runtime.folders import written_together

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
    """Return the name of each recording's output. Where a folder repeats a stem, its subfolders are kept."""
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
    """Return each talker's frames, or what is wrong with the file."""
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


def _check_outputs(folder: Path, stems: Mapping[str, str], form: Format, *, force: bool) -> None:
    """Fail before the long work if a recording or, unless forced, an earlier export's file is in the way."""
    files = [folder / f"{stem}{side}{_SUFFIXES[form]}" for stem in stems.values() for side in ("", "-0")]
    if form == "kaldi":
        files.append(folder / _KALDI_INDEX)
    check_writable(folder / _KALDI_INDEX)
    protect_inputs(files, stems)
    for file in files:
        check_output(file, force=force)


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
    _check_outputs(folder, stems, format, force=force)

    owners: dict[str, str] = {}  # the recording that each output name was given to
    kaldi_entries = []
    with open_executor(jobs) as executor, written_together(folder) as scratch:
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
                    staged = scratch / file.relative_to(folder)
                    staged.parent.mkdir(parents=True, exist_ok=True)
                    staged.write_bytes(_serialise(frames, stem, coding, format))
                    exported.files.append(file)
                    kaldi_entries.append(
                        (os.fsencode(_kaldi_key(stem)), os.fsencode(file.parent.resolve() / file.name))
                    )
        if format == "kaldi" and exported.files:
            lines = (b"%s %s:%d\n" % (key, file, len(key) + 1) for key, file in sorted(kaldi_entries))
            (scratch / _KALDI_INDEX).write_bytes(b"".join(lines))
        protect_inputs(exported.files, stems)  # how many sides each recording has is known only now
    return exported
