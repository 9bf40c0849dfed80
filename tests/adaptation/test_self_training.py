"""Self-training on made-up embeddings with unit noise, where the site's languages lie away from the general model's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ulimi.adaptation.heap import Heap, StageView
from ulimi.adaptation.selection import Answer, Selector
from ulimi.adaptation.self_training import self_train, site_means
from ulimi.adaptation.talkers import Talker
from ulimi.common.arrays import log_softmax
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import ClipIndex, WindowRef

LANGUAGES, DIMENSIONS = ["de", "en", "es", "fi", "fr", "sw"], 120


def made_up(truth, seed=0):
    """The heap, its talkers, and their embeddings. Two talkers share each speaker."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 0.25, (len(LANGUAGES), DIMENSIONS))
    at_site = 0.7 * means + rng.normal(0, 0.2, means.shape) + rng.normal(0, 0.3, DIMENSIONS)
    vectors, speakers = at_site[truth] + rng.normal(size=(len(truth), DIMENSIONS)), np.arange(len(truth)) // 2
    rows, owners = np.vstack([vectors, means]), np.append(speakers, -np.ones(len(means)))
    logs = log_softmax(2 * vectors @ (means / np.linalg.norm(means, axis=1, keepdims=True)).T)
    products = rows @ rows.T
    view = StageView(logs, np.full(len(truth), 5.0), products, products * ((owners[:, None] != owners) | (owners < 0)))
    heap = Heap(LANGUAGES, np.full(len(truth), 8.0), speakers, {1: view}, rows, np.zeros(DIMENSIONS), {1: DIMENSIONS})
    windows = (WindowRef(rng.bytes(8).hex(), 0, (0, 1), (0, 1)) for _ in truth)
    return heap, [Talker(ClipIndex(Clip(Path(each.key), ""), (each,))) for each in windows], vectors


def errors(heap, truth, fit, tested):
    before, after = (logs.argmax(axis=1) != truth for logs in (heap.stages[1].general_logs, fit.last_stage.logs))
    return before[tested].mean(), after[tested].mean()


TRUTH = np.arange(900) // 2 % 6
IN_HEAP = np.arange(900) < 420


def test_the_means_are_map_from_the_general_means_plus_the_mean_residual():
    rng = np.random.default_rng(0)
    vectors, means, weights = rng.normal(size=(20, 4)), rng.normal(size=(3, 4)), rng.dirichlet(np.ones(3), 20)
    residual = sum(weights[n, k] * (vectors[n] - means[k]) for n in range(20) for k in range(3)) / (20 + 8)
    naive = [(weights[:, k] @ vectors + 8 * (means[k] + residual)) / (weights[:, k].sum() + 8) for k in range(3)]
    np.testing.assert_allclose(site_means(weights, np.eye(3)).T @ np.vstack([vectors, means]), naive, atol=1e-5)


def test_no_labels_remove_a_quarter_of_the_errors_and_the_saved_map_does_as_well():
    heap, talkers, vectors = made_up(TRUTH)
    fit = self_train(heap, talkers, LANGUAGES, IN_HEAP)
    before, after = errors(heap, TRUTH, fit, ~IN_HEAP)
    assert after < 0.75 * before
    site, view = fit.site(), heap.stages[1]
    logs, _ = site.apply(1, vectors, view.general_logs, view.known_log_odds, heap.seconds)
    assert np.mean((logs.argmax(axis=1) != TRUTH)[~IN_HEAP]) == pytest.approx(after, abs=0.02)


@pytest.mark.parametrize(
    "used", [IN_HEAP & (TRUTH != 0), IN_HEAP & ((TRUTH == 0) | (np.arange(900) < 12))], ids=["missing", "nine tenths"]
)
def test_an_uneven_heap_does_no_harm(used):
    heap, talkers, _ = made_up(TRUTH)
    before, after = errors(heap, TRUTH, self_train(heap, talkers, LANGUAGES, used), ~IN_HEAP)
    assert after <= before + 0.01


def test_a_few_wrong_labels_do_little_harm():
    heap, talkers, _ = made_up(TRUTH)

    def error(labels):
        labelled = [replace(each, label=LANGUAGES[n]) for each, n in zip(talkers, labels, strict=False)]
        return errors(heap, TRUTH, self_train(heap, labelled + talkers[len(labels) :], LANGUAGES, IN_HEAP), ~IN_HEAP)[1]

    assert error(np.where(np.arange(60) % 12 == 0, 3, TRUTH[:60])) <= error(TRUTH[:60]) + 0.02


def test_a_third_of_the_offers_are_a_fair_sample_and_the_others_are_mostly_mistakes():
    heap, talkers, _ = made_up(truth := TRUTH[:300])
    selector, answers, mistaken = Selector(talkers, heap, LANGUAGES), {}, {"random": [], "doubtful": []}
    for _ in range(45):
        offer = selector.next()
        assert offer.number not in answers
        answers[offer.number] = Answer(LANGUAGES[truth[offer.number]], offer.chosen)
        mistaken[offer.chosen].append(
            max(offer.probabilities, key=offer.probabilities.get) != answers[offer.number].label
        )
        selector.update(answers)
    progress = selector.progress()
    assert progress.measured == len(mistaken["random"]) == 15
    assert np.mean(mistaken["doubtful"]) > np.mean(mistaken["random"]) + 0.15
    fair = [number for number, answer in answers.items() if answer.chosen == "random"]
    assert progress.before == np.mean(heap.stages[1].general_logs[fair].argmax(axis=1) == truth[fair])
