"""The features of windows, from memory, from the cache, or from the audio again."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.arrays import Floats
from ulimi.audio.resample import WIDE_RATE
from ulimi.audio.telephone import simulate_line
from ulimi.corpus.clip import Clip
from ulimi.corpus.survey import CACHE_VERSION, Place, read_windows
from ulimi.features.streams import Stream
from ulimi.runtime import cache
from ulimi.speech.windows import Window

_MEMORY_BYTES = 200_000_000


@dataclass(frozen=True, slots=True)
class Piece:
    """A window of a clip, perhaps cut short or passed through a telephone line."""

    clip: Clip
    place: Place
    line: bool = False
    excerpt: tuple[float, float] | None = None
    """Seconds of speech to keep, and to skip first."""

    @property
    def seconds(self) -> float:
        return self.excerpt[0] if self.excerpt else self.place.seconds

    @property
    def original(self) -> bool:
        return not (self.line or self.excerpt)

    @property
    def key(self) -> str:
        return f"{self.place.key} {self.line} {self.excerpt}"

    def heard(self, window: Window) -> Window:
        window = window.excerpt(*self.excerpt) if self.excerpt else window
        if not self.line:
            return window
        rng = np.random.default_rng(int(self.place.key, 16))
        return Window(simulate_line(window.samples, WIDE_RATE, rng), window.speech, window.steps)


class _Recent:
    """The features that were used last, so that a small corpus is read from disk once."""

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[str, str], Floats] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, stream: str, piece: Piece) -> Floats | None:
        rows = self._rows.get((stream, piece.key))
        if rows is None and (stored := cache.get(cache.digest(stream, piece.key))):
            self._keep(stream, piece, rows := stored["rows"])
        return rows

    def put(self, stream: str, piece: Piece, rows: Floats) -> None:
        cache.put(cache.digest(stream, piece.key), {"rows": rows})
        self._keep(stream, piece, rows)

    def _keep(self, stream: str, piece: Piece, rows: Floats) -> None:
        with self._lock:
            self._bytes += rows.nbytes * (self._rows.setdefault((stream, piece.key), rows) is rows)
            while self._bytes > _MEMORY_BYTES:
                self._bytes -= self._rows.popitem(last=False)[1].nbytes


_recent = _Recent()


def load_features(pieces: Sequence[Piece], streams: Sequence[Stream], device: str = "cpu") -> list[list[Floats]]:
    """For each stream, each piece's rows. What is missing is computed, with one pass over each clip."""
    names = [cache.digest(CACHE_VERSION, stream) for stream in streams]
    found = {(name, piece.key): _recent.get(name, piece) for name in names for piece in pieces}
    missing = [piece for piece in pieces if any(found[name, piece.key] is None for name in names)]
    for clip, of_clip in itertools.groupby(missing, lambda piece: piece.clip):
        views: dict[Place, list[Piece]] = {}
        for piece in of_clip:
            views.setdefault(piece.place, []).append(piece)
        for place, window in read_windows(clip, list(views)):
            for piece in views[place]:
                heard = piece.heard(window)
                for name, stream in zip(names, streams, strict=True):
                    if found[name, piece.key] is None:
                        fresh = np.ascontiguousarray(stream.extract(heard.samples, heard.speech, device), np.float32)
                        found[name, piece.key] = fresh
                        _recent.put(name, piece, fresh)
    return [[rows for piece in pieces if (rows := found[name, piece.key]) is not None] for name in names]
