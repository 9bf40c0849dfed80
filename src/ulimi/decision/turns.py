"""The one model of turns: a Markov chain over the candidates and `unknown`, in which every change has a cost.

It needs no audio. Each observation is the posterior of one stretch of speech that was scored without its neighbours.
`best_states` reads a whole recording or samples of one, and `after_turn` reads a call as it arrives.
"""

from collections.abc import Sequence

import numpy as np

from ulimi.common.arrays import Floats, Ints, log_softmax, log_sum_exp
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


def best_states(logs: Floats, change_costs: float | Floats, state_cost: float = 0.0) -> Ints:
    """The likeliest state of each stretch, from `log_likelihoods` of shape (stretches, states).

    A path pays `change_costs` at each change: one figure in nats, or one for each gap between stretches. It also pays
    `state_cost` for each state that it uses, so a language that comes back is cheaper than a new one. States are
    dropped one by one, for as long as the least useful is not worth that.
    """
    costs = np.broadcast_to(change_costs, len(logs) - 1)
    states = np.union1d(_viterbi(logs, costs)[0], [logs.sum(axis=0).argmax()])
    while True:
        path, score = _viterbi(logs[:, states], costs)
        if len(states) == 1 or not state_cost:
            return states[path]
        losses = [score - _viterbi(logs[:, np.delete(states, number)], costs)[1] for number in range(len(states))]
        if min(losses) >= state_cost:
            return states[path]
        states = np.delete(states, np.argmin(losses))


def _viterbi(logs: Floats, change_costs: Floats) -> tuple[Ints, float]:
    """The best path and its score. A change costs the same between any two states, so there is no matrix."""
    best, origins = logs[0], np.zeros((len(logs) - 1, logs.shape[1]), int)
    for gap, cost in enumerate(change_costs):
        leader = best.argmax()
        origins[gap] = np.where(best >= best[leader] - cost, np.arange(len(best)), leader)
        best = np.maximum(best, best[leader] - cost) + logs[gap + 1]
    path = [best.argmax()]
    for row in origins[::-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1]), float(best.max())


def averaged(posteriors: Sequence[Posterior], seconds: Sequence[float]) -> Posterior:
    """The posterior of stretches that are in one language, in which each counts by its length."""
    logs = np.average([each.logs for each in posteriors], axis=0, weights=seconds)
    known_log_odds = np.average([each.known_log_odds for each in posteriors], weights=seconds)
    return Posterior(log_softmax(logs), float(known_log_odds))


def mixture(posteriors: Sequence[Posterior], seconds: Sequence[float]) -> Posterior:
    """The posterior of a moment chosen at random from stretches that may be in different languages."""
    log_shares = np.log(np.array(seconds) / sum(seconds))[:, None]
    return _posterior_of(np.logaddexp.reduce(np.array([state_logs(each) for each in posteriors]) + log_shares))
