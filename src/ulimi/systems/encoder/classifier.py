"""The Gaussian classifier on standardised embeddings: its saved statistics, and its linear maps."""

import numpy as np

from ulimi.common.arrays import Arrays, Floats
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


def fit_directions(
    classes: Classes,
    speakers: Floats,
    background: Floats,
    world_centre: Floats,
    shrinkage: float,
    distance_penalty: float,
) -> Arrays:
    """Two linear maps, each to how far an embedding lies toward each language, in standard deviations.

    `classifier` measures from the centre of the model's languages, for naming one. `world` measures from the centre
    of all languages, `world_centre`, for telling unknown ones, and also has rows for the `background` means.
    """
    languages, trained = len(classes.counts), classes.counts > 0
    world_means = np.vstack([classes.means, background])
    centres = np.repeat([classes.centre, world_centre], [languages, len(world_means)], axis=0)
    directions = classes.directions(np.vstack([classes.means, world_means]), centres, shrinkage)
    classifier = directions[:languages]
    mean_errors = _ONE_SPEAKER_ERROR * len(classes.centre) / np.maximum(speakers[trained], 1)
    classifier[trained] = even_out(classifier[trained], classes.means[trained], mean_errors)
    distances = typical_scores(classes.means, classifier)
    classifier[:, -1] -= distance_penalty * (distances - distances[trained].mean())
    return {"classifier": classifier, "world": directions[languages:].astype(np.float16)}
