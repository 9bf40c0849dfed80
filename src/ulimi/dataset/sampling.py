"""Which examples are drawn from each window of speech, for training and for testing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ulimi.audio.simulation.augment import Augmenter
from ulimi.corpus.index import ClipIndex, WindowRef
from ulimi.dataset.examples import TrainingExample
from ulimi.vad.parts import Excerpt, equal_parts, scored_parts
from ulimi.vad.windows import MIN_SPEECH_SECONDS

_SHORTEST_SECONDS = 0.8
_CROP_SECONDS = (1.0, 9.0)  # the range of the lengths that `crop_examples` aims at
_DISTORTED_CROPS = 0.5

Sampler = Callable[[ClipIndex], Iterable[TrainingExample]]
"""Draws a clip's examples."""


def _generator(window: WindowRef) -> np.random.Generator:
    """Seeded by the window's samples, so that every run draws the same examples."""
    return np.random.default_rng(int(window.key, 16))


def _random_excerpt(total: float, rng: np.random.Generator) -> Excerpt:
    """Of a window with `total` seconds of speech: up to 2.5 s or 60% of it, and never more than 80%."""
    seconds = round(min(rng.uniform(_SHORTEST_SECONDS, max(2.5, 0.6 * total)), 0.8 * total), 2)
    return seconds, round(rng.uniform(0, total - seconds), 2)


def training_examples(
    index: ClipIndex, *, telephone: bool, augment: bool, speeds: Sequence[float] = ()
) -> Iterator[TrainingExample]:
    """Each window whole and as a short excerpt; with `telephone`, both again through a simulated line.

    With `augment`, the second excerpt gets a chain of random distortions, of which a line is only one.
    Each of `speeds` adds a copy of the whole window.
    """
    for window in index.windows:
        rng, whole = _generator(window), TrainingExample(index.clip, window)
        yield from (whole, replace(whole, excerpt=_random_excerpt(window.seconds, rng)))
        yield from (replace(whole, speed=speed) for speed in speeds if speed != 1)
        if telephone:
            yield replace(whole, line=True)
        if augment:
            yield replace(whole, excerpt=_random_excerpt(window.seconds, rng), augmenter=Augmenter())
        elif telephone:
            yield replace(whole, line=True, excerpt=_random_excerpt(window.seconds, rng))


def _random_crops(window: WindowRef, rng: np.random.Generator) -> list[Excerpt]:
    return equal_parts(window.seconds, round(window.seconds / rng.uniform(*_CROP_SECONDS)))


def crop_examples(index: ClipIndex, augmenter: Augmenter, *, whole_too: bool = False) -> Iterator[TrainingExample]:
    """Each second of speech once, in crops of random length, half of them distorted. For a large corpus."""
    for window in index.windows:
        rng, whole = _generator(window), TrainingExample(index.clip, window)
        crops = [
            replace(whole, excerpt=excerpt, augmenter=augmenter if rng.random() < _DISTORTED_CROPS else None)
            for excerpt in _random_crops(window, rng)
        ]
        if whole_too and whole not in crops:
            yield replace(whole, beside_crops=True)
        yield from crops


def copy_examples(index: ClipIndex, augmenter: Augmenter, split_seconds: float) -> Iterator[TrainingExample]:
    """Each second of speech three times: as `identify` scores it, the same through a line, and in distorted crops."""
    for window in index.windows:
        whole = TrainingExample(index.clip, window)
        for part in scored_parts(window.seconds, split_seconds):
            yield from (replace(whole, excerpt=part), replace(whole, excerpt=part, line=True, copy=1))
        for crop in _random_crops(window, _generator(window)):
            yield replace(whole, excerpt=crop, augmenter=augmenter, copy=2)


def opening_examples(index: ClipIndex, seconds: float | None, split_seconds: float) -> list[TrainingExample]:
    """The first `seconds` of a clip's speech, or all of it, in the parts that `identify` scores."""
    examples: list[TrainingExample] = []
    left = np.inf if seconds is None else seconds
    for window in index.windows:
        if examples and left <= MIN_SPEECH_SECONDS:
            break
        excerpts = [(round(left, 2), 0.0)] if left < window.seconds else scored_parts(window.seconds, split_seconds)
        examples += [TrainingExample(index.clip, window, excerpt=excerpt) for excerpt in excerpts]
        left -= window.seconds
    return examples
