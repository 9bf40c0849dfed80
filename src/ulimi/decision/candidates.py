"""The languages that a caller will accept as an answer, and how likely each is beforehand."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax, log_sum_exp
from ulimi.common.errors import UsageError
from ulimi.common.languages import match
from ulimi.common.settings import suggest
from ulimi.decision.rejection import SURELY_KNOWN

Languages = str | Iterable[str] | None
"""Labels, codes or English names; a string is split at commas."""
Prior = str | Mapping[str, float] | None
"""Shares such as {"en": 0.6} or "en=0.6". Languages that are not named divide the rest equally."""


def _find(label: str, known: Sequence[str]) -> int:
    if (found := match(label.strip(), known)) is None:
        raise UsageError(f"the model has no language {label.strip()!r:.80}. {suggest(label, known)}")
    return known.index(found)


def _parse_prior(text: str) -> dict[str, float]:
    try:
        return {
            label: float(share) for label, share in (part.rsplit("=", 1) for part in text.split(",") if part.strip())
        }
    except ValueError:
        raise UsageError(f"the prior {text!r:.80} cannot be read. Write it as en=0.6,sw=0.3") from None


@dataclass(frozen=True)
class Candidates:
    places: Ints
    """Among the model's languages."""
    log_priors: Floats
    closed: bool
    """Whether the speech is sure to be in one of them."""

    @classmethod
    def choose(cls, known: Sequence[str], languages: Languages, prior: Prior, closed: bool) -> "Candidates":
        if isinstance(languages, str):
            languages = [languages] if languages in known else [part for part in languages.split(",") if part.strip()]
        places = list(range(len(known))) if languages is None else sorted({_find(each, known) for each in languages})
        if not places:
            raise UsageError("the list of languages is empty. Name some, or leave the option out")
        given = _parse_prior(prior) if isinstance(prior, str) else prior or {}
        shares = {_find(label, known): share for label, share in given.items()}
        if outside := shares.keys() - places:
            raise UsageError(
                f"the prior names {known[min(outside)]}, which is not a candidate. Add it to the languages"
            )
        unnamed, left = len(places) - len(shares), 1 - sum(shares.values())
        if not all(0 < share < math.inf for share in shares.values()) or (unnamed and left <= 1e-9):
            raise UsageError("priors must be above 0, and add up to less than 1 unless every candidate has one")
        return cls(np.array(places), np.log([shares.get(place) or left / unnamed for place in places]), closed)

    def narrow(self, logs: Floats, known: Floats) -> tuple[Floats, Floats]:
        """Log probabilities over the candidates, and the log odds that the language is among them.

        The odds come from before the narrowing: a typical candidate must fit better than a typical other language.
        """
        inside, outside = logs[..., self.places], np.delete(logs, self.places, axis=-1)
        if self.closed:
            known = np.full_like(known, SURELY_KNOWN)
        elif outside.size:
            lead = log_sum_exp(inside) - log_sum_exp(outside) + np.log(outside.shape[-1] / inside.shape[-1])
            known = np.minimum(known, lead)
        return log_softmax(inside + self.log_priors), known
