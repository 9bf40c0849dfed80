"""What `identify` and `segment` share over many recordings: finding them, and carrying on past a bad one."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ulimi.audio.folders import Unlisted, expand_folders, expand_shards
from ulimi.audio.sources import Source, each_source, source_name
from ulimi.common.errors import AudioError, CorpusError
from ulimi.corpus.clip import Clip
from ulimi.corpus.reading import is_list, read_every_row
from ulimi.runtime.files import canonical_path, is_address
from ulimi.runtime.result_rows import part_name

Input = TypeVar("Input")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class ListRow:
    """A row of a list: a recording, or a part of one."""

    source: str
    index: int
    """Its place in the list, from 0."""
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    track: int | None = None

    @classmethod
    def of(cls, clip: Clip, index: int, *, allow_addresses: bool) -> "ListRow":
        """Make a clip's row. Whoever wrote the list must not choose what is fetched, unless the user allows that."""
        source = clip.origin.written_path.strip() if clip.origin else ""
        if not is_address(source):
            source = str(clip.path)
        elif not allow_addresses:
            raise CorpusError(f"a list gives the address {source!r:.100}. If you trust it, add --allow-addresses")
        return cls(source, index, clip.start, clip.end, clip.channel, clip.track)

    @property
    def is_whole(self) -> bool:
        return self == ListRow(self.source, self.index)


def recordings(sources: Source | Iterable[Source], skip: Iterable[str] = ()) -> Iterator[Source | Unlisted]:
    """Yield each recording of some files, folders and shards, less the paths in `skip`."""
    return _without(skip, expand_shards(expand_folders(each_source(sources))))


def recordings_and_rows(
    sources: Source | Iterable[Source], skip: Iterable[str], *, allow_addresses: bool
) -> Iterator[Source | ListRow | Unlisted]:
    """Do as `recordings` does, and also replace each list by its rows. A row that is a whole file is just its path."""

    def expanded(source: Source) -> Iterator[Source | ListRow | Unlisted]:
        if not (isinstance(source, str | os.PathLike) and is_list(source)):
            yield from recordings([source])
            return
        try:
            clips = read_every_row(Path(source), labels_from_folders=False).clips
            rows = [ListRow.of(clip, index, allow_addresses=allow_addresses) for index, clip in enumerate(clips)]
        except (AudioError, CorpusError) as error:
            yield Unlisted(os.fspath(source), str(error))
        else:
            yield from (row.source if row.is_whole else row for row in rows)

    return _without(skip, itertools.chain.from_iterable(map(expanded, each_source(sources))))


def _without(skip: Iterable[str], inputs: Iterable[Input]) -> Iterator[Input]:
    done = set(map(canonical_path, skip))

    def is_done(each: object) -> bool:
        name = part_name(each.source, each.index, each.start) if isinstance(each, ListRow) else each
        return bool(done) and isinstance(name, str | os.PathLike) and canonical_path(name) in done

    return itertools.filterfalse(is_done, inputs)


def attempt(work: Callable[[Source], Outcome], folder: Path, source: Source) -> Outcome | Unlisted:
    """Return the outcome of `work` on a recording, or else what is wrong with the recording.

    A path is relative to `folder`, since a cluster's workers run elsewhere.
    """
    name = source_name(source)
    located = folder / source if isinstance(source, str | os.PathLike) and not is_address(source) else source
    try:
        return work(located)
    except AudioError as error:
        return Unlisted(name, str(error).replace(str(source_name(located)), str(name), 1))
