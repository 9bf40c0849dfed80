"""Whether each clip's label is right, from a model's probabilities and from the corpus's other clips.

A clip's score is the log odds that its label is right: a prior, plus weighted terms of evidence. The weights come
from logistic regression on training lists with some labels changed, scored by models that had not seen those lists.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.common.languages import family_of, match
from ulimi.corpus.clip import Clip
from ulimi.curation.analysis import Analysis
from ulimi.curation.clustering import cluster
from ulimi.inference.embedding import unit_norm

LabelVerdict = Literal["match", "mismatch", "unsure"]


class Terms(NamedTuple):
    """The evidence on one label's clips, each (clips,); or the weight of each."""

    model: Floats | float
    """The log-likelihood ratio of the label against the model's other languages. 0 where the model lacks it."""
    other_language: Floats | float
    """The probability of the best other language. Where the model lacks the label, see `_contrast`."""
    similarity: Floats | float
    """The cosine to the label's other clips as a share of theirs, less the share that says nothing either way."""
    deviation: Floats | float
    """How many standard deviations that cosine lies below theirs."""
    rival: Floats | float
    """By how much the cosine to another label's clips is higher."""


_KNOWN_WEIGHTS = Terms(model=0.28, other_language=-2.0, similarity=3.0, deviation=0.0, rival=-4.0)
_LACKING_WEIGHTS = Terms(model=0.0, other_language=-3.6, similarity=4.1, deviation=-0.35, rival=-1.3)
_KNOWN_INTERCEPT, _LACKING_INTERCEPT = 3.0, 2.9
_MISMATCH_BELOW, _MATCH_FROM = 0.0, 1.6  # log odds
_NEUTRAL_SIMILARITY = 0.5
_UNRELATED_COSINE = 0.15
_NEAR_CLUSTER_COSINE = 0.4
_LEAST_USUAL_COSINE = 0.1
_PRIOR_SPREAD, _PRIOR_SPREAD_CLIPS, _MOST_DEVIATIONS = 0.12, 4, 6.0
_HALF_SUPPORT = 0.5  # other clips, with which their evidence counts half
_ASSUMED_RIGHT_CLIPS = 2  # in estimating how many of a label's clips are right
_USUAL_RIGHT_SHARE = 6 / 7
"""The prior that the intercepts include. A label with fewer right clips gets a lower one."""
_LEAST_PROBABILITY, _LEAST_DOUBT = 1e-7, 1e-3
_RULED_OUT, _LIKELY, _CERTAIN = 0.02, 0.5, 0.95
_SECOND_LANGUAGE_LOG_ODDS = -8.0
_DIVIDED_SHARE = 1 / 3
_CONTRAST_SAMPLE = 200
_ROUNDS, _SHARE_STEPS = 3, 20


@dataclass(frozen=True)
class LabelCheck:
    """What was found about the label of one clip that has speech."""

    clip: Clip
    score: float
    """The log odds that the label is right."""
    language: str
    """The model's best language for the clip."""
    probability: float
    """The probability of that language."""

    @property
    def verdict(self) -> LabelVerdict:
        return "mismatch" if self.score < _MISMATCH_BELOW else "match" if self.score >= _MATCH_FROM else "unsure"

    @property
    def heard(self) -> str | None:
        """The label if it matches, or else the model's best language if that is likely."""
        if self.verdict == "match":
            return self.clip.language
        return self.language if self.probability >= _LIKELY else None

    def __str__(self) -> str:
        answer = f"{self.language} ({self.probability:.2f})" if self.probability >= _LIKELY else "another language"
        return f"{self.clip.description}: labelled {self.clip.language}, sounds like {answer}"


def _sigmoid(log_odds: Floats) -> Floats:
    return (1 + np.tanh(log_odds / 2)) / 2


def _log_odds(share: float) -> float:
    return float(np.log(share / (1 - share)))


def _likelihood_ratios(probabilities: Floats, column: int) -> Floats:
    """Return each clip's log-likelihood ratio of one language to the others, from rows that add up to 1."""
    own, languages = probabilities[:, column], probabilities.shape[1]
    return np.log((own + _LEAST_PROBABILITY) / (1 - own + _LEAST_DOUBT) * max(languages - 1, 1))


