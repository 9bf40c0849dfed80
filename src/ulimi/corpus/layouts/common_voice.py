"""Common Voice's folders, of scripted or of spontaneous speech. Their lists are read as tables."""

from dataclasses import replace
from pathlib import Path

from ulimi.corpus.clip import Clip, Corpus, Split
from ulimi.corpus.layouts.lists import SPONTANEOUS_PREFIX, read_clip_table
from ulimi.corpus.splits import SPLITS
from ulimi.runtime.files import has_content

VALIDATED = "validated.tsv"
"""The list of a locale's usable clips. Its train, dev and test lists are drawn from these."""
_HELD_OUT: tuple[Split, ...] = ("dev", "test")


def is_locale(folder: Path) -> bool:
    is_scripted = any(folder.glob("clips")) and any(folder.glob("*.tsv"))
    return is_scripted or any(folder.glob(f"{SPONTANEOUS_PREFIX}*.tsv"))


def set_lists(folder: Path) -> dict[Split, Path]:
    """The train, dev and test lists that a locale has."""
    return {split: path for split in SPLITS if has_content(path := folder / f"{split}.tsv")}


def read_locale(folder: Path, *, every_row: bool = False) -> Corpus | None:
    """A locale's clips, each in its set. None for a folder that has no list of all of them."""
    if (folder / "clips").is_dir() and (folder / VALIDATED).exists():
        corpus = read_clip_table(folder / VALIDATED, every_row=every_row)
        lists = {split: path for split, path in set_lists(folder).items() if split in _HELD_OUT}
        held_out = [replace(clip, split=split) for split, path in lists.items() for clip in read_clip_table(path).clips]
    elif spontaneous := sorted(folder.glob(f"{SPONTANEOUS_PREFIX}*.tsv")):
        corpus = Corpus.join(read_clip_table(path, every_row=every_row) for path in spontaneous)
        held_out = [clip for clip in corpus.clips if clip.split in _HELD_OUT]
    else:
        return None
    splits, speakers = {clip.path: clip.split for clip in held_out}, {clip.group for clip in held_out}

    def split_of(clip: Clip) -> Split | None:
        return splits.get(clip.path) or ("reserved" if clip.group in speakers else clip.split)

    return replace(corpus, clips=[replace(clip, split=split_of(clip)) for clip in corpus.clips])
