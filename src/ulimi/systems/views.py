"""The ways in which training hears each window."""

from collections.abc import Iterator

import numpy as np

from ulimi.corpus.survey import Survey
from ulimi.systems.pieces import Piece

_SHORTEST_SECONDS = 0.8


def training_pieces(survey: Survey, *, telephone: bool) -> Iterator[Piece]:
    """Each window whole and as a short excerpt; with `telephone`, both again through a simulated line."""
    for place in survey.places:
        rng = np.random.default_rng(int(place.key, 16))
        for line in (False, True)[: 1 + telephone]:
            yield Piece(survey.clip, place, line)
            seconds = round(min(rng.uniform(_SHORTEST_SECONDS, max(2.5, 0.6 * place.seconds)), 0.8 * place.seconds), 2)
            yield Piece(survey.clip, place, line, (seconds, round(rng.uniform(0, place.seconds - seconds), 2)))


def opening_pieces(survey: Survey, seconds: float | None) -> list[Piece]:
    """The first `seconds` of a clip's speech, or all of it."""
    pieces: list[Piece] = []
    left = np.inf if seconds is None else seconds
    for place in survey.places:
        if left > 0.2 or not pieces:
            pieces.append(Piece(survey.clip, place, excerpt=(round(left, 2), 0.0) if left < place.seconds else None))
        left -= place.seconds
    return pieces
