"""An experiment's results as CSV, Markdown tables, plots, and a verdict on each claim."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.common.extras import has_extra, warn_without_extra
from ulimi.evaluation import metrics
from ulimi.runtime.files import atomic_path, write_table, write_text
from ulimi.runtime.folders import written_together
from ulimi.studies.comparison import in_points
from ulimi.studies.families import families_of, family_accuracy
from ulimi.studies.outcome import COSTS, Outcome, with_margin
from ulimi.studies.plans import Cell, Claim, Plan, Table
from ulimi.studies.plots import Axis, line_plot

Rows = list[list[Any]]
_NEGLIGIBLE = 0.02  # a difference in accuracy that counts as none
_MEASURES = {"accuracy": "Accuracy (%)", "error": "Error (%)", "eer": "Equal error rate (%)"}
_MEASURES |= {name: f"{title} (times 100)" for name, title in COSTS.items()}


Results = Sequence[tuple[Cell, Outcome]]


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f}"


def _text(value: object) -> str:
    return re.sub(r"([\\|<>\[\]`*&])", r"\\\1", " ".join(str(value).split()))


def markdown_table(rows: Sequence[Sequence[object]]) -> str:
    header, *body = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def grid_rows(table: Table, results: Results, entry: Callable[[Outcome], object]) -> Rows:
    """A header, and then each row's name and the `entry` of each of its cells. The grid's last key goes across."""
    *down, across = [*table.grid] or [""]
    columns = [cell.labels.get(across, table.show) for cell, _ in results[: len(table.grid.get(across, [0]))]]
    rows = itertools.groupby(results, lambda done: ", ".join(done[0].labels[key] for key in down))
    return [
        [f"{', '.join(down)} / {across}".strip(" /"), *columns],
        *([name, *(entry(outcome) for _, outcome in row)] for name, row in rows),
    ]


def _plot(table: Table, results: Results) -> bytes:
    """A PNG with a line for each row of the grid."""
    (_, *columns), *rows = grid_rows(table, results, lambda outcome: outcome.percent(table.show))
    *down, across = table.grid
    numeric = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", column) and float(column) > 0 for column in columns)
    places = [float(column) for column in columns] if numeric else range(1, len(columns) + 1)
    axis = Axis(across, places, np.log) if numeric else Axis(f"{across}: {', '.join(columns)}", places)
    lines = {f"{', '.join(down)}: {name}": (places, row) for name, *row in rows}
    return line_plot(lines, axis, Axis(_MEASURES[table.show]), "png")


def _grid(table: Table, results: Results, folder: Path) -> Iterator[str]:
    """Write a table's CSV and plot, and yield its Markdown."""
    rows = grid_rows(table, results, lambda outcome: _number(outcome.percent(table.show)))
    write_table(folder / f"{table.name}.csv", rows)
    yield _MEASURES[table.show] + (":" if table.show in COSTS else ", with half the width of its 95% interval:")
    yield markdown_table(grid_rows(table, results, lambda outcome: outcome.shown(table.show)))
    if len(rows[0]) > 2 and has_extra("plots"):
        with atomic_path(folder / f"{table.name}.png") as scratch:
            scratch.write_bytes(_plot(table, results))
        yield f"![]({table.name}.png)"


def detail_rows(show: str, outcome: Outcome) -> Rows:
    """One cell's "confusion", "families" or "pairwise" table, with a header."""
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
            [family, n, _number(100 * exact / n), _number(100 * kin / n)] for family, (n, exact, kin) in counted
        ]
        near = np.array(outcome.right_family)
        margin = with_margin(100 * near.mean(), metrics.accuracy_interval(near, outcome.speakers))
        total = ["all", len(near), outcome.shown("accuracy"), margin]
        return [["family", "clips", "right language (%)", "right family (%)"], *rows, total]
    errors = {
        "all languages": outcome.percent("error"),
        "all pairs": 100 * float(np.mean([*outcome.pairwise.values()])),
    }
    errors |= {f"{label} against one other": 100 * error for label, error in outcome.pairwise.items()}
    return [["choice", "error (%)"], *([name, _number(error)] for name, error in errors.items())]


