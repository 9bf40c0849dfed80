"""Dividing clips so that no voice, call or piece of audio is on both sides of a test."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ulimi.corpus.index import ClipIndex

SHARES = (0.8, 0.1, 0.1)
"""Of speech for training, development and test (thesis table 3.6)."""


def linked(ties: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each item, the first item that it is joined to through shared ties."""
    parents = list(range(len(ties)))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    holders: dict[Hashable, int] = {}
    for item, own in enumerate(ties):
        for tie in own:
            first, second = sorted([root(item), root(holders.setdefault(tie, item))])
            parents[second] = first
    return [root(item) for item in range(len(ties))]


def assign_folds(indexes: Sequence[ClipIndex], folds: int, seed: int) -> tuple[dict[tuple[str, str], int], set[str]]:
    """The fold for each (language, window key), and the languages that have only one group.

    Those are divided by window, which flatters them. A language with one window is in no fold.
    """
    ties = [[each.clip.group, *((each.clip.language, place.key, 0) for place in each.windows)] for each in indexes]
    groups: dict[str, dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for group, index in zip(linked(ties), indexes, strict=True):
        groups[index.clip.language][group].update({place.key: place.seconds for place in index.windows})
    lone = {language for language, own in groups.items() if len(own) == 1}
    assigned, rng = {}, np.random.default_rng(seed)
    for language, own in groups.items():
        units = list(own.values())
        if language in lone:
            units = [{key: seconds} for key, seconds in units[0].items()]
        loads = rng.random(folds) * 1e-6
        for unit in sorted(units, key=lambda unit: -sum(unit.values())) if len(units) > 1 else []:
            fold = int(loads.argmin())
            loads[fold] += sum(unit.values())
            assigned.update({(language, key): fold for key in unit})
    return assigned, lone


def divide(units: Sequence[Counter[str]]) -> tuple[list[int], list[str]]:
    """A set (an index of SHARES) for each unit's seconds by language, and the languages that could not be divided."""
    totals: Counter[str] = Counter()
    holders: Counter[str] = Counter()
    for unit in units:
        totals.update(unit)
        holders.update(unit.keys())
    sets, training = [0] * len(units), holders.copy()
    held: list[Counter[str]] = [Counter() for _ in SHARES]

    def gain(number: int, part: int) -> float:
        """How much nearer its share `part` comes by taking a unit from training."""
        if sets[number] or any(holders[each] < len(SHARES) or training[each] < 2 for each in units[number]):
            return -np.inf
        gaps = [
            (SHARES[part] - held[part][each] / totals[each], size / totals[each])
            for each, size in units[number].items()
        ]
        return sum(gap**2 - (gap - share) ** 2 for gap, share in gaps)

    def move(number: int, part: int) -> None:
        sets[number] = part
        held[part].update(units[number])
        training.subtract(units[number].keys())

    # Small units first, so that the held-out sets have many voices; among like sizes, in a shuffled order.
    sizes = [max(size / totals[each] for each, size in unit.items()) for unit in units]
    order = sorted(np.random.default_rng(0).permutation(len(units)).tolist(), key=lambda n: max(sizes[n], 0.03))
    for number in order:
        part = max((2, 1), key=lambda part: gain(number, part))
        if gain(number, part) > 0:
            move(number, part)
    for language, part in ((language, part) for language in totals for part in (2, 1) if not held[part][language]):
        number = max((n for n in order if language in units[n]), key=lambda n: gain(n, part))
        if np.isfinite(gain(number, part)):
            move(number, part)
    return sets, sorted(language for language in totals if not (held[1][language] or held[2][language]))
