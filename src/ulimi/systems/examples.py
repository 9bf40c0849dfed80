"""The features of windows, from memory, from the cache, or from the audio again."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.audio.resample import WIDE_RATE
from ulimi.audio.telephone import simulate_line
from ulimi.common.arrays import Floats
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import CACHE_VERSION, WindowRef, read_windows
from ulimi.features.streams import FeatureStream
from ulimi.runtime import cache
from ulimi.vad.windows import Window


@dataclass(frozen=True, slots=True)
class TrainingExample:
    """A window of a clip, perhaps cut short or passed through a telephone line."""

    clip: Clip
    window: WindowRef
    line: bool = False
    excerpt: tuple[float, float] | None = None
    """Seconds of speech to keep, and to skip first."""

    @property
    def seconds(self) -> float:
        return self.excerpt[0] if self.excerpt else self.window.seconds

    @property
    def original(self) -> bool:
        return not (self.line or self.excerpt)

    @property
    def key(self) -> str:
        return f"{self.window.key} {self.line} {self.excerpt}"

    def heard(self, window: Window) -> Window:
        window = window.excerpt(*self.excerpt) if self.excerpt else window
        if not self.line:
            return window
        rng = np.random.default_rng(int(self.window.key, 16))
        return Window(simulate_line(window.samples, WIDE_RATE, rng), window.speech, window.steps)


def load_features(
    examples: Sequence[TrainingExample], streams: Sequence[FeatureStream], device: str = "cpu"
) -> list[list[Floats]]:
    """For each stream, each example's rows. What is missing is computed, with one pass over each clip."""
    names, keys = [cache.digest(CACHE_VERSION, stream) for stream in streams], [example.key for example in examples]
    found = {(name, key): rows for name in names for key in keys if (rows := cache.recent.get((name, key))) is not None}
    wanting = {key for name in names for key in keys if (name, key) not in found}
    missing = [example for example, key in zip(examples, keys, strict=True) if key in wanting]
    for clip, of_clip in itertools.groupby(missing, lambda example: example.clip):
        views: dict[WindowRef, list[TrainingExample]] = {}
        for example in of_clip:
            views.setdefault(example.window, []).append(example)
        for place, window in read_windows(clip, list(views)):
            for example in views[place]:
                heard = example.heard(window)
                for name, stream in zip(names, streams, strict=True):
                    if (entry := (name, example.key)) not in found:
                        rows = stream.extract(heard.samples, heard.speech, device)
                        found[entry] = np.ascontiguousarray(rows, np.float32)
                        cache.recent.put(entry, found[entry])
    return [[found[name, key] for key in keys] for name in names]
