"""A plan is a set of tables, each a grid of recipes, and the claims to check against them. Two ship here."""

import itertools
import math
import os
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ulimi.common.errors import RecipeError
from ulimi.common.settings import Settings, read_toml, suggest, validate
from ulimi.recipes import Recipe, load_recipe

_MOST_CELLS = 10_000


class Protocol(Settings):
    """How much of the two corpora a cell uses. By default, all."""

    train_speakers: int | None = Field(None, gt=0)
    """Train on this many speakers of each language: those with the most speech."""
    train_seconds: float | None = Field(None, gt=0)
    """Train on this much speech of each language, taken from each of its speakers in turn."""
    development: Literal["unused", "offsets", "gaussian"] | None = None
    """Hold a third of the speakers out of training, and fit this back end to their scores."""
    seconds: float | None = Field(None, gt=0)
    """Test on this many seconds of the speech of each clip."""
    clips: int = Field(1, gt=0)
    """This many test clips of a language get one answer, from the sum of their scores."""


class Cell(Protocol):
    """One recipe, trained and tested."""

    labels: dict[str, str]
    recipe: Recipe

    @model_validator(mode="after")
    def _one_decision(self) -> Self:
        if self.development and self.recipe.folds:
            raise ValueError("development takes the place of cross-validation. Set folds = 0")
        return self


class Table(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,60}$")
    title: str = ""
    recipe: str = "gmm"
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    """Keys are settings, `recipe` or those of `Protocol`. A value may be a named group: {name = "...", ...}."""
    show: Literal["accuracy", "error", "eer", "cavg", "min_cavg", "cprimary", "confusion", "families", "pairwise"] = (
        "accuracy"
    )
    """The grid's last key goes across the columns, and along a plot."""

    def cells(self, shared: dict[str, Any], recipes: Mapping[str, Recipe] | None = None) -> list[Cell]:
        """Return the table's cells, given its plan's `settings` and `recipes`."""
        if not 0 < math.prod(map(len, self.grid.values())) <= _MOST_CELLS:
            raise RecipeError(f"the grid of {self.name} must have 1 to {_MOST_CELLS} cells. Change its lists")
        cells = []
        for values in itertools.product(*self.grid.values()):
            settings, labels = {"recipe": self.recipe, **shared, **self.settings}, {}
            for key, value in zip(self.grid, values, strict=True):
                labels[key] = str(value.get("name", value) if isinstance(value, dict) else value)
                settings |= value if isinstance(value, dict) else {key: value}
            name = str(settings.pop("recipe"))
            protocol = {key: settings.pop(key) for key in Protocol.model_fields if key in settings}
            changes = {key: value for key, value in settings.items() if key != "name"}
            recipe = load_recipe((recipes or {}).get(name, name), changes)
            cells.append(validate(Cell, {"labels": labels, "recipe": recipe, **protocol}, self.name))
        return cells


class Claim(Settings):
    """Compares the mean accuracy of two sets of cells. Each names a `table`, and any of its grid's values."""

    text: str
    cells: dict[str, Any]
    against: dict[str, Any]
    expect: Literal["gain", "no gain", "no loss"] = "gain"
    points: float = 0.0
    """The size of the gain, where one is claimed."""
    relative: float = 0.0
    """The same as a share of the accuracy of `against`."""
    errors: float = 0.0
    """The same as a share of its errors."""


class Plan(Settings):
    title: str = "Experiments"
    settings: dict[str, Any] = Field(default_factory=dict)
    """These apply to every table."""
    recipes: dict[str, Recipe] = Field(default_factory=dict)
    """The plan's own, which take the place of shipped recipes with the same names."""
    tables: list[Table] = Field(min_length=1, max_length=200)
    claims: list[Claim] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        grids = {table.name: table.grid for table in self.tables}
        if len({name.lower() for name in grids} - {"results", "claims"}) < len(self.tables):
            raise ValueError("each table needs a name of its own, other than results and claims. Rename one")
        for side in (side for claim in self.claims for side in (claim.cells, claim.against)):
            if (name := str(side.get("table"))) not in grids:
                raise ValueError(f"a claim names the table {name!r}. {suggest(name, grids)}")
            if stray := side.keys() - grids[name].keys() - {"table"}:
                raise ValueError(f"a claim names {min(stray)!r}, which is not in the grid of {name}. Remove it")
        return self


def load_plan(plan: str | os.PathLike[str]) -> Plan:
    return validate(Plan, read_toml(plan, __name__), str(plan))