def judge(claim: Claim, outcomes: Mapping[str, Results]) -> tuple[str, str]:
    """The paired difference between a claim's two sides in points, if both were run, and the verdict in words."""

    def chosen(side: dict[str, Any]) -> list[Outcome]:
        wanted = {key: str(value) for key, value in side.items() if key != "table"}.items()
        return [outcome for cell, outcome in outcomes.get(side["table"], []) if wanted <= cell.labels.items()]

    sides = chosen(claim.cells), chosen(claim.against)
    if len(sides[0]) == len(sides[1]):  # cells pair off, and a pair with an empty cell is left out
        pairs = [pair for pair in zip(*sides, strict=True) if not any(outcome.skipped for outcome in pair)]
        sides = [after for after, _ in pairs], [before for _, before in pairs]
    if not all(sides) or any(outcome.skipped for side in sides for outcome in side):
        return "", "not run"
    after, before = (np.mean([outcome.right for outcome in side], axis=0) for side in sides)
    low, high = metrics.interval(after - before, sides[0][0].speakers)
    difference = in_points(float(np.mean(after - before)), (low, high))
    claimed = claim.points / 100 + claim.relative * before.mean() + claim.errors * (1 - before.mean())
    failed, held = {
        "gain": (high < claimed, low > 0),
        "no gain": (low > 0, high <= _NEGLIGIBLE),
        "no loss": (high < 0, low >= -_NEGLIGIBLE),
    }[claim.expect]
    verdict = "not held" if failed else "held" if held else "within noise"
    return difference, verdict + ": a gain, but a smaller one" * bool(failed and held and claimed)


def _sections(plan: Plan, outcomes: Mapping[str, Results], folder: Path) -> Iterator[str]:
    for table in (table for table in plan.tables if table.name in outcomes):
        results = outcomes[table.name]
        yield f"## {table.name}: {_text(table.title)}".rstrip(": ")
        if table.show in _MEASURES:
            yield from _grid(table, results, folder)
            continue
        everything: Rows = []
        for cell, outcome in (done for done in results if not done[1].skipped):
            header, *rows = detail_rows(table.show, outcome)
            everything += [[*cell.labels, *header]] * (not everything) + [[*cell.labels.values(), *row] for row in rows]
            yield _text(", ".join(f"{key} = {value}" for key, value in cell.labels.items()))
            yield markdown_table([header, *rows])
        write_table(folder / f"{table.name}.csv", everything)
    if plan.claims:
        rows = [["claim", "difference in points (95% interval)", "verdict"]]
        for claim in plan.claims:
            rows.append([claim.text, *judge(claim, outcomes)])
        write_table(folder / "claims.csv", rows)
        yield from ("## Claims", markdown_table(rows))


def write_findings(plan: Plan, outcomes: Mapping[str, Results], notes: Sequence[str], folder: Path) -> str:
    """Write results.csv, results.md, and each table's CSV and plot. Returns the Markdown."""
    keys = list(dict.fromkeys(key for table in plan.tables if table.name in outcomes for key in table.grid))
    rows: Rows = [["table", *keys, "accuracy", "low", "high", "eer", "clips", "skipped", *COSTS]]
    for name, results in outcomes.items():
        for cell, outcome in results:
            figures = [
                outcome.percent("accuracy"),
                *(100 * end for end in outcome.interval or [np.nan] * 2),
                outcome.percent("eer"),
            ]
            row = [name, *map(cell.labels.get, keys), *map(_number, figures), len(outcome.right), outcome.skipped]
            rows.append([*row, *(_number(outcome.percent(cost)) for cost in COSTS)])
    warn_without_extra("plots", "the drawing of curves")
    opening = [f"# {_text(plan.title)}", *(f"Note: {_text(note)}." for note in notes)]
    with written_together(folder) as scratch:
        write_table(scratch / "results.csv", rows)
        markdown = "\n\n".join(filter(None, [*opening, *_sections(plan, outcomes, scratch)])) + "\n"
        write_text(scratch / "results.md", markdown)
    return markdown
