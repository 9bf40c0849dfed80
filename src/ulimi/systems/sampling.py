"""The ways in which training hears each window."""

from collections.abc import Iterator

import numpy as np

from ulimi.corpus.index import ClipIndex
from ulimi.systems.examples import TrainingExample

_SHORTEST_SECONDS = 0.8


def training_examples(index: ClipIndex, *, telephone: bool) -> Iterator[TrainingExample]:
    """Each window whole and as a short excerpt; with `telephone`, both again through a simulated line."""
    for place in index.windows:
        rng = np.random.default_rng(int(place.key, 16))
        for line in (False, True)[: 1 + telephone]:
            yield TrainingExample(index.clip, place, line)
            seconds = round(min(rng.uniform(_SHORTEST_SECONDS, max(2.5, 0.6 * place.seconds)), 0.8 * place.seconds), 2)
            yield TrainingExample(index.clip, place, line, (seconds, round(rng.uniform(0, place.seconds - seconds), 2)))


def opening_examples(index: ClipIndex, seconds: float | None) -> list[TrainingExample]:
    """The first `seconds` of a clip's speech, or all of it."""
    examples: list[TrainingExample] = []
    left = np.inf if seconds is None else seconds
    for place in index.windows:
        if left > 0.2 or not examples:
            examples.append(
                TrainingExample(index.clip, place, excerpt=(round(left, 2), 0.0) if left < place.seconds else None)
            )
        left -= place.seconds
    return examples
