import numpy as np
import pytest
from conftest import TEST, TRAIN, run

import ulimi
from ulimi.common.errors import CorpusError, ModelError


@pytest.fixture
def two_languages(whisper_folder, tmp_path):
    for folder, language, label in [("old", "en", "en"), ("old", "fr", "ga"), ("new", "sw", "sw-CD")]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / label).symlink_to(TRAIN / language)
    return ulimi.train(tmp_path / "old", settings={"encoder": str(whisper_folder)})


def test_add_needs_no_old_data(two_languages, tmp_path):
    two_languages.save(tmp_path / "old.ulimi")
    run("add", tmp_path / "new", "-m", tmp_path / "old.ulimi", "-o", tmp_path / "new.ulimi")
    model = ulimi.load(tmp_path / "new.ulimi")
    assert model.languages == ["en", "ga", "sw-CD"]
    assert model.evaluate(TRAIN, label_map={"sw": "sw-CD", "fr": "ga"}, include_seen=True).accuracy >= 0.9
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
