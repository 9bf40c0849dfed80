"""Training the built-in model, which is the recipe and the list of sources in builtin.toml."""

import os
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ulimi.audio.simulation.augment import Augmenter
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError
from ulimi.common.settings import Settings, read_toml, validate
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.hashes import PUBLIC, Seen
from ulimi.corpus.index import ClipIndex, index_clips, require_readable
from ulimi.corpus.reading import read_corpus, read_every_row
from ulimi.model.model import Model
from ulimi.model.summary import LanguageData, with_accuracy, with_clips
from ulimi.recipes import Recipe
from ulimi.runtime.executor import Executor, open_executor
from ulimi.training.splitters import LEAST_SECONDS, BySource
from ulimi.training.trainer import fit


class Plan(Settings):
    recipe: Recipe
    sources: tuple[str, ...]
    """Lists to train on. Each is one source, unless it has a column that names several."""
    checks: tuple[str, ...] = ()
    """Lists that only add to each language's measured accuracy. Nothing is fitted on them."""
    rooms: str
    sounds: str
    optional: tuple[str, ...] = ()
    """Those of the lists above that are skipped if they are missing. Rooms and noise are then all synthetic."""
    reserved_ids: tuple[str, ...] = ()
    """Rooms and sounds whose ids start with one of these are kept for tests."""
    credit: str = ""

    def skipped(self, folder: Path) -> list[str]:
        return [name for name in self.optional if not (folder / name).exists()]

    def read(self, folder: Path, *names: str) -> list[Clip]:
        """The clips of these lists, each with its source."""
        lists = (folder / name for name in names if name not in self.skipped(folder))
        return [replace(clip, source=clip.source or path.stem) for path in lists for clip in read_corpus(path).clips]

    def augmenter(self, folder: Path) -> Augmenter:
        def files(name: str) -> tuple[Path, ...]:
            clips = (
                [] if name in self.skipped(folder) else read_every_row(folder / name, labels_from_folders=False).clips
            )
            return tuple(clip.path for clip in clips if not (clip.speaker or "").startswith(self.reserved_ids))

        return Augmenter(files(self.rooms), files(self.sounds))

    def training_clips(self, folder: Path, executor: Executor) -> list[ClipIndex]:
        """The sources' clips in the languages that have enough speech."""
        # The sources are read speech, in which energy finds the pauses. A new detector then needs no new model.
        indexes = index_clips(self.read(folder, *self.sources), "energy", executor)
        require_readable(indexes)
        amounts = with_clips({index.clip.language: LanguageData("") for index in indexes}, indexes)
        if sum(each.seconds >= LEAST_SECONDS for each in amounts.values()) < 2:
            raise CorpusError(f"under two languages in {folder} have {LEAST_SECONDS:g} s of speech. Add recordings")
        return [index for index in indexes if amounts[index.clip.language].seconds >= LEAST_SECONDS]


def load_plan(plan: str | os.PathLike[str] = "builtin") -> Plan:
    return validate(Plan, read_toml(plan, __package__), str(plan))


def train_builtin_model(
    folder: str | os.PathLike[str], plan: str | os.PathLike[str] = "builtin", jobs: int | None = None
) -> Model:
    """Train `plan`, by name or from a TOML file, on the lists in `folder`. A killed run resumes from the cache."""
    chosen, lists = load_plan(plan), Path(folder)
    with open_executor(jobs) as executor:
        indexes = chosen.training_clips(lists, executor)
        trained = fit(chosen.recipe.pinned(), indexes, executor, BySource(), augmenter=chosen.augmenter(lists))
        if not trained.held_out:
            raise CorpusError(f"no source in {folder} can be left out and tested. Give each language several sources")
        as_evaluated = index_clips(chosen.read(lists, *chosen.sources), chosen.recipe.speech, executor)
    summary, seen = trained.model.summary, Seen("built-in").with_clips(as_evaluated, PUBLIC)
    model = Model(trained.model.ensemble, replace(summary, sources=chosen.credit), seen)
    if checks := chosen.read(lists, *chosen.checks):
        evaluations = {effort: model.evaluate(Corpus(checks), effort=effort, jobs=jobs) for effort in get_args(Effort)}
        truths = [str(trial.truth) for trial in evaluations["best"].counted]
        right = {effort: each.right(each.counted) for effort, each in evaluations.items()}
        model.summary = replace(model.summary, languages=with_accuracy(summary.languages, truths, right))
    return model
