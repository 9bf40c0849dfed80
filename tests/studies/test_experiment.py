import csv

import pytest
from conftest import TEST, TRAIN, run

import ulimi
from ulimi.common.errors import CorpusError, RecipeError
from ulimi.studies.plans import load_plan

PLAN = """
settings = { telephone = false, folds = 0, backend = false }
[[tables]]
name = "sizes"
grid = { kind = ["MFCC_E", "MFCC_E_D"], seconds = [1, 5], components = [2, 8, 8192] }
[[tables]]
name = "pairs"
show = "pairwise"
settings = { components = 8 }
[[tables]]
name = "costs"
show = "cprimary"
grid = { kind = ["MFCC_E"], components = [2], seconds = [1] }
[[claims]]
text = "The same is the same"
cells = { table = "sizes", components = 8 }
against = { table = "sizes", components = 8 }
expect = "no loss"
[[claims]]
text = "Empty cells are left out of both sides"
cells = { table = "sizes", seconds = 5 }
against = { table = "sizes", seconds = 1 }
"""


def test_an_experiment_writes_its_tables_and_resumes(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    arguments = ["experiment", tmp_path / "plan.toml", "--train", TRAIN, "--test", TEST, "-o", out := tmp_path / "out"]
    first = run(*arguments)
    rows = [*csv.DictReader((out / "results.csv").read_text().splitlines())]
    assert [bool(row["skipped"]) for row in rows] == [False, False, True] * 4 + [False, False]
    direct = ulimi.train(TRAIN, "gmm", settings={"telephone": False, "folds": 0, "components": 2, "kind": "MFCC_E"})
    figures = direct.evaluate(TEST, seconds=1).figures
    for name in ("accuracy", "cavg", "min_cavg", "cprimary"):
        assert float(rows[0][name]) == pytest.approx(100 * getattr(figures, name), abs=0.1)
    assert (out / "costs.csv").read_text().endswith(f",{100 * figures.cprimary:.1f}\n")
    assert "| held |" in (out / "results.md").read_text()
    assert "not run" not in (out / "results.md").read_text()
    assert (out / "sizes.png").read_bytes().startswith(b"\x89PNG")
    lost, *kept = (out / "cells").iterdir()
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    assert run(*arguments).stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in kept] == written


@pytest.mark.parametrize("name", ["thesis", "kumar"])
def test_shipped_plans_use_raw_likelihoods_unless_they_have_a_back_end(name):
    plan = load_plan(name)
    recipes = [cell.recipe for table in plan.tables for cell in table.cells(plan.settings, plan.recipes)]
    assert all(not recipe.telephone and bool(recipe.folds) == recipe.backend for recipe in recipes)


@pytest.mark.parametrize("name", ["thesis", "kumar"])
def test_each_side_of_a_shipped_claim_names_some_cells(name):
    plan = load_plan(name)
    cells = {table.name: table.cells(plan.settings, plan.recipes) for table in plan.tables}
    for side in (dict(side) for claim in plan.claims for side in (claim.cells, claim.against)):
        own = cells[side.pop("table")]
        assert any(all(cell.labels[key] == str(value) for key, value in side.items()) for cell in own), side


def test_voices_from_training_count_only_when_asked_for(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    arguments = tmp_path / "plan.toml", TRAIN, TRAIN, tmp_path / "out"
    [(_, outcome)] = ulimi.experiment(*arguments, only=["pairs"], include_seen=True).outcomes["pairs"]
    assert len(outcome.right) == len(ulimi.read_corpus(TRAIN).clips)
    with pytest.raises(CorpusError, match="new speaker"):
        ulimi.experiment(*arguments, only=["pairs"])


def test_a_plan_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.replace('"pairs"', '"../pairs"'))
    with pytest.raises(RecipeError, match="name"):
        load_plan(tmp_path / "plan.toml")
