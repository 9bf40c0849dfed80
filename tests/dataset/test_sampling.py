from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from conftest import TEST

import ulimi
from ulimi.audio.simulation.augment import Augmenter
from ulimi.corpus.index import index_clip
from ulimi.dataset.examples import render_all
from ulimi.dataset.sampling import copy_examples, crop_examples, opening_examples, training_examples
from ulimi.vad.parts import scored_parts


@pytest.fixture(scope="module")
def indexes():
    return [index_clip(clip, "trained") for clip in ulimi.read_corpus(TEST).clips]


def test_only_a_long_window_is_halved():
    assert scored_parts(12, 0) == scored_parts(10, 10) == [None]
    assert scored_parts(12, 10) == [(6, 0), (6, 6)]


def test_halves_hold_every_sample_of_their_window(indexes):
    (whole,), halves = ([each for _, each in render_all(opening_examples(indexes[0], None, n))] for n in (0, 3))
    assert len(halves) == 2
    np.testing.assert_array_equal(np.concatenate([each.samples for each in halves]), whole.samples)


def test_crops_use_each_second_once_and_some_are_distorted(indexes):
    crops = [example for index in indexes for example in crop_examples(index, Augmenter())]
    assert sum(each.seconds for each in crops) == pytest.approx(sum(each.seconds for each in indexes))
    assert {each.distorted for each in crops} == {True, False}


def test_copies_hold_each_second_three_times_and_the_first_is_what_identify_scores(indexes):
    examples = list(copy_examples(indexes[0], Augmenter(), split_seconds=3))
    clean, line, distorted = ([each for each in examples if each.copy == number] for number in range(3))
    assert clean == opening_examples(indexes[0], None, 3)
    assert all(each.line for each in line) and all(each.augmenter for each in distorted)
    for own in (clean, line, distorted):
        assert sum(each.seconds for each in own) == pytest.approx(indexes[0].seconds)


def test_every_window_gets_the_same_kinds_of_example(indexes):
    examples = [each for index in indexes for each in training_examples(index, telephone=True, augment=True)]
    kinds = Counter((each.line, bool(each.excerpt), bool(each.augmenter)) for each in examples)
    assert list(kinds.values()) == [sum(len(index.windows) for index in indexes)] * 4
    assert len({each.key for each in examples}) == len(examples)


def test_a_copy_at_another_speed_is_shorter_and_has_its_own_features(indexes):
    whole, _, faster = list(training_examples(indexes[0], telephone=False, augment=False, speeds=[1, 1.25]))[:3]
    (_, original), (_, copy) = render_all([whole, faster])
    assert len(copy.samples) == pytest.approx(len(original.samples) / 1.25, abs=1)
    assert faster.key != whole.key
    assert not faster.original


def test_two_detectors_do_not_share_the_features_of_one_window(indexes):
    (example,) = opening_examples(indexes[0], None, 0)
    assert replace(example, window=replace(example.window, speech=(0, 5))).key != example.key
