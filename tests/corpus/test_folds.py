from collections import Counter

import numpy as np

from ulimi.corpus.folds import divide


def test_sets_are_eighty_ten_ten_within_each_language():
    rng = np.random.default_rng(0)
    units = [Counter({str(each): int(rng.integers(20, 200)) for each in rng.choice(4, 2)}) for _ in range(200)]
    sets, undivided = divide([*units, Counter(rare=50), Counter(rare=60)])
    assert (undivided, sets[-2:]) == (["rare"], [0, 0])
    for language in "0123":
        seconds = np.bincount(sets[:-2], [unit[language] for unit in units])
        np.testing.assert_allclose(seconds / seconds.sum(), [0.8, 0.1, 0.1], atol=0.025)
