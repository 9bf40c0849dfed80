"""Telling a caller from the line's echo of the other side by level, where only one side of the call is at hand."""

import heapq
import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from ulimi.audio.surround import decibels
from ulimi.inference.live.intake import Tick

FAINT_DB = -30.0
"""Relative to full scale. Of the talkers in vox14-train, about 2 in 100 have loud syllables below this."""
# Speech is an echo if it is this far below the caller's, or the smaller gap below and also faint.
_ECHO_GAP_DB, _FAINT_ECHO_GAP_DB = 20.0, 10.0
_RECENT_TICKS = 3  # long enough to hold a loud syllable, so that the soft ones beside it are not taken for echo
_REMEMBERED_TICKS = 50  # of the caller's speech, from which its level is measured


def _tick_level(tick: Tick) -> float:
    """The level in dB of the tick's loudest step of speech, or minus infinity if it has none."""
    return float(decibels(tick.samples[tick.speech].var(axis=1)).max()) if tick.speech.any() else -math.inf


def _talker_level(tick_levels: Iterable[float]) -> float:
    """The second highest level, so that one click does not count."""
    return heapq.nlargest(2, [*tick_levels, -math.inf, -math.inf])[1]


def _echo_ceiling(caller_level: float) -> float:
    """The level in dB below which speech is an echo, beside a caller of this level."""
    return max(caller_level - _ECHO_GAP_DB, min(caller_level - _FAINT_ECHO_GAP_DB, FAINT_DB))


class EchoGate:
    """Takes the loudest talker so far for the caller, and marks much fainter speech as no speech."""

    def __init__(self) -> None:
        self._recent: deque[Tick] = deque(maxlen=_RECENT_TICKS)
        self._recent_levels: deque[float] = deque(maxlen=_RECENT_TICKS)
        self._earlier_levels: deque[float] = deque(maxlen=_REMEMBERED_TICKS)

    @property
    def is_faint(self) -> bool:
        """Whether all the speech so far could be an echo, with the caller still to speak."""
        return _talker_level([*self._earlier_levels, *self._recent_levels]) < FAINT_DB

    def feed(self, tick: Tick) -> tuple[list[Tick], bool]:
        """Return the ticks to listen to, and whether all those returned before have turned out to be an echo.

        There is one tick, except in that case: then the first ticks of the caller's speech are given again.
        """
        if len(self._recent) == _RECENT_TICKS and self._recent[0].speech.any():
            self._earlier_levels.append(self._recent_levels[0])
        self._recent_levels.append(_tick_level(tick))
        earlier_level = _talker_level(self._earlier_levels)
        self._recent.append(tick if max(self._recent_levels) >= _echo_ceiling(earlier_level) else _muted(tick))

        ceiling = _echo_ceiling(_talker_level(self._recent_levels))
        if len(self._earlier_levels) >= _RECENT_TICKS and earlier_level < ceiling:
            self._earlier_levels.clear()
            recent = zip(self._recent, self._recent_levels, strict=True)
            self._recent.extend([each if level >= ceiling else _muted(each) for each, level in recent])
            return [*self._recent], True
        return [self._recent[-1]], False


def _muted(tick: Tick) -> Tick:
    return tick._replace(speech=np.zeros_like(tick.speech))
