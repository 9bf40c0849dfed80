import os

import pytest
from conftest import TRAIN, json_lines, run

import ulimi
from ulimi.cli import training


def test_info_and_recipes(model_file):
    assert "Swahili" in run("info", model_file).stdout
    assert json_lines(run("info", model_file, "--format", "json"))[0]["format_version"] == 3
    assert "gmm-thesis" in run("recipes").stdout
    assert "[[systems]]" in run("recipes", "hmm").stdout


@pytest.mark.parametrize("command", ["train", "add"])
def test_an_existing_model_is_refused_before_the_corpus_is_read(command, tmp_path):
    (path := tmp_path / "mine.ulimi").write_bytes(b"a week of work")
    assert "--force" in run(command, tmp_path / "no such corpus", "-o", path, status=2).stderr
    assert path.read_bytes() == b"a week of work"


def test_force_replaces_a_model_and_nothing_else(model, tmp_path, monkeypatch):
    monkeypatch.setattr(ulimi, "train", lambda *arguments, **options: model)
    for name in ("mine.ulimi", "list.csv"):
        (tmp_path / name).write_text("older")
    training.train([TRAIN], tmp_path / "mine.ulimi", force=True)
    assert ulimi.load(tmp_path / "mine.ulimi").languages == model.languages
    with pytest.raises(ulimi.UlimiError, match="not a model"):
        training.train([TRAIN], tmp_path / "list.csv", force=True)


def test_a_file_that_appears_during_training_is_kept_and_so_is_the_model(model, tmp_path, monkeypatch):
    path = tmp_path / "mine.ulimi"

    def train(*arguments, **options):
        path.write_text("from another run")
        return model

    monkeypatch.setattr(ulimi, "train", train)
    with pytest.raises(ulimi.UlimiError, match=r"mine-2\.ulimi"):
        training.train([TRAIN], path)
    assert path.read_text() == "from another run"
    assert ulimi.load(tmp_path / "mine-2.ulimi").languages == model.languages


def test_download_refuses_a_cache_that_would_not_last(model_file, tmp_path):
    (tmp_path / "file").touch()
    env = os.environ | {"ULIMI_CACHE": str(tmp_path / "file/cache")}
    assert "ULIMI_CACHE" in run("download", "-m", model_file, status=1, env=env).stderr
