"""The features of windows, from memory, from the cache, or from the audio again."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulimi.audio.resample import WIDE_RATE
from ulimi.audio.simulation.augment import Augmenter, change_speed
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.common.arrays import Floats
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import CACHE_VERSION, WindowRef, read_windows
from ulimi.features.extractors import FeatureExtractor
from ulimi.runtime import cache
from ulimi.systems.base import window_features
from ulimi.vad.windows import Window


@dataclass(frozen=True, slots=True)
class TrainingExample:
    """A window of a clip, perhaps cut short, and perhaps distorted or passed through a telephone line."""

    clip: Clip
    window: WindowRef
    line: bool = False
    excerpt: tuple[float, float] | None = None
    """Seconds of speech to keep, and to skip first."""
    augmenter: Augmenter | None = None
    speed: float = 1.0
    beside_crops: bool = False
    """Whether it repeats speech that crops cover, for the systems that are cheap enough to hear it twice."""
    copy: int = 0
    """Among crops: the number of its pass over the clip's speech. Those of one pass add up to a trial."""

    @property
    def seconds(self) -> float:
        return self.excerpt[0] if self.excerpt else self.window.seconds

    @property
    def distorted(self) -> bool:
        return self.line or self.augmenter is not None or self.speed != 1

    @property
    def original(self) -> bool:
        """Whether it is the whole window as it was recorded."""
        return not (self.distorted or self.excerpt)

    @property
    def key(self) -> str:
        """Equal for examples with the same samples, of which the same steps are speech."""
        augmented = f" augmented {self.augmenter.key}" if self.augmenter else ""
        speed = f" speed {self.speed}" if self.speed != 1 else ""
        return f"{self.window.key} {self.window.speech} {self.line} {self.excerpt}{augmented}{speed}"

    def render(self, window: Window) -> Window:
        """Its audio, from that of its whole window. The same example always gets the same distortions."""
        window = window.excerpt(*self.excerpt) if self.excerpt else window
        if self.speed != 1:
            return replace(window, samples=change_speed(window.samples, self.speed))
        if self.augmenter:
            rng = np.random.default_rng(int(cache.digest(self.window.key, self.excerpt), 16))
            return replace(window, samples=self.augmenter.apply(window.samples, rng))
        if self.line:
            rng = np.random.default_rng(int(self.window.key, 16))
            return replace(window, samples=simulate_line(window.samples, WIDE_RATE, rng))
        return window


def render_all(examples: Iterable[TrainingExample]) -> Iterator[tuple[TrainingExample, Window]]:
    """Each example with its audio, from one pass over each clip."""
    for clip, of_clip in itertools.groupby(examples, lambda example: example.clip):
        by_window: dict[WindowRef, list[TrainingExample]] = {}
        for example in of_clip:
            by_window.setdefault(example.window, []).append(example)
        for reference, window in read_windows(clip, list(by_window)):
            yield from ((example, example.render(window)) for example in by_window[reference])


def extractor_key(extractor: FeatureExtractor) -> str:
    """With an example's key, where its features lie in the cache."""
    return cache.digest(CACHE_VERSION, extractor)


def load_features(
    examples: Sequence[TrainingExample], extractors: Sequence[FeatureExtractor], device: str = "cpu"
) -> list[list[Floats]]:
    """For each extractor, each example's rows. What is not in the cache is computed and put there."""
    names, keys = [extractor_key(extractor) for extractor in extractors], [example.key for example in examples]
    found = {(name, key): rows for name in names for key in keys if (rows := cache.recent.get((name, key))) is not None}
    missing = [
        each for each, key in zip(examples, keys, strict=True) if any((name, key) not in found for name in names)
    ]
    for example, window in render_all(missing):
        for name, extractor in zip(names, extractors, strict=True):
            if (entry := (name, example.key)) not in found:
                found[entry] = np.ascontiguousarray(window_features(extractor, window, device))
                cache.recent.put(entry, found[entry])
    return [[found[name, key] for key in keys] for name in names]
