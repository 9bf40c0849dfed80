import numpy as np
import pytest
from conftest import speech

from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.inference.live.growing import GrowingFeatures
from ulimi.systems.base import window_features
from ulimi.vad.network import STEP
from ulimi.vad.windows import Window

WHOLE = Window(speech("fr")[: 150 * STEP], np.ones(150, bool), np.arange(150))


@pytest.fixture
def headless(w2v_bert_folder):
    return EmbeddingExtractor(encoder=str(w2v_bert_folder)).pinned()


def test_an_encoder_with_no_head_gets_only_the_speech_after_the_kept_parts(headless):
    features = GrowingFeatures()
    looks = [features(headless, WHOLE.part(0, steps), "cpu") for steps in (25, 50, 75, 100, 150, 150)]
    assert [rows[:, -1].tolist() for rows in looks] == [[25], [50], [50, 25], [50, 50], [50] * 3, [50] * 3]
    np.testing.assert_array_equal(looks[-1][1:2], window_features(headless, WHOLE.part(50, 100), "cpu"))


@pytest.mark.parametrize(("start", "stop"), [(0, 60), (20, 150)])
def test_a_window_that_was_cut_short_or_starts_elsewhere_is_encoded_afresh(headless, start, stop):
    features, other = GrowingFeatures(), WHOLE.part(start, stop)
    features(headless, WHOLE.part(0, 100), "cpu")
    np.testing.assert_array_equal(features(headless, other, "cpu"), window_features(headless, other, "cpu"))


def test_whisper_gets_the_whole_window(whisper_folder):
    features, extractor = GrowingFeatures(), EmbeddingExtractor(encoder=str(whisper_folder)).pinned()
    features(extractor, WHOLE.part(0, 100), "cpu")
    np.testing.assert_array_equal(features(extractor, WHOLE, "cpu"), window_features(extractor, WHOLE, "cpu"))
