"""From windows of speech to a result. A clip, a long file, a timeline and a live call all come through here."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.common.arrays import Arrays, Floats, unnest
from ulimi.decision.candidates import Candidates
from ulimi.decision.layer import Decision
from ulimi.decision.smoothing import language_shares
from ulimi.inference.results import Result
from ulimi.recipes import Recipe
from ulimi.systems.base import Scores
from ulimi.systems.examples import TrainingExample, load_features
from ulimi.vad.windows import Window


@dataclass(frozen=True)
class Evidence:
    """What the systems made of some speech. It adds up."""

    parts: tuple[Floats, ...]
    seconds: float

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(tuple(map(operator.add, self.parts, other.parts)), self.seconds + other.seconds)


def pooled(evidence: Sequence[Evidence]) -> Evidence:
    return functools.reduce(operator.add, evidence)


class Ensemble:
    """A recipe's trained systems, with the decision layer if there is one yet."""

    def __init__(self, recipe: Recipe, arrays: Arrays, device: str = "cpu") -> None:
        self.recipe, self.arrays, self.device = recipe, arrays, device
        self._scorers = [system.scorer(unnest(str(n), arrays)) for n, system in enumerate(recipe.systems)]
        self._streams = list(dict.fromkeys(system.stream for system in recipe.systems))
        self._feeds = [self._streams.index(system.stream) for system in recipe.systems]
        self._decision = Decision(unnest("decision", arrays))

    def __reduce__(self) -> tuple[type["Ensemble"], tuple[Recipe, Arrays, str]]:
        return Ensemble, (self.recipe, self.arrays, self.device)

    def _evidence(self, rows: Sequence[Floats], seconds: float) -> Evidence:
        return Evidence(tuple(s.evidence(rows[n]) for s, n in zip(self._scorers, self._feeds, strict=True)), seconds)

    def hear(self, window: Window) -> Evidence:
        rows = [stream.extract(window.samples, window.speech, self.device) for stream in self._streams]
        return self._evidence([each.astype(np.float32, copy=False) for each in rows], window.seconds)

    def recall(self, examples: Sequence[TrainingExample]) -> list[Evidence]:
        """`hear` for parts of a corpus, whose features are cached."""
        features = zip(*load_features(examples, self._streams, self.device), strict=True)
        return [self._evidence(rows, example.seconds) for rows, example in zip(features, examples, strict=True)]

    def rehearse(self) -> Floats:
        """Log probabilities for made-up features. Arrays that do not fit together raise NumPy's errors here."""
        rows = {each.stream: each.dummy_rows(unnest(str(n), self.arrays)) for n, each in enumerate(self.recipe.systems)}
        return self.weigh(self._evidence([rows[stream] for stream in self._streams], 1.0))[0]

    def scores(self, evidence: Sequence[Evidence]) -> Scores:
        each = [scorer.scores(np.stack([one.parts[n] for one in evidence])) for n, scorer in enumerate(self._scorers)]
        return Scores(np.hstack([one.opinions for one in each]), np.hstack([one.cues for one in each]))

    def weigh(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Log probabilities of the model's languages, and the log odds that it is one of them."""
        scores = self.scores([evidence])
        logs, known = self._decision.weigh(scores.opinions, scores.cues, np.array([evidence.seconds]))
        return logs[0], known[0]


@dataclass(frozen=True)
class Recognizer:
    """A ensemble, asked about particular candidates."""

    ensemble: Ensemble
    candidates: Candidates
    labels: tuple[str, ...]
    names: tuple[str, ...]
    """Both of the candidates."""

    def weigh(self, evidence: Evidence) -> tuple[Floats, float]:
        logs, known = self.candidates.narrow(*self.ensemble.weigh(evidence))
        return logs, float(known)

    def result(self, logs: Floats, known: float, seconds: float) -> Result:
        order = np.argsort(-logs, kind="stable")
        probabilities = {self.labels[n]: float(f"{np.exp(logs[n]):.7g}") for n in order}
        result = Result(status="unknown", speech_seconds=round(seconds, 2), probabilities=probabilities)
        if known < 0:
            return result
        label = self.labels[order[0]]
        return replace(result, status="ok", language=label, name=self.names[order[0]], probability=probabilities[label])


class ScoreAccumulator:
    """One channel's evidence so far. It keeps the sum, and a few numbers for each window."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._total: Evidence | None = None
        self._windows: list[tuple[Floats, float, float]] = []

    def add(self, evidence: Evidence) -> None:
        self._total = self._total + evidence if self._total else evidence
        self._windows.append((*self._recognizer.weigh(evidence), evidence.seconds))

    def weigh(self) -> tuple[Floats, float, dict[int, float]]:
        """Log probabilities, the odds that it is known, and each language's share if there are several."""
        logs, known, seconds = (np.array(column) for column in zip(*self._windows, strict=True))
        if len(logs) == 1 or self._total is None:
            return logs[0], float(known[0]), {}
        if len(shares := language_shares(logs, seconds)) == 1:
            return *self._recognizer.weigh(self._total), {}
        # Evidence from two languages adds up to a third, or to false certainty in one.
        return np.log(seconds @ np.exp(logs) / seconds.sum() + 1e-300), float(np.median(known)), shares

    def result(self) -> Result:
        if self._total is None:
            return Result(status="no_speech")
        logs, known, shares = self.weigh()
        result = self._recognizer.result(logs, known, self._total.seconds)
        if not shares or known < 0:
            return result
        mixed = {self._recognizer.labels[language]: round(share, 3) for language, share in shares.items()}
        parts = ", ".join(f"{label} {share:.0%}" for label, share in mixed.items())
        return replace(result, mixed=mixed, message=f"more than one language: {parts}. `segment` says when")
