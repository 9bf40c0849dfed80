"""The Gaussian classifier on standardised embeddings: its saved statistics, and its linear maps."""

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Mask
from ulimi.stats.gaussian import Classes, even_out, project

_ONE_SPEAKER_ERROR = 0.5  # for each dimension: the squared error of a mean from one speaker, on Common Voice


def save_classes(classes: Classes) -> Arrays:
    """What `add` needs in place of the training data."""
    return {
        "counts": classes.counts,
        "sums": classes.sums.astype(np.float32),
        "covariance": classes.covariance[np.triu_indices(len(classes.covariance))].astype(np.float16),
        "weight": np.array([classes.weight]),
    }


def load_classes(arrays: Arrays) -> Classes:
    covariance = np.zeros((len(arrays["centre"]),) * 2)
    upper = np.triu_indices(len(covariance))
    covariance[upper] = covariance.T[upper] = arrays["covariance"]
    return Classes(arrays["counts"], arrays["sums"].astype(np.float64), covariance, float(arrays["weight"][0]))


def class_means(arrays: Arrays) -> Floats:
    """(languages, dimensions); zero for a language with no data."""
    return arrays["sums"] / np.maximum(arrays["counts"], 1)[:, None]


def typical_scores(means: Floats, directions: Floats) -> Floats:
    """(languages,): the score that each language's own mean gets from its row of `directions`."""
    return np.diagonal(project(means, directions[: len(means)].astype(np.float32)))


def fit_classifier(
    classes: Classes, central: Mask, speakers: Floats, shrinkage: float, distance_penalty: float
) -> Floats:
    """A linear map to how far an embedding lies toward each language, in standard deviations.

    It measures from the centre of the `central` languages.
    """
    classifier = classes.directions(classes.means, classes.means[central].mean(axis=0), shrinkage)
    mean_errors = _ONE_SPEAKER_ERROR * len(classes.centre) / np.maximum(speakers[central], 1)
    classifier[central] = even_out(classifier[central], classes.means[central], mean_errors)
    distances = typical_scores(classes.means, classifier)
    classifier[:, -1] -= distance_penalty * (distances - distances[central].mean())
    return classifier


def fit_world(classes: Classes, central: Mask, background: Floats, shrinkage: float) -> Floats:
    """The same for telling unknown languages, with further rows for the `background` means.

    It measures from the centre of those and of the `central` languages together.
    """
    centre = np.vstack([classes.means[central], background]).mean(axis=0)
    return classes.directions(np.vstack([classes.means, background]), centre, shrinkage).astype(np.float16)
