"""A model that a release saved opens in every later one. Never remake the files in tests/models: add new ones."""

import json
from pathlib import Path

import pytest
import safetensors.numpy
from conftest import TEST, run, toy_w2v_bert, toy_whisper
from safetensors import safe_open

import ulimi
from ulimi.common.errors import ModelError
from ulimi.recipes import AnySystem

SAVED = sorted((Path(__file__).parents[1] / "models").glob("v*/*.ulimi"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_gives_the_answers_that_it_gave(path, tmp_path, monkeypatch):
    toy_whisper(tmp_path / "toy-whisper")
    toy_w2v_bert(tmp_path / "toy-w2v-bert")
    monkeypatch.chdir(tmp_path)
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    result = ulimi.load(path).identify(TEST / "fr/m3/0.opus")
    # The saved answers suppose that the speech is in one of the model's languages.
    known = sum(result.probabilities.values())
    assert {label: each / known for label, each in result.probabilities.items()} == pytest.approx(expected, abs=0.02)


def test_every_kind_of_system_has_a_saved_model():
    kinds = {type(system) for path in SAVED for system in ulimi.load(path).recipe.systems}
    assert kinds == set(AnySystem.__origin__.__args__)


def test_a_model_holds_no_path_or_speaker(model_file):
    with safe_open(model_file, "np") as file:
        document = file.metadata()["ulimi"]
    assert not any(text in document for text in ("examples", ".opus", '"m1"', "/m1"))


def test_damage_gets_one_line(model_file, tmp_path):
    whole = model_file.read_bytes()
    for content in (b"", whole[:-9], whole[:-9] + b"\1" * 9, whole.replace(b"Swahili", b"Swahila")):
        (tmp_path / "bad.ulimi").write_bytes(content)
        (line,) = run("identify", TEST, "-m", tmp_path / "bad.ulimi", status=1).stderr.splitlines()
        assert "bad.ulimi" in line


def test_a_model_from_a_newer_release_asks_for_an_upgrade(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "new.ulimi", {"ulimi": '{"format_version": 99}'})
    with pytest.raises(ModelError, match="Upgrade"):
        ulimi.load(tmp_path / "new.ulimi")


def test_saving_replaces_only_a_model(model, tmp_path):
    (table := tmp_path / "train.tsv").write_text("path\tlanguage\n")
    with pytest.raises(ModelError, match="left alone"):
        model.save(table)
    assert table.read_text() == "path\tlanguage\n"
