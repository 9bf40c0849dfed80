"""`embed`: a vector for each recording, as files for NumPy or Kaldi."""

import os
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.corpus.clip import Clip
from ulimi.corpus.reading import CorpusSource
from ulimi.curation.analysis import Analysis, ModelSource, analyse, open_model
from ulimi.curation.recordings import input_files, list_recordings, part_columns
from ulimi.runtime.files import atomic_path, check_output, write_table
from ulimi.runtime.folders import written_together

_SUFFIXES = (".npz", ".npy", ".ark")


@dataclass(frozen=True)
class Embeddings:
    """The vectors that `embed` made, and the recordings that gave none."""

    clips: list[Clip]
    """The clips that have speech, in order. Each talker of a call is a clip, with its `channel`."""
    vectors: Floats
    """(clips, dimensions), float32. Each row has a length of one, so a dot product is a cosine."""
    no_speech: list[str]
    """The other clips that could be read."""
    errors: list[str]
    """A message for each clip that could not be read."""
    positions: list[int]
    """For each vector, the place of its recording or row in the input, from 0."""

    @property
    def paths(self) -> list[str]:
        """The path of each row of `vectors`."""
        return [str(clip.path) for clip in self.clips]


def _companions(output: Path) -> list[Path]:
    """Return the files that go beside `output`: the table of paths and, for Kaldi, the index."""
    table = output.with_suffix(".paths.tsv")
    return [table, output.with_suffix(".scp")] if output.suffix.lower() == ".ark" else [table]


def _kaldi_keys(clips: Sequence[Clip]) -> list[str]:
    """Return a key for each clip: its Kaldi or lhotse id, or its path and channel. No two are equal."""
    keys, taken = [], Counter[str]()
    for clip in clips:
        if clip.origin and clip.origin.listing.layout in ("kaldi", "lhotse"):
            name = clip.origin.cells[0]
        else:
            name = str(clip.path) if clip.channel is None else f"{clip.path}-{clip.channel}"
        key = stem = "_".join(name.split())
        while taken[key]:
            taken[stem] += 1
            key = f"{stem}-{taken[stem]}"
        taken[key] += 1
        keys.append(key)
    return keys


def _write_kaldi(archive: Path, folder: Path, keys: Sequence[str], vectors: Floats) -> None:
    """Write `archive` and its index into the scratch `folder`. The index names the place where it will lie."""
    final_path, lines = os.fsencode(archive.parent.resolve() / archive.name), []
    with atomic_path(folder / archive.name) as scratch, scratch.open("wb") as file:
        for key, vector in sorted(zip(map(os.fsencode, keys), vectors, strict=True), key=lambda entry: entry[0]):
            file.write(key + b" ")
            lines.append(b"%s %s:%d\n" % (key, final_path, file.tell()))
            file.write(b"\0BFV " + struct.pack("<bi", 4, len(vector)) + vector.astype("<f4").tobytes())
    with atomic_path(folder / archive.with_suffix(".scp").name) as scratch:
        scratch.write_bytes(b"".join(lines))


def _write(output: Path, folder: Path, embeddings: Embeddings, analyses: Sequence[Analysis]) -> None:
    """Write `output` and its companions into the scratch `folder`."""
    table, *index = _companions(output)
    keys: Sequence[object] = range(len(embeddings.clips))
    if index:
        _write_kaldi(output, folder, keys := _kaldi_keys(embeddings.clips), embeddings.vectors)
    else:
        with atomic_path(folder / output.name) as scratch, scratch.open("wb") as file:
            if output.suffix.lower() == ".npy":
                np.save(file, embeddings.vectors)
            else:
                channels = np.array([-1 if clip.channel is None else clip.channel for clip in embeddings.clips], int)
                np.savez(file, vectors=embeddings.vectors, paths=np.array(embeddings.paths, str), channels=channels)
    parts, remaining = part_columns(each.clip for each in analyses), iter(keys)
    rows: list[list[object]] = [["path", *parts, "key" if index else "row", "status", "speech_seconds", "message"]]
    for each in analyses:
        where = [str(each.clip.path), *(getattr(each.clip, name) for name in parts)]
        key, seconds = (next(remaining), round(each.speech.seconds, 2)) if each.speech else (None, 0)
        rows.append([*where, key, each.status, seconds, each.message])
    write_table(folder / table.name, rows)


def embed(
    audio: CorpusSource,
    output: str | os.PathLike[str] | None = None,
    *,
    model: ModelSource = None,
    effort: Effort | None = None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Embeddings:
    """Make a vector for each talker in some files, folders, lists or records.

    `output` is NAME.npz (`vectors`, `paths` and `channels`), NAME.npy, or NAME.ark, which gets a NAME.scp. Beside it,
    NAME.paths.tsv lists every recording. Only vectors of one model and one effort can be compared.
    """
    found = list_recordings(audio)
    if output is not None:
        inputs = input_files(found)
        check_output(Path(output), force=force, inputs=inputs, suffixes=_SUFFIXES)
        for companion in _companions(Path(output)):
            check_output(companion, force=force, inputs=inputs)
    loaded = open_model(model)
    analyses = analyse(loaded, found, effort, jobs, most_parts=None, scheduler=scheduler)
    vectors = [each.speech.vector for each in analyses if each.speech]
    embeddings = Embeddings(
        [each.clip for each in analyses if each.speech],
        np.stack(vectors) if vectors else np.zeros((0, 0), np.float32),
        [each.clip.description for each in analyses if not (each.speech or each.error)],
        [each.error for each in analyses if each.error],
        [each.position for each in analyses if each.speech],
    )
    if output is not None:
        with written_together(Path(output).parent) as folder:
            _write(Path(output), folder, embeddings, analyses)
    return embeddings
