"""The training, development and test sets that a corpus may already be divided into."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ulimi.common.wording import counted, listed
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
_IN_NOTES: dict[Split, str] = {"train": "train", "dev": "dev", "test": "test", "reserved": "their speakers"}


def split_named(name: str) -> Split | None:
    """The set that a cell, a list or a folder of this name stands for."""
    return next((split for split, names in _NAMES.items() if name.casefold() in names), None)


def split_in_name(path: Path) -> Split | None:
    """The set that a word of a path names, the last first: `cuts_dev-clean.jsonl.gz`, `train/0000.parquet`."""
    words = re.findall("[a-z]+", path.as_posix().casefold())
    return next(filter(None, map(split_named, reversed(words))), None)


def in_split(corpus: Corpus, split: Split | None) -> Corpus:
    """`corpus` with every clip put in `split`. With None, the clips stay in their own sets."""
    return replace(corpus, clips=[replace(clip, split=split or clip.split) for clip in corpus.clips])


def select_split(corpus: Corpus, choice: SplitChoice, name: str) -> Corpus:
    """The clips of one set, with a note on the rest of the corpus called `name`.

    Clips in no set count as training. Test and dev stand in for each other, and a corpus with none of the
    chosen clips is taken whole, since its user asked for it by name.
    """
    for splits in _PREFERENCES[choice]:
        kept = [clip for clip in corpus.clips if clip.split in splits]
        others = [clip for clip in corpus.clips if clip.split not in splits]
        if kept and others:
            note = f"{name}: read its {splits[0]} set, and left out {counted(len(others), 'clip')} of {_sets(others)}"
            if lost := sorted({clip.language for clip in others} - {clip.language for clip in kept}):
                note += f". Its {splits[0]} set has no {listed(lost)}"
            return Corpus(kept, [*corpus.notes, note])
    if choice == "train" and len({clip.split for clip in corpus.clips} - {"train", None}) > 1:
        return Corpus(corpus.clips, [*corpus.notes, f"{name} has no train set, so {_sets(corpus.clips)} were read"])
    return corpus


def _sets(clips: Sequence[Clip]) -> str:
    """The sets that `clips` are in, in words."""
    present = {clip.split or "train" for clip in clips}
    return " and ".join(words for split, words in _IN_NOTES.items() if split in present)
