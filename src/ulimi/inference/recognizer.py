"""A model with a caller's options: from a window of speech to evidence, to a posterior, and to a result."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.languages import name_of
from ulimi.decision.candidates import Candidates, Posterior
from ulimi.inference.ensemble import Ensemble, Evidence
from ulimi.inference.results import Result
from ulimi.vad.rate import wrong_rate
from ulimi.vad.windows import Window

_SHORTLIST_SIZES = 2, 3
_SHORTLIST_SHARE, _SHORTLIST_PROBABILITY = 0.9, 0.75  # of all the candidates' probability; and allowing for unknown


def _shortlist(probabilities: dict[str, float], min_probability: float) -> list[str]:
    """The fewest of the likeliest languages that are together as sure as a name must be, and sure in any case."""
    needed = max(_SHORTLIST_SHARE * sum(probabilities.values()), _SHORTLIST_PROBABILITY, min_probability)
    for size in _SHORTLIST_SIZES:
        best = dict(itertools.islice(probabilities.items(), size))
        if len(best) == size and sum(best.values()) >= needed:
            return list(best)
    return []


def _rounded(probability: float) -> float:
    return float(f"{probability:.7g}")


@dataclass(frozen=True)
class Recognizer:
    """A model's systems, asked about particular candidates. Get one from `Model.recognizer`."""

    ensemble: Ensemble
    candidates: Candidates
    labels: tuple[str, ...]
    """Each candidate's label in the model."""
    names: tuple[str, ...]
    """Each candidate's name in English."""
    min_probability: float
    stages: tuple[int, ...]
    """The stages of the cascade that may run, as `Recipe.stages` gives them."""
    codes: tuple[str, ...]
    """The candidates as results write them. Two may share a code, as two accents of one language do."""
    shortest_turn: float
    """The briefest change of language that is looked for in a recording, in seconds."""
    fallback: str | None = None
    """The language of a recording or a segment in which none is named, as results write it."""

    def extract(self, window: Window) -> Evidence:
        """The systems' statistics of a window of speech, from as many stages of the cascade as it needs."""
        return self.ensemble.extract(window, self.stages, candidates=self.candidates, opening_first=True)

    def score(self, evidence: Sequence[Evidence]) -> Posterior:
        """Calibrated probabilities of the candidates."""
        return self.candidates.posterior(*self.ensemble.score(evidence))

    def rate_fault(self, window: Window) -> str | None:
        """A message for the user if the speech shows that its sample rate was given wrongly."""

        def log_confidence(speech: Window) -> float:
            logs, known_log_odds = self.ensemble.score([self.ensemble.extract(speech, self.stages[:1])])
            return float(logs.max() - np.logaddexp(0, -known_log_odds))

        return wrong_rate(window, log_confidence)

    def decide(self, posterior: Posterior, seconds: float) -> Result:
        """The result for a posterior. It names the best candidate if that one is likely enough."""
        posterior = self._merged_by_code(posterior)
        order = [n for n in np.argsort(-posterior.logs, kind="stable") if posterior.logs[n] > -np.inf]
        probabilities = posterior.probabilities
        result = Result(
            status=posterior.status(self.min_probability),
            speech_seconds=round(seconds, 2),
            probabilities={self.codes[n]: _rounded(probabilities[n]) for n in order},
            unknown_probability=round(posterior.unknown_probability, 7),
        )
        if result.status != "ok":
            return replace(result, shortlist=_shortlist(result.probabilities, self.min_probability))
        best = order[0]
        return replace(
            result, language=self.codes[best], name=self.names[best], probability=_rounded(posterior.confidence)
        )

    def or_fallback(self, result: Result) -> Result:
        """The result with the fallback as its language, if it names none. Its status still says why."""
        if result.language or not self.fallback:
            return result
        return replace(result, language=self.fallback, name=name_of(self.fallback))

    def _merged_by_code(self, posterior: Posterior) -> Posterior:
        """The posterior with all of each code's probability on the likeliest candidate that has that code."""
        if len(set(self.codes)) == len(self.codes):
            return posterior
        logs, likeliest = np.full_like(posterior.logs, -np.inf), dict[str, int]()
        for candidate in np.argsort(-posterior.logs, kind="stable").tolist():
            holder = likeliest.setdefault(self.codes[candidate], candidate)
            logs[holder] = np.logaddexp(logs[holder], posterior.logs[candidate])
        return replace(posterior, logs=logs)
