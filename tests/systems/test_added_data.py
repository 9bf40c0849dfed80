import numpy as np

from ulimi.stats.gaussian import Classes, project
from ulimi.systems.encoder.added_data import AddedData


def added_to(means, new_mean, language):
    """100 rows of each of `means` under unit covariance, and 100 more at `new_mean` for `language`."""
    size = max(len(means), language + 1)
    counts, sums = np.zeros(size), np.zeros((size, means.shape[1]))
    counts[language], sums[language] = 100, 100 * new_mean
    first = np.pad(100 * means, [(0, size - len(means)), (0, 0)])
    classes = Classes(counts + 100 * (np.arange(size) < len(means)), first + sums, np.eye(means.shape[1]), 1e4)
    return classes, AddedData(classes, counts, sums, 0.1)


def languages(count):
    """Means that lie in the first 40 of 50 dimensions, about 10 from their centre."""
    means = np.pad(np.random.default_rng(0).normal(0, 1.6, (count + 1, 40)), [(0, 0), (0, 10)])
    return means[:-1] - means[:-1].mean(axis=0), means[-1]


def test_what_no_language_explains_is_damped():
    means, new = languages(80)
    adapted = added_to(means, new + 8 * np.eye(50)[45], 80)[1].means()
    np.testing.assert_allclose(adapted, [*means, new + 2 * np.eye(50)[45]], atol=1e-4)


def test_a_strange_microphone_does_not_capture_the_other_languages():
    (means, new), microphone = languages(20), 40 * np.eye(50)[45]
    classes, added = added_to(means, new + microphone, 20)
    classifier = classes.directions(added.means(), means.mean(axis=0), 0.1)
    scores = project(np.vstack([means, new]) + microphone, classifier)
    assert (scores.argmax(axis=1) == 20).all()
    assert (scores - added.penalties(classifier)).argmax(axis=1).tolist() == list(range(21))


def test_more_data_moves_a_known_language_only_so_far():
    means, _ = languages(20)
    shift = added_to(means, means[3] + 100 * np.eye(50)[45], 3)[1].means() - means
    np.testing.assert_allclose(
        np.linalg.norm(shift, axis=1), 0.75 * np.linalg.norm(means[3]) * np.eye(20)[3], atol=1e-6
    )
