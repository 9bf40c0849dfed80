"""The input of `group` and `embed`: recordings with no labels, wherever they lie."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulimi.audio.folders import audio_files
from ulimi.audio.sources import Decoder, Encoded
from ulimi.common.errors import AudioError, CorpusError
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.layouts.records import is_frame
from ulimi.corpus.reading import ROW_FILE_SUFFIXES, CorpusSource, paths_or_corpus, read_every_row
from ulimi.curation.analysis import Analysis

_PART_COLUMNS = ("channel", "start", "end", "speaker", "track")


def _clips_at(path: Path) -> Sequence[Clip | Analysis]:
    """Read a file, a list or a folder. A malformed list stops the whole job, but a bad folder is one failed row."""
    if not os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it raises for no path
        is_list = path.suffix.lower() in ROW_FILE_SUFFIXES
        return read_every_row(path, labels_from_folders=False).clips if is_list else [Clip(path, "")]
    try:
        files = [Clip(Path(name), "") for name in audio_files(str(path))]
        return files or read_every_row(path, labels_from_folders=False).clips
    except (AudioError, CorpusError) as error:
        return [Analysis(Clip(path, ""), error=str(error))]


def _as_record(item: Any) -> Any:
    return {"audio": item} if isinstance(item, Encoded | Decoder) else item


def list_recordings(audio: CorpusSource) -> list[Clip | Analysis]:
    """Return an unlabelled clip for each recording or row, in order. A bad folder gives a failed analysis."""
    if isinstance(audio, Iterable) and not (isinstance(audio, str | Mapping | Encoded) or is_frame(audio)):
        audio = map(_as_record, audio)
    given = paths_or_corpus(audio, every_row=True)
    found = given.clips if isinstance(given, Corpus) else [each for path in given for each in _clips_at(path)]
    if not found:
        raise CorpusError("there are no recordings. Give files, folders or a list")
    return [replace(each, language="") if isinstance(each, Clip) else each for each in found]


def input_files(found: Iterable[Clip | Analysis]) -> set[Path]:
    """Return the recordings and the lists that the clips come from, which no output may replace."""
    clips = [each for each in found if isinstance(each, Clip)]
    return {clip.path for clip in clips if not clip.held} | {clip.origin.listing.path for clip in clips if clip.origin}


def part_columns(clips: Iterable[Clip]) -> list[str]:
    """Return the fields beyond the path that some of `clips` have, which a table of them must therefore show."""
    used = {name for clip in clips for name in _PART_COLUMNS if _is_set(clip, name)}
    return [name for name in _PART_COLUMNS if name in used]


def _is_set(clip: Clip, name: str) -> bool:
    return bool(clip.start or clip.end) if name == "start" else getattr(clip, name) is not None
