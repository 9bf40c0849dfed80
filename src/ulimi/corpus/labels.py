"""Label maps, which rename or merge the labels of a corpus."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.common.languages import code_of, fold, identity, match, tidy
from ulimi.common.wording import listed
from ulimi.corpus.tables import read_pairs

_COLUMNS = {
    "from": ["from old old_label from_label old_language old_name original", "label source"],
    "to": ["to new new_label to_label new_language new_name", "language target"],
}
_MISSPELLING_SIMILARITY = 0.8


def map_labels(
    labels: Sequence[str], label_map: Mapping[str, str] | str | os.PathLike[str]
) -> tuple[dict[str, str], list[str]]:
    """Each label's new name, and notes on the entries of the map that were not needed."""
    if isinstance(label_map, str | os.PathLike):
        name, entries = f"the label map {label_map}", read_pairs(Path(label_map), _COLUMNS)
    else:
        name, entries = "the label map", dict(label_map)
    if blank := [old for old, new in entries.items() if not tidy(new)]:
        raise CorpusError(f"{name} gives {blank[0]!r} an empty label. Fill it in or delete the entry")
    matches = {label: match(label, [*entries], variants=False) for label in labels}
    renames = {label: tidy(label if old is None else entries[old]) for label, old in matches.items()}
    unmatched = [old for old in entries if old not in matches.values()]
    if not unmatched:
        return renames, []

    # One map may serve several corpora, so a spare entry is an error only where it looks like a mistake.
    new_labels = {identity(new) for new in entries.values()}
    untouched = [label for label, old in matches.items() if old is None and identity(label) not in new_labels]
    spellings = {fold(label): label for label in untouched}
    for old in unmatched:
        close = difflib.get_close_matches(fold(old), spellings, n=1, cutoff=_MISSPELLING_SIMILARITY)
        if close and not code_of(old):
            raise CorpusError(
                f"{name} has {old!r}, which matches no label. Did you mean {spellings[close[0]]!r}? Correct the "
                "entry or delete it"
            )
    quoted = listed([repr(old) for old in unmatched])
    if len(untouched) == len(labels):
        raise CorpusError(f"{name} matches no label: it has {quoted}. Use those of the corpus: {listed(labels, 30)}")
    return renames, [f"{name} has {quoted}, which the corpus does not use"]
