"""Dividing a window of speech into parts of equal length."""

import itertools

import numpy as np

from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import Window

Excerpt = tuple[float, float] | None
"""Seconds of speech to keep and to skip first, or None for a whole window."""


def equal_parts(seconds: float, count: int) -> list[Excerpt]:
    """Return `count` excerpts that divide a window with `seconds` of speech."""
    if count <= 1:
        return [None]
    edges = np.linspace(0, round(seconds / STEP_SECONDS), count + 1).round() * STEP_SECONDS
    return [(round(stop - start, 2), round(start, 2)) for start, stop in itertools.pairwise(edges.tolist())]


def scored_parts(seconds: float, split_seconds: float) -> list[Excerpt]:
    """Return the parts in which a window is scored: halves if it has over `split_seconds` of speech, unless 0."""
    return equal_parts(seconds, 2 if 0 < split_seconds < round(seconds, 2) else 1)


def scored_windows(window: Window, split_seconds: float) -> list[Window]:
    """Return the audio of each of a window's `scored_parts`."""
    return [window.excerpt(*part) if part else window for part in scored_parts(window.seconds, split_seconds)]
