"""A talker's turns, and the one result that sums them up. `identify`, `segment` and `evaluate` all read these."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.decision.candidates import Posterior
from ulimi.decision.turns import after_turn, averaged, best_states, log_likelihoods, mixture
from ulimi.inference.ensemble import Evidence
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Result

# The costs of a change and of a further language, as multiples of the log of the number of states: among many
# languages, some relative often fits a stretch by chance.
_CHANGE_COST, _LANGUAGE_COST = 0.1, 0.85
_SAME_VOICE_NATS = 0.9  # more for a change within one voice
_SHORT_SECONDS, _LONG_SECONDS = 2.5, 6.0  # of a stretch's speech
_NATS_A_SECOND, _WORD_SECONDS = 3.5, 0.7  # the most evidence that each second after the first word can give
_SHORT_UNKNOWN_NATS = -2.5
_NARROWING_SHARE, _POOLING_SHARE = 0.6, 0.5
_OTHER_LANGUAGE_PROBABILITY = 0.5  # that a turn is not in the language of the other turns in its state
_SAMPLE_CHANGE_NATS, _SAMPLE_LANGUAGE_NATS = 1.0, 12.0  # together more than one sample can give, however sure it is
_LEAST_SHARE = 0.05  # of the speech, for a language to be listed in `mixed`
_LEAST_SAMPLED_SHARE = 0.08  # a model is wrong on some short samples, and often in the same way


@dataclass(frozen=True)
class Turn:
    """Some of one talker's speech that is in one language."""

    posterior: Posterior
    seconds: float
    """The length of the speech, without its pauses."""
    spans: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """(spans, 2): when each run of it starts and ends, in seconds. Samples of a recording have none."""
    fault: str | None = None
    """Why no language may be named, such as a wrong sample rate."""

    @classmethod
    def faulty(cls, recognizer: Recognizer, fault: str, seconds: float) -> "Turn":
        """A turn whose speech says nothing of its language, and so has the prior's probabilities."""
        return cls(recognizer.candidates.prior(), seconds, fault=fault)

    def result(self, recognizer: Recognizer) -> Result:
        """What this turn alone is named."""
        result = recognizer.decide(self.posterior, self.seconds)
        if self.fault:
            return replace(
                result, status="uncertain", language=None, name=None, probability=None, shortlist=[], message=self.fault
            )
        return result


def _evidence(recognizer: Recognizer, posteriors: Sequence[Posterior], seconds: Sequence[float]) -> Floats:
    """`log_likelihoods`, corrected for the ways in which the posterior of a single stretch misleads."""
    candidates = recognizer.candidates
    logs = log_likelihoods(posteriors, candidates)
    # A name or a loanword can be very surely in another language.
    largest_gaps = _NATS_A_SECOND * np.maximum(np.array(seconds) - _WORD_SECONDS, _WORD_SECONDS)
    logs = np.where(np.isfinite(logs), np.maximum(logs, -largest_gaps[:, None]), logs)
    # A short stretch often fits no language for want of speech. A long one in a candidate is seldom in doubt, so it
    # gives back part of the advantage that narrowing gave the candidates, which would count again in every stretch.
    long_nats = _NARROWING_SHARE * candidates.narrowing
    logs[:, -1] += np.interp(seconds, [_SHORT_SECONDS, _LONG_SECONDS], [_SHORT_UNKNOWN_NATS, long_nats])
    # Doubt is divided among the candidates and pooled in `unknown`, so among many it would always favour that.
    logs[:, -1] -= _POOLING_SHARE * math.log(len(candidates.indices))
    return logs


def change_costs(recognizer: Recognizer, *, is_new_voice: Mask) -> Floats:
    """What a change of language costs at each of some gaps, in nats. It is likelier where the voice changes."""
    return _CHANGE_COST * math.log(len(recognizer.labels) + 1) + _SAME_VOICE_NATS * ~is_new_voice


def stretch_states(
    recognizer: Recognizer, posteriors: Sequence[Posterior], seconds: Sequence[float], costs: Floats
) -> Ints:
    """The state of each of some stretches of speech that follow one another, given the `change_costs` between them."""
    logs = _evidence(recognizer, posteriors, seconds)
    return best_states(logs, costs, _LANGUAGE_COST * math.log(logs.shape[1]))


