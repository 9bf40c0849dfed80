"""What a caller can ask of a recognizer. The library, the command and the server share these defaults."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypedDict, cast

from ulimi.common.codes import Codes, check_codes
from ulimi.common.effort import Effort, check_effort
from ulimi.common.errors import UsageError

Languages = str | Iterable[str] | None
"""Labels, codes or names. A string is split at commas."""
Prior = str | Iterable[str] | Mapping[str, float] | None
"""Shares such as {"en": 0.6} or "en=0.6". Languages that are not named divide the rest equally."""
Track = Literal["default", "all"] | int
"""Which audio track of a container: the one marked default, every one, or a number from 0."""
Listen = Literal["all"] | float | None
"""Seconds of each talker's speech to sample from a long recording. None hears as much as it takes to be sure."""
MIN_LISTEN_SECONDS = 1
SHORTEST_TURN_LIMITS = 1, 20  # seconds
DEFAULT_MIN_PROBABILITY = 0.6


def check_listen(listen: object) -> None:
    is_number = isinstance(listen, Real) and not isinstance(listen, bool)
    if not (MIN_LISTEN_SECONDS <= float(cast(Real, listen)) < math.inf if is_number else listen in (None, "all")):
        raise UsageError(f"listen is {listen!r:.40}. Give all, or a number of seconds from {MIN_LISTEN_SECONDS}")


@dataclass(frozen=True)
class RecognitionOptions:
    """The keywords that every call of a model takes."""

    languages: Languages = None
    """The only candidates. Other speech is unknown."""
    prior: Prior = None
    region: str | None = None
    """A country's ISO 3166 code. Its languages are likelier, among those that `prior` does not name."""
    closed_set: bool = False
    """The speech is sure to be in a candidate, so it is never unknown."""
    min_probability: float | None = None
    """The best language is named only from this probability up. 0 always guesses. None is the model's own, which is
    0.75 for the built-in one, and otherwise 0.6 unless a recipe or `adapt` chose another."""
    effort: Effort | None = None
    """For a model that has several encoders to choose from, as the built-in one does. None is the model's own."""
    codes: Codes | None = None
    """How languages are written in results. None is the model's own labels, which are BCP 47 in the built-in one.
    With whisper, the languages that Whisper refuses are no candidates, so their speech is unknown."""
    fallback: str | None = None
    """The language to give a recording or a segment in which none is named. Its status still says why."""
    shortest_turn: float = 2.0
    """The briefest change of language that is looked for in a recording, in seconds. It has no effect on a call."""

    def __post_init__(self) -> None:
        least, most = SHORTEST_TURN_LIMITS
        if not least <= self.shortest_turn <= most:
            raise UsageError(f"shortest_turn is {self.shortest_turn}. Give a number of seconds from {least} to {most}")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise UsageError(f"min_probability is {self.min_probability}. Give a number from 0 to 1")
        check_effort(self.effort)
        check_codes(self.codes)


class RecognitionKeywords(TypedDict, total=False):
    """The fields of `RecognitionOptions`, for typing `**options`."""

    languages: Languages
    prior: Prior
    region: str | None
    closed_set: bool
    min_probability: float | None
    effort: Effort | None
    codes: Codes | None
    fallback: str | None
    shortest_turn: float
