"""Evaluating several systems, models or score files, on the same clips with the same options."""

from collections.abc import Mapping
from typing import Any, Unpack

from ulimi.common.errors import UsageError
from ulimi.corpus.clip import Corpus
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.scores import Scores
from ulimi.inference.options import RecognitionKeywords
from ulimi.model.model import Model

System = Model | Scores
_SCORE_OPTIONS = ("languages", "prior", "region", "closed_set", "min_probability")
_HARMLESS_OPTIONS = ("jobs", "include_seen")


class EvaluationKeywords(RecognitionKeywords, total=False):
    """The keywords of `Model.evaluate` but `label_map`, for typing `**options`."""

    seconds: float | None
    live: bool
    target: float
    max_speech: float
    deadline: float
    max_silence: float
    include_seen: bool
    jobs: int | None


def read_test_corpus(corpus: CorpusSource, systems: Mapping[str, System], label_map: LabelMap) -> Corpus:
    known = [language for system in systems.values() for language in system.languages]
    return read_corpus(corpus, label_map, split="test", known=known)


def evaluate_each(
    corpus: Corpus, systems: Mapping[str, System], **options: Unpack[EvaluationKeywords]
) -> dict[str, Evaluation]:
    """Return each system's evaluation. A score file gets only the options that need no audio."""
    for_scores: dict[str, Any] = {name: value for name, value in options.items() if name in _SCORE_OPTIONS}
    for_models = [name for name, value in options.items() if value and name not in _SCORE_OPTIONS + _HARMLESS_OPTIONS]
    if for_models and all(isinstance(system, Scores) for system in systems.values()):
        raise UsageError(
            f"--{for_models[0].replace('_', '-')} cannot change a score file. Leave it out, or add a model"
        )
    # Score files go first, so that a bad one fails before the long work.
    done = {name: each.evaluate(corpus, **for_scores) for name, each in systems.items() if isinstance(each, Scores)}
    done |= {name: each.evaluate(corpus, **options) for name, each in systems.items() if isinstance(each, Model)}
    return {name: done[name] for name in systems}
