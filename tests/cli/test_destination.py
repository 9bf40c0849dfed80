import csv
import shutil
import sys

import pytest
from conftest import TEST, run

import ulimi
from ulimi.cli import inference
from ulimi.cli.destination import run_settings
from ulimi.corpus.tables.text import read_table
from ulimi.inference.ensemble import Ensemble


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_output_resumes_after_a_kill_and_is_never_overwritten(model_file, tmp_path, name):
    arguments = ["identify", TEST, "-m", model_file, "-o", output := tmp_path / name]
    run(*arguments)
    whole = output.read_bytes()
    assert "--resume" in run(*arguments, status=2).stderr
    marked = whole.replace(b"English", b"Kept it")  # rows that are skipped are not written again
    output.write_bytes(marked[:-150])
    run(*arguments, "--resume")
    assert output.read_bytes() == marked


def test_resuming_retries_errors_keeps_other_rows_and_refuses_other_options(model_file, tmp_path):
    def identify(*arguments, status=0):
        done = run("identify", *arguments, "-m", model_file, "-o", "f.csv", "--resume", status=status, cwd=tmp_path)
        with (tmp_path / "f.csv").open() as file:
            return done.stderr, [(row["path"], row["status"]) for row in csv.DictReader(file)]

    clip = TEST / "en/m3/0.opus"
    (tmp_path / "heap").mkdir()
    (tmp_path / "heap/a.opus").write_text("still being copied")
    shutil.copy(clip, tmp_path / "heap/b.opus")
    first = [("heap/a.opus", "error"), ("heap/b.opus", "ok")]
    assert identify("heap", status=1)[1] == identify("heap", status=1)[1] == first

    notes, rows = identify(clip)
    assert rows == [*first, (str(clip), "ok")]
    assert "still has 1 error" in notes

    shutil.copy(clip, tmp_path / "heap/a.opus")
    assert identify("heap", "--languages", "en,fr", status=2)[1] == rows
    assert identify("./heap")[1] == [("./heap/a.opus", "ok"), *rows[1:]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
def test_odd_file_names_come_back_from_the_table(model_file, tmp_path):
    names = [" a.opus", "b\r.opus", "caf\udce9.opus"]
    for name in names:
        shutil.copy(TEST / "en/m3/0.opus", tmp_path / name)
    arguments = ["identify", *names, "-m", model_file, "-o", "f.csv", "--resume"]
    run(*arguments, cwd=tmp_path)
    assert [row.cells[0] for row in read_table(tmp_path / "f.csv", {"path": ["path"]}).rows] == names
    assert "wrote 0 results" in run(*arguments, cwd=tmp_path).stderr


def test_settings_differ_just_when_the_results_could(model):
    def settings(which=model, track="default", **options):
        return run_settings(which, options, track)

    assert settings(languages=["sw,en"]) == settings(languages=["English", "sw"])
    assert settings() == settings(languages="en,fr,sw")
    arrays = model.ensemble.to_arrays()
    ensemble = Ensemble.from_arrays(model.recipe, arrays | {"0.means": arrays["0.means"] + 1})
    other = ulimi.Model(ensemble, model.summary, model.seen)
    changes = [{"languages": "en,sw"}, {"prior": "en=0.9"}, {"closed_set": True}, {"min_probability": 0}]
    for change in [*changes, {"track": "all"}, {"which": other}]:
        assert settings(**change) != settings(), change


def test_an_encoder_that_cannot_be_had_leaves_no_output(model_file, tmp_path, monkeypatch):
    def offline(model, effort):
        raise ulimi.UlimiError("no network")

    monkeypatch.setattr(ulimi.Model, "warm_up", offline)
    with pytest.raises(ulimi.UlimiError, match="no network"):
        inference.identify([str(TEST)], model_file, output=tmp_path / "new/f.csv")
    assert not [*tmp_path.iterdir()]


def test_the_output_can_be_a_pipe(model_file):
    done = run("identify", TEST / "en/m3/0.opus", "-m", model_file, "-o", "/dev/stdout", "--format", "csv")
    assert [row["language"] for row in csv.DictReader(done.stdout.splitlines())] == ["en"]
