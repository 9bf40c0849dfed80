import numpy as np

from ulimi.decision.cascade import NEVER_SURE, SURE_PROBABILITY, fit_sure_thresholds


def test_only_a_language_whose_confident_answers_were_right_can_end_the_cascade():
    answers, truth = np.repeat([0, 1, 1, 2], [20, 18, 2, 2]), np.repeat([0, 1, 0, 2], [20, 18, 2, 2])
    logs = np.log(0.96 * np.eye(4)[answers] + 0.01)
    assert fit_sure_thresholds(logs, truth).tolist() == [SURE_PROBABILITY, NEVER_SURE, NEVER_SURE, NEVER_SURE]
