"""The decision layer: from the systems' scores to calibrated probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Mask, log_softmax
from ulimi.decision.backend import apply_backend
from ulimi.decision.calibration import fuse
from ulimi.decision.rejection import SURELY_KNOWN, rejection_inputs
from ulimi.decision.relatives import temper


@dataclass(frozen=True, kw_only=True)
class DecisionLayer:
    """With none of its parts, it adds up the scores and calls nothing unknown."""

    backend: Floats | None = None
    """A linear map from all the scores to one more."""
    weights: Floats | None = None
    """(scores, 2): the weight of each score in short trials and in long ones."""
    rejection_weights: Floats | None = None
    """The weights on `rejection_inputs` that give the log odds of a known language."""
    log_priors: Floats | None = None
    sharpness: Floats | None = None
    """(languages, languages): how much of the lead of one language over another is believed."""
    sure_from: Floats | None = None
    """The probability from which each language ends a cascade. Like `log_priors`, it lacks any added languages."""
    least_confidence: float = 0.0
    """What that probability must also reach once it allows for unknown, so that no cascade ends short of a name."""
    calibrated_languages: int | None = None
    """How many languages it was fitted on, where more have been added since."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(
            backend=arrays.get("backend"),
            weights=arrays.get("weights"),
            rejection_weights=arrays.get("unknown"),
            log_priors=arrays.get("offsets"),
            sharpness=arrays.get("sharpness"),
            sure_from=arrays.get("sure_from"),
            least_confidence=float(arrays.get("least_confidence", [0])[0]),
            calibrated_languages=int(arrays["calibrated"][0]) if "calibrated" in arrays else None,
        )

    def to_arrays(self) -> Arrays:
        arrays = {
            "backend": self.backend,
            "weights": self.weights,
            "unknown": self.rejection_weights,
            "offsets": self.log_priors,
            "sharpness": self.sharpness,
            "sure_from": self.sure_from,
            "least_confidence": np.array([self.least_confidence]) if self.least_confidence else None,
            "calibrated": None if self.calibrated_languages is None else np.array([self.calibrated_languages]),
        }
        return {name: array for name, array in arrays.items() if array is not None}

    def apply(self, scores: Floats, rejection_features: Floats, seconds: Floats) -> tuple[Floats, Floats]:
        """Log probabilities (trials, languages), and the log odds that each trial's language is one of them."""
        if self.backend is not None:
            scores = np.concatenate([scores, apply_backend(scores, self.backend)], axis=1)
        if self.weights is not None:
            logs = fuse(scores, seconds, self.weights)
        else:
            logs = log_softmax(scores.sum(axis=1, dtype=np.float64))
        known = np.full(len(logs), SURELY_KNOWN)
        if self.rejection_weights is not None:
            inputs = rejection_inputs(logs, rejection_features, seconds, self.calibrated_languages)
            known = inputs @ self.rejection_weights
        if self.log_priors is not None:
            logs = log_softmax(logs + np.pad(self.log_priors, (0, logs.shape[1] - len(self.log_priors))))
        return logs if self.sharpness is None else temper(logs, self.sharpness), known

    def is_sure(self, logs: Floats, known_log_odds: Floats) -> Mask:
        """(trials,): whether a cascade may stop at each of the answers that `apply` gave."""
        needed = np.full(logs.shape[1], np.inf)
        if self.sure_from is not None:
            needed[: len(self.sure_from)] = self.sure_from
        best, known = np.exp(logs.max(axis=1)), np.exp(-np.logaddexp(0, -known_log_odds))
        return (best >= needed[logs.argmax(axis=1)]) & (known_log_odds >= 0) & (best * known >= self.least_confidence)
