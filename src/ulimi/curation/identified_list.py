"""`identify --write-list`: a list's own rows and columns, with each row's language after them."""

import functools
import os
from pathlib import Path
from typing import Unpack

from ulimi.corpus.clip import Corpus
from ulimi.corpus.reading import read_every_row
from ulimi.curation.analysis import ModelSource, open_model
from ulimi.curation.checked_list import identified_list
from ulimi.curation.recordings import input_files
from ulimi.inference.options import Listen, RecognitionKeywords, Track, check_listen
from ulimi.inference.recordings.batch import ListRow
from ulimi.inference.recordings.identify import identify_or_report
from ulimi.inference.results import Result
from ulimi.runtime import progress
from ulimi.runtime.executor import open_executor
from ulimi.runtime.files import TABLE_SUFFIXES, check_output, write_table


def identify_list(
    lists: str | os.PathLike[str] | list[str] | list[Path],
    output: str | os.PathLike[str],
    *,
    model: ModelSource = None,
    track: Track = "default",
    channel: int | None = None,
    listen: Listen = None,
    allow_addresses: bool = False,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Unpack[RecognitionKeywords],
) -> list[Result]:
    """Identify every row of a list, or of several, and write the rows again with their languages, as CSV or TSV.

    A row whose channels hold different talkers becomes a row for each. A result's `index` is its row's place, from 0.
    """
    check_listen(listen)
    paths = [lists] if isinstance(lists, str | os.PathLike) else lists
    clips = Corpus.join(read_every_row(Path(path), labels_from_folders=False) for path in paths).clips
    check_output(Path(output), force=force, inputs=input_files(clips), suffixes=TABLE_SUFFIXES)
    loaded = open_model(model)
    work = functools.partial(identify_or_report, loaded.recognizer(**options), None, track, listen, channel, Path.cwd())
    if not scheduler:  # a cluster's workers fetch their own encoders
        loaded.download(options.get("effort"))
    rows = [ListRow.of(clip, index, allow_addresses=allow_addresses) for index, clip in enumerate(clips)]
    with open_executor(jobs, scheduler, loaded.device) as executor:
        by_row = list(progress.track(executor.map(work, rows), "Identifying", len(rows)))
    results = [result for found in by_row for result in found]
    own_clips = [clip for clip, found in zip(clips, by_row, strict=True) for _ in found]
    write_table(Path(output), identified_list(Path(output), own_clips, results))
    return results
