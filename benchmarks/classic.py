"""What each setting of the recipes that need no download is worth, by cross-validation inside the training lists."""

import functools

from common import CORPUS, percent

import ulimi
from ulimi.corpus.index import index_clips
from ulimi.recipes import Recipe
from ulimi.runtime.executor import open_executor
from ulimi.training.cross_validation import cross_validate
from ulimi.training.data import extract_features, learnt_part, training_data, with_speech
from ulimi.training.splitters import BySpeaker
from ulimi.training.trainer import fit_systems

LISTS = ("cv21-train", "vox14-train")
COMPONENTS = 64
FEATURE_STEPS = {
    "fisher on SDC 8-1-3-4": {"kind": "SDC", "sdc": "8-1-3-4"},
    "+ centred_sdc": {"centred_sdc": True},
    "+ vtln": {"vtln": True},
    "+ spectral_floor = 0.05": {"spectral_floor": 0.05},
    "+ pitch": {"pitch": True},
    "+ feature warping": {"normalise": "warp"},
}
UBM_STEPS = {
    "gmm-ubm on those features": {},
    "+ adapted weights, and relevance = 64": {"adapt": ["means", "weights"], "relevance": 64},
    "+ nuisance_rank = 20": {"nuisance_rank": 20},
}


def _recipes():
    """Each with the name of its row. A row that starts with + adds to the one above."""

    def recipe(system, **settings):
        return Recipe(systems=[system | {"components": COMPONENTS}], **{"telephone": False, **settings})

    features, fisher = {}, {}
    for name, step in FEATURE_STEPS.items():
        features = features | step
        fisher = {"type": "fisher", "features": [features], "ridge": 1}
        yield name, recipe(fisher)
    yield "The same, with temperature = 1", recipe(fisher | {"temperature": 1})
    yield "The same, with speeds 0.9 and 1.1 and ridge = 3", recipe(fisher | {"ridge": 3}, speeds=[0.9, 1.1])
    ubm = {"type": "gmm-ubm", "features": features, "ubm_seconds": 100, "growth_seconds": 20}
    for name, step in UBM_STEPS.items():
        ubm = ubm | step
        yield name, recipe(ubm)


def _accuracies(recipes, name):
    """Of raw scores on whole windows as they were recorded, with three folds by speaker."""
    corpus = ulimi.read_corpus(CORPUS / f"{name}.tsv")
    with open_executor() as executor:
        indexes = with_speech(index_clips(corpus.clips, "trained", executor))
        for recipe in recipes:
            data = training_data(recipe, indexes, sorted(corpus.languages), executor)
            extract_features(recipe, data)
            folds = BySpeaker(recipe.folds, recipe.calibration_seconds).split(learnt_part(recipe, data))
            trials = cross_validate(folds, functools.partial(fit_systems, recipe, "cpu")).trials[1]
            yield percent((trials.scores.sum(axis=1).argmax(axis=1) == trials.truth)[trials.whole])


def settings():
    recipes = dict(_recipes())
    yield "Settings", *LISTS
    yield from zip(recipes, *(_accuracies(list(recipes.values()), name) for name in LISTS), strict=True)
