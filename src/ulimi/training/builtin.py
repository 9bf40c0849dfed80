"""Training the built-in model, which is the recipe and the list of sources in builtin.toml."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ulimi.audio.simulation.augment import Augmenter
from ulimi.common.errors import CorpusError
from ulimi.common.settings import Settings, read_toml, validate
from ulimi.corpus.clip import Clip
from ulimi.corpus.hashes import PUBLIC, Seen
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.reading import read_corpus, read_every_row
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.sampling import Sampler, copy_examples, crop_examples
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, with_clips
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor, open_executor
from ulimi.training.data import with_speech
from ulimi.training.splitters import LEAST_SECONDS, BySource
from ulimi.training.trainer import fit


class ListUse(Settings):
    source: str
    """The source of the clips for which the list names none."""
    copies: bool = False
    """Whether its speech is heard three times over, clean and distorted, and not once in crops."""


class Plan(Settings):
    recipe: Recipe
    lists: dict[str, ListUse]
    """The lists to train on, by file name."""
    held_back: tuple[str, ...] = ()
    """Lists whose clips are never trained on, though another list may hold them too."""
    most_seconds: float = float("inf")
    """Of one language's speech from one source."""
    rooms: str
    sounds: str
    optional: tuple[str, ...] = ()
    """Those of the lists above that are skipped if they are missing. Rooms and noise are then all synthetic."""
    reserved_ids: tuple[str, ...] = ()
    """Rooms and sounds whose ids start with one of these are kept for tests."""
    credit: str = ""

    def skipped(self, folder: Path) -> list[str]:
        return [name for name in self.optional if not (folder / name).exists()]

    def _read(self, folder: Path, name: str) -> Sequence[Clip]:
        return [] if name in self.skipped(folder) else read_corpus(folder / name).clips

    def training_clips(self, folder: Path, executor: Executor) -> list[ClipIndex]:
        """The clips to train on, each with its source. A language with too little speech is left out."""
        held_back = {clip.path for name in self.held_back for clip in self._read(folder, name)}
        clips = [
            replace(clip, source=clip.source or use.source)
            for name, use in self.lists.items()
            for clip in self._read(folder, name)
            if clip.path not in held_back
        ]
        indexes = list(_capped(with_speech(index_clips(clips, self.recipe.speech, executor)), self.most_seconds))
        amounts = with_clips({index.clip.language: LanguageData("") for index in indexes}, indexes)
        if sum(each.seconds >= LEAST_SECONDS for each in amounts.values()) < 2:
            raise CorpusError(f"under two languages in {folder} have {LEAST_SECONDS:g} s of speech. Add recordings")
        return [index for index in indexes if amounts[index.clip.language].seconds >= LEAST_SECONDS]

    def sampler(self, folder: Path) -> Sampler:
        def files(name: str) -> tuple[Path, ...]:
            clips = (
                [] if name in self.skipped(folder) else read_every_row(folder / name, labels_from_folders=False).clips
            )
            return tuple(clip.path for clip in clips if not (clip.speaker or "").startswith(self.reserved_ids))

        augmenter = Augmenter(files(self.rooms), files(self.sounds))
        copied = {clip.path for name, use in self.lists.items() if use.copies for clip in self._read(folder, name)}

        def examples(index: ClipIndex) -> Iterator[TrainingExample]:
            if index.clip.path in copied:
                return copy_examples(index, augmenter, self.recipe.split_seconds)
            return crop_examples(index, augmenter)

        return examples


def _capped(indexes: Sequence[ClipIndex], most_seconds: float) -> Iterator[ClipIndex]:
    """About `most_seconds` of each language in each source at the most: a clip from each speaker in turn."""
    turns, seconds = Counter[object](), defaultdict[object, float](float)

    def turn(index: ClipIndex) -> int:
        turns[index.clip.source, index.clip.group] += 1
        return turns[index.clip.source, index.clip.group]

    for index in sorted(sorted(indexes, key=lambda index: index.key), key=turn):
        if seconds[index.clip.source, index.clip.language] < most_seconds:
            seconds[index.clip.source, index.clip.language] += index.seconds
            yield index


def load_plan(plan: str | os.PathLike[str] = "builtin") -> Plan:
    return validate(Plan, read_toml(plan, __package__), str(plan))


def train_builtin_model(
    folder: str | os.PathLike[str], plan: str | os.PathLike[str] = "builtin", jobs: int | None = None
) -> Model:
    """Train `plan`, by name or from a TOML file, on the lists in `folder`. A killed run resumes from the cache."""
    chosen, lists = load_plan(plan), Path(folder)
    with open_executor(jobs) as executor:
        indexes = chosen.training_clips(lists, executor)
        trained = fit(chosen.recipe.pinned(), indexes, executor, BySource(), sampler=chosen.sampler(lists))
    if not trained.held_out:
        raise CorpusError(f"no source in {folder} can be left out and tested. Give each language several sources")
    summary = replace(trained.model.summary, sources=chosen.credit)
    return Model(trained.model.ensemble, summary, Seen("built-in").with_clips(indexes, PUBLIC))
