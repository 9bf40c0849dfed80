from pathlib import Path

import numpy as np
import pytest

from ulimi.common.arrays import log_softmax
from ulimi.corpus.clip import Clip
from ulimi.decision.candidates import Posterior
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.trials import Trial
from ulimi.studies.outcome import Outcome

LABELS = ["sw", "zu", "fr"]


def evaluation(scores, truths):
    """Each clip has its own speaker."""
    clips = [Clip(Path(f"{number}.wav"), truth, f"{number:04}") for number, truth in enumerate(truths)]
    posteriors = [Posterior(logs, 9.0) for logs in log_softmax(np.array(scores, float))]
    pairs = zip(clips, posteriors, strict=True)
    return Evaluation(LABELS, [Trial(clip, clip.language, None, 3.0, posterior, None) for clip, posterior in pairs])


def test_joined_clips_share_one_answer_and_one_unit_of_the_bootstrap():
    scores = [[0, 1, 0], [0, 0, 1], [3, 0, 0], [1, 0, 0], [0, 3, 0]]
    tested = evaluation(scores, ["sw", "fr", "sw", "sw", "sw"])
    assert Outcome.of(tested).right == [False, True, True, True, False]
    joined = Outcome.of(tested, clips=2)
    assert joined.right == [True, True, True, False, False]
    assert joined.right_family == [True] * 5
    assert joined.speakers[0] == joined.speakers[2] != joined.speakers[3] == joined.speakers[4]


def test_the_equal_error_interval_is_as_wide_as_the_spread_between_test_sets():
    rng, truth = np.random.default_rng(0), np.arange(150) % 3
    tests = [evaluation(rng.normal(np.eye(3)[truth]), np.take(LABELS, truth).tolist()) for _ in range(30)]
    low, high = (outcome := Outcome.of(tests[0])).eer_interval
    assert low < outcome.eer < high
    assert high - low == pytest.approx(2 * 1.96 * np.std([each.figures.eer for each in tests]), rel=0.3)
