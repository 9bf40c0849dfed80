"""Whether one model is really better than another on the same clips."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.evaluation import metrics
from ulimi.evaluation.figures import Evaluation


@dataclass(frozen=True)
class Difference:
    clips: int
    gain: float
    """In accuracy."""
    interval: tuple[float, float]
    p_value: float

    @classmethod
    def of(cls, gains: Floats, speakers: Sequence[Hashable]) -> "Difference":
        """From each clip's gain. Speakers, not clips, are the independent units."""
        return cls(
            len(gains), float(gains.mean()), metrics.interval(gains, speakers), metrics.paired_p_value(gains, speakers)
        )

    @property
    def points(self) -> str:
        return f"{100 * self.gain:+.1f} ({100 * self.interval[0]:+.1f} to {100 * self.interval[1]:+.1f})"

    def __str__(self) -> str:
        verdict = "within noise" if self.p_value >= 0.05 else "better" if self.gain > 0 else "worse"
        return f"{self.points} points on {self.clips} shared clips, p = {self.p_value:.3f}: {verdict}"


def compare(first: Evaluation, second: Evaluation) -> Difference | None:
    """On the clips that count for both; None if there are none."""
    before = dict(zip((trial.clip for trial in first.counted), first.right(first.counted), strict=True))
    shared = [trial for trial in second.counted if trial.clip in before]
    gains = second.right(shared) - np.array([before[trial.clip] for trial in shared], float)
    return Difference.of(gains, [trial.clip.group for trial in shared]) if shared else None
