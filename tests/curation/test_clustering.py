import tracemalloc

import numpy as np
import pytest

from ulimi.curation.clustering import UNASSIGNED, cluster
from ulimi.inference.embedding import unit_norm


def heap(sizes, noise=0.1, dimensions=60):
    """Languages on their own axes, and each vector's language."""
    languages = np.repeat(np.arange(len(sizes)), sizes)
    scatter = np.random.default_rng(0).normal(0, noise, (len(languages), dimensions))
    return unit_norm(np.eye(dimensions)[languages] + scatter).astype(np.float32), languages


@pytest.mark.parametrize("sizes", [[1], [2, 1], [30], [40, 20, 10, 5], [9, 8, 7, 6, 5, 4, 3]])
def test_it_finds_the_languages_largest_first(sizes):
    vectors, languages = heap(sizes)
    assert cluster(vectors).numbers.tolist() == languages.tolist()


def test_voices_within_a_language_are_not_groups():
    vectors, voices = heap([30] * 6, noise=0.08)
    languages = voices // 3
    found = cluster(unit_norm(0.3 * vectors + np.eye(60)[10 + languages]))
    assert found.count == len(set(zip(found.numbers, languages, strict=True))) == 2


def test_a_stray_and_a_clip_between_two_languages_are_left_out():
    vectors, _ = heap([30, 30, 1], noise=0.01)
    numbers = cluster(np.vstack([vectors, unit_norm(np.eye(60)[0] + np.eye(60)[1])])).numbers
    assert numbers[-2:].tolist() == [UNASSIGNED] * 2
    assert UNASSIGNED not in numbers[:-2]


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_given_count_is_kept(count):
    assert cluster(heap([30, 20, 10])[0], count).count == count


def test_order_and_copies_change_nothing():
    vectors, _ = heap([30, 20, 10], noise=0.2)
    assert cluster(vectors[::-1]).numbers[::-1].tolist() == cluster(vectors).numbers.tolist()
    assert cluster(np.repeat(vectors[:1], 50, axis=0)).numbers.tolist() == [0] * 50


def test_a_rare_language_among_100_000_vectors_in_little_memory():
    vectors, languages = heap([60_000, 39_970, 30])
    tracemalloc.start()
    numbers = cluster(vectors).numbers
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.mean(numbers == languages) > 0.999
    assert set(numbers[-30:]) == {2}
    assert peak < 300e6


@pytest.mark.parametrize("count", [None, 3])
def test_the_classifier_divides_relatives_whose_vectors_are_alike(count):
    vectors, _ = heap([51, 25])
    probabilities = np.repeat([[0.8, 0.2, 0], [0.5, 0.5, 0], [0.1, 0.9, 0], [0, 0, 1]], [30, 1, 20, 25], axis=0)
    found = cluster(vectors, count, probabilities)
    assert found.numbers.tolist() == [0] * 30 + [UNASSIGNED] + [2] * 20 + [1] * 25
    assert found.relatives == [[0, 2]]
    assert cluster(vectors, 2, probabilities).count == 2


@pytest.mark.parametrize(("usual", "other", "others"), [([1, 0], [0, 1], 5), ([0.4, 0.1], [0.1, 0.4], 30)])
def test_a_few_errors_or_an_unsure_classifier_divide_nothing(usual, other, others):
    probabilities = np.repeat([usual, other], [60 - others, others], axis=0)
    assert cluster(heap([60])[0], None, probabilities).numbers.tolist() == [0] * 60
