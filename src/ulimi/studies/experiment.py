"""Running a plan: every cell is trained, tested and kept, so that a killed run carries on."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.settings import suggest
from ulimi.common.wording import counted
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import CACHE_VERSION, ClipIndex, index_clips, require_readable
from ulimi.corpus.layouts import CorpusSource, LabelMap, read_corpus
from ulimi.evaluation import metrics
from ulimi.model.model import Model
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor, open_executor
from ulimi.runtime.files import claim_folder, write_text
from ulimi.runtime.progress import track
from ulimi.studies.findings import Outcome, write_findings
from ulimi.studies.plans import Cell, load_plan
from ulimi.training.fitting import fit, pinned, require_languages
from ulimi.vad.detector import Method


@dataclass(frozen=True)
class Experiment:
    outcomes: dict[str, list[tuple[Cell, Outcome]]]
    """By table."""
    markdown: str
    notes: list[str]


class _Runner:
    def __init__(self, corpora: tuple[Corpus, Corpus], folder: Path, executor: Executor) -> None:
        self._corpora, self._folder, self._executor = corpora, folder, executor
        self._indexes: dict[Method, tuple[list[list[ClipIndex]], str]] = {}
        self._model: Model | None = None

    def _indexed(self, method: Method) -> tuple[list[list[ClipIndex]], str]:
        """Both corpora, and a key for their content."""
        if method not in self._indexes:
            both = [index_clips(corpus.clips, method, self._executor) for corpus in self._corpora]
            require_readable(both[0] + both[1])
            content = [[(each.key, each.clip.language, each.clip.speaker) for each in indexes] for indexes in both]
            self._indexes[method] = both, cache.digest(CACHE_VERSION, content)
        return self._indexes[method]

    def outcome(self, cell: Cell) -> Outcome:
        (train, test), content = self._indexed(cell.recipe.speech)
        kept = self._folder / "cells" / f"{cache.digest(content, cell.recipe, cell.seconds)}.json"
        if not kept.exists():
            write_text(kept, json.dumps(asdict(self._measure(cell, train, test))))
        return Outcome(**json.loads(kept.read_text()))

    def _measure(self, cell: Cell, train: list[ClipIndex], test: list[ClipIndex]) -> Outcome:
        recipe = pinned(cell.recipe)
        try:
            if self._model is None or self._model.recipe != recipe:
                self._model = fit(recipe, train, self._executor).model
        except CorpusError as error:
            return Outcome(skipped=str(error))
        evaluation = self._model.evaluate_indexed(
            test, self._executor, self._model.recognizer(), cell.seconds, include_seen=False
        )
        if not evaluation.counted:
            raise CorpusError(
                "no test clip is both in a training language and by a new speaker. Give another test corpus"
            )
        (tested, logs, truth), figures = evaluation.closed_set(), evaluation.figures
        pairs = metrics.pairwise_errors(logs, truth)
        np.fill_diagonal(pairs, 0)
        return Outcome(
            right=evaluation.right(evaluation.counted).tolist(),
            speakers=np.unique([str(each.clip.group) for each in evaluation.counted], return_inverse=True)[1].tolist(),
            interval=list(figures.accuracy_interval or ()),
            eer=figures.eer,
            confusion=figures.confusion,
            pairwise=dict(zip(tested, (pairs.sum(axis=1) / max(len(tested) - 1, 1)).tolist(), strict=True)),
            seen=figures.seen_clips,
        )


def experiment(
    plan: str | os.PathLike[str],
    train: CorpusSource,
    test: CorpusSource,
    folder: str | os.PathLike[str],
    *,
    only: Sequence[str] | None = None,
    label_map: LabelMap = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Experiment:
    """Run `plan` (thesis, kumar or a TOML file), or `only` some of its tables. Writes CSV, Markdown and plots."""
    chosen, folder = load_plan(plan), Path(folder)
    names = [table.name for table in chosen.tables]
    if stray := set(only or ()) - set(names):
        raise UsageError(f"the plan has no table {min(stray)!r}. {suggest(min(stray), names)}")
    cells = [
        (table.name, cell)
        for table in chosen.tables
        if table.name in (only or names)
        for cell in table.cells(chosen.settings)
    ]
    corpora = read_corpus(train, label_map), read_corpus(test, label_map, split="test")
    require_languages(corpora[0])
    claim_folder(folder, cache.digest("experiment", Path(plan).stem))
    outcomes: dict[str, list[tuple[Cell, Outcome]]] = {}
    with open_executor(jobs, scheduler) as executor:
        runner = _Runner(corpora, folder, executor)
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
