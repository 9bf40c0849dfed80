import numpy as np

from ulimi.decision.cascade import NEVER_SURE, fit_sure_thresholds, wary_of_relatives
from ulimi.decision.layer import DecisionLayer


def test_a_language_needs_the_probability_at_which_its_answers_were_right():
    # Rows of an answer, the truth, its probability and a count. Language 1 is wrong when less sure, and 2 when sure.
    rows = [(0, 0, 0.82, 20), (1, 1, 0.92, 10), (1, 0, 0.82, 2), (2, 2, 0.98, 10), (2, 0, 0.98, 2), (3, 3, 0.95, 2)]
    answers, truth, probabilities, _ = np.repeat(rows, [row[-1] for row in rows], axis=0).T
    logs = np.log(np.where(np.arange(4) == answers[:, None], probabilities[:, None], (1 - probabilities[:, None]) / 3))
    assert fit_sure_thresholds(logs, truth.astype(int)).tolist() == [0.7, 0.9, NEVER_SURE, 0.97]


def test_a_stage_settles_neither_a_relative_that_is_merely_likely_nor_an_answer_that_would_get_no_name():
    nearness = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    layer = DecisionLayer(sure_from=wary_of_relatives(np.full(3, 0.8), nearness), least_confidence=0.75)
    layer = DecisionLayer.from_arrays(layer.to_arrays())
    logs = np.log([[0.95, 0.04, 0.01], [0.995, 0.004, 0.001], [0.05, 0.05, 0.9], [0.05, 0.05, 0.9]])
    assert layer.is_sure(logs, np.array([9, 9, 9, 1])).tolist() == [False, True, True, False]
