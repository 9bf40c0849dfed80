import itertools
from collections import Counter

import numpy as np
import pytest
from conftest import TEST

import ulimi
from ulimi.phones.sphinx import PocketSphinx

SETTINGS = {"folds": 0, "downsample": 4}


@pytest.fixture(scope="module")
def prlm():
    return ulimi.train(TEST, "prlm", settings=SETTINGS, jobs=1)


def test_a_corpus_is_decoded_once(prlm, monkeypatch):
    monkeypatch.setattr(PocketSphinx, "recognise", None)
    again = ulimi.train(TEST, "prlm", settings=SETTINGS | {"interpolation": [0.5, 0.4, 0.1]}, jobs=1)
    assert not np.allclose(again.ensemble.to_arrays()["0.bigrams"], prlm.ensemble.to_arrays()["0.bigrams"])


def test_scores_are_those_of_an_interpolated_bigram(monkeypatch, tmp_path):
    monkeypatch.setenv("ULIMI_CACHE", str(tmp_path))
    trained = list("ababcaab")
    monkeypatch.setattr(PocketSphinx, "recognise", lambda *_: trained)
    model = ulimi.train(TEST, "prlm", settings={"folds": 0, "beam": 0.5}, jobs=1)
    pairs = Counter(itertools.pairwise(trained))

    def probability(first, second):
        bigram = pairs[first, second] / trained[:-1].count(first)
        return 0.15 * bigram + 0.8 * trained[1:].count(second) / (len(trained) - 1) + 0.05 / 3

    system = model.recipe.systems[0]
    monkeypatch.setattr(PocketSphinx, "recognise", lambda *_: ["c", "b", "never met", "a", "b"])
    scorer = system.scorer({name: model.ensemble.to_arrays()[f"0.{name}"] for name in ("phones", "bigrams")})
    totals, _ = scorer.totals(system.features.extract(None, None))
    np.testing.assert_allclose(totals, sum(np.log(probability(*pair)) for pair in ("cb", "ba", "ab")), rtol=1e-5)
