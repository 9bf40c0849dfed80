"""How often the right family of languages was named (thesis table 5.7)."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from ulimi.common.languages import family_of, match
from ulimi.corpus.tables.columns import COLUMNS
from ulimi.corpus.tables.text import read_pairs

FamilySource = Mapping[str, str] | str | os.PathLike[str] | None

_COLUMNS = {"language": COLUMNS["language"], "family": ["family language_family family_name", "group branch"]}


def families_of(labels: Iterable[str], source: FamilySource = None) -> dict[str, str]:
    """The family of each label, from the user's `source` first. A language with no known family is one by itself."""
    if isinstance(source, str | os.PathLike):
        source = read_pairs(Path(source), _COLUMNS)
    given = dict(source or {})
    return {label: given.get(match(label, [*given]) or "") or family_of(label) or label for label in labels}


def family_accuracy(
    confusion: Mapping[str, Mapping[str, int]], families: Mapping[str, str]
) -> dict[str, tuple[int, int, int]]:
    """Count each family's clips, those given their own language, and those given any language of the family."""
    clips, same_language, same_family = Counter[str](), Counter[str](), Counter[str]()
    for truth, answers in confusion.items():
        for answer, count in answers.items():
            clips[families[truth]] += count
            same_language[families[truth]] += count * (answer == truth)
            same_family[families[truth]] += count * (families.get(answer) == families[truth])
    return {family: (clips[family], same_language[family], same_family[family]) for family in sorted(clips)}
