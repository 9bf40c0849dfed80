"""The names by which a score file refers to a corpus's clips."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from ulimi.corpus.clip import Clip
from ulimi.corpus.tables.text import find_column

ID_HEADINGS = ("segmentid segid", "utt utt_id utterance utterance_id segment clip_id file_id")


def _listed_id(clip: Clip) -> str:
    """Return the id that the clip's own list gives it, as Kaldi's and lhotse's do, or else empty text."""
    column = find_column(clip.origin.listing.header, [*ID_HEADINGS, "id"]) if clip.origin else []
    return clip.origin.cells[column[0]] if clip.origin and column else ""


def _part(clip: Clip) -> str:
    """Return what tells a clip from the rest of its file, such as `@2.5-10:ch1`."""
    times = f"@{clip.start:.10g}-{'' if clip.end is None else format(clip.end, '.10g')}" * bool(clip.start or clip.end)
    sides = {"track": clip.track, "ch": clip.channel}
    return times + "".join(f":{name}{number}" for name, number in sides.items() if number is not None)


def _whole_paths(clips: Sequence[Clip]) -> tuple[list[PurePosixPath], list[bool]]:
    """Return each clip's absolute path, and whether no other part of that file is among `clips`."""
    parts_of_file = Counter(path for path, *_ in {clip.extent for clip in clips})
    paths = [clip.extent[0] for clip in clips]
    return [PurePosixPath(path.replace(os.sep, "/")) for path in paths], [parts_of_file[path] == 1 for path in paths]


def segment_ids(clips: Sequence[Clip]) -> list[str]:
    """Return an id for each clip: its list's own if all differ, or else its path below the folder that all share."""
    listed = [_listed_id(clip) for clip in clips]
    if all(listed) and len(set(listed)) == len(listed):
        return listed
    paths, are_alone = _whole_paths(clips)
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared_folders = len([*itertools.takewhile(lambda names: len(set(names)) == 1, levels)])
    return [
        str(PurePosixPath(*path.parts[shared_folders:])) + ("" if is_alone else _part(clip))
        for clip, path, is_alone in zip(clips, paths, are_alone, strict=True)
    ]


def possible_ids(clips: Sequence[Clip]) -> list[list[str]]:
    """Return the ids that may mean each clip, surest first: its list's, then each ending of its path.

    A path may lack its suffix, as in NIST's files.
    """
    ids = []
    for clip, path, is_alone in zip(clips, *_whole_paths(clips), strict=True):
        endings = [PurePosixPath(*path.parts[first:]) for first in range(len(path.parts))]
        names = [*map(str, endings), *(str(ending.with_suffix("")) for ending in endings)]
        parts = dict.fromkeys([_part(clip), ""] if is_alone else [_part(clip)])
        ids.append([*filter(None, [_listed_id(clip)]), *(name + part for name in names for part in parts)])
    return ids
