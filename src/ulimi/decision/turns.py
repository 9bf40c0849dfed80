"""The one model of turns: a Markov chain over the candidates and `unknown`, in which every change has a cost.

It needs no audio. Each observation is the posterior of one stretch of speech that was scored without its neighbours.
`best_states` reads a whole recording or samples of one, and `after_turn` reads a call as it arrives.
"""

from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats, log_softmax, log_sum_exp
from ulimi.decision.candidates import Candidates, Posterior

LARGEST_GAP_NATS = 12.0
"""The most evidence that one stretch can give against a state, since a stretch can be an outlier."""


def state_logs(posterior: Posterior) -> Floats:
    """The log probability of each state, as (candidates + 1,) with `unknown` last."""
    log_known, log_unknown = log_softmax(np.array([posterior.known_log_odds, 0.0]))
    return np.append(posterior.logs + log_known, log_unknown)


def _posterior_of(logs: Floats) -> Posterior:
    """The reverse of `state_logs`. The logs need not be normalised."""
    return Posterior(log_softmax(logs[:-1]), float(log_sum_exp(logs[:-1]) - logs[-1]))


def _state_log_priors(candidates: Candidates) -> Floats:
    """The log prior of each state, where `unknown` is as likely as the average candidate."""
    return log_softmax(np.append(log_softmax(candidates.log_priors), -np.log(len(candidates.log_priors))))


def log_likelihoods(posteriors: Sequence[Posterior], candidates: Candidates) -> Floats:
    """The evidence of each stretch for each state, as (stretches, states), with the user's prior taken out."""
    logs = np.array([state_logs(each) for each in posteriors]) - _state_log_priors(candidates)
    logs = np.maximum(logs - logs.max(axis=1, keepdims=True), -LARGEST_GAP_NATS)
    if candidates.closed:
        logs[:, -1] = -np.inf
    return logs


def after_turn(
    before: Posterior | None, turn: Posterior, candidates: Candidates, change_probability: float
) -> Posterior:
    """The belief about a call's language after one more turn: a forward step of the chain.

    `before` is the belief after the previous turn, and `turn` is the posterior of the new speech alone. With
    `change_probability` the new turn's language is drawn afresh from the prior. Otherwise it stays the same.
    """
    if before is None:
        return turn
    stayed = np.log1p(-change_probability) + state_logs(before)
    changed = np.log(change_probability) + _state_log_priors(candidates)
    logs = np.logaddexp(stayed, changed) + log_likelihoods([turn], candidates)[0]
    return Posterior(log_softmax(logs[:-1]), turn.known_log_odds) if candidates.closed else _posterior_of(logs)
