"""Naming the stretches of a recording that a user already has, in one pass over it."""

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ulimi.common.errors import AudioError
from ulimi.corpus.spans import Span
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.search import turns_of
from ulimi.inference.recordings.talkers import Talkers
from ulimi.inference.turns import Turn
from ulimi.runtime.executor import Executor
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import MIN_SPEECH_SECONDS, Window

_BLOCK_SECONDS = 60.0  # of a span's speech is held at a time, so that memory does not grow with the span

_Block = tuple[int, int, Window]
"""A span's place in its list, a channel, and some of that channel's speech in the span."""


def turns_by_span(
    recognizer: Recognizer, talkers: Talkers, spans: Sequence[Span], executor: Executor | None
) -> list[dict[int, list[Turn]]]:
    """For each span, the turns of each channel that has speech in it. Spans may overlap, and come in any order."""
    found: list[dict[int, list[Turn]]] = [{} for _ in spans]
    blocks = _blocks(talkers.windows(recognizer.ensemble.recipe.speech), spans)
    audible = (block for block in blocks if block[2].seconds >= MIN_SPEECH_SECONDS)
    work = functools.partial(_score_block, recognizer)
    for place, channel, turns in executor.map(work, audible) if executor else map(work, audible):
        found[place].setdefault(channel, []).extend(turns)
    length = talkers.audio.seconds_read
    # A few late spans are usual: a transcriber's last guess, or a subtitler's credit.
    if (late := sum(span.start >= length for span in spans)) > len(spans) / 2:
        raise AudioError(
            f"it ends at {length:.1f} s, before {late} of the {len(spans)} spans start. "
            "Check that they are this recording's, and in seconds"
        )
    return found


def _score_block(recognizer: Recognizer, block: _Block) -> tuple[int, int, list[Turn]]:
    place, channel, speech = block
    return place, channel, turns_of(recognizer, [speech])


def _blocks(windows: Iterable[tuple[int, Window]], spans: Sequence[Span]) -> Iterator[_Block]:
    """Yield each span's speech on each channel, as soon as the windows have passed its end."""
    steps = np.round(np.array([(span.start, span.end) for span in spans]) / STEP_SECONDS)
    by_start = sorted(range(len(spans)), key=lambda place: spans[place].start)
    ahead = defaultdict[int, deque[int]](lambda: deque(by_start))
    held = defaultdict[int, dict[int, list[Window]]](dict)  # by channel, the speech so far of each span that is open
    for channel, window in windows:
        waiting, open_spans, reached = ahead[channel], held[channel], window.steps[-1] + 1
        while waiting and steps[waiting[0], 0] < reached:
            open_spans[waiting.popleft()] = []
        for place, parts in list(open_spans.items()):
            parts.append(window.part(*np.searchsorted(window.steps, steps[place])))
            has_ended = steps[place, 1] <= reached
            if has_ended or sum(part.seconds for part in parts) >= _BLOCK_SECONDS:
                yield place, channel, functools.reduce(Window.then, parts)
                parts.clear()
            if has_ended:
                del open_spans[place]
    for channel, open_spans in held.items():
        yield from ((n, channel, functools.reduce(Window.then, parts)) for n, parts in open_spans.items() if parts)
