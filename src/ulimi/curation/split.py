"""`segment --split`: a recording's stretches as files, in a folder for each language."""

import os
from pathlib import Path
from typing import Unpack

from ulimi.audio.decode import open_tracks
from ulimi.audio.sources import Source, Upload, source_name
from ulimi.corpus.cuts import Stretch, write_stretches
from ulimi.corpus.spans import Spans, read_spans
from ulimi.curation.analysis import ModelSource, open_model
from ulimi.inference.options import RecognitionKeywords, Track
from ulimi.inference.recordings.timeline import segment_tracks
from ulimi.inference.results import Segment
from ulimi.runtime.files import file_name, is_address, write_table
from ulimi.runtime.folders import check_output_folder, output_folder

_LIST = "metadata.csv"
_COLUMNS = (
    *("path", "language", "status", "probability"),
    *("source", "source_start", "source_end", "source_channel", "source_track", "name"),
)


def _cut_name(stem: str, number: int, segment: Segment) -> str:
    return f"{file_name(segment.label)}/{stem}.{number:04}.wav"


def _row(cut: str, segment: Segment, source: str | None) -> list[object]:
    answer = [segment.language, segment.status, segment.probability]
    return [cut, *answer, source, segment.start, segment.end, segment.channel, segment.track, segment.name]


def split_languages(
    audio: Source,
    folder: str | os.PathLike[str],
    rate: int | None = None,
    *,
    model: ModelSource = None,
    track: Track = "default",
    channel: int | None = None,
    spans: Spans | None = None,
    force: bool = False,
    jobs: int | None = None,
    **options: Unpack[RecognitionKeywords],
) -> list[Segment]:
    """Do as `Model.segment` does, and write each segment as `folder`/LANGUAGE/NAME.0001.wav, listed in metadata.csv.

    The folder is then a corpus. Segments with no language go in `uncertain` and `unknown`, and are not trained on.
    """
    folder, loaded, name = Path(folder), open_model(model), source_name(audio)
    check_output_folder(folder, force=force, inputs=[name, audio.file if isinstance(audio, Upload) else audio])
    recognizer, given = loaded.recognizer(**options), None if spans is None else read_spans(spans, name)
    loaded.download(options.get("effort"))
    has_path = name not in (None, "-")
    stem, source = (
        (file_name(Path(name).stem), name if is_address(name) else str(Path(name).absolute()))
        if name and has_path
        else ("audio", None)
    )
    with open_tracks(audio, rate, track) as tracks:
        segments = segment_tracks(recognizer, tracks, jobs, channel, given)
        spoken = ((number, each) for number, each in enumerate(segments, 1) if each.status != "no_speech")
        cuts = {_cut_name(stem, number, segment): segment for number, segment in spoken}
        with output_folder(folder, force=force) as scratch:
            for opened in tracks:
                own = {cut: each for cut, each in cuts.items() if each.track == opened.track}
                stretches = (Stretch(scratch / cut, each.channel, each.start, each.end) for cut, each in own.items())
                write_stretches(opened, stretches)
            write_table(scratch / _LIST, [_COLUMNS, *(_row(cut, each, source) for cut, each in cuts.items())])
    return segments
