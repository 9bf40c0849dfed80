import re

import numpy as np
import pytest
from conftest import ROOT, TEST, TRAIN, needs_whisper, run, toy_whisper

import ulimi
from ulimi.common.errors import CorpusError, ModelError
from ulimi.corpus.clip import Corpus


@pytest.fixture
def two_languages(w2v_bert_folder, tmp_path):
    for folder, language, label in [("old", "en", "en"), ("old", "fr", "ga"), ("new", "sw", "sw-CD")]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / label).symlink_to(TRAIN / language)
    return ulimi.train(tmp_path / "old", settings={"encoder": str(w2v_bert_folder)})


def test_add_needs_no_old_data(two_languages, tmp_path):
    two_languages.save(tmp_path / "old.ulimi")
    run("add", tmp_path / "new", "-m", tmp_path / "old.ulimi", "-o", tmp_path / "new.ulimi")
    model = ulimi.load(tmp_path / "new.ulimi")
    assert model.languages == ["en", "ga", "sw-CD"]
    assert model.evaluate(TEST, label_map={"sw": "sw-CD", "fr": "ga"}).accuracy >= 5 / 6
    assert ulimi.add(tmp_path / "new", model, label_map={"sw-CD": "sw-TZ"}).languages[2:] == ["sw-CD", "sw-TZ"]


def test_adding_a_close_relative_does_not_make_a_language_unknown(whisper_folder, tmp_path):
    old = ulimi.train(TRAIN, settings={"encoder": str(whisper_folder)})
    (tmp_path / "sw-TZ").symlink_to(TRAIN / "sw")
    odds = [[trial.known for trial in each.evaluate(TEST).trials[-2:]] for each in (old, ulimi.add(tmp_path, old))]
    np.testing.assert_allclose(odds[1], odds[0], atol=1)


def test_add_refuses_a_label_that_is_taken(two_languages, model, tmp_path):
    with pytest.raises(CorpusError, match=r"'Ga' as ga \(Irish\)"):
        ulimi.add(tmp_path / "new", two_languages, label_map={"sw-CD": "Ga"})
    extended = ulimi.add(tmp_path / "new", two_languages, label_map={"sw-CD": "English"}, extend=True)
    assert (extended.languages, extended.summary.languages["en"].clips) == (["en", "ga"], 60)
    with pytest.raises(ModelError, match="only encoder models"):
        ulimi.add(tmp_path / "new", model)


def test_the_same_clips_are_learnt_once(two_languages, tmp_path):
    once = ulimi.add(tmp_path / "new", two_languages)
    twice = ulimi.add(tmp_path / "new", once, extend=True)
    assert twice.summary.languages == once.summary.languages
    np.testing.assert_array_equal(*(each.ensemble.systems[0].classifier.language_map for each in (twice, once)))
    assert "left out 30 clips that the model has trained on already" in twice.notes


def test_add_reports_what_it_gains_and_costs(two_languages, whisper_folder, tmp_path):
    def report(model):
        found, taken = re.search(r"found in (\d+)% of \d+ .* estimated ([\d.]+)%", model.notes[-1]).groups()
        return float(found), float(taken)

    found, taken = report(ulimi.add(tmp_path / "new", two_languages))
    assert found > 80 > 10 > taken

    clips = ulimi.read_corpus(TRAIN).clips
    others = [clip for clip in clips if clip.language == "en"][::2]
    old = ulimi.train(Corpus([clip for clip in clips if clip not in others]), settings={"encoder": str(whisper_folder)})
    twin = ulimi.add(Corpus(others), old, label_map={"en": "en-GB"})
    assert report(twin)[1] > 10
    assert "(en " in twin.notes[-1]


def test_a_model_from_format_version_1_learns_more(tmp_path, monkeypatch):
    toy_whisper(tmp_path / "toy-whisper")
    monkeypatch.chdir(tmp_path)
    one_voice = Corpus([clip for clip in ulimi.read_corpus(TEST).clips if clip.speaker == "f3"])
    ulimi.add(one_voice, ROOT / "tests/models/v1/default.ulimi", extend=True).save("new.ulimi")
    assert ulimi.load("new.ulimi").summary.languages["sw"].clips == 31
    assert ulimi.load("new.ulimi").identify(TEST / "sw/m3/0.opus", closed_set=True).language == "sw"


@needs_whisper
def test_a_new_language_leaves_the_others_from_its_source_alone(tmp_path):
    (tmp_path / "sw-TZ").symlink_to(TRAIN / "sw")
    evaluation = ulimi.add(tmp_path).evaluate(TEST)
    assert [evaluation.answer(trial) == "sw-TZ" for trial in evaluation.trials] == [False] * 4 + [True] * 2
