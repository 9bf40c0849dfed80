"""From audio to a result, top to bottom. A file, a timeline and a live call all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio
from ulimi.common.arrays import Floats
from ulimi.decision.candidates import Candidates, Posterior
from ulimi.decision.smoothing import language_shares
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.inference.results import Result
from ulimi.vad.parts import scored_windows
from ulimi.vad.windows import Window, windows_of


def _rounded(probability: float) -> float:
    return float(f"{probability:.7g}")


@dataclass(frozen=True)
class Recognizer:
    """A model's systems, asked about particular candidates. Get one from `Model.recognizer`."""

    ensemble: Ensemble
    candidates: Candidates
    labels: tuple[str, ...]
    names: tuple[str, ...]
    """Both of the candidates."""
    min_probability: float
    stages: tuple[int, ...]
    """Of the cascade, as `Recipe.stages` gives them."""
    codes: tuple[str, ...]
    """The candidates as results write them. Two may share a code, as two accents of one language do."""

    def recognize(self, audio: Audio) -> dict[int, Result]:
        """A result for each channel that holds a signal of its own, from all of its speech."""
        accumulators = {channel: ScoreAccumulator(self) for channel in distinct_channels(audio)}
        for channel, window in windows_of(audio, [*accumulators], self.ensemble.recipe.speech):
            accumulators[channel].add_window(window)
        return {channel: accumulator.result() for channel, accumulator in accumulators.items()}

    def extract(self, window: Window) -> Evidence:
        """The systems' statistics of a window of speech, from as many stages of the cascade as it needs."""
        return self.ensemble.extract(window, self.stages)

    def score(self, evidence: Sequence[Evidence]) -> Posterior:
        """Calibrated probabilities of the candidates."""
        return self.candidates.posterior(*self.ensemble.score(evidence))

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
            return result
        best = order[0]
        return replace(
            result, language=self.codes[best], name=self.names[best], probability=_rounded(posterior.confidence)
        )

    def _merged_by_code(self, posterior: Posterior) -> Posterior:
        """With all of each code's probability on the likeliest candidate that has that code."""
        if len(set(self.codes)) == len(self.codes):
            return posterior
        logs, likeliest = np.full_like(posterior.logs, -np.inf), dict[str, int]()
        for candidate in np.argsort(-posterior.logs, kind="stable").tolist():
            holder = likeliest.setdefault(self.codes[candidate], candidate)
            logs[holder] = np.logaddexp(logs[holder], posterior.logs[candidate])
        return replace(posterior, logs=logs)


class ScoreAccumulator:
    """One channel's evidence so far: its sum, and each window's posterior for noticing a second language."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._total: list[Evidence] = []
        self._posteriors: list[Posterior] = []
        self._seconds: list[float] = []

    @property
    def seconds(self) -> float:
        return sum(self._seconds)

    def add_window(self, window: Window) -> None:
        for part in scored_windows(window, self._recognizer.ensemble.recipe.split_seconds):
            self.add(self._recognizer.extract(part))

    def add(self, evidence: Evidence) -> None:
        self._total = pooled([*self._total, evidence])
        self._posteriors.append(self._recognizer.score([evidence]))
        self._seconds.append(evidence.seconds)

    def posterior(self) -> tuple[Posterior, dict[int, float]]:
        """For all the speech, with each candidate's share of it if there are several."""
        if len(self._posteriors) == 1:
            return self._posteriors[0], {}
        if len(shares := self._shares(*self._by_window())) == 1:
            return self._recognizer.score(self._total), {}
        # Evidence from two languages adds up to a third, or to false certainty in one.
        return _mean_over_time(self._posteriors_in_mixture(), self._seconds), shares

    def _by_window(self) -> tuple[Floats, Floats]:
        """Log probabilities (windows, candidates), and seconds of speech (windows,)."""
        return np.array([each.logs for each in self._posteriors]), np.array(self._seconds)

    def _shares(self, logs: Floats, seconds: Floats) -> dict[int, float]:
        return language_shares(logs, seconds)

    def _posteriors_in_mixture(self) -> Sequence[Posterior]:
        """Each window's, where there are several languages."""
        return self._posteriors

    def result(self) -> Result:
        if not self._total:
            return Result(status="no_speech")
        posterior, shares = self.posterior()
        result = self._recognizer.decide(posterior, self.seconds)
        if not shares or result.status == "unknown":
            return result
        mixed: dict[str, float] = {}
        for language, share in shares.items():
            code = self._recognizer.codes[language]
            mixed[code] = round(mixed.get(code, 0) + share, 3)
        if len(mixed) == 1:
            return result
        parts = ", ".join(f"{label} {share:.0%}" for label, share in mixed.items())
        return replace(result, mixed=mixed, message=f"more than one language: {parts}. `segment` says when")


def _mean_over_time(posteriors: Sequence[Posterior], seconds: Sequence[float]) -> Posterior:
    probabilities = np.average([np.exp(each.logs) for each in posteriors], axis=0, weights=seconds)
    known = np.median([each.known_log_odds for each in posteriors])
    return Posterior(np.log(probabilities + np.finfo(float).tiny), float(known))
