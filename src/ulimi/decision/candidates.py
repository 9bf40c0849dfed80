"""The languages that a caller will accept as an answer, and how likely each is beforehand."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax, log_sum_exp
from ulimi.common.errors import UsageError
from ulimi.common.languages import find_language
from ulimi.decision.rejection import SURELY_KNOWN


@dataclass(frozen=True)
class Posterior:
    """What is believed about some speech."""

    logs: Floats
    """(candidates,): log probabilities, supposing that it is in one of the candidates."""
    known_log_odds: float
    """That it is in one of the candidates."""
    inside_log_odds: float
    """The same, supposing that it is in one of the model's languages."""

    @property
    def unknown_probability(self) -> float:
        return _sigmoid(-self.known_log_odds)

    @property
    def confidence(self) -> float:
        """The probability of the best candidate, with the model's other languages still in the running."""
        return math.exp(self.logs.max()) * _sigmoid(self.inside_log_odds)

    def status(self, min_probability: float) -> Literal["ok", "uncertain", "unknown"]:
        if self.known_log_odds < 0:
            return "unknown"
        return "ok" if self.confidence >= min_probability else "uncertain"


def _sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _find(label: str, known: Sequence[str]) -> int:
    return known.index(find_language(label, known))


def _split_at_commas(given: str | Iterable[str], known: Sequence[str] = ()) -> list[str]:
    """The parts of each string. One that is itself in `known` is left whole."""
    texts = [given] if isinstance(given, str) else given
    return [part for text in texts for part in ([text] if text in known else text.split(",")) if part.strip()]


def _shares(prior: str | Iterable[str] | Mapping[str, float], known: Sequence[str]) -> dict[int, float]:
    """Each share by its language's index in `known`."""
    if isinstance(prior, Mapping):
        pairs = list(prior.items())
    else:
        parts = _split_at_commas(prior)
        try:
            pairs = [(label, float(share)) for label, share in (part.rsplit("=", 1) for part in parts)]
        except ValueError:
            raise UsageError(f"the prior {','.join(parts)!r:.80} cannot be read. Write it as en=0.6,sw=0.3") from None
    shares: dict[int, float] = {}
    for label, share in pairs:
        if shares.setdefault(_find(label, known), share) != share and not math.isnan(share):
            raise UsageError(f"the prior gives {label.strip()} two shares. Keep one")
    return shares


@dataclass(frozen=True)
class Candidates:
    indices: Ints
    """Among the model's languages."""
    log_priors: Floats
    closed: bool
    """Whether the speech is sure to be in one of them."""

    @classmethod
    def choose(
        cls,
        known: Sequence[str],
        languages: str | Iterable[str] | None,
        prior: str | Iterable[str] | Mapping[str, float] | None,
        closed: bool,
    ) -> "Candidates":
        indices = list(range(len(known)))
        if languages is not None:
            indices = sorted({_find(label, known) for label in _split_at_commas(languages, known)})
        if not indices:
            raise UsageError("the list of languages is empty. Name some, or leave the option out")
        shares = _shares(prior or {}, known)
        if outside := shares.keys() - indices:
            raise UsageError(
                f"the prior names {known[min(outside)]}, which is not a candidate. Add it to the languages"
            )
        unnamed, left = len(indices) - len(shares), 1 - sum(shares.values())
        if not all(0 < share < math.inf for share in shares.values()) or (unnamed and left <= 1e-9):
            raise UsageError("priors must be above 0, and add up to less than 1 unless every candidate has one")
        return cls(np.array(indices), np.log([shares.get(index) or left / unnamed for index in indices]), closed)

    def posterior(self, logs: Floats, known_log_odds: float) -> Posterior:
        """From the log probabilities of all the model's languages, and the log odds that it is one of those.

        The odds come from before the narrowing: a typical candidate must fit better than a typical other language.
        """
        inside, outside = logs[self.indices], np.delete(logs, self.indices)
        narrowed = log_softmax(inside + self.log_priors)
        if self.closed:
            return Posterior(narrowed, SURELY_KNOWN, SURELY_KNOWN)
        inside_log_odds = SURELY_KNOWN
        if outside.size:
            inside_log_odds = float(log_sum_exp(inside) - log_sum_exp(outside) + np.log(outside.size / inside.size))
        return Posterior(narrowed, min(known_log_odds, inside_log_odds), inside_log_odds)
