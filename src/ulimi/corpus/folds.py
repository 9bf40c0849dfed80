"""Dividing clips so that no voice, call or stretch of audio is on both sides of a test."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ulimi.corpus.index import ClipIndex

SHARES = (0.8, 0.1, 0.1)
"""Of speech for training, development and test (thesis table 3.6)."""
_DEV, _TEST = 1, 2
_SMALL_SHARE = 0.03  # of a language's speech: units under this count as one size


def connected_components(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each item, the first item of its component. Items that share one of their `keys` are connected."""
    parents = list(range(len(keys)))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    first_item_with: dict[Hashable, int] = {}
    for item, item_keys in enumerate(keys):
        for key in item_keys:
            first, second = sorted([root(item), root(first_item_with.setdefault(key, item))])
            parents[second] = first
    return [root(item) for item in range(len(keys))]


def assign_folds(indexes: Sequence[ClipIndex], folds: int, seed: int) -> tuple[dict[tuple[str, str], int], set[str]]:
    """The fold for each (language, window key), and the languages that have only one group.

    Those are divided by window, which overstates their accuracy. A language with one window is in no fold.
    """
    keys = [[each.clip.group, *((each.clip.language, window.key, 0) for window in each.windows)] for each in indexes]
    groups: dict[str, dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for group, index in zip(connected_components(keys), indexes, strict=True):
        groups[index.clip.language][group].update({window.key: window.seconds for window in index.windows})
    single_group = {language for language, own in groups.items() if len(own) == 1}
    assigned, rng = {}, np.random.default_rng(seed)
    for language, own in groups.items():
        units = list(own.values())
        if language in single_group:
            units = [{key: seconds} for key, seconds in units[0].items()]
        loads = rng.random(folds) * 1e-6  # seconds in each fold; the noise breaks ties
        if len(units) < 2:
            continue
        for unit in sorted(units, key=lambda unit: -sum(unit.values())):
            fold = int(loads.argmin())
            loads[fold] += sum(unit.values())
            assigned.update({(language, key): fold for key in unit})
    return assigned, single_group


def divide(units: Sequence[Counter[str]]) -> tuple[list[int], list[str]]:
    """A set (an index of SHARES) for each unit's seconds by language, and the languages that could not be divided."""
    totals: Counter[str] = Counter()
    unit_counts: Counter[str] = Counter()
    for unit in units:
        totals.update(unit)
        unit_counts.update(unit.keys())
    sets, training_counts = [0] * len(units), unit_counts.copy()
    seconds_in: list[Counter[str]] = [Counter() for _ in SHARES]

    def gain(number: int, part: int) -> float:
        """The fall in the squared error of the shares of set `part`, if it takes unit `number` from training."""
        if sets[number] or any(unit_counts[each] < len(SHARES) or training_counts[each] < 2 for each in units[number]):
            return -np.inf
        gaps = [
            (SHARES[part] - seconds_in[part][each] / totals[each], size / totals[each])
            for each, size in units[number].items()
        ]
        return sum(gap**2 - (gap - share) ** 2 for gap, share in gaps)

    def move(number: int, part: int) -> None:
        sets[number] = part
        seconds_in[part].update(units[number])
        training_counts.subtract(units[number].keys())

    # Small units first, so that the held-out sets have many voices; among like sizes, in a shuffled order.
    sizes = [max(size / totals[each] for each, size in unit.items()) for unit in units]
    order = sorted(np.random.default_rng(0).permutation(len(units)).tolist(), key=lambda n: max(sizes[n], _SMALL_SHARE))
    for number in order:
        part = max((_TEST, _DEV), key=lambda part: gain(number, part))
        if gain(number, part) > 0:
            move(number, part)
    # A set that still lacks a language takes the unit that harms its shares least.
    for language, part in itertools.product(totals, (_TEST, _DEV)):
        if seconds_in[part][language]:
            continue
        number = max((n for n in order if language in units[n]), key=lambda n: gain(n, part))
        if np.isfinite(gain(number, part)):
            move(number, part)
    return sets, sorted(
        language for language in totals if not (seconds_in[_DEV][language] or seconds_in[_TEST][language])
    )
