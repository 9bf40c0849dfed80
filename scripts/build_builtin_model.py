"""Rebuild src/ulimi/assets/builtin.ulimi.

    python scripts/build_builtin_model.py CORPUS_FOLDER

CORPUS_FOLDER holds commonvoice-train.tsv and fleurs.tsv. Minutes from one corpus teach that corpus as much as the
language, so the decision layer is fitted across corpora: a classifier trained on one is tested on the other.
That sets its confidence and its threshold for strangers. The balance of its opinions and the lean toward widely
spoken languages were chosen on held-out Common Voice speakers and on vox14-train, which it does not train on.
"""

import sys
from dataclasses import replace
from pathlib import Path

import langcodes
import numpy as np

import ulimi
from ulimi.common.arrays import nest, unnest
from ulimi.common.languages import code_of, name_of
from ulimi.corpus.hashes import all_hashes
from ulimi.corpus.index import index_clips
from ulimi.decision.layer import Trials, fit_decision
from ulimi.inference.recognizer import Ensemble
from ulimi.model.summary import LanguageData, Summary, with_clips
from ulimi.runtime.executor import open_executor
from ulimi.training.cross_validation import fit_systems, score_trials, taught
from ulimi.training.fitting import extract, pinned, training_data

OUTPUT = Path(__file__).parents[1] / "src/ulimi/assets/builtin.ulimi"
SETTINGS = {
    "name": "built-in",
    "description": "Whisper base, with a classifier trained on Common Voice and FLEURS and calibrated across them.",
    "background": False,  # it has every language of the background
    "excerpts": False,
    "shrinkage": 0.15,
    "distance_penalty": 0.2,
    "unknown_rate": 0.03,
}
SOURCES = "Mozilla Common Voice 6.1 (CC0), Google FLEURS (CC BY 4.0), OpenAI Whisper (MIT)"
BALANCE = np.array([1, 0.9, 0.4, 5])  # of the encoder system's opinions
LEAN, FEWEST_SPEAKERS = 0.2, 300_000  # a language's prior is its number of speakers, by CLDR, to this power
TRIAL_SECONDS = 40  # of each language
SALT = "built-in"  # the sources are public, so there is nothing to hide


def corpus_shifts(data, stream, first_corpus):
    """Moves that give every language the same blend of the two corpora, measured on those that both have."""
    parts = [data.part(lambda example, first=first: (example.clip in first_corpus) == first) for first in (True, False)]
    means = [
        dict(
            zip(
                np.flatnonzero(part.counts()),
                (np.vstack(rows).mean(axis=0) for rows in part.totals(list, stream)),
                strict=True,
            )
        )
        for part in parts
    ]
    gap = np.mean([means[0][both] - means[1][both] for both in sorted(means[0].keys() & means[1].keys())], axis=0)
    share = parts[0].counts() / np.maximum(data.counts(), 1)
    return np.outer(share[data.counts() > 0].mean() - share, gap)


def build(folder):
    recipe = pinned(ulimi.load_recipe("default", SETTINGS))
    corpora = [ulimi.read_corpus(folder / name) for name in ("commonvoice-train.tsv", "fleurs.tsv")]
    whispers = {code_of(code) for code in recipe.systems[0].stream.open().languages}
    languages = sorted(whispers.union(*(corpus.languages for corpus in corpora)))
    with open_executor() as executor:
        indexes = [
            each for corpus in corpora for each in index_clips(corpus.clips, recipe.speech, executor) if each.windows
        ]
        data = training_data(recipe, indexes, languages, executor, 0, "cpu")
        training_set, sample = taught(recipe, data), data.thinned(TRIAL_SECONDS)
        extract(recipe, training_set)
        parts = []
        for fold, (teaching, tested) in enumerate([corpora, corpora[::-1]]):
            clips, answerable = set(teaching.clips), whispers | set(teaching.languages)
            ensemble = Ensemble(
                recipe, fit_systems(recipe, training_set.part(lambda example, own=clips: example.clip in own))
            )
            held = {clip for clip in tested.clips if clip.language in answerable}
            parts.append(score_trials(ensemble, sample.part(lambda example, own=held: example.clip in own), fold))
        arrays = unnest("0", fit_systems(recipe, training_set))
        shifts = corpus_shifts(training_set, recipe.systems[0].stream, set(corpora[0].clips))[
            :, : len(arrays["centre"])
        ]
        arrays = nest("0", recipe.systems[0].clean(arrays, shifts, languages))
    trials = Trials.join(parts)
    trials = replace(trials, opinions=(BALANCE @ trials.opinions)[:, None])
    decision, _ = fit_decision(trials, np.ones(len(trials.truth), bool), backend=False, refused=recipe.unknown_rate)
    speakers = np.log([max(langcodes.get(label).speaking_population(), FEWEST_SPEAKERS) for label in languages])
    decision.arrays["weights"] = np.outer(BALANCE, decision.arrays["weights"])
    decision.arrays["offsets"] = LEAN * (speakers - np.median(speakers))
    known = with_clips({label: LanguageData(name_of(label)) for label in languages}, indexes)
    arrays |= nest("decision", decision.arrays) | {"seen": all_hashes(SALT, indexes)}
    return ulimi.Model(recipe, Summary(known, SALT, sources=SOURCES), arrays)


if __name__ == "__main__":
    build(Path(sys.argv[1])).save(OUTPUT)
