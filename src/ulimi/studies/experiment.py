"""Running a plan: every cell is trained, tested and kept, so that a killed run carries on."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.settings import suggest
from ulimi.common.wording import counted
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import CACHE_VERSION, ClipIndex, index_clips, require_readable
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.trials import run_trials
from ulimi.model.model import Model
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor, open_executor
from ulimi.runtime.files import write_text
from ulimi.runtime.folders import claim_folder
from ulimi.runtime.progress import track
from ulimi.studies.findings import write_findings
from ulimi.studies.outcome import Outcome
from ulimi.studies.plans import Cell, load_plan
from ulimi.studies.protocol import fit_cell, whole_windows
from ulimi.training.data import extract_features
from ulimi.training.trainer import require_languages
from ulimi.vad.detector import Method


@dataclass(frozen=True)
class Experiment:
    outcomes: dict[str, list[tuple[Cell, Outcome]]]
    """Each table's name leads to its cells and their outcomes."""
    markdown: str
    notes: list[str]


class _Runner:
    def __init__(self, corpora: tuple[Corpus, Corpus], folder: Path, executor: Executor, *, include_seen: bool) -> None:
        self._corpora, self._folder, self._executor, self._include_seen = corpora, folder, executor, include_seen
        self._indexes: dict[Method, tuple[list[list[ClipIndex]], str]] = {}
        self._last: tuple[object, Model] | None = None

    def _indexed(self, method: Method) -> tuple[list[list[ClipIndex]], str]:
        """Return the indexes of the training and test corpora, and a key for their content."""
        if method not in self._indexes:
            both = [index_clips(corpus.clips, method, self._executor) for corpus in self._corpora]
            require_readable(both[0] + both[1])
            content = [[(each.key, each.clip.language, each.clip.speaker) for each in indexes] for indexes in both]
            self._indexes[method] = both, cache.digest(CACHE_VERSION, content)
        return self._indexes[method]

    def _file(self, cell: Cell) -> Path:
        corpora, figures = self._indexed(cell.recipe.speech)[1], [each.name for each in fields(Outcome)]
        key = cache.digest(corpora, cell.model_dump(exclude={"labels"}), self._include_seen, figures)
        return self._folder / "cells" / f"{key}.json"

    def extract_features(self, cells: Sequence[Cell]) -> None:
        """Extract the features of all the cells that are still to run, so that the audio is decoded only once."""
        for method in dict.fromkeys(cell.recipe.speech for cell in cells):
            left = [cell.recipe for cell in cells if cell.recipe.speech == method and not self._file(cell).exists()]
            if systems := tuple(system for recipe in left for system in recipe.pinned().systems):
                (train, test), _ = self._indexed(method)
                together = left[0].model_copy(update={"systems": systems})
                extract_features(together, whole_windows(together, train + test, self._executor))

    def outcome(self, cell: Cell) -> Outcome:
        if not (kept := self._file(cell)).exists():
            write_text(kept, json.dumps(asdict(self._measure(cell))))
        return Outcome(**json.loads(kept.read_text()))

    def _model(self, cell: Cell, train: list[ClipIndex]) -> Model:
        """The last one is kept, for the cells beside it that differ only in how they are tested."""
        wanted = cell.recipe, cell.train_speakers, cell.train_seconds, cell.development
        if self._last is None or self._last[0] != wanted:
            self._last = wanted, fit_cell(cell, train, self._executor)
        return self._last[1]

    def _measure(self, cell: Cell) -> Outcome:
        (train, test), _ = self._indexed(cell.recipe.speech)
        try:
            model = self._model(cell, train)
        except CorpusError as error:
            return Outcome(skipped=str(error))
        trials = run_trials(model.recognizer(), test, self._executor, model.seen, cell.seconds)
        evaluation = Evaluation(model.languages, trials, include_seen=self._include_seen)
        if not evaluation.counted:
            raise CorpusError(
                "no test clip is both in a training language and by a new speaker. Give another test corpus"
            )
        return Outcome.of(evaluation, cell.clips)


def experiment(
    plan: str | os.PathLike[str],
    train: CorpusSource,
    test: CorpusSource,
    folder: str | os.PathLike[str],
    *,
    only: Sequence[str] | None = None,
    include_seen: bool = False,
    label_map: LabelMap = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Experiment:
    """Run `plan` (thesis, kumar or a TOML file), or `only` some of its tables. Writes CSV, Markdown and plots.

    `include_seen` also counts test clips whose speakers are in the training corpus.
    """
    chosen, folder = load_plan(plan), Path(folder)
    names = [table.name for table in chosen.tables]
    if stray := set(only or ()) - set(names):
        raise UsageError(f"the plan has no table {min(stray)!r}. {suggest(min(stray), names)}")
    cells = [
        (table.name, cell)
        for table in chosen.tables
        if table.name in (only or names)
        for cell in table.cells(chosen.settings, chosen.recipes)
    ]
    corpora = read_corpus(train, label_map), read_corpus(test, label_map, split="test")
    require_languages(corpora[0])
    claim_folder(folder, cache.digest("experiment", Path(plan).stem))
    outcomes: dict[str, list[tuple[Cell, Outcome]]] = {}
    with open_executor(jobs, scheduler) as executor:
        runner = _Runner(corpora, folder, executor, include_seen=include_seen)
        runner.extract_features([cell for _, cell in cells])
        for name, cell in track(cells, "Experiments", len(cells)):
            outcomes.setdefault(name, []).append((cell, runner.outcome(cell)))
    done = [outcome for table in outcomes.values() for _, outcome in table]
    notes = [*corpora[0].notes, *corpora[1].notes]
    if skipped := [outcome.skipped for outcome in done if outcome.skipped]:
        notes.append(
            f"left {counted(len(skipped), 'cell')} empty, for reasons that results.csv gives. The first: {skipped[0]}"
        )
    if seen := max(outcome.seen for outcome in done):
        notes.append(f"left out {counted(seen, 'test clip')} whose audio or speaker is in the training corpus")
    return Experiment(outcomes, write_findings(chosen, outcomes, notes, folder), notes)
