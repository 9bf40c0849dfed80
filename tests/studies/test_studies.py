import csv
import shutil

import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, json_lines, run, speech

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.audio.telephone import simulate_line
from ulimi.common.errors import RecipeError
from ulimi.studies.families import family_accuracy
from ulimi.studies.plans import load_plan

QUICK = ulimi.load_recipe("gmm-ubm", {"components": 32})


def rewritten(folder, change):
    """The example corpus as WAV, after `change(samples, rate, language, rng)`."""
    rng = np.random.default_rng(0)
    for path in sorted(TRAIN.rglob("*.opus")):
        samples, rate = read_audio(path)
        (target := folder / path.relative_to(TRAIN).with_suffix(".wav")).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(target, change(np.pad(samples[0], rate // 2), rate, path.parts[-3], rng), rate)
    return folder


def checks(corpus):
    return {finding.check: finding for finding in ulimi.audit(corpus, recipe=QUICK).findings}


def test_audit_flags_a_line_that_marks_one_language(tmp_path):
    found = checks(rewritten(tmp_path, lambda x, rate, label, rng: simulate_line(x, rate, rng) if label == "sw" else x))
    assert "sw" in found["channel"].problem
    assert "sw" in found["non_speech"].problem


def test_audit_is_quiet_when_the_line_is_random(tmp_path):
    found = checks(
        rewritten(tmp_path, lambda x, rate, _, rng: simulate_line(x, rate, rng) if rng.random() < 0.5 else x)
    )
    assert not found.keys() & {"channel", "duplicates", "non_speech"}


def test_audit_finds_copies_and_wrong_labels(tmp_path):
    shutil.copytree(TRAIN, tmp_path, dirs_exist_ok=True)
    shutil.copy(TRAIN / "en/m1/0.opus", tmp_path / "en/m2/copy.opus")
    samples, rate = read_audio(TRAIN / "fr/m1/1.opus")
    soundfile.write(tmp_path / "fr/m1/quieter.ogg", samples[0] / 3, rate)
    shutil.move(tmp_path / "sw/m1/1.opus", tmp_path / "en/f1/wrong.opus")
    (report,) = json_lines(run("audit", tmp_path, "--recipe", "gmm-ubm", "--format", "json"))
    found = {finding["check"]: finding["clips"] for finding in report["findings"]}
    assert len(found["duplicates"]) == 2
    assert "wrong.opus" in found["mislabelled"][0]


def test_evaluation_leaves_out_what_it_was_trained_on_and_counts_silence_as_wrong(model, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(8000), 8000)
    soundfile.write(tmp_path / "other.wav", speech("fr"), 16000)
    rows = [
        f"{TRAIN}/en/m1/0.opus,en,",
        f"{TEST}/en/f3/0.opus,English,M1",
        f"{TEST}/sw/m3/0.opus,sw,new",
        "silence.wav,sw,new",
        "other.wav,de,new",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,language,speaker", *rows]))
    evaluation = model.evaluate(tmp_path / "list.csv")
    figures = evaluation.figures
    assert [trial.seen for trial in evaluation.trials] == ["audio", "speaker", None, None, None]
    assert (figures.clips, figures.accuracy, figures.seen_clips, figures.stranger_clips) == (2, 0.5, 2, 1)
    assert figures.confusion == {"sw": {"sw": 1, "(no answer)": 1}}
    assert model.evaluate(tmp_path / "list.csv", include_seen=True).figures.clips == 4
    assert model.evaluate(TRAIN).accuracy is None


def test_evaluation_scores_as_identify_does(model):
    for trial in model.evaluate(TEST).trials:
        assert np.exp(trial.logs.max()) == pytest.approx(max(model.identify(trial.clip.path).probabilities.values()))


def test_the_report_is_self_contained_and_keeps_labels_as_text(tmp_path):
    label = "<script>alert(1)</script>"
    first = ulimi.train(TRAIN, QUICK, settings={"telephone": False}, label_map={"en": label})
    models = {"<b>$one": first, "two": first}
    wrong = {"fr": label, "en": "fr"}
    ulimi.report(
        TEST, models, tmp_path / "r.html", label_map=wrong, embed_audio=True, families={label: "<i>", "fr": "<i>"}
    )
    page = (tmp_path / "r.html").read_text()
    assert not any(text in page for text in ("<script", "<b>", "<i>", "://"))
    assert all(text in page for text in ("&lt;script&gt;", "data:audio/mpeg", "within noise", "True language"))
    ulimi.report(TEST, first, tmp_path / "r.html", label_map=wrong)
    assert "data:audio" not in (tmp_path / "r.html").read_text()


def test_family_accuracy_is_thesis_table_5_7():
    confusion = {"zu": {"zu": 2, "xh": 1, "en": 1}, "en": {"en": 1, "(no answer)": 1}}
    assert family_accuracy(confusion, {"zu": "B", "xh": "B", "en": "G"}) == {"B": (4, 2, 3), "G": (2, 1, 1)}


PLAN = """
settings = { telephone = false, folds = 0, backend = false }
[[tables]]
name = "sizes"
grid = { kind = ["MFCC_E", "MFCC_E_D"], seconds = [1, 5], components = [2, 8, 8192] }
[[tables]]
name = "pairs"
show = "pairwise"
settings = { components = 8 }
[[claims]]
text = "The same is the same"
cells = { table = "sizes", components = 8 }
against = { table = "sizes", components = 8 }
expect = "no loss"
"""


def test_an_experiment_writes_its_tables_and_resumes(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    arguments = ["experiment", tmp_path / "plan.toml", "--train", TRAIN, "--test", TEST, "-o", out := tmp_path / "out"]
    first = run(*arguments)
    rows = [*csv.DictReader((out / "results.csv").read_text().splitlines())]
    assert [bool(row["skipped"]) for row in rows] == [False, False, True] * 4 + [False]
    direct = ulimi.train(TRAIN, "gmm", settings={"telephone": False, "folds": 0, "components": 2, "kind": "MFCC_E"})
    assert float(rows[0]["accuracy"]) == pytest.approx(100 * direct.evaluate(TEST, seconds=1).accuracy, abs=0.1)
    assert "| held |" in (out / "results.md").read_text()
    assert (out / "sizes.png").read_bytes().startswith(b"\x89PNG")
    lost, *kept = (out / "cells").iterdir()
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    assert run(*arguments).stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in kept] == written


@pytest.mark.parametrize("name", ["thesis", "kumar"])
def test_shipped_plans_use_raw_likelihoods_unless_they_have_a_back_end(name):
    plan = load_plan(name)
    recipes = [cell.recipe for table in plan.tables for cell in table.cells(plan.settings)]
    assert all(not recipe.telephone and bool(recipe.folds) == recipe.backend for recipe in recipes)


def test_a_plan_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.replace('"pairs"', '"../pairs"'))
    with pytest.raises(RecipeError, match="name"):
        load_plan(tmp_path / "plan.toml")
