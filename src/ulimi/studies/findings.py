"""An experiment's results as CSV, Markdown tables, plots, and a verdict on each claim."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.runtime.files import atomic_path, write_table, write_text
from ulimi.studies.comparison import Difference
from ulimi.studies.families import families_of, family_accuracy
from ulimi.studies.plans import Cell, Claim, Plan, Table
from ulimi.studies.plots import Axis, line_plot

Rows = list[list[Any]]
_NEGLIGIBLE = 0.02  # a difference in accuracy that counts as none
_MEASURES = {"accuracy": "Accuracy (%)", "error": "Error (%)", "eer": "Equal error rate (%)"}


@dataclass(frozen=True)
class Outcome:
    right: list[bool] = field(default_factory=list)
    speakers: list[int] = field(default_factory=list)
    """Both for each test clip."""
    interval: list[float] = field(default_factory=list)
    eer: float | None = None
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    pairwise: dict[str, float] = field(default_factory=dict)
    """Each language's mean error against one other."""
    seen: int = 0
    skipped: str = ""

    def percent(self, measure: str) -> float:
        if self.skipped:
            return np.nan
        accuracy = float(np.mean(self.right))
        return (
            100
            * {"accuracy": accuracy, "error": 1 - accuracy, "eer": np.nan if self.eer is None else self.eer}[measure]
        )


Results = Sequence[tuple[Cell, Outcome]]


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f}"


def _text(value: object) -> str:
    return re.sub(r"([\\|<>\[\]`*&])", r"\\\1", " ".join(str(value).split()))


def markdown_table(rows: Sequence[Sequence[object]]) -> str:
    header, *body = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def _grid(table: Table, results: Results, folder: Path) -> Rows:
    """The last key goes across. Where it is a number, the rows are also drawn."""
    *down, across = [*table.grid] or [""]
    columns = [cell.labels.get(across, table.show) for cell, _ in results[: len(table.grid.get(across, [0]))]]
    lines = {
        name: [outcome.percent(table.show) for _, outcome in row]
        for name, row in itertools.groupby(results, lambda done: ", ".join(done[0].labels[key] for key in down))
    }
    numeric = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", column) and float(column) > 0 for column in columns)
    places = [float(column) for column in columns] if numeric else range(1, len(columns) + 1)
    axis = Axis(across, places, np.log) if numeric else Axis(f"{across}: {', '.join(columns)}", places)
    if len(columns) > 1:
        with atomic_path(folder / f"{table.name}.png") as scratch:
            named = {f"{', '.join(down)}: {name}": (places, row) for name, row in lines.items()}
            scratch.write_bytes(line_plot(named, axis, Axis(_MEASURES[table.show]), "png"))
    return [
        [f"{', '.join(down)} / {across}".strip(" /"), *columns],
        *([name, *map(_number, row)] for name, row in lines.items()),
    ]


def _detail(show: str, outcome: Outcome) -> Rows:
    confusion = outcome.confusion
    answers = sorted({answer for row in confusion.values() for answer in row} | confusion.keys())
    if show == "confusion":
        return [
            ["truth / answer", *answers],
            *([truth, *(row.get(a, 0) for a in answers)] for truth, row in confusion.items()),
        ]
    if show == "families":
        counted = family_accuracy(confusion, families_of(answers)).items()
        rows: Rows = [
            [family, n, _number(100 * exact / n), _number(100 * near / n)] for family, (n, exact, near) in counted
        ]
        return [["family", "clips", "right language (%)", "right family (%)"], *rows]
    errors = {
        "all languages": outcome.percent("error"),
        "all pairs": 100 * float(np.mean([*outcome.pairwise.values()])),
    }
    errors |= {f"{label} against one other": 100 * error for label, error in outcome.pairwise.items()}
    return [["choice", "error (%)"], *([name, _number(error)] for name, error in errors.items())]


def _verdict(claim: Claim, outcomes: Mapping[str, Results]) -> list[object]:
    def chosen(side: dict[str, Any]) -> list[Outcome]:
        wanted = {key: str(value) for key, value in side.items() if key != "table"}.items()
        return [outcome for cell, outcome in outcomes.get(side["table"], []) if wanted <= cell.labels.items()]

    sides = chosen(claim.cells), chosen(claim.against)
    if not all(sides) or any(outcome.skipped for side in sides for outcome in side):
        return [claim.text, "", "not run"]
    after, before = (np.mean([outcome.right for outcome in side], axis=0) for side in sides)
    difference = Difference.of(after - before, sides[0][0].speakers)
    low, high = difference.interval
    claimed = claim.points / 100 + claim.relative * before.mean() + claim.errors * (1 - before.mean())
    failed, held = {
        "gain": (high < claimed, low > 0),
        "no gain": (low > 0, high <= _NEGLIGIBLE),
        "no loss": (high < 0, low >= -_NEGLIGIBLE),
    }[claim.expect]
    verdict = "not held" if failed else "held" if held else "within noise"
    return [claim.text, difference.points, verdict + ": a gain, but a smaller one" * bool(failed and held and claimed)]


def _sections(plan: Plan, outcomes: Mapping[str, Results], folder: Path) -> Iterator[str]:
    for table in (table for table in plan.tables if table.name in outcomes):
        results = outcomes[table.name]
        yield f"## {table.name}: {_text(table.title)}".rstrip(": ")
        if table.show in _MEASURES:
            write_table(folder / f"{table.name}.csv", rows := _grid(table, results, folder))
            yield from (f"{_MEASURES[table.show]}:", markdown_table(rows))
            yield f"![]({table.name}.png)" * (len(rows[0]) > 2)
            continue
        everything: Rows = []
        for cell, outcome in (done for done in results if not done[1].skipped):
            header, *rows = _detail(table.show, outcome)
            everything += [[*cell.labels, *header]] * (not everything) + [[*cell.labels.values(), *row] for row in rows]
            yield _text(", ".join(f"{key} = {value}" for key, value in cell.labels.items()))
            yield markdown_table([header, *rows])
        write_table(folder / f"{table.name}.csv", everything)
    if plan.claims:
        rows = [
            ["claim", "difference in points (95% interval)", "verdict"],
            *(_verdict(c, outcomes) for c in plan.claims),
        ]
        write_table(folder / "claims.csv", rows)
        yield from ("## Claims", markdown_table(rows))


def write_findings(plan: Plan, outcomes: Mapping[str, Results], notes: Sequence[str], folder: Path) -> str:
    """Write results.csv, results.md, and each table's CSV and plot. Returns the Markdown."""
    keys = list(dict.fromkeys(key for table in plan.tables if table.name in outcomes for key in table.grid))
    rows: Rows = [["table", *keys, "accuracy", "low", "high", "eer", "clips", "skipped"]]
    for name, results in outcomes.items():
        for cell, outcome in results:
            figures = [
                outcome.percent("accuracy"),
                *(100 * end for end in outcome.interval or [np.nan] * 2),
                outcome.percent("eer"),
            ]
            rows.append(
                [name, *map(cell.labels.get, keys), *map(_number, figures), len(outcome.right), outcome.skipped]
            )
    write_table(folder / "results.csv", rows)
    parts = [f"# {_text(plan.title)}", *(f"Note: {_text(note)}." for note in notes), *_sections(plan, outcomes, folder)]
    write_text(folder / "results.md", markdown := "\n\n".join(filter(None, parts)) + "\n")
    return markdown
