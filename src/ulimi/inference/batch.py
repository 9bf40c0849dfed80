"""What `identify` and `segment` share over many recordings: finding them, and carrying on past a bad one."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ulimi.audio.folders import Unlisted, expand_folders, expand_shards
from ulimi.audio.sources import Source, each_source, source_name
from ulimi.common.errors import AudioError
from ulimi.runtime.files import canonical_path

Outcome = TypeVar("Outcome")


def recordings(sources: Source | Iterable[Source], skip: Iterable[str] = ()) -> Iterator[Source | Unlisted]:
    """Yield each recording of some files, folders and shards, less the paths in `skip`."""
    done = set(map(canonical_path, skip))

    def is_done(source: object) -> bool:
        return bool(done) and isinstance(source, str | os.PathLike) and canonical_path(source) in done

    return itertools.filterfalse(is_done, expand_shards(expand_folders(each_source(sources))))


def attempt(work: Callable[[Source], Outcome], folder: Path, source: Source) -> Outcome | Unlisted:
    """Return the outcome of `work` on a recording, or else what is wrong with the recording.

    A path is relative to `folder`, since a cluster's workers run elsewhere.
    """
    name = source_name(source)
    located = folder / source if isinstance(source, str | os.PathLike) else source
    try:
        return work(located)
    except AudioError as error:
        return Unlisted(name, str(error).replace(str(source_name(located)), str(name), 1))
