"""When a live call is scored, when a turn ends, and when its verdict becomes final. It needs no audio."""

import math
from dataclasses import dataclass

from ulimi.common.errors import UsageError

PAUSE_SECONDS = 2.0
"""After this much quiet the caller is waiting for an answer, and no second estimate will come."""
_DENSE_SECONDS = 4.0  # estimates are a second of speech apart until here, and two seconds apart after or in a hurry
_SURE_UNKNOWN_LOG_ODDS, _UNKNOWN_AFTER_SECONDS = -3.0, 4.0
# The least that the limits are for faint speech: the length of a long greeting, and a slow caller's wait after it.
_FAINT_MAX_SPEECH, _FAINT_MAX_SILENCE = 20.0, 6.0
SHORTEST_TURN_SECONDS = 1.0
"""Less speech than this, such as "OK", never changes the language."""
_MIDWAY_SECONDS = 1.6  # of speech; with the detector's look-ahead, this estimate comes within a turn of 3 s
_TURN_GAP_SECONDS = 0.4  # of quiet, which ends a turn
_LONGEST_TURN_SECONDS = 4.0  # of speech; a caller may change language with no pause


@dataclass(frozen=True)
class CallProgress:
    """How far a call, or one turn of it, has come."""

    audio: float
    """Seconds since the call began."""
    speech: float
    """Seconds of speech in the call or the turn."""
    silence: float
    """Seconds since the last speech."""
    faint: bool = False
    """Whether all the speech could be an echo, with the caller still to speak."""


def turn_has_ended(turn: CallProgress, *, settled: bool) -> bool:
    """Whether to close a turn of a call that is followed. Until the call is `settled`, only a pause closes one."""
    gap = _TURN_GAP_SECONDS if turn.speech >= SHORTEST_TURN_SECONDS else PAUSE_SECONDS
    return (turn.speech > 0 and turn.silence >= gap) or (settled and turn.speech >= _LONGEST_TURN_SECONDS)


def midway_estimate_due(turn_speech: float, scored_speech: float) -> bool:
    """Whether to look for a change of language before the turn ends. Both are seconds of the turn's speech."""
    return scored_speech < _MIDWAY_SECONDS <= turn_speech


@dataclass(frozen=True)
class StoppingRule:
    """A verdict is final at whichever of these comes first."""

    target: float = 0.9
    """The probability to reach, with two estimates in a row that agree."""
    max_speech: float = 10.0
    """The most seconds of speech to hear."""
    deadline: float = 60.0
    """The most seconds of call time to wait, ringing and silence included."""
    max_silence: float = 3.0
    """The most seconds of quiet to wait after speech."""

    def __post_init__(self) -> None:
        if not (0 < self.target <= 1 and self.max_speech > 0 and self.deadline > 0 and self.max_silence > 0):
            raise UsageError("the target must be above 0 and at most 1, and the limits in seconds above 0")

    def limit_reached(self, progress: CallProgress) -> bool:
        """Whether the verdict is final now, however unsure it is."""
        max_speech, max_silence = self.max_speech, self.max_silence
        if progress.faint:
            max_speech, max_silence = max(max_speech, _FAINT_MAX_SPEECH), max(max_silence, _FAINT_MAX_SILENCE)
        stopped_talking = progress.speech > 0 and progress.silence >= max_silence
        return stopped_talking or progress.speech >= max_speech or progress.audio >= self.deadline

    def estimate_due(self, progress: CallProgress, scored_speech: float, *, hurried: bool = False) -> bool:
        """Whether to score the call again, given the seconds of speech that the last estimate had."""
        if progress.silence >= PAUSE_SECONDS:
            return progress.speech > scored_speech
        is_dense = scored_speech < _DENSE_SECONDS and not hurried
        return progress.speech >= math.floor(scored_speech) + (1 if is_dense else 2)

    def is_confident(self, probability: float | None, *, agreed: bool) -> bool:
        """Whether the target is met. `probability` is that of the language named, and None if there is none."""
        return agreed and probability is not None and probability >= self.target

    def is_clearly_unknown(self, known_log_odds: tuple[float, float], speech: float) -> bool:
        """Whether to stop at `unknown`, given the last two estimates' log odds that the language is a candidate."""
        return max(known_log_odds) < _SURE_UNKNOWN_LOG_ODDS and speech >= _UNKNOWN_AFTER_SECONDS
