"""How much each speaker of each source counts in a language's mean."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from ulimi.dataset.examples import TrainingExample

Speaker = tuple[str | None, tuple[str, str]]
"""A clip's source and its group."""
_SECONDS_OF_A_SOURCE = 20.0  # a mean from this much speech errs by as much as one source differs from the next


def speaker_of(example: TrainingExample) -> Speaker:
    return example.clip.source, example.clip.group


def speaker_weights(examples: Iterable[TrainingExample]) -> dict[Speaker, tuple[int, float]]:
    """For one language's examples: each speaker's number of them, and the weight of each. The mean weight is 1.

    A source shares a microphone and a style, so it counts as one at the most, and for less with few speakers or little
    speech. Within it, a speaker counts by the root of their examples. A language with one source gets the plain mean.
    """
    sizes, seconds = Counter[Speaker](), defaultdict[str | None, dict[str, float]](dict)
    for example in examples:
        sizes[speaker_of(example)] += 1
        seconds[example.clip.source][example.window.key] = example.window.seconds
    counts = np.array(list(sizes.values()))
    totals = counts.astype(float)
    for source, windows in seconds.items() if len(seconds) > 1 else ():
        own = np.array([each == source for each, _ in sizes])
        shares = np.sqrt(counts[own]) / np.sqrt(counts[own]).sum()
        totals[own] = shares / (1 + shares @ shares + _SECONDS_OF_A_SOURCE / sum(windows.values()))
    weights = totals / counts * (counts.sum() / totals.sum())
    return dict(zip(sizes, zip(counts.tolist(), weights.tolist(), strict=True), strict=True))
