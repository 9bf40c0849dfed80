"""Interpolated bigram models of token sequences (thesis 4.2)."""

import numpy as np

from ulimi.common.arrays import Floats, Ints

THESIS_WEIGHTS = (0.666, 0.333, 0.001)


def count_pairs(sequences: list[Ints], tokens: int) -> Floats:
    """How often each token (column) follows each (row). Counts add up."""
    pairs = np.concatenate([sequence[:-1] * tokens + sequence[1:] for sequence in sequences])
    return np.bincount(pairs, minlength=tokens**2).reshape(tokens, tokens).astype(np.float64)


def interpolate(counts: Floats, weights: tuple[float, float, float] = THESIS_WEIGHTS) -> Floats:
    """Log probabilities of the next token: bigram, unigram and uniform, mixed by `weights`. Rows sum to one."""
    unigram = (counts.sum(axis=0) + 1e-9) / (counts.sum() + 1e-9 * len(counts))
    seen = counts.sum(axis=1, keepdims=True)
    bigram = np.where(seen > 0, counts / np.maximum(seen, 1), unigram)
    return np.log((weights[0] * bigram + weights[1] * unigram + weights[2] / len(counts)) / sum(weights))
