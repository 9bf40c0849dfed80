"""The built-in model as it would be without some of its sources or languages. Each is kept for the next run."""

import dataclasses
import functools
import itertools
from collections import defaultdict

import numpy as np
from common import CORPUS, work_folder

import ulimi
from ulimi.corpus.hashes import Seen
from ulimi.runtime import cache
from ulimi.runtime.executor import open_executor
from ulimi.training.builtin import load_plan
from ulimi.training.cross_validation import cross_validate
from ulimi.training.data import training_data
from ulimi.training.decisions import DecisionFitter
from ulimi.training.splitters import LEAST_SECONDS, BySource
from ulimi.training.trainer import fit_systems

built_in = functools.cache(ulimi.load)
AFRICAN = "af am bem ha ig ln mg pcm rw sn st sw tn tw wo xh yo zu"
SOUTH_ASIAN = "bho bn gu hi hne kn mag mai ml mr ne pa ta te ur"
_AFRICAN_ENGLISH = ("plh", "phq9")
_LARGE_SOURCES = ("commonvoice", "cv15", "fleurs")  # read speech in every language, and not a stand-in for a user
_MOST_CLIPS, _FEWEST_CLIPS = 20, 5  # of a language in a source; of a source


def _path(*key):
    (folder := work_folder() / f"left-out-{built_in().fingerprint}").mkdir(exist_ok=True)
    return folder / f"{cache.digest(*key)}.ulimi"


@functools.cache
def _indexes():
    with open_executor() as executor:
        return load_plan().training_clips(CORPUS, executor)


def _data(executor):
    model = built_in()
    return training_data(model.recipe, _indexes(), model.languages, executor, sampler=load_plan().sampler(CORPUS))


def _model(ensemble, languages, layers):
    """The model of an ensemble that has some of the built-in languages, with layers that have all of them."""
    model = built_in()
    kept = np.isin(model.languages, languages)
    layers = {
        stage: dataclasses.replace(
            each,
            log_priors=each.log_priors[kept],
            sharpness=each.sharpness[np.ix_(kept, kept)],
            sure_from=each.sure_from[kept],
        )
        for stage, each in layers.items()
    }
    summary = dataclasses.replace(model.summary, languages={each: model.summary.languages[each] for each in languages})
    return ulimi.Model(dataclasses.replace(ensemble, decisions=layers), summary, Seen("none"))


def without_source(source):
    """Its systems and its decision layers are fitted without that source."""
    if not _path(source).exists():
        model, ensembles = built_in(), []

        def train(data):
            ensembles.append(fit_systems(model.recipe, "cpu", data))
            return ensembles[-1]

        with open_executor(1) as executor:
            folds = BySource().split(data := _data(executor))
            validation = cross_validate(folds, train)
            layers = DecisionFitter.of(model.ensemble, data, by_source=True).without_each_fold(folds, validation)
        for number, (fold, ensemble) in enumerate(zip(folds, ensembles, strict=True)):
            _model(ensemble, fold.train.languages, layers[number]).save(_path(next(fold.test.examples).clip.source))
    return ulimi.load(_path(source))


def without(sources=(), languages=()):
    """Its systems are fitted without these, and lack any language left too thin. Its layers are as built in."""
    if not (path := _path(sorted(sources), sorted(languages))).exists():
        model = built_in()
        with open_executor(1) as executor:
            data = _data(executor).part(lambda e: e.clip.source not in sources and e.clip.language not in languages)
            seconds = zip(model.summary.languages.items(), data.seconds(), strict=True)
            kept = [label for (label, about), own in seconds if own >= LEAST_SECONDS or not about.clips]
            ensemble = fit_systems(model.recipe, "cpu", data.of_languages(kept))
        _model(ensemble, kept, model.ensemble.decisions).save(path)
    return ulimi.load(path)


def is_african_or_south_asian(clip):
    return clip.language in f"{AFRICAN} {SOUTH_ASIAN}".split() or clip.source in _AFRICAN_ENGLISH


def clips_by_source(wanted):
    """The `wanted` clips of each smaller source, in the languages that other sources teach too."""
    seconds, clips = defaultdict(float), defaultdict(lambda: defaultdict(list))
    for index in _indexes():
        clip = index.clip
        seconds[clip.language] += index.seconds
        seconds[clip.language, clip.source] += index.seconds
        if wanted(clip) and clip.source not in _LARGE_SOURCES:
            clips[clip.source][clip.language].append(clip)
    found = {
        source: list(
            itertools.chain.from_iterable(
                own[:_MOST_CLIPS]
                for language, own in by_language.items()
                if seconds[language] - seconds[language, source] >= LEAST_SECONDS
            )
        )
        for source, by_language in sorted(clips.items())
    }
    return {source: own for source, own in found.items() if len(own) >= _FEWEST_CLIPS}