def _right_share(log_ratios: Floats) -> float:
    """Estimate how much of a label is right, by expectation-maximisation, from each clip's log-likelihood ratio."""
    share = _USUAL_RIGHT_SHARE
    for _ in range(_SHARE_STEPS):
        beliefs = _sigmoid(_log_odds(share) + log_ratios)
        share = min((beliefs.sum() + _ASSUMED_RIGHT_CLIPS) / (len(beliefs) + _ASSUMED_RIGHT_CLIPS), _USUAL_RIGHT_SHARE)
    return share


def _contrast(label: str, vectors: Floats, probabilities: Floats, languages: Sequence[str]) -> Floats:
    """Return each clip's probability of its best language, times the share of the label's clips that are unlike it.

    This is for a label that the model lacks. A model takes a new language for one that it knows, so being sure of
    that one proves nothing by itself. The label's relatives never count.
    """
    family = family_of(label)
    is_unrelated = np.array([family is None or family != family_of(language) for language in languages])
    sample = vectors[:: -(-len(vectors) // _CONTRAST_SAMPLE)]
    unlike = (vectors @ sample.T < _UNRELATED_COSINE).sum(axis=1) / max(len(sample) - 1, 1)
    return (probabilities * is_unrelated).max(axis=1) * np.minimum(unlike, 1)


def _in_second_language(label: str, probabilities: Floats, languages: Sequence[str]) -> Mask:
    """Find the clips in an unrelated language that many of the label's clips surely are in, and many surely not.

    This is for a label that the model lacks. It holds however alike one voice makes the clips' vectors.
    """
    family, is_certain = family_of(label), probabilities > _CERTAIN
    is_unrelated = np.array([family is not None and family_of(each) not in (None, family) for each in languages])
    counts = np.minimum(is_certain.sum(axis=0), (probabilities < _RULED_OUT).sum(axis=0))
    is_second = is_unrelated & (counts >= max(2, _DIVIDED_SHARE * len(probabilities)))
    return is_certain[:, is_second].sum(axis=1) > 0


def _main_language(vectors: Floats, beliefs: Floats) -> Mask:
    """Find the clips in or near the most believed cluster. The mean of two languages would be near to both."""
    numbers = cluster(vectors).numbers
    if numbers.max() < 1:
        return np.ones(len(vectors), bool)
    members = np.array([numbers == number for number in range(numbers.max() + 1)])
    centres = unit_norm(members @ vectors)
    is_near = centres @ centres.T >= _NEAR_CLUSTER_COSINE
    return members[is_near[(is_near @ (members @ beliefs)).argmax()]].any(axis=0)


class _Label:
    """The clips of one label, and the log odds of each so far."""

    def __init__(self, label: str, vectors: Floats, probabilities: Floats, languages: Sequence[str]) -> None:
        self._vectors, self._is_core = vectors, np.ones(len(vectors), bool)
        self._intercept: Floats | float
        nothing = np.zeros(len(vectors))
        self._penalties: Floats = nothing
        if own := match(label, languages):
            column, self._weights = languages.index(own), _KNOWN_WEIGHTS
            if_known = probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
            best_other = np.delete(if_known, column, axis=1).max(axis=1, initial=0)
            self.terms = Terms(_likelihood_ratios(if_known, column), best_other, nothing, nothing, nothing)
            # A label that is wrong throughout is consistent too, so only the model may say how much of it is right.
            self._intercept = _KNOWN_INTERCEPT - _log_odds(_USUAL_RIGHT_SHARE)
            self._intercept += _log_odds(_right_share(self.scores))
        else:
            self.terms = Terms(nothing, _contrast(label, vectors, probabilities, languages), nothing, nothing, nothing)
            self._weights, self._intercept = _LACKING_WEIGHTS, _LACKING_INTERCEPT
            self._penalties = _SECOND_LANGUAGE_LOG_ODDS * _in_second_language(label, probabilities, languages)
            self._is_core = _main_language(vectors, _sigmoid(self.scores))

    @property
    def scores(self) -> Floats:
        weighted = [np.asarray(weight * term) for weight, term in zip(self._weights, self.terms, strict=True)]
        return self._intercept + self._penalties + np.sum(weighted, axis=0)

    @property
    def _beliefs(self) -> Floats:
        """How much each clip counts as an example of the language."""
        return _sigmoid(self.scores) * self._is_core

    def centre(self) -> Floats:
        """Return the mean direction of the believed clips. It is shorter where few are believed."""
        beliefs = self._beliefs
        return unit_norm(beliefs @ self._vectors) * _support(beliefs.sum())

    def compare(self, rival_centres: Floats) -> None:
        """Set the terms that come from other clips: this label's, and those at the (labels, dimensions) centres."""
        beliefs = self._beliefs
        others = beliefs @ self._vectors - beliefs[:, None] * self._vectors
        cosines, support = (unit_norm(others) * self._vectors).sum(axis=1), _support(beliefs.sum() - beliefs)
        usual = max(np.average(cosines, weights=beliefs + _LEAST_PROBABILITY), _LEAST_USUAL_COSINE)
        similarity = support * (np.clip(cosines / usual, -0.5, 1.5) - _NEUTRAL_SIMILARITY)
        scatter = beliefs @ np.square(cosines - usual) + _PRIOR_SPREAD_CLIPS * _PRIOR_SPREAD**2
        spread = np.sqrt(scatter / (beliefs.sum() + _PRIOR_SPREAD_CLIPS))
        deviation = support * np.clip((usual - cosines) / spread, 0, _MOST_DEVIATIONS)
        rival = support * np.maximum((self._vectors @ rival_centres.T).max(axis=1, initial=-1) - cosines, 0)
        self.terms = self.terms._replace(similarity=similarity, deviation=deviation, rival=rival)
        if self._weights is _LACKING_WEIGHTS:  # with no other clip, nothing is known
            self._intercept = _LACKING_INTERCEPT * np.minimum(2 * support, 1)


def _support(clips: Floats) -> Floats:
    """Return how far the evidence of so many other clips is trusted, from 0 to 1."""
    return np.maximum(clips, 0) / (np.maximum(clips, 0) + _HALF_SUPPORT)


def check_labels(
    clips: Sequence[Clip], vectors: Floats, probabilities: Floats, languages: Sequence[str]
) -> list[LabelCheck]:
    """Judge the label of each clip. One with an empty label is unsure.

    `vectors` is (clips, dimensions), each of length one. `probabilities` is (clips, languages), and a row adds up to
    less than 1 by the chance of a language that the model lacks.
    """
    rows_of: dict[str, list[int]] = {}
    for row, clip in enumerate(clips):
        if clip.language:
            rows_of.setdefault(clip.language, []).append(row)
    labels = [_Label(label, vectors[rows], probabilities[rows], languages) for label, rows in rows_of.items()]
    # Two labels for one of the model's languages, such as sw-CD and sw-TZ, are no rivals.
    meanings = np.array([match(label, languages) or label for label in rows_of])
    for _ in range(_ROUNDS):
        centres = np.array([label.centre() for label in labels])
        for label, meaning in zip(labels, meanings, strict=True):
            label.compare(centres[meanings != meaning])
    scores = np.full(len(clips), _MISMATCH_BELOW)
    for label, rows in zip(labels, rows_of.values(), strict=True):
        scores[rows] = label.scores
    return [
        LabelCheck(clip, float(score), languages[row.argmax()], float(row.max()))
        for clip, score, row in zip(clips, scores, probabilities, strict=True)
    ]


def check_analysed(analyses: Sequence[Analysis], languages: Sequence[str]) -> list[LabelCheck]:
    """Check the labels of those clips that have speech, as `check_labels` does."""
    if not (speech := [each.speech for each in analyses if each.speech]):
        return []
    vectors = np.stack([each.vector for each in speech])
    probabilities = np.stack([each.probabilities for each in speech])
    return check_labels([each.clip for each in analyses if each.speech], vectors, probabilities, languages)


def label_notes(checks: Sequence[LabelCheck], languages: Sequence[str]) -> list[str]:
    """Return a note on each label that the model lacks, and on each that it mostly takes for another language."""
    answers: dict[str, Counter[str]] = {}
    mismatches = Counter(check.clip.language for check in checks if check.verdict == "mismatch")
    for check in checks:
        answers.setdefault(check.clip.language, Counter())[check.language] += 1
    notes = []
    for label in sorted(filter(None, answers)):
        [(commonest, count)], own = answers[label].most_common(1), match(label, languages)
        answer = f"commonest answer is {commonest}, for {count} of {answers[label].total()}"
        if not own:
            notes.append(f"the model lacks {label!r}, so its clips are compared only with each other. Its {answer}")
            if mismatches[label] > _DIVIDED_SHARE * answers[label].total():
                notes.append(
                    f"the clips of {label!r} are divided, so listen to some matches too: they may be the strays"
                )
        elif commonest != own and count > answers[label].total() / 2:
            notes.append(f"for {label!r}, the model's {answer}. Either the label is wrong, or the model is weak in it")
    return notes
