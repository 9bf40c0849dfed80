"""The training, development and test sets that a corpus may already be divided into."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus, Split

SplitChoice = Literal["train", "dev", "test", "all"]

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
_NAMES: dict[Split, Sequence[str]] = {
    "train": ("train", "training"),
    "dev": ("dev", "development", "valid", "validation", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_PREFERENCES: dict[SplitChoice, Sequence[tuple[Split | None, ...]]] = {
    "train": [("train", None)],
    "dev": [("dev",), ("test",)],
    "test": [("test",), ("dev",)],
    "all": [],
}


def split_named(name: str) -> Split | None:
    """The set that a cell, a list or a folder of this name stands for."""
    return next((split for split, names in _NAMES.items() if name.casefold() in names), None)


def split_in_name(path: Path) -> Split | None:
    """The set that a word of a path names, the last first: `cuts_dev-clean.jsonl.gz`, `train/0000.parquet`."""
    words = re.findall("[a-z]+", path.as_posix().casefold())
    return next(filter(None, map(split_named, reversed(words))), None)


def select_split(corpus: Corpus, choice: SplitChoice, name: str) -> Corpus:
    """The clips of one set, with a note on the rest of the corpus called `name`.

    Clips in no set count as training. Test and dev stand in for each other, and a corpus with none of the
    chosen clips is taken whole, since its user asked for it by name.
    """
    for splits in _PREFERENCES[choice]:
        kept = [clip for clip in corpus.clips if clip.split in splits]
        if 0 < len(kept) < len(corpus.clips):
            others = _names_of([clip for clip in corpus.clips if clip.split not in splits])
            count = counted(len(corpus.clips) - len(kept), "clip")
            return Corpus(kept, [*corpus.notes, f"{name}: read its {splits[0]} set, and left out {count} of {others}"])
    return corpus


def _names_of(clips: Sequence[Clip]) -> str:
    present = {clip.split or "train" for clip in clips}
    return " and ".join(split for split in SPLITS if split in present)
