"""The languages that a caller will accept as an answer, and how likely each is beforehand."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax, log_sum_exp
from ulimi.common.errors import UsageError
from ulimi.common.languages import find_language
from ulimi.decision.regions import region_weights
from ulimi.decision.rejection import SURELY_KNOWN


@dataclass(frozen=True)
class Posterior:
    """What is believed about some speech."""

    logs: Floats
    """(candidates,): log probabilities, supposing that it is in one of the candidates."""
    known_log_odds: float
    """The log odds that it is in one of the candidates."""

    @property
    def probabilities(self) -> Floats:
        """(candidates,): each candidate's probability. With `unknown_probability` they add up to 1."""
        return np.exp(self.logs) * _sigmoid(self.known_log_odds)

    @property
    def unknown_probability(self) -> float:
        """The probability that the speech is in none of the candidates."""
        return _sigmoid(-self.known_log_odds)

    @property
    def confidence(self) -> float:
        """The probability of the best candidate."""
        return float(self.probabilities.max())

    def status(self, min_probability: float) -> Literal["ok", "uncertain", "unknown"]:
        """Whether the best candidate is named and, if not, whether the speech is probably in none of them."""
        if self.confidence >= min_probability:
            return "ok"
        return "unknown" if self.known_log_odds < 0 else "uncertain"


def _sigmoid(log_odds: float) -> float:
    return math.exp(-np.logaddexp(0, -log_odds))


def _find(label: str, known: Sequence[str]) -> int:
    return known.index(find_language(label, known))


def split_at_commas(given: str | Iterable[str], known: Sequence[str] = ()) -> list[str]:
    """The parts of each string. One that is itself in `known` is left whole."""
    texts = [given] if isinstance(given, str) else given
    return [part for text in texts for part in ([text] if text in known else text.split(",")) if part.strip()]


def _shares(prior: str | Iterable[str] | Mapping[str, float], known: Sequence[str]) -> dict[int, float]:
    """Each share by its language's index in `known`."""
    if isinstance(prior, Mapping):
        pairs = list(prior.items())
    else:
        parts = split_at_commas(prior)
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
    """Each candidate's place among the model's languages."""
    log_priors: Floats
    closed: bool
    """Whether the speech is sure to be in one of them."""
    narrowing: float = 0.0
    """The log of how many of the model's languages there are for each candidate."""

    @classmethod
    def choose(
        cls,
        known: Sequence[str],
        languages: str | Iterable[str] | None,
        prior: str | Iterable[str] | Mapping[str, float] | None,
        closed: bool,
        region: str | None = None,
    ) -> "Candidates":
        indices = list(range(len(known)))
        if languages is not None:
            indices = sorted({_find(label, known) for label in split_at_commas(languages, known)})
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
        weights = region_weights(region, known)
        rest = sum(weights[index] for index in indices if index not in shares)
        log_priors = np.log([shares.get(n) or left * weights[n] / rest for n in indices])
        return cls(np.array(indices), log_priors, closed, math.log(len(known) / len(indices)))

    def prior(self) -> Posterior:
        """What is believed of speech that says nothing about its language."""
        return Posterior(log_softmax(self.log_priors), SURELY_KNOWN if self.closed else 0.0)

    def reweighted(self, logs: Floats, known_log_odds: Floats) -> tuple[Floats, Floats]:
        """Trials' log probabilities of all the model's languages, and their log odds, under the candidates' priors."""
        gains = np.full(logs.shape[1], -np.inf if self.closed else 0.0)
        gains[self.indices] = log_softmax(self.log_priors) + np.log(logs.shape[1])
        is_candidate = np.isin(np.arange(logs.shape[1]), self.indices)
        return log_softmax(logs + gains), known_log_odds + log_sum_exp(logs + self.narrowing * is_candidate)

    def posterior(self, logs: Floats, known_log_odds: float) -> Posterior:
        """Narrow the log probabilities of all the model's languages, and the log odds that the speech is in one.

        The rivals of the candidates are the model's other languages, and those that it lacks. A user who names k of
        its n languages expects to hear them, so each is taken to be n / k times as likely as it was beforehand.
        """
        inside, outside = logs[self.indices], np.delete(logs, self.indices)
        narrowed = log_softmax(inside + self.log_priors)
        if self.closed:
            return Posterior(narrowed, SURELY_KNOWN)
        rivals = log_sum_exp(np.append(outside, -known_log_odds))
        return Posterior(narrowed, float(log_sum_exp(inside) - rivals + self.narrowing))