def _united(turns: Sequence[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    seconds = [turn.seconds for turn in turns]
    posterior = averaged([turn.posterior for turn in turns], seconds)
    return Turn(posterior, sum(seconds), np.vstack([turn.spans for turn in turns]), turns[0].fault)


def joined(recognizer: Recognizer, turns: Sequence[Turn]) -> list[Turn]:
    """A talker's turns, from those that were found in each block of the speech.

    Neighbours in one state become one turn. Each turn is then judged with the others in its state as a prior, so that
    a brief turn in a language that was heard clearly elsewhere is named.
    """
    if len(turns) <= 1:
        return list(turns)
    costs = change_costs(recognizer, is_new_voice=np.ones(len(turns) - 1, bool))  # so as to keep what was found
    states = stretch_states(recognizer, [turn.posterior for turn in turns], [turn.seconds for turn in turns], costs)
    kinds = [(state, turn.fault) for state, turn in zip(states.tolist(), turns, strict=True)]
    runs = [
        (kind, _united([turn for _, turn in run]))
        for kind, run in itertools.groupby(zip(kinds, turns, strict=True), lambda pair: pair[0])
    ]
    counts = Counter(kind for kind, _ in runs)
    priors = {
        kind: _united([turn for own, turn in runs if own == kind]).posterior for kind in counts if counts[kind] > 1
    }
    return [
        replace(
            turn,
            posterior=after_turn(priors.get(kind), turn.posterior, recognizer.candidates, _OTHER_LANGUAGE_PROBABILITY),
        )
        for kind, turn in runs
    ]


def sampled_turns(
    recognizer: Recognizer, samples: Sequence[Evidence], posteriors: Sequence[Posterior] = ()
) -> list[Turn]:
    """One turn for each language among samples that lie far apart, scored on all of that language's samples.

    A caller who has each sample's posterior already may pass them.
    """
    seconds = np.array([sample.seconds for sample in samples])
    logs = _evidence(recognizer, posteriors or [recognizer.score([sample]) for sample in samples], seconds.tolist())
    totals = np.bincount(best_states(logs, _SAMPLE_CHANGE_NATS, _SAMPLE_LANGUAGE_NATS), seconds)
    found = np.flatnonzero(totals >= min(_LEAST_SAMPLED_SHARE * totals.sum(), totals.max()))
    # A sample's neighbours lie far from it, so once the languages are known it takes whichever fits it best.
    states = (logs[:, found] + np.log(totals[found])).argmax(axis=1)
    groups = [list(itertools.compress(samples, states == state)) for state in np.unique(states)]
    return [Turn(recognizer.score(group), sum(sample.seconds for sample in group)) for group in groups]


def overall(turns: Sequence[Turn]) -> Posterior:
    """The posterior of all of a talker's speech, which is a mean over time.

    The evidence is not added up, since that of two languages adds up to a third, or to false certainty in one.
    """
    if len(turns) == 1:
        return turns[0].posterior
    return mixture([turn.posterior for turn in turns], [turn.seconds for turn in turns])


def summary(recognizer: Recognizer, turns: Sequence[Turn]) -> Result:
    """The result for all of a talker's turns. `mixed` adds up the labels that `segment` gives them."""
    if not turns:
        return Result(status="no_speech")
    total, longest = sum(turn.seconds for turn in turns), max(turns, key=lambda turn: turn.seconds)
    result = Turn(overall(turns), total, fault=longest.fault).result(recognizer)
    seconds: dict[str, float] = {}
    for turn in turns:
        own = turn.result(recognizer)
        seconds[own.language or own.status] = seconds.get(own.language or own.status, 0) + turn.seconds
    largest_first = sorted(seconds.items(), key=lambda pair: -pair[1])
    mixed = {label: round(own / total, 3) for label, own in largest_first if own >= _LEAST_SHARE * total}
    if len(mixed) <= 1:
        return result
    shares = ", ".join(f"{label} {share:.0%}" for label, share in mixed.items())
    return replace(result, mixed=mixed, shortlist=[]).with_notes(
        f"more than one language: {shares}. `segment` says when"
    )
