import numpy as np
import pytest
from conftest import TEST, TRAIN

import ulimi
from ulimi.common.arrays import log_softmax
from ulimi.common.errors import RecipeError
from ulimi.corpus.index import index_clips
from ulimi.decision.backend import apply_backend
from ulimi.recipes import Recipe
from ulimi.runtime.executor import open_executor
from ulimi.studies.plans import Table
from ulimi.studies.protocol import fit_cell

RAW = {"telephone": False, "folds": 0, "backend": False, "components": 4}
RECIPES = {name: Recipe.model_validate({"systems": [{"type": name}]}) for name in ("gmm", "gmm-ubm", "tokenizer")}


def fitted(recipe, keep=lambda clip: True, **settings):
    [cell] = Table(name="t", recipe=recipe, settings=settings).cells(RAW, RECIPES)
    clips = list(filter(keep, ulimi.read_corpus(TRAIN).clips))
    with open_executor(1) as executor:
        return fit_cell(cell, index_clips(clips, cell.recipe.speech, executor), executor)


def seconds(model):
    return np.array([each.seconds for each in model.summary.languages.values()])


def test_training_speech_is_limited_for_each_language():
    assert seconds(fitted("gmm", train_seconds=20)) == pytest.approx([24] * 3, abs=4)  # the last window goes past
    assert [each.speakers for each in fitted("gmm", train_speakers=2).summary.languages.values()] == [2, 2, 2]


def test_the_ubm_never_hears_the_speakers_who_adapt_it():
    clips = ulimi.read_corpus(TRAIN).clips
    few = fitted("gmm", train_speakers=2)
    adapting = {trial.clip for trial in few.evaluate(TRAIN).trials if trial.seen}
    assert len(adapting) == len(clips) // 3
    divided, others = fitted("gmm-ubm", adaptation_speakers=2), fitted("gmm-ubm", lambda clip: clip not in adapting)
    np.testing.assert_allclose(
        divided.ensemble.to_arrays()["0.ubm.means"], others.ensemble.to_arrays()["0.ubm.means"], atol=1e-3
    )


@pytest.mark.parametrize("backend", ["offsets", "gaussian"])
def test_a_back_end_is_fitted_on_speakers_that_the_models_never_heard(backend):
    raw, model = (fitted("gmm", development=each) for each in ("unused", backend))
    assert [each.speakers for each in model.summary.languages.values()] == [4, 4, 4]
    np.testing.assert_array_equal(raw.ensemble.to_arrays()["0.means"], model.ensemble.to_arrays()["0.means"])
    before, after = (np.array([trial.logs for trial in each.evaluate(TEST).trials]) for each in (raw, model))
    expected = log_softmax(apply_backend(before[:, None], model.ensemble.to_arrays()["decision.backend"])[:, 0])
    np.testing.assert_allclose(after, expected, atol=1e-3)


def test_a_tokenizer_is_the_same_with_and_without_acoustic_scores():
    alone, acoustic = (fitted("tokenizer", tokenizers=2, acoustic=each).ensemble.to_arrays() for each in (False, True))
    np.testing.assert_array_equal(alone["0.tokenizers.means"], acoustic["0.tokenizers.means"])


def test_settings_that_contradict_each_other_are_refused():
    with pytest.raises(RecipeError, match="Set "):
        fitted("gmm-ubm", development="offsets", folds=3)
