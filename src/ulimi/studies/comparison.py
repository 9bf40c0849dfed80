"""Whether one model is really better than another on the same clips."""

from dataclasses import dataclass

import numpy as np

from ulimi.evaluation import metrics
from ulimi.evaluation.figures import Evaluation


def in_points(gain: float, interval: tuple[float, float]) -> str:
    """A gain in accuracy and its interval as percentage points, such as `+3.0 (-0.6 to +6.6)`."""
    return f"{100 * gain:+.1f} ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


@dataclass(frozen=True)
class Difference:
    """How much more accurate a second model is than a first, on the clips that they share."""

    clips: int
    gain: float
    interval: tuple[float, float]
    """The gain's 95% interval excludes zero just where `p_value` is under 0.05."""
    p_value: float

    def __str__(self) -> str:
        verdict = "within noise" if self.p_value >= metrics.SIGNIFICANCE else "better" if self.gain > 0 else "worse"
        points = in_points(self.gain, self.interval)
        return f"{points} points on {self.clips} shared clips, p = {self.p_value:.3f}: {verdict}"


def compare(first: Evaluation, second: Evaluation) -> Difference | None:
    """A paired test on the clips that count for both, with speakers as its units. None if there are no such clips."""
    before = dict(zip((trial.clip for trial in first.counted), first.right(first.counted), strict=True))
    shared = [trial for trial in second.counted if trial.clip in before]
    if not shared:
        return None
    gains = second.right(shared) - np.array([before[trial.clip] for trial in shared], float)
    p_value, interval = metrics.paired_test(gains, [trial.clip.group for trial in shared])
    return Difference(len(shared), float(gains.mean()), interval, p_value)
